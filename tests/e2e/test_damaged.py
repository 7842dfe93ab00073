"""A damaged, hostile or mistaken input ends in exit status 1 and a message that names the cause. Nothing is written."""

import json
import os
import re
import resource
import struct

import numpy as np
import pytest
import wire
from cases import BOOL, F32, Graph
from harness import TOLERANCE, assert_close, contents, infer, quantize, run, save
from onnx import TensorProto, helper, numpy_helper
from samples import parallel_layers, point_at, save_external

CONTROL_CODES = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
HOSTILE_NAME = "evil\x1b[2J\x1b]0;title\x07\r\x9b31m\u202e"
WEIGHT_BYTES = 128 * 128 * 4


def cap_resources():
    """Processor time stands in for the wall clock, which a busy machine would stretch."""
    resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
    resource.setrlimit(resource.RLIMIT_CPU, (2, 2))


def assert_refused(root, source, cause, *flags, output="out"):
    before = contents(root)
    result = run("quantize", source, "-o", root / output, *flags, status=1, preexec_fn=cap_resources)
    message = result.stderr.replace(str(root), "")  # The folder is named after the test, and so after the cause.
    assert re.search(cause, message, re.IGNORECASE), message
    assert not CONTROL_CODES.search(result.stdout + message), ascii(message)
    assert len(message) < 4000
    assert contents(root) == before
    return message


def sound_model():
    return parallel_layers(1, 128)[0]


def edited(edit):
    model = sound_model()
    edit(model)
    return model.SerializeToString()


def with_weight(**fields):
    fields = {"name": "w0", "data_type": F32, "dims": [128, 128], **fields}
    return edited(lambda model: model.graph.initializer[0].CopyFrom(TensorProto(**fields)))


def with_value(value, name="w0"):
    weight = np.ones((128, 128), np.float32)
    weight[77, 101] = value
    model = sound_model()
    model.graph.initializer[0].CopyFrom(numpy_helper.from_array(weight, name))
    model.graph.node[0].input[1] = name
    return model.SerializeToString()


def with_input(name):
    return edited(lambda model: model.graph.node[0].input.__setitem__(0, name))


def with_calls(calls):
    """`calls` maps each function to those that it calls. The graph calls F0."""
    imports, functions = [helper.make_opsetid("", 17), helper.make_opsetid("local", 1)], []
    for name, callees in calls.items():
        body, value = Graph(name, None), "a"
        for callee in callees:
            value = body.op(callee, value, "w", domain="local")
        body.op("MatMul", value, "w", out="b")
        functions.append(helper.make_function("local", name, ["a", "w"], ["b"], body.nodes, imports))
    g = Graph("main", np.random.RandomState(0))
    g.output(g.op("F0", g.input("x", [1, 128]), g.weight("w", 128, 128), domain="local"), [1, 128])
    return g.model(17, ("local",), functions).SerializeToString()


def nested(depth, innermost, wrappers):
    """`innermost` inside `depth` rounds of (field number, fields before it), innermost first."""
    size, prefixes = len(innermost), []
    for number, before in wrappers * depth:
        prefixes.append(before + wire.tag(number, 2) + wire.varint(size))
        size += len(prefixes[-1])
    return b"".join(reversed(prefixes)) + innermost


def nested_graphs():
    attribute, node = wire.delimited(1, b"then_branch") + wire.integer(20, 5), wire.delimited(4, b"If")
    return wire.with_graph_fields(sound_model(), nested(30_000, b"", [(6, attribute), (5, node), (1, b"")]))


def nested_types():
    value = wire.delimited(1, b"v") + wire.delimited(2, nested(50_000, b"", [(1, b""), (4, b"")]))
    return wire.with_graph_fields(sound_model(), wire.delimited(11, value))


def cycle_through_a_branch():
    g = Graph("main", None)
    branch = g.child("branch")
    branch.output(branch.op("Neg", "y"), [1])
    g.output(
        g.op("If", g.input("flag", [1], BOOL), then_branch=branch.proto(), else_branch=branch.proto(), out="y"), [1]
    )
    return g.model().SerializeToString()


def safetensors():
    header = json.dumps({"w": {"dtype": "F32", "shape": [4], "data_offsets": [0, 16]}}).encode()
    return struct.pack("<Q", len(header)) + header + bytes(16)


TRUNCATED = "truncat|incomplete|cut short|past the end|ends "
MALFORMED = "wire type|malformed|damaged|corrupt"
WRONG_SIZE = r"w0.*(bytes|elements|values)"
TOO_LARGE = r"w0.*(too large|overflow|more than|limit)"

