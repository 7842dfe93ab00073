"""Whatever interrupts a run, each output is the earlier model or the new one, whole, and no litter stays for long."""

import contextlib
import itertools
import json
import os
import random
import resource
import shutil
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from harness import BINARY, TOLERANCE, assert_close, command, contents, infer, output_path, quantize, run, save
from samples import parallel_layers, save_external

MODES = ("q8", "q4")
SINGLE, SPLIT, SPLIT_FINELY = (), ("--max-file-size", 500_000), ("--max-file-size", 300_000)
LAYOUTS = {"single": SINGLE, "split": SPLIT}
NOBODY = 65534
every_layout = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)


@dataclass
class Version:
    """One of two models of the same name and sizes, so that a mixture of their files would load but be wrong."""

    source: Path
    feeds: list
    results: dict

    def arguments(self, folder, layout):
        return ["quantize", self.source, "-o", folder, "--modes", *MODES, *layout]

    def write(self, folder, layout, **options):
        return run(*self.arguments(folder, layout), **options)

    def is_at(self, folder, mode):
        return np.array_equal(infer(output_path(folder, mode), self.feeds)[0]["y"], self.results[mode])


@pytest.fixture(scope="module")
def versions(tmp_path_factory):
    made = []
    for seed in (1, 2):
        folder, (model, feeds) = tmp_path_factory.mktemp("version"), parallel_layers(4, 512, seed)
        source = save(model, folder)
        results = {
            mode: infer(path, feeds)[0]["y"] for mode, path in quantize(source, folder / "out", modes=MODES).items()
        }
        made.append(Version(source, feeds, results))
    return made


