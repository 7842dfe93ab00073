"""Tiny models with the inputs and outputs of real exports, and ways to round or damage their weights."""

import json
import re
import zlib

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

F32, I64, BOOL = TensorProto.FLOAT, TensorProto.INT64, TensorProto.BOOL
WIDTH, VOCABULARY = 32, 64
WORDS = "the of and to a in that she he it was for had time program more than after".split()  # noqa: SIM905


def value(name, element, *shape):
    return helper.make_tensor_value_info(name, element, shape)


class Net:
    """Collects nodes. A weight depends only on its name, so graphs that use the same names agree."""

    def __init__(self, tensors=None):
        self.nodes, self.tensors = [], {} if tensors is None else tensors

    def tensor(self, name, array):
        self.tensors[name] = numpy_helper.from_array(np.asarray(array), name)
        return name

    def weight(self, name, *shape, scale=None):
        normal = np.random.default_rng(zlib.crc32(name.encode())).standard_normal(shape)
        return self.tensor(name, (normal * (scale or shape[0] ** -0.5)).astype(np.float32))

    def ints(self, *numbers):
        return self.tensor(f"ints{numbers}", np.array(numbers, np.int64))

    def op(self, op, *inputs, out=None, name=None, **attributes):
        out = out or (f"{name}_output" if name else f"{op}_{len(self.nodes)}")
        self.nodes.append(helper.make_node(op, inputs, [out], name, **attributes))
        return out

    def linear(self, x, name, rows=WIDTH, columns=WIDTH, out=None):
        return self.op("MatMul", x, self.weight(f"{name}.weight", rows, columns), name=name, out=out)

    def embed(self, ids, name="embed"):
        return self.op("Gather", self.weight(f"{name}.weight", VOCABULARY, WIDTH, scale=1), ids, name=name)

    def attend(self, query, keys, values, mask=None):
        scores = self.op("MatMul", query, self.op("Transpose", keys, perm=[0, 1, 3, 2]))
        scores = self.op("Mul", scores, self.tensor("attention_scale", np.float32(WIDTH**-0.5)))
        weights = self.op("Softmax", self.op("Add", scores, mask) if mask else scores)
        return self.op("Squeeze", self.op("MatMul", weights, values), self.ints(1))

    def head(self, x, name, out=None):
        return self.op("Unsqueeze", self.linear(x, name), self.ints(1), out=out)

    def model(self, inputs, outputs):
        graph = helper.make_graph(self.nodes, "net", inputs, outputs, list(self.tensors.values()))
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def mlp(names=("fc0", "fc1", "fc2", "fc3"), output="embedding"):
    """A norm, then a stack of layers."""
    net = Net()
    x = net.op("LayerNormalization", "x", net.tensor("gain", np.ones(WIDTH, np.float32)))
    for name in names:
        x = net.op("Tanh", net.linear(x, name))
    net.op("Identity", x, out=output)
    return net.model([value("x", F32, "batch", "rows", WIDTH)], [value(output, F32, "batch", "rows", WIDTH)])


def text_encoder():
    net = Net()
    mask = net.op("Unsqueeze", net.op("Cast", "attention_mask", to=F32), net.ints(2))
    x = net.op("Tanh", net.linear(net.op("Mul", net.embed("input_ids", "source"), mask), "encoder.in"))
    net.linear(x, "encoder.out", out="last_hidden_state")
    inputs = [value(name, I64, "batch", "length") for name in ("input_ids", "attention_mask")]
    return net.model(inputs, [value("last_hidden_state", F32, "batch", "length", WIDTH)])


def _caches(prefix, cross):
    parts = ("decoder.", "encoder.") if cross else ("",)
    return [f"{prefix}.0.{part}{kind}" for part in parts for kind in ("key", "value")]


def _cache_values(names):
    return [value(name, F32, "batch", 1, f"length of {name}", WIDTH) for name in names]