# The bytes of a file, and what the message must say.
FILES = {
    "empty": (lambda: b"", "empty"),
    "cut in a weight": (lambda: sound_model().SerializeToString()[:30_000], TRUNCATED),
    "cut in a length": (lambda: sound_model().SerializeToString() + wire.tag(6, 2) + b"\x80", TRUNCATED),
    "length of 4 GiB and one byte": (lambda: b"\x08\x08" + wire.tag(7, 2) + wire.varint(2**32 + 1) + b"\0", TRUNCATED),
    "length of 2^64 - 1": (lambda: b"\x08\x08" + wire.tag(7, 2) + wire.varint(-1), f"{TRUNCATED}|{MALFORMED}"),
    "endless varint": (lambda: b"\x08" + b"\xff" * 100, f"varint|{MALFORMED}"),
    "zeros": (lambda: bytes(100_000), f"zero|not an ONNX|{MALFORMED}"),
    "graph as a number": (lambda: wire.integer(1, 8) + wire.integer(7, 1), "wire type"),
    "node as a number": (lambda: wire.with_graph_fields(sound_model(), wire.integer(1, 1)), "wire type"),
    "wire type 7": (lambda: sound_model().SerializeToString() + wire.tag(99, 7), "wire type"),
    "no graph": (lambda: edited(lambda model: model.ClearField("graph")), "no graph"),
    "dimensions overflow": (lambda: with_weight(dims=[2**32, 2**32], raw_data=b""), TOO_LARGE),
    "byte size overflows": (lambda: with_weight(dims=[2**31, 2**31], raw_data=b""), f"{TOO_LARGE}|{WRONG_SIZE}"),
    "negative dimension": (lambda: with_weight(dims=[-128, -128], raw_data=bytes(WEIGHT_BYTES)), "w0.*(negative|-128)"),
    "terabyte without data": (lambda: with_weight(dims=[2**19, 2**19]), f"{WRONG_SIZE}|w0.*no data"),
    "too little raw data": (lambda: with_weight(raw_data=bytes(WEIGHT_BYTES - 1)), WRONG_SIZE),
    "too much raw data": (lambda: with_weight(raw_data=bytes(WEIGHT_BYTES + 4)), WRONG_SIZE),
    "too little float_data": (lambda: with_weight(float_data=[1.0] * 100), WRONG_SIZE),
    "too little int32_data": (lambda: with_weight(data_type=TensorProto.FLOAT16, int32_data=[1] * 100), WRONG_SIZE),
    "cycle": (lambda: with_input("y"), "cycl"),
    "cycle through a branch": (cycle_through_a_branch, "cycl"),
    "dangling input": (lambda: with_input("nowhere"), "nowhere"),
    "dangling output": (lambda: edited(lambda model: setattr(model.graph.output[0], "name", "nowhere")), "nowhere"),
    "value defined twice": (
        lambda: edited(lambda model: model.graph.node.append(helper.make_node("Neg", ["x"], ["y"]))),
        "twice|more than once|already",
    ),
    "recursive function": (lambda: with_calls({"F0": ["F0"]}), "recurs|calls itself"),
    "mutually recursive functions": (lambda: with_calls({"F0": ["F1"], "F1": ["F0"]}), "recurs|calls itself"),
    "functions that double 40 times": (
        lambda: with_calls({f"F{level}": [f"F{level + 1}"] * 2 for level in range(40)} | {"F40": []}),
        "limit|more than|too many",
    ),
    "runaway subgraphs": (nested_graphs, "nest|deep"),
    "runaway types": (nested_types, "nest|deep"),
    "control codes in a dangling name": (lambda: with_input(HOSTILE_NAME), "evil"),
    "control codes in a weight's name": (lambda: with_value(np.nan, HOSTILE_NAME), "evil"),
    "megabyte name": (lambda: with_input("long" * 250_000), "longlong"),
    "NaN": (lambda: with_value(np.nan), r"w0.*NaN|NaN.*w0"),
    "infinity": (lambda: with_value(-np.inf), r"w0.*infinit|infinit.*w0"),
    "Git LFS pointer": (
        lambda: b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 90387606\n",
        "Git LFS",
    ),
    "HTML page": (lambda: b"<!DOCTYPE html>\n<html><body>404 Not Found</body></html>", "HTML|web page"),
    "HTML page after a blank line": (lambda: b"\n<html><head><title>502</title></head></html>", "HTML|web page"),
    "safetensors": (safetensors, "safetensors"),
    "GGUF": (lambda: b"GGUF" + struct.pack("<IQQ", 3, 0, 0), "GGUF"),
    "ORT format": (lambda: b"\x14\0\0\0ORTM" + bytes(64), r"\bort\b"),
}