@pytest.fixture(scope="module")
def fault(tmp_path_factory):
    """Gives the environment that makes fault_shim.c act."""
    library = tmp_path_factory.mktemp("shim") / "fault_shim.so"
    source = Path(__file__).with_name("fault_shim.c")
    subprocess.run([os.environ.get("CC", "cc"), "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)

    def environment(action, calls, at, file=""):
        settings = {"LD_PRELOAD": library, "SHIM_ACTION": action, "SHIM_CALLS": calls, "SHIM_AT": at, "SHIM_FILE": file}
        return {name: str(value) for name, value in settings.items()}

    return environment


@contextlib.contextmanager
def started(arguments, env=None):
    process = subprocess.Popen(
        command(*arguments), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env={**os.environ, **(env or {})}
    )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def assert_whole(folder, versions):
    for mode in MODES:
        assert any(version.is_at(folder, mode) for version in versions), f"{mode} is a mixture"
    assert json.loads((folder / "quantize_config.json").read_text())


def fresh_contents(version, folder, layout):
    version.write(folder, layout)
    return contents(folder)


@every_layout
def test_file_size_limit(tmp_path, versions, layout):
    old, new = versions
    before = fresh_contents(old, tmp_path, layout)

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    assert "too large" in new.write(tmp_path, layout, status=1, preexec_fn=limit_files).stderr.lower()
    assert contents(tmp_path) == before


@every_layout
@pytest.mark.parametrize(("calls", "at"), [("allocate", 1), ("allocate", 2), ("write", 1), ("write", 5)])
def test_full_disk(tmp_path, versions, fault, layout, calls, at):
    old, new = versions
    before = fresh_contents(old, tmp_path, layout)
    assert "space" in new.write(tmp_path, layout, status=1, env=fault("full", calls, at)).stderr.lower()
    assert contents(tmp_path) == before


def test_read_only_folder(versions):
    """Root may write anywhere, so it runs a copy of the binary as another user, where that user can reach it."""
    with tempfile.TemporaryDirectory() as name:
        root, folder = Path(name), Path(name) / "out"
        before = fresh_contents(versions[0], folder, SINGLE)
        source, binary = Path(shutil.copy(versions[1].source, root)), Path(shutil.copy(BINARY, root))
        for path in (root, source, binary, *folder.iterdir()):
            path.chmod(0o755)
        folder.chmod(0o555)
        user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
        result = run("quantize", source, "-o", folder, status=1, executable=binary, cwd=root, **user)
        assert "permission" in result.stderr.lower()
        assert str(folder) in result.stderr
        assert contents(folder) == before


@every_layout
def test_input_shrinks(tmp_path, versions, fault, layout):
    old, new = versions
    before = fresh_contents(old, tmp_path / "out", layout)
    source = shutil.copy(new.source, tmp_path)
    shrink = fault("shrink", "allocate write", 1, source)
    result = run("quantize", source, "-o", tmp_path / "out", "--modes", *MODES, *layout, status=1, env=shrink)
    assert str(source) in result.stderr
    assert contents(tmp_path / "out") == before


@every_layout
@pytest.mark.parametrize(("calls", "at"), [("allocate write", 1), ("write", 3), ("publish", 1), ("publish", 2)])
def test_sigint_cleans_up_at_once(tmp_path, versions, fault, layout, calls, at):
    old, new = versions
    before = fresh_contents(old, tmp_path, layout)
    status = new.write(tmp_path, layout, status=None, env=fault("interrupt", calls, at)).returncode
    if calls == "publish":  # The work is done, so the run may as well finish.
        assert status in (0, 130, -signal.SIGINT)
        assert_whole(tmp_path, versions)
        assert not list(tmp_path.glob(".onnxq-*"))
    else:
        assert status in (130, -signal.SIGINT)
        assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("old_layout", "new_layout"),
    [(SINGLE, SINGLE), (SINGLE, SPLIT), (SPLIT, SINGLE), (SPLIT, SPLIT_FINELY), (SPLIT_FINELY, SPLIT)],
    ids=["single", "to split", "to single", "to more files", "to fewer files"],
)
def test_sigkill_before_each_step_of_publishing(tmp_path, versions, fault, old_layout, new_layout):
    """Random kills seldom land between two renames. These land between every two."""
    old, new = versions
    old.write(tmp_path / "earlier", old_layout)
    expected = fresh_contents(new, tmp_path / "fresh", new_layout)
    for step in itertools.count(1):
        folder = shutil.copytree(tmp_path / "earlier", tmp_path / "out")
        status = new.write(folder, new_layout, status=None, env=fault("kill", "publish", step)).returncode
        if status == 0:
            break
        assert status == -signal.SIGKILL
        assert_whole(folder, versions)
        # A run that writes something else must clear the litter without breaking a model that still needs it.
        run("quantize", old.source, "-o", folder, "--modes", "fp16")
        assert not list(folder.glob(".onnxq-*"))
        assert_whole(folder, versions)
        new.write(folder, new_layout)
        assert models_only(contents(folder)) == models_only(expected)
        shutil.rmtree(folder)
    assert step > len(MODES)


def models_only(files):
    return {name: data for name, data in files.items() if name not in ("quantize_config.json", "model_fp16.onnx")}


def test_200_kills_at_random_moments(tmp_path, versions):
    rng, folder, kills = random.Random(0), tmp_path / "out", 0
    start = time.monotonic()
    versions[0].write(folder, SPLIT)
    window = time.monotonic() - start
    while kills < 200:
        with started(rng.choice(versions).arguments(folder, rng.choice([SINGLE, SPLIT, SPLIT_FINELY]))) as process:
            time.sleep(rng.uniform(0, window))
        assert process.returncode in (0, -signal.SIGKILL)
        kills += process.returncode != 0
        # The window follows the length of a run, so that about one run in five finishes.
        window *= 0.92 if process.returncode == 0 else 1.02
        assert_whole(folder, versions)
    assert fresh_contents(versions[1], folder, SPLIT) == fresh_contents(versions[1], tmp_path / "fresh", SPLIT)


@every_layout
def test_second_run_waits_for_the_first(tmp_path, versions, fault, layout):
    old, new = versions
    folder = tmp_path / "out"
    with started(old.arguments(folder, layout), fault("stop", "write", 2)) as first:
        assert os.WIFSTOPPED(os.waitpid(first.pid, os.WUNTRACED)[1])
        with started(new.arguments(folder, layout)) as second:
            with pytest.raises(subprocess.TimeoutExpired):
                second.wait(0.5)
            first.send_signal(signal.SIGCONT)
            assert (first.wait(60), second.wait(60)) == (0, 0)
    assert contents(folder) == fresh_contents(new, tmp_path / "fresh", layout)


def test_simultaneous_runs_all_reach_the_config(tmp_path):
    names, folder = ["a", "b", "c", "d"], tmp_path / "out"
    sources = [save(parallel_layers()[0], tmp_path, name) for name in names]
    with contextlib.ExitStack() as stack:
        runs = [stack.enter_context(started(["quantize", path, "-o", folder, "--modes", "q8"])) for path in sources]
        assert [process.wait(60) for process in runs] == [0] * len(names)
    assert set(contents(folder)) == {"quantize_config.json", *(f"{name}_quantized.onnx" for name in names)}
    assert sorted(json.loads((folder / "quantize_config.json").read_text())["q8"]["per_model_config"]) == names


def test_second_run_replaces_its_data_files(tmp_path, versions):
    for index, layout in enumerate([SPLIT, SPLIT, SPLIT_FINELY, SPLIT, SINGLE]):
        version = versions[index % 2]
        assert fresh_contents(version, tmp_path / "out", layout) == fresh_contents(
            version, tmp_path / str(index), layout
        )


def test_files_of_others_are_left_alone(tmp_path, versions):
    names = [".onnxq", "model_quantized.onnx_data.bak", "model_quantized.onnx_data_old", "model_int8.onnx_data"]
    for name in names:
        (tmp_path / name).write_bytes(b"precious")
    for layout in (SPLIT, SINGLE):
        after = fresh_contents(versions[0], tmp_path, layout)
        assert [after.get(name) for name in names] == [b"precious"] * len(names)


@pytest.mark.parametrize(
    "name", ["with two spaces", "modèle 模型 🙂", "100% {0} $x 'a' \"b\" [c]*", "-dash", "n" * 200]
)
def test_odd_paths(tmp_path, name):
    model, feeds = parallel_layers()
    source = save_external(model, tmp_path / name, f"{name}.data").rename(tmp_path / name / f"{name}.onnx")
    path = quantize(source, tmp_path / name / name, "--max-file-size", 100_000, modes=["q8"], env={"LC_ALL": "C"})["q8"]
    assert path.with_name(f"{path.name}_data").is_file()
    assert_close(infer(path, feeds), infer(model, feeds), TOLERANCE["q8"])
    assert list(json.loads(path.with_name("quantize_config.json").read_text())["q8"]["per_model_config"]) == [name]