def _decoder_body(net, with_past, cross):
    """One block of causal attention. Logits depend on the positions and on every cached token."""
    past, present = _caches("past_key_values", cross), _caches("present", cross)
    positions = net.op("Gather", net.weight("positions.weight", 128, WIDTH, scale=1), "position_ids", name="positions")
    x = net.op("Add", net.embed("input_ids"), positions)
    for index, name in enumerate(("key", "value")):
        net.op("Concat", *[past[index]] * with_past, net.head(x, name), axis=2, out=present[index])
    mask = None
    if not with_past:
        column, row = (net.op("Unsqueeze", "position_ids", net.ints(1, axis)) for axis in (2, 3))
        future = net.op("Cast", net.op("Greater", column, row), to=F32)
        mask = net.op("Mul", future, net.tensor("masked", np.float32(-1e4)))
    x = net.op("Add", x, net.attend(net.head(x, "query"), present[0], present[1], mask))
    if cross:
        for index, name in ((2, "cross.key"), (3, "cross.value")):
            if with_past:  # as in real exports, this branch returns a placeholder
                net.op("Identity", net.tensor("empty", np.zeros((0, 1, 1, WIDTH), np.float32)), out=present[index])
            else:
                net.head("encoder_hidden_states", name, out=present[index])
        x = net.op("Add", x, net.attend(net.head(x, "cross.query"), *(past if with_past else present)[2:]))
    x = net.op("Add", x, net.linear(net.op("Tanh", net.linear(x, "up")), "down"))
    net.linear(x, "lm_head", columns=VOCABULARY, out="logits")
    return [value("logits", F32, "batch", "length", VOCABULARY), *_cache_values(present)]


def decoder(form="merged", cross=False):
    """``form`` is "merged", "first" (takes no cache) or "with_past" (needs one)."""
    net = Net()
    inputs = [value(name, I64, "batch", "length") for name in ("input_ids", "position_ids")]
    if cross and form != "with_past":
        inputs.append(value("encoder_hidden_states", F32, "batch", "source", WIDTH))
    if form != "first":
        inputs += _cache_values(_caches("past_key_values", cross))
    if form != "merged":
        outputs = _decoder_body(net, form == "with_past", cross)
        return net.model(inputs, outputs)
    graphs = {}
    for name in ("then_branch", "else_branch"):
        branch = Net(net.tensors)
        outputs = _decoder_body(branch, name == "then_branch", cross)
        graphs[name] = helper.make_graph(branch.nodes, name, [], outputs)
    net.nodes.append(helper.make_node("If", ["use_cache_branch"], [one.name for one in outputs], "if", **graphs))
    return net.model([*inputs, value("use_cache_branch", BOOL, 1)], outputs)


def image_classifier():
    net = Net()
    x = net.op("Conv", "pixel_values", net.weight("conv.weight", WIDTH, 3, 4, 4), name="conv", strides=[4, 4])
    x = net.op("Flatten", net.op("GlobalAveragePool", net.op("Relu", x)))
    net.linear(x, "classifier", columns=10, out="logits")
    return net.model(
        [value("pixel_values", F32, "batch", "channels", "height", "width")], [value("logits", F32, "b", 10)]
    )


def audio_encoder():
    net = Net()
    net.linear(net.op("Transpose", "input_features", perm=[0, 2, 1]), "project", rows=80, out="last_hidden_state")
    return net.model(
        [value("input_features", F32, "batch", 80, 100)], [value("last_hidden_state", F32, "b", 100, WIDTH)]
    )


def voice():
    """Piper's interface: 256 samples of sound for each phoneme id, and noise in proportion to the first scale."""
    net = Net()
    wave = net.linear(net.embed("input"), "vocoder", columns=256)
    noise = net.op("Mul", net.op("RandomNormalLike", wave), net.op("Gather", "scales", net.ints(0)))
    net.op("Reshape", net.op("Add", wave, noise), net.ints(1, 1, 1, -1), out="output")
    inputs = [value("input", I64, "batch", "phonemes"), value("input_lengths", I64, "batch"), value("scales", F32, 3)]
    return net.model(inputs, [value("output", F32, 1, 1, 1, "time")])


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


