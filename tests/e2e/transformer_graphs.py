"""One transformer layer, in the spellings of the TorchScript and dynamo exporters and of tf2onnx.

A `Style` chooses the spellings. Its `flaw` changes one detail, so that a part only looks like a pattern.
"""

import dataclasses
import random

import numpy as np
from cases import BOOL, F32, I64, Graph

LOWEST = float(np.finfo(np.float32).min)
HEADS, WIDTH, VOCABULARY = 4, 16, 200
HIDDEN = HEADS * WIDTH

CHOICES = {
    "opset": (11, 13, 14, 17, 18),
    "norm": ("layer", "layer operator", "layer keras", "rms", "rms reciprocal"),
    "activation": ("gelu", "gelu dynamo", "tanh gelu", "tanh gelu factored", "silu gate", "quick gelu", "relu"),
    "groups": (1, 2, HEADS),
    "turned": (0, WIDTH // 2, WIDTH),
    "mask": ("none", "padding", "causal", "causal where", "infinite"),
    "scale": ("after", "both", "early", "none", "odd"),
    "keys": ("transposed", "three axes"),
    "cache": (False, True),
    "biases": (False, True),
    "branches": (False, True),
    "indexing": ("plain", "dynamo"),
}

# Each with the operator that it must keep out of the result, and the style in which it shows.
FLAWS = {
    "norm over steps": ("LayerNormalization", {"norm": "layer", "opset": 17}),
    "norm of cubes": ("SkipSimplifiedLayerNormalization", {"norm": "rms"}),
    "norm of another value": ("LayerNormalization", {"norm": "layer", "opset": 17}),
    "norm shows its mean": ("LayerNormalization", {"norm": "layer", "opset": 17}),
    "gelu of another slope": ("Gelu", {"activation": "gelu"}),
    "gelu of another cubic": ("FastGelu", {"activation": "tanh gelu"}),
    "gate of another value": ("QuickGelu", {"activation": "silu gate"}),
    "rotary of unlike halves": ("RotaryEmbedding", {"turned": WIDTH}),
    "rotary the other way": ("RotaryEmbedding", {"turned": WIDTH}),
    "softmax over queries": ("MultiHeadAttention", {"mask": "none", "opset": 14}),
    "weights are an output": ("MultiHeadAttention", {"branches": False}),
    "mask of a mild number": ("MultiHeadAttention", {"mask": "causal where"}),
    "scale after the mask": ("MultiHeadAttention", {"mask": "padding", "scale": "none"}),
    "capped scores": ("MultiHeadAttention", {}),
    "groups take turns": (None, {"groups": 2}),
}


@dataclasses.dataclass(frozen=True)
class Style:
    opset: int = 14
    norm: str = "rms"
    activation: str = "silu gate"
    groups: int = 2
    turned: int = WIDTH
    mask: str = "causal"
    scale: str = "after"
    keys: str = "transposed"
    cache: bool = True
    biases: bool = False
    branches: bool = False
    indexing: str = "plain"
    flaw: str = ""


DECODER = Style()
ENCODER = Style(norm="layer", activation="gelu", groups=HEADS, turned=0, mask="padding", cache=False, biases=True)


def random_style(seed, flaw=""):
    chance = random.Random(seed)
    chosen = {name: chance.choice(options) for name, options in CHOICES.items()}
    chosen |= FLAWS[flaw][1] if flaw else {}
    if flaw == "norm shows its mean":
        chosen["branches"] = False
    if chosen["norm"] == "layer operator":
        chosen["opset"] = max(chosen["opset"], 17)
    if chosen["opset"] < 14:
        chosen["indexing"] = "plain"
    return Style(**chosen, flaw=flaw)


class Layer:
    """Writes nodes into `g`. Weights go into `main`, once for all branches."""

    def __init__(self, style, g, main):
        self.style, self.g, self.main, self.op = style, g, main, g.op

    def weight(self, name, make):
        if all(tensor.name != name for tensor in self.main.tensors):
            self.main.tensor(name, make())
        return name

    def number(self, value):
        return self.g.constant(value)

    def integers(self, *values):
        return self.g.constant(values, np.int64)

    def along(self, op_type, x, *axes):
        if self.style.opset >= (18 if op_type == "ReduceMean" else 13):
            return self.op(op_type, x, self.integers(*axes))
        return self.op(op_type, x, axes=axes)

    def size(self, x, axis):
        return self.op("Gather", self.op("Shape", x), self.g.constant(axis, np.int64))

    def shape(self, *sizes):
        parts = [self.integers(size) if isinstance(size, int) else self.along("Unsqueeze", size, 0) for size in sizes]
        return self.op("Concat", *parts, axis=0)

    def channels(self, x, start, end):
        return self.op("Slice", x, self.integers(start), self.integers(end), self.integers(3))

    def linear(self, x, name, depth, width):
        y = self.op("MatMul", x, self.weight(name, lambda: self.g.matrix(depth, width)))
        if not self.style.biases:
            return y
        return self.op("Add", self.weight(f"{name}.bias", lambda: self.g.normal(width, scale=0.2)), y)

    def norm(self, x, name):
        op, kind, flaw = self.op, self.style.norm, self.style.flaw
        gain = self.weight(f"{name}.gain", lambda: 1 + self.g.normal(HIDDEN, scale=0.2))
        epsilon = self.number(1e-5)
        if kind.startswith("rms"):
            power = op("Pow", op("Abs", x), self.number(3)) if flaw == "norm of cubes" else op("Pow", x, self.number(2))
            root = op("Sqrt", op("Add", self.along("ReduceMean", power, -1), epsilon))
            inverse = op("Div", self.number(1), root) if kind == "rms" else op("Reciprocal", root)
            return op("Mul", gain, op("Mul", op("Cast", x, to=F32), inverse))
        bias = self.weight(f"{name}.bias", lambda: self.g.normal(HIDDEN, scale=0.2))
        if kind == "layer operator":
            return op("LayerNormalization", x, gain, bias, epsilon=1e-5)
        axis = 1 if flaw == "norm over steps" else -1
        mean = self.along("ReduceMean", x, axis)
        centred = op("Sub", x, mean)
        if kind == "layer keras":
            variance = self.along("ReduceMean", op("Mul", centred, centred), 2)
            scale = op("Mul", op("Reciprocal", op("Sqrt", op("Add", variance, epsilon))), gain)
            shift = op("Mul", mean, scale)
            return op("Add", op("Mul", x, scale), op("Sub", bias, shift) if self.style.biases else op("Neg", shift))
        if flaw == "norm shows its mean":
            self.g.output(mean, ["b", "n", 1])
        squares = op("Pow", op("Tanh", x) if flaw == "norm of another value" else centred, self.number(2))
        root = op("Sqrt", op("Add", self.along("ReduceMean", squares, axis), epsilon))
        return op("Add", op("Mul", op("Div", centred, root), gain), bias)

    def feed_forward(self, x):
        op, number, kind, flaw = self.op, self.number, self.style.activation, self.style.flaw
        h = self.linear(x, "gate", HIDDEN, 160)
        if kind == "gelu":
            curve = op("Erf", op("Div", h, number(1.5 if flaw == "gelu of another slope" else 2**0.5)))
            h = op("Mul", op("Mul", h, op("Add", curve, number(1))), number(0.5))
        elif kind == "gelu dynamo":
            h = op("Mul", h, op("Mul", number(0.5), op("Add", op("Erf", op("Mul", h, number(0.5**0.5))), number(1))))
        elif kind.startswith("tanh gelu"):
            cubic = number(0.05 if flaw == "gelu of another cubic" else 0.044715)
            if kind == "tanh gelu":
                inner = op("Mul", op("Add", h, op("Mul", op("Pow", h, number(3)), cubic)), number(0.79788456))
            else:
                factor = op("Add", op("Mul", op("Mul", h, cubic), h), number(1))
                inner = op("Mul", op("Mul", h, number(0.79788456)), factor)
            h = op("Mul", op("Mul", h, number(0.5)), op("Add", op("Tanh", inner), number(1)))
        elif kind == "silu gate":
            up = self.linear(x, "up", HIDDEN, 160)
            h = op("Mul", op("Mul", h, op("Sigmoid", op("Neg", h) if flaw == "gate of another value" else h)), up)
        elif kind == "quick gelu":
            h = op("Mul", h, op("Sigmoid", op("Mul", h, number(1.702))))
        else:
            h = op("Relu", h)
        return self.linear(h, "down", 160, HIDDEN)

    def heads(self, x, count):
        if self.style.indexing == "dynamo":
            sizes = self.shape(self.size("positions", 0), self.size("positions", 1), -1, WIDTH)
            split = self.op("Reshape", x, sizes, allowzero=1)
        else:
            split = self.op("Reshape", x, self.shape(self.size(x, 0), self.size(x, 1), count, WIDTH))
        return self.op("Transpose", split, perm=[0, 2, 1, 3])

    def rotated(self, x):
        op, turned, flaw = self.op, self.style.turned, self.style.flaw
        if not turned:
            return x
        rates = self.number(0.5 ** np.arange(turned // 2))
        angles = op("Mul", self.along("Unsqueeze", op("Cast", "positions", to=F32), 2), rates)
        upper = op("Neg", angles) if flaw == "rotary of unlike halves" else angles
        angles = op("Concat", angles, upper, axis=-1)
        cos, sin = (self.along("Unsqueeze", op(function, angles), 1) for function in ("Cos", "Sin"))
        part = x if turned == WIDTH else self.channels(x, 0, turned)
        halves = [self.channels(part, turned // 2, 2**62), self.channels(part, 0, turned // 2)]
        first, second = reversed(halves) if flaw == "rotary the other way" else halves
        part = op("Add", op("Mul", part, cos), op("Mul", op("Concat", op("Neg", first), second, axis=-1), sin))
        return part if turned == WIDTH else op("Concat", part, self.channels(x, turned, WIDTH), axis=-1)

    def repeated(self, x):
        groups = self.style.groups
        if groups == HEADS:
            return x
        batch, total = self.size(x, 0), self.size(x, 2)
        axis, counts = (2, (groups, HEADS // groups))
        if self.style.flaw == "groups take turns":
            axis, counts = 1, counts[::-1]
        copies = self.op("Expand", self.along("Unsqueeze", x, axis), self.shape(batch, *counts, total, WIDTH))
        return self.op("Reshape", copies, self.shape(batch, HEADS, total, WIDTH))

    def turned_keys(self, keys):
        if self.style.keys == "transposed":
            return self.op("Transpose", keys, perm=[0, 1, 3, 2])
        batch, total = self.size(keys, 0), self.size(keys, 2)
        flat = self.op("Transpose", self.op("Reshape", keys, self.shape(-1, total, WIDTH)), perm=[0, 2, 1])
        return self.op("Reshape", flat, self.shape(batch, HEADS, WIDTH, total))

    def masked(self, scores, steps, total):
        op, number, kind = self.op, self.number, self.style.mask
        if kind == "none":
            return scores
        zero, one = (self.g.constant(value, np.int64) for value in (0, 1))
        if self.style.indexing == "dynamo":
            rows = self.along("Unsqueeze", op("Range", zero, self.size("mask", 0), one), 1, 2)
            present = self.along("Unsqueeze", op("GatherND", "mask", rows), 1)
        else:
            present = self.along("Unsqueeze", "mask", 1, 2)
        if kind == "padding":
            return op("Add", scores, op("Mul", op("Sub", number(1), op("Cast", present, to=F32)), number(LOWEST)))
        queries = self.along("Unsqueeze", op("Range", op("Sub", total, steps), total, one), 1)
        is_earlier = op("Not", op("Greater", op("Range", zero, total, one), queries))
        seen = op("And", is_earlier, op("Cast", present, to=BOOL))
        if kind == "causal where":
            return op("Where", seen, scores, number(-3 if self.style.flaw == "mask of a mild number" else LOWEST))
        return op("Add", scores, op("Where", seen, number(0), number(-np.inf if kind == "infinite" else LOWEST)))

    def attention(self, x):
        """The result, the keys and the values."""
        op, number, style = self.op, self.number, self.style
        query = self.linear(x, "q", HIDDEN, HIDDEN)
        if style.scale == "early":
            query = op("Mul", query, number(WIDTH**-0.5))
        query = self.rotated(self.heads(query, HEADS))
        keys, values = (self.heads(self.linear(x, name, HIDDEN, style.groups * WIDTH), style.groups) for name in "kv")
        keys = self.rotated(keys)
        if style.cache:
            keys, values = op("Concat", "past.key", keys, axis=-2), op("Concat", "past.value", values, axis=-2)
        turned = self.turned_keys(self.repeated(keys))
        if style.scale == "both":
            query, turned = (op("Mul", operand, number(WIDTH**-0.25)) for operand in (query, turned))
        scores = op("MatMul", query, turned)
        if style.scale in ("after", "odd"):
            scores = op("Div", scores, number(WIDTH**0.5 if style.scale == "after" else 7))
        if style.flaw == "capped scores":
            scores = op("Tanh", scores)
        scores = self.masked(scores, self.size(x, 1), self.size(keys, 2))
        if style.flaw == "scale after the mask":
            scores = op("Mul", scores, number(0.25))
        weights = op("Softmax", scores, axis=2 if style.flaw == "softmax over queries" else 3)
        if style.mask == "infinite":
            weights = op("Where", op("IsNaN", weights), number(0), weights)
        if style.flaw == "weights are an output":
            self.g.output(weights, ["b", HEADS, "n", "t"])
        mixed = op("Transpose", op("MatMul", weights, self.repeated(values)), perm=[0, 2, 1, 3])
        merged = op("Reshape", mixed, self.shape(self.size(x, 0), self.size(x, 1), -1))
        return self.linear(merged, "o", HIDDEN, HIDDEN), keys, values

    def write(self):
        """Returns the shape of each of the layer's results, by name."""
        x = self.op("Gather", self.weight("words", lambda: self.g.normal(VOCABULARY, HIDDEN)), "ids")
        mixed, keys, values = self.attention(self.norm(x, "norm1"))
        x = self.op("Add", x, mixed)
        x = self.op("Add", x, self.feed_forward(self.norm(x, "norm2")))
        results = {self.norm(x, "norm3"): ["b", "n", HIDDEN]}
        if self.style.cache:
            results |= {name: ["b", self.style.groups, "t", WIDTH] for name in (keys, values)}
        return results


def transformer(style, seed=0):
    """The model, and feeds for one long sequence, for batches padded on either side, and for steps after a cache."""
    g = Graph("main", np.random.RandomState(seed))
    for name, shape in {"ids": ["b", "n"], "positions": ["b", "n"], "mask": ["b", "t"]}.items():
        g.input(name, shape, I64)
    for name in ("past.key", "past.value") * style.cache:
        g.input(name, ["b", style.groups, "p", WIDTH])
    if style.branches:
        bodies = {}
        for name in ("then_branch", "else_branch"):
            body = g.child(name)
            results = Layer(style, body, g).write()
            for result, shape in results.items():
                body.output(result, shape)
            bodies[name] = body.proto()
        results = dict(zip(("y", "key", "value"), results.values(), strict=False))
        g.op("If", g.input("flag", [1], BOOL), out=list(results), **bodies)
    else:
        results = Layer(style, g, g).write()
    for result, shape in results.items():
        g.output(result, shape)

    feeds = []
    for batch, steps, past, side in [(1, 37, 0, "left"), (3, 5, 0, "left"), (2, 6, 3, "right"), (3, 1, 7, "left")]:
        past *= style.cache
        mask = (np.arange(past + steps) >= np.arange(batch)[:, None] * (past + steps > 2)).astype(np.int64)
        mask = mask if side == "left" else mask[:, ::-1].copy()
        feed = {"ids": g.rng.randint(0, VOCABULARY, (batch, steps), np.int64), "mask": mask}
        feed["positions"] = np.maximum(mask.cumsum(1) - 1, 0)[:, past:]
        feed |= {name: g.normal(batch, style.groups, past, WIDTH) for name in ("past.key", "past.value") * style.cache}
        feeds.append(feed | ({"flag": np.array([past > 0])} if style.branches else {}))
    return g.model(style.opset), feeds