@pytest.mark.parametrize("name", FILES)
def test_damaged_file_is_refused(tmp_path, name):
    make, cause = FILES[name]
    source = tmp_path / "model.onnx"
    source.write_bytes(make())
    assert "model.onnx" in assert_refused(tmp_path, source, f"(?s){cause}")


@pytest.mark.parametrize("name", FILES)
def test_inspect_survives_a_damaged_file(tmp_path, name):
    """It reads no weights and expands no functions, so it may describe some of these files."""
    source = tmp_path / "model.onnx"
    source.write_bytes(FILES[name][0]())
    result = run("inspect", source, status=None, preexec_fn=cap_resources)
    assert result.returncode in (0, 1)
    assert not CONTROL_CODES.search(result.stdout + result.stderr)


@pytest.mark.parametrize("mode", ["q8", "uint8", "q4", "bnb4", "q2"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_each_encoder_notices_a_weight_that_is_not_finite(tmp_path, mode, value):
    source = tmp_path / "model.onnx"
    source.write_bytes(with_value(value))
    assert_refused(tmp_path, source, "w0", "--modes", mode)


def test_one_damaged_model_in_a_folder_leaves_no_output(tmp_path):
    save(sound_model(), tmp_path / "in", "first")
    (tmp_path / "in" / "second.onnx").write_bytes(with_value(np.nan))
    assert_refused(tmp_path, tmp_path / "in", r"second\.onnx")


def test_names_in_a_sound_model_reach_the_terminal_as_text(tmp_path):
    g = Graph("main", np.random.RandomState(0))
    weight = g.weight(HOSTILE_NAME + "w", 1024, 512)
    result = g.op(HOSTILE_NAME, g.input(HOSTILE_NAME, [HOSTILE_NAME]), weight, domain=HOSTILE_NAME)
    g.output(result, [1])
    model = g.model(17, (HOSTILE_NAME,))
    model.producer_name = HOSTILE_NAME
    source = save(model, tmp_path)
    for arguments in (["inspect", source], ["quantize", source, "--modes", "q8"]):
        result = run(*arguments)
        assert "evil" in result.stdout + result.stderr
        assert not CONTROL_CODES.search(result.stdout + result.stderr)
        assert json.loads(run(*arguments, "--json").stdout)


# External data


def external_model(root, location, **entries):
    """root/model/model.onnx, whose weight is in `location`. Sound data lies in model/data and private/data."""
    model = sound_model()
    data = point_at(model.graph.initializer[0], location, **entries)
    for folder in (root / "model", root / "private"):
        folder.mkdir()
        (folder / "data").write_bytes(data)
    return save(model, root / "model")


OUTSIDE = r"outside|leaves|absolute|elsewhere"


@pytest.mark.parametrize("location", ["../private/data", "./sub/../../private/data", "{root}/private/data"])
def test_external_data_may_not_leave_the_folder(tmp_path, location):
    source = external_model(tmp_path, location.format(root=tmp_path))
    (source.parent / "sub").mkdir()
    assert_refused(tmp_path, source, OUTSIDE)


@pytest.mark.parametrize(
    ("location", "link"),
    [
        ("link", lambda path, private: path.symlink_to(private / "data")),
        ("link", lambda path, private: path.symlink_to("../private/data")),
        ("link/data", lambda path, private: path.symlink_to(private)),
        ("link", lambda path, private: path.hardlink_to(private / "data")),
    ],
    ids=["absolute", "relative", "folder", "hard"],
)
def test_a_link_may_not_bring_in_a_file_from_elsewhere(tmp_path, location, link):
    source = external_model(tmp_path, location)
    link(source.parent / "link", tmp_path / "private")
    assert_refused(tmp_path, source, f"{OUTSIDE}|hard link|symbolic link")


@pytest.mark.parametrize(
    ("location", "entries", "cause"),
    [
        ("absent.bin", {}, r"absent\.bin"),
        ("", {}, "location|names no|empty"),
        ("data\0.bin", {}, "location|NUL|data file"),
        ("data", {"offset": 4, "length": WEIGHT_BYTES}, f"only|{TRUNCATED}"),
        ("data", {"offset": 2**64 - 4, "length": WEIGHT_BYTES}, f"offset|only|too large|{TRUNCATED}"),
        ("data", {"offset": -4}, "offset"),
        ("data", {"offset": "start"}, "offset"),
        ("data", {"length": 16}, "length|bytes"),
    ],
)
def test_bad_reference_to_external_data(tmp_path, location, entries, cause):
    assert_refused(tmp_path, external_model(tmp_path, location, **entries), cause)


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir])
def test_data_file_must_be_a_regular_file(tmp_path, make):
    source = external_model(tmp_path, "special")
    make(source.parent / "special")
    assert_refused(tmp_path, source, "regular file|not a file|is a (folder|directory)")


