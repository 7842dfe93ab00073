"""Runs the onnxq binary, and judges what it writes with onnx.checker and onnxruntime."""

import contextlib
import os
import pty
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import AttributeProto, numpy_helper

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("ONNXQ_BINARY", ROOT / "build" / "onnxq")).resolve()
IS_ORACLE = onnxruntime.__version__ == "1.20.1"
DEFAULT_MODES = ("fp16", "q8", "int8", "uint8", "q4", "q4f16", "bnb4")
TWO_BIT_MODES = ("q2", "q2f16")

# The relative L2 error allowed after at most three weights. Four levels cost about 0.35 for each Gaussian weight.
TOLERANCE = {
    "fp16": 0.01,
    **dict.fromkeys(("q8", "int8", "uint8"), 0.05),
    **dict.fromkeys(("q4", "q4f16", "bnb4"), 0.25),
    **dict.fromkeys(TWO_BIT_MODES, 0.75),
}


# Running the binary


def command(*arguments):
    return [str(BINARY), *map(str, arguments)]


def run(*arguments, status=0, env=None, timeout=120, **options):
    """Runs onnxq and checks its exit status, unless that is None. `env` adds to the environment."""
    result = subprocess.run(
        command(*arguments),
        capture_output=True,
        encoding="utf-8",
        errors="backslashreplace",
        env={**os.environ, **(env or {})},
        timeout=timeout,
        check=False,
        **options,
    )
    assert status in (None, result.returncode), f"exit status {result.returncode}, not {status}:\n{result.stderr}"
    return result


def run_on_terminal(words):
    """The bytes of standard output, and those that standard error draws on a terminal."""
    ours, theirs = pty.openpty()
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=theirs, env={**os.environ, "TERM": "xterm"}) as process:
        os.close(theirs)
        drawn = b""
        with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):  # Linux ends a terminal with EIO.
            while chunk := terminal.read(4096):
                drawn += chunk
        printed = process.stdout.read()
    assert process.returncode == 0, drawn
    return printed, drawn


def simd_targets():
    return re.search(r"^simd: (.+)$", run("--version").stdout, re.MULTILINE)[1].split()


def save(model, folder, name="model"):
    """Writes `model` as folder/NAME.onnx and returns that path."""
    path = Path(folder) / f"{name}.onnx"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


def output_path(folder, mode, name="model"):
    return Path(folder) / f"{name}_{'quantized' if mode == 'q8' else mode}.onnx"


def quantize(source, folder, *flags, modes=DEFAULT_MODES, **options):
    """Quantizes a model's file, or a ModelProto (saved under folder/input), into `folder`. Returns {mode: path}."""
    if isinstance(source, onnx.ModelProto):
        source = save(source, Path(folder) / "input")
    run("quantize", source, "-o", folder, "--modes", *modes, *flags, **options)
    return {mode: output_path(folder, mode, source.stem) for mode in modes}


def contents(folder):
    """{relative path: bytes} of every file under `folder`, hidden ones included."""
    files = sorted(path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


# Judging a model, given as a path or as a ModelProto


def load(model):
    return model if isinstance(model, onnx.ModelProto) else onnx.load(str(model))


def check(model):
    onnx.checker.check_model(model if isinstance(model, onnx.ModelProto) else str(model), full_check=True)


def session(model, optimize=True):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def infer(model, feeds, optimize=True):
    """One {output name: value} for each feed."""
    runner = session(model, optimize)
    names = [output.name for output in runner.get_outputs()]
    return [dict(zip(names, runner.run(None, feed), strict=True)) for feed in feeds]


def relative_error(actual, expected):
    """Relative L2 error; absolute where `expected` is all zero, infinite where `actual` is not finite."""
    actual, expected = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    assert actual.shape == expected.shape
    if not np.isfinite(actual).all():
        return np.inf
    return float(np.linalg.norm(actual - expected) / (np.linalg.norm(expected) or 1.0))


def assert_close(actual, expected, tolerance):
    """Holds two results of `infer` to the same names, types and shapes, and each output to `tolerance`."""
    for index, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        assert list(got) == list(wanted)
        for name, value in wanted.items():
            assert got[name].dtype == value.dtype, name
            assert np.isfinite(got[name]).all(), f"feed {index}, output {name} is not finite"
            error = relative_error(got[name], value)
            assert error <= tolerance, f"feed {index}, output {name}: relative error {error:.4g} > {tolerance}"


def interface(model):
    """The (name, type) of each input that a caller must feed, and of each output."""
    graph = load(model).graph
    stored = {tensor.name for tensor in graph.initializer}
    inputs = [(value.name, value.type) for value in graph.input if value.name not in stored]
    return inputs, [(value.name, value.type) for value in graph.output]


# Looking inside a model


def _nested_nodes(body):
    for node in body:
        yield node
        for graph in _subgraphs(node):
            yield from _nested_nodes(graph.node)


def _subgraphs(node):
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def nodes(model, op_type=None):
    """Every node, or those of one operator, in subgraphs and functions too."""
    model = load(model)
    found = [node for owner in (model.graph, *model.functions) for node in _nested_nodes(owner.node)]
    return [node for node in found if op_type in (None, node.op_type)]


def graphs(model):
    """The main graph and the subgraphs at every depth."""
    model = load(model)
    return [model.graph, *(graph for node in nodes(model) for graph in _subgraphs(node))]


def tensor_protos(model):
    """(name, TensorProto) of every initializer and Constant at any depth. Sibling graphs may repeat a name."""
    model = load(model)
    found = [(tensor.name, tensor) for graph in graphs(model) for tensor in graph.initializer]
    for node in nodes(model, "Constant"):
        found += [(node.output[0], a.t) for a in node.attribute if a.type == AttributeProto.TENSOR and a.HasField("t")]
    return found


def tensors(model):
    """{name: array} of every initializer and Constant at any depth."""
    return {name: numpy_helper.to_array(tensor) for name, tensor in tensor_protos(model)}


def attributes(node):
    return {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}