def write_tokenizer(folder, **more):
    """Word ``WORDS[i]`` is token i + 1, and any other word is token 0."""
    vocabulary = {word: index for index, word in enumerate(["?", *WORDS])}
    unset = dict.fromkeys(["truncation", "padding", "normalizer", "post_processor", "decoder"])
    model = {"type": "WordLevel", "vocab": vocabulary, "unk_token": "?"}
    parts = {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "Whitespace"}, "model": model}
    write_json(folder / "tokenizer.json", unset | parts | more)


def save(model, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(copy(model), path, **options)
    return path


def copy(model):
    return onnx.ModelProto.FromString(model.SerializeToString())


def changed(model, change, pattern=r".*\.weight"):
    """A copy with ``change`` applied to the tensors whose names match."""
    model = copy(model)
    tensors = [tensor for tensor in model.graph.initializer if re.fullmatch(pattern, tensor.name, re.DOTALL)]
    assert tensors, pattern
    for tensor in tensors:
        array = numpy_helper.to_array(tensor)
        tensor.CopyFrom(numpy_helper.from_array(change(array).astype(array.dtype), tensor.name))
    return model


def rounded(model, bits=8):
    """A copy whose weights have lost precision, though not size."""

    def round_to_grid(weight):
        step = np.abs(weight).max() / (2 ** (bits - 1) - 1)
        return np.round(weight / step) * step

    return changed(model, round_to_grid)


def stored_as_int8(model, bits=8):
    """A copy that is also smaller: codes behind a DequantizeLinear."""
    model = copy(model)
    for tensor in [tensor for tensor in model.graph.initializer if tensor.name.endswith(".weight")]:
        name, weight = tensor.name, numpy_helper.to_array(tensor)
        step = np.float32(np.abs(weight).max() / (2 ** (bits - 1) - 1))
        tensor.CopyFrom(numpy_helper.from_array(np.round(weight / step).astype(np.int8), f"{name}.codes"))
        model.graph.initializer.append(numpy_helper.from_array(np.array(step), f"{name}.scale"))
        model.graph.node.insert(0, helper.make_node("DequantizeLinear", [f"{name}.codes", f"{name}.scale"], [name]))
    return model


def damaged(model, layer):
    """A copy in which the rows of one layer's weight are in the wrong order."""
    return changed(model, lambda weight: weight[::-1], re.escape(layer) + r"\.weight(_quantized|\.codes)?")


def damaged_in_branch(model, branch, layer):
    """A copy of a merged decoder in which only one branch reads a damaged weight."""
    model = copy(model)
    weight = next(tensor for tensor in model.graph.initializer if tensor.name == f"{layer}.weight")
    model.graph.initializer.append(numpy_helper.from_array(numpy_helper.to_array(weight)[::-1].copy(), "broken"))
    graph = next(attribute.g for attribute in model.graph.node[-1].attribute if attribute.name == branch)
    next(node for node in graph.node if node.name == layer).input[1] = "broken"
    return model


def in_float16(model):
    """A copy of ``mlp()`` that computes in float16, with the suffix that onnxq gives such values."""
    model = copy(model)
    for tensor in model.graph.initializer:
        tensor.CopyFrom(
            numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float16), f"{tensor.name}_fp16")
        )
    for node in model.graph.node:
        node.input[:] = [f"{name}_fp16" for name in node.input]
        node.output[:] = [f"{name}_fp16" for name in node.output]
    output = model.graph.output[0].name
    model.graph.node.insert(0, helper.make_node("Cast", ["x"], ["x_fp16"], to=TensorProto.FLOAT16))
    model.graph.node.append(helper.make_node("Cast", [f"{output}_fp16"], [output], to=F32))
    return model
