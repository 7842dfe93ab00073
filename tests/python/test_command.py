"""``python -m onnxq``, and signals during native calls."""

import json
import signal
import subprocess
import sys
import time

import harness
import pytest
from package_models import save_slow_model, two_layers

COMMAND = [sys.executable, "-m", "onnxq"]

# The signal comes from a Python thread while the output is staged, which takes a released GIL.
INTERRUPTED_CALL = """
import pathlib, signal, sys, threading, time
import onnxq, onnxq.compat

model, out = map(pathlib.Path, sys.argv[1:])

def interrupt():
    while not any(out.glob(".onnxq-new-*")):
        time.sleep(0.001)
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

signal.signal(signal.SIGINT, {handler})
threading.Thread(target=interrupt, daemon=True).start()
try:
    {call}
except BaseException as error:
    print(type(error).__name__)
"""


def run(*arguments):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, check=False, timeout=120)


@pytest.mark.parametrize(
    ("arguments", "status"),
    [(["--version"], 0), (["--help"], 0), (["inspect", "model.onnx"], 0), (["inspect", "absent"], 1), (["qantize"], 2)],
)
def test_native_verbs_answer_as_the_program_does(tmp_path, monkeypatch, arguments, status):
    harness.save(two_layers(), tmp_path)
    monkeypatch.chdir(tmp_path)
    ours, native = run(*arguments), harness.run(*arguments, status=status)
    assert (ours.returncode, ours.stdout, ours.stderr) == (status, native.stdout, native.stderr)


def test_quantize_then_verify(tmp_path):
    model = harness.save(two_layers(), tmp_path)
    assert run("quantize", model, "--modes", "q4").returncode == 0
    result = run("verify", model, "--json", "--min-cosine", "0.999999")
    assert result.returncode == 3
    assert not json.loads(result.stdout)["passed"]


def test_convert_is_a_verb():
    assert "--trust-remote-code" in run("convert", "--help").stdout


@pytest.mark.parametrize(
    "call",
    ["onnxq.quantize(model, out, threads=1)", "onnxq.compat.quantize_dynamic(model, out / 'model.onnx')"],
    ids=["quantize", "quantize_dynamic"],
)
@pytest.mark.parametrize(
    ("handler", "raised"),
    [("signal.default_int_handler", "KeyboardInterrupt"), ("lambda *_: 1 / 0", "ZeroDivisionError")],
)
def test_a_call_stops_with_what_the_signal_handler_raises(tmp_path, call, handler, raised):
    code = INTERRUPTED_CALL.format(call=call, handler=handler)
    command = [sys.executable, "-c", code, save_slow_model(tmp_path / "in"), tmp_path / "out"]
    assert subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout.strip() == raised
    assert not harness.contents(tmp_path / "out")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_the_command_cleans_up_and_dies_of_the_signal(tmp_path, number):
    out = tmp_path / "out"
    with subprocess.Popen(
        [*COMMAND, "quantize", save_slow_model(tmp_path / "in"), "-o", out, "--threads", "1"],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),  # A background job inherits an ignored SIGINT.
    ) as process:
        while process.poll() is None and not any(out.glob(".onnxq-new-*")):
            time.sleep(0.002)
        process.send_signal(number)
        assert process.communicate(timeout=120)[1] == "interrupted: nothing was written\n"
    assert process.returncode == -number
    assert not harness.contents(out)