def test_data_file_that_is_a_git_lfs_pointer(tmp_path):
    source = external_model(tmp_path, "data", length=WEIGHT_BYTES)
    (source.parent / "data").write_bytes(FILES["Git LFS pointer"][0]())
    assert_refused(tmp_path, source, "Git LFS")


def hub_cache(root, model):
    """A snapshot as huggingface_hub lays it out. Returns the snapshot's folder."""
    repository = root / "hub" / "models--owner--name"
    snapshot = repository / "snapshots" / ("c0ffee" * 7)[:40]
    save_external(model, snapshot / "onnx")
    (repository / "blobs").mkdir()
    for digit, path in enumerate(sorted((snapshot / "onnx").iterdir())):
        blob = path.rename(repository / "blobs" / (str(digit) * 64))
        path.symlink_to(os.path.relpath(blob, path.parent))
    return snapshot


@pytest.mark.parametrize("given", ["onnx/model.onnx", "onnx", "."])
def test_hugging_face_cache_links_work(tmp_path, given):
    model, feeds = parallel_layers()
    snapshot = hub_cache(tmp_path, model)
    run("quantize", snapshot / given, "-o", tmp_path / "out", "--modes", "q8")
    (path,) = (tmp_path / "out").rglob("model_quantized.onnx")
    assert_close(infer(path, feeds), infer(model, feeds), TOLERANCE["q8"])


def test_a_link_in_the_cache_may_not_leave_its_repository(tmp_path):
    data = hub_cache(tmp_path, sound_model()) / "onnx" / "model.onnx_data"
    private = data.resolve().rename(tmp_path / "private")
    data.unlink()
    data.symlink_to(private)
    assert_refused(tmp_path, data.with_name("model.onnx"), f"{OUTSIDE}|symbolic link")


@pytest.mark.parametrize("link", ["symlink_to", "hardlink_to"])
def test_a_link_in_the_output_folder_is_not_written_through(tmp_path, link):
    private, output = tmp_path / "private", tmp_path / "out"
    private.write_bytes(b"precious")
    output.mkdir()
    for name in ("model_quantized.onnx", "model_quantized.onnx_data"):
        getattr(output / name, link)(private)
    model, feeds = parallel_layers()
    path = quantize(save(model, tmp_path), output, "--max-file-size", 100_000, modes=["q8"])["q8"]
    assert private.read_bytes() == b"precious"
    assert_close(infer(path, feeds), infer(model, feeds), TOLERANCE["q8"])


# Ordinary mistakes


def test_missing_input(tmp_path):
    assert_refused(tmp_path, tmp_path / "absent.onnx", r"absent\.onnx")


def test_empty_folder(tmp_path):
    (tmp_path / "in").mkdir()
    assert_refused(tmp_path, tmp_path / "in", r"no .*(\.onnx|model)")


def test_output_folder_is_a_file(tmp_path):
    (tmp_path / "out").write_bytes(b"precious")
    result = run("quantize", save(sound_model(), tmp_path), "-o", tmp_path / "out", status=2)
    assert "must be a folder" in result.stderr
    assert (tmp_path / "out").read_bytes() == b"precious"


@pytest.mark.parametrize("location", ["model_quantized.onnx", "model_quantized.onnx_data", "quantize_config.json"])
def test_output_may_not_replace_an_input(tmp_path, location):
    source = save_external(parallel_layers()[0], tmp_path / "in", location)
    cause = "input|JSON" if location.endswith(".json") else "input"
    assert_refused(tmp_path, source, cause, "--modes", "q8", "--max-file-size", 100_000, output="in")


def test_misspelt_mode_gets_a_suggestion(tmp_path):
    result = run("quantize", save(sound_model(), tmp_path), "--modes", "bnb5", status=2)
    assert re.search("did you mean.{1,4}bnb4", result.stderr, re.IGNORECASE)
    assert list(contents(tmp_path)) == ["model.onnx"]


def test_misspelt_config_key_gets_a_suggestion(tmp_path):
    config = tmp_path / "given.json"
    config.write_text('{"per_chanel": true, "reduce_range": true, "per_model_config": {}}')
    assert_refused(tmp_path, save(sound_model(), tmp_path), "did you mean.{1,4}per_channel", "--config", config)
