"""What is particular to Windows, under Wine."""

import json
import shutil
import subprocess
import zipfile

import harness
import pytest
from harness import contents, save
from machines import CROSS, ENVIRONMENT, WINDOWS, Program, packed
from test_golden import decoder

NAME = "模型 модель 🤗"
DEEP = f"{'a' * 150}/{NAME}/{'b' * 150}"
PYTHON = Program(WINDOWS, CROSS / "pythons" / WINDOWS / "3.12/python.exe")
SPLIT = ("--max-file-size", "300000")


@pytest.fixture
def onnxq(unpacked):
    return unpacked(WINDOWS)


@pytest.fixture(scope="module")
def with_wheel(tmp_path_factory):
    """The environment in which Windows finds Python, and that the package."""
    folder = tmp_path_factory.mktemp("site")
    with zipfile.ZipFile(packed("onnxq-*-win_amd64.whl")) as wheel:
        wheel.extractall(folder)
    return {"PYTHONPATH": f"Z:{folder}", "WINEPATH": f"Z:{PYTHON.path.parent}"}


def test_paths_may_be_long_and_in_any_script(onnxq, tmp_path):
    save(decoder(), tmp_path / DEEP, NAME)
    spelled = DEEP.replace("/", "\\")
    report = onnxq.run("quantize", spelled, "-o", spelled + r"\.\out", *SPLIT, "--json", cwd=tmp_path).stdout
    assert json.loads(report)["models"][0]["input"] == f"{spelled}\\{NAME}.onnx" and b"\r" not in report
    harness.run("quantize", tmp_path / DEEP, "-o", tmp_path / "native", *SPLIT)
    assert contents(tmp_path / DEEP / "out") == contents(tmp_path / "native")
    # Data files are found by their final paths, which Wine 8 cannot give for a long one.
    (tmp_path / DEEP / "out").rename(tmp_path / NAME)
    facts = onnxq.run("inspect", f"Z:{tmp_path}/{NAME}/{NAME}_fp16.onnx", "--json").stdout
    assert json.loads(facts)["data_files"]


def test_a_model_is_optimized_in_place(onnxq, tmp_path):
    for folder, run in (tmp_path / "windows", onnxq.run), (tmp_path / "native", harness.run):
        save(decoder(), folder)
        for _ in range(2):  # The second time, it has data files.
            run("optimize", "model.onnx", "-o", "model.onnx", *SPLIT, cwd=folder)
    assert contents(tmp_path / "windows") == contents(tmp_path / "native")


def test_a_file_that_another_program_holds_stops_the_run_before_anything_changes(onnxq, tmp_path):
    save(decoder(), tmp_path)
    onnxq.run("quantize", "model.onnx", cwd=tmp_path)
    before = contents(tmp_path)
    hold = PYTHON.command("-c", "file = open('model_q4.onnx'); print(flush=True); input()")
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(hold, cwd=tmp_path, env=ENVIRONMENT, **pipes) as holder:
        assert holder.stdout.readline()
        message = onnxq.run("quantize", "model.onnx", "--method", "rtn", cwd=tmp_path, status=1).stderr
        holder.communicate(b"\n")
    assert b"model_q4.onnx: cannot replace: another program has the file open" in message
    assert contents(tmp_path) == before
    onnxq.run("quantize", "model.onnx", "--method", "rtn", cwd=tmp_path)
    assert contents(tmp_path) != before


def test_runs_into_one_folder_take_turns(onnxq, tmp_path):
    save(decoder(), tmp_path)
    commands = [onnxq.command("quantize", "model.onnx", "-o", folder, *SPLIT) for folder in ("out", "OUT", r".\out")]
    (tmp_path / "out").mkdir()
    runs = [subprocess.Popen(command, cwd=tmp_path, env=ENVIRONMENT) for command in commands]
    assert [run.wait() for run in runs] == [0, 0, 0]
    harness.run("quantize", "model.onnx", "-o", "native", *SPLIT, cwd=tmp_path)
    assert contents(tmp_path / "out") == contents(tmp_path / "native")


def test_the_wheel_writes_the_native_bytes(with_wheel, tmp_path):
    save(decoder(), tmp_path / DEEP, NAME)
    PYTHON.run("-m", "onnxq", "quantize", DEEP, "-o", NAME, cwd=tmp_path, env=with_wheel)
    harness.run("quantize", DEEP, "-o", "native", cwd=tmp_path)
    assert contents(tmp_path / NAME) == contents(tmp_path / "native")


def test_the_wheel_replaces_a_model_by_its_variant(with_wheel, tmp_path):
    model = save(decoder(), tmp_path)
    size = model.stat().st_size
    script = "import onnxq.compat; onnxq.compat.quantize_dynamic('model.onnx', 'model.onnx')"
    PYTHON.run("-c", script, cwd=tmp_path, env=with_wheel)
    assert model.stat().st_size < size


def test_the_program_hands_over_to_the_python_of_the_path(onnxq, with_wheel, tmp_path):
    shutil.copy(onnxq.path, tmp_path / "python.exe")  # The current folder's must not be taken.
    word = 'a "b\\" c\\'
    message = onnxq.run("verify", "model.onnx", "--samples", word, cwd=tmp_path, env=with_wheel, status=2).stderr
    assert repr(word).encode() in message
    assert b"needs the onnxq Python package" in onnxq.run("verify", "model.onnx", cwd=tmp_path, status=1).stderr
