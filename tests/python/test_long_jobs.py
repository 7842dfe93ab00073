"""Long jobs show progress, publish all or nothing, clear up after a kill, and survive a closed pipe."""

import errno
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import harness
import onnxq
import pytest
from calibrating import save_feeds
from onnxq import cli
from onnxq._files import replacing, scratch_folder
from onnxq._terminal import ProgressLog
from onnxq._tune import output, workshop
from test_command import COMMAND
from test_tune import feeds, unequal_sum

HOLDER = """
import pathlib, sys
from onnxq._files import replacing, scratch_folder
with scratch_folder() as folder, replacing(pathlib.Path(sys.argv[1])) as partial:
    for file in (folder / "large", partial):
        file.write_text("half")
    print("ready", flush=True)
    sys.stdin.read()
"""


@pytest.fixture(scope="module")
def given(tmp_path_factory):
    folder = tmp_path_factory.mktemp("given")
    return harness.save(unequal_sum(), folder), save_feeds(feeds(0, 4), folder / "feeds")


def tune(given, folder, max_size="50kB"):
    return onnxq.tune(given[0], folder, data=given[1], threads=1, max_size=max_size, html=folder / "report.html")


def test_tune_logs_its_steps_without_a_terminal(given, tmp_path, capsys):
    assert (
        cli.main(["tune", str(given[0]), "-o", str(tmp_path), f"--data={given[1]}", "--max-size=50kB", "--json"]) == 0
    )
    printed = capsys.readouterr()
    assert json.loads(printed.out)["bytes"] <= 50_000
    steps = [line.split()[2] for line in printed.err.splitlines() if " of 6: " in line]
    assert list(dict.fromkeys(steps)) == list("123456")


def test_a_long_step_is_logged_now_and_then(capsys):
    log = ProgressLog(iter([0, 0, 1, 70, 71, 72]).__next__)
    for text, share in [("one: a", None), ("one: b", 0.1), ("one: b", 0.5), ("one: b", 0.9), ("two: c", None)]:
        log(text, share)
    assert capsys.readouterr().err == "[0:00] one: a\n[1:10] one: b (50%)\n[1:12] two: c\n"


@pytest.mark.parametrize("owner", ["a cook", "--save-recipe", "an edit"])
def test_tune_spares_a_recipe_that_is_not_its_own(given, tmp_path, owner):
    recipe = tmp_path / "recipe.json"
    if owner == "a cook":
        recipe.write_text('["flour"]')
    elif owner == "--save-recipe":
        onnxq.quantize(given[0], tmp_path, modes="q4", save_recipe=recipe)
    else:
        tune(given, tmp_path)
        recipe.write_text(recipe.read_text().replace('"q2,', '"q4,'))
    before = harness.contents(tmp_path)
    with pytest.raises(onnxq.Error, match=r"recipe\.json was not written by tune"):
        tune(given, tmp_path)
    assert harness.contents(tmp_path) == before


@pytest.mark.parametrize("failing", ["calibration", "page", "model"])
def test_a_failure_in_writing_leaves_the_earlier_tuning_whole(given, tmp_path, monkeypatch, failing):
    tune(given, tmp_path)
    before = harness.contents(tmp_path)
    owner, name, is_hit = {
        "calibration": (output.shutil, "copyfile", lambda *_, **__: True),
        "page": (Path, "write_text", lambda path, *_, **__: path.suffix == ".html"),
        "model": (
            workshop,
            "quantize",
            lambda _, folder, **options: Path(folder) == tmp_path and not options["dry_run"],
        ),
    }[failing]
    original = getattr(owner, name)

    def fail(*arguments, **keywords):
        if is_hit(*arguments, **keywords):
            raise OSError(errno.ENOSPC, "No space left on device")
        return original(*arguments, **keywords)

    monkeypatch.setattr(owner, name, fail)
    with pytest.raises((onnxq.Error, OSError), match="No space"):
        tune(given, tmp_path, "80kB")
    assert harness.contents(tmp_path) == before
    assert {path.name for path in tmp_path.iterdir()} == set(before)


def test_the_next_run_clears_what_a_killed_one_left_and_spares_a_living_one(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (tmp_path / "onnxq-scratch-of-the-user").mkdir()

    def next_run():
        with scratch_folder(), replacing(tmp_path / "other") as partial:
            partial.write_text("whole")
        return sorted(path.name for path in tmp_path.rglob("*") if path.name in ("large", "stats"))

    command = [sys.executable, "-c", HOLDER, tmp_path / "stats"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"ready\n"
        assert next_run() == ["large", "stats"]
        holder.kill()
    assert next_run() == []
    assert sorted(path.name for path in tmp_path.iterdir()) == ["onnxq-scratch-of-the-user", "other"]


@pytest.mark.parametrize(
    ("arguments", "closed", "status"),
    [
        ("calibrate MODEL -o stats.safetensors", "stdout", 141),
        ("tune MODEL -o . --max-size 50kB", "stderr", 0),
        ("tune --help", "stdout", 0),
        ("inspect MODEL", "stdout", 1),
        ("convert ./absent -o out", "stderr", 1),
    ],
)
def test_a_closed_pipe_gives_no_traceback(given, tmp_path, arguments, closed, status):
    reading, writing = os.pipe()
    os.close(reading)
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, closed: writing}
    words = [given[0] if word == "MODEL" else word for word in arguments.split()]
    result = subprocess.run([*COMMAND, *words], cwd=tmp_path, text=True, check=False, timeout=120, **streams)
    os.close(writing)
    assert result.returncode == status, result.stderr
    assert not any(word in (result.stderr or "") for word in ("Traceback", "Exception"))
