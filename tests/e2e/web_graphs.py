"""Siblings of the graphs that are right on the CPU and wrong on WebGPU. Each function returns (model, feeds)."""

import numpy as np
from cases import BOOL, F32, I64, Graph
from onnx import TensorProto, helper

I32 = TensorProto.INT32
MS = "com.microsoft"


def graph():
    return Graph("main", np.random.RandomState(0))


def indices(g, rows, index_type=I64):
    """Both ends of a table, counted from both ends, and some rows between."""
    chosen = [0, rows - 1, -1, -rows, *g.rng.randint(rows, size=3)]
    return g.rng.permutation(chosen).astype(helper.tensor_dtype_to_np_dtype(index_type))[None]


def tables(rows, shape=(1, 7), index_type=I64, width=64, with_biases=False):
    """The sum of one lookup in each table. A bias is a narrow float table that is read by the same indices."""
    g, feed, terms = graph(), {}, []
    for number, count in enumerate(rows):
        ids = g.input(f"ids{number}", list(shape), index_type)
        feed[ids] = indices(g, count, index_type)
        terms.append(g.op("Gather", g.tensor(f"table{number}", g.normal(count, width)), ids))
        if with_biases:
            terms.append(g.op("Gather", g.tensor(f"bias{number}", g.normal(count, 1)), ids))
    total = terms[0]
    for term in terms[1:]:
        total = g.op("Add", total, term)
    g.output(total, [*shape, width])
    return g.model(), [feed]


def tied(rows, width, opset=17, stored_transposed=False, has_other_reader=False):
    """A table that is also the head."""
    g = graph()
    if stored_transposed:
        head = g.weight("table", width, rows)
        table = g.op("Transpose", head)
    else:
        table = g.tensor("table", g.normal(rows, width, scale=0.1))
        head = g.op("Transpose", table)
    h = g.op("Gather", table, g.input("ids", ["b", "n"], I64))
    g.output(g.op("MatMul", h, head, out="y"), ["b", "n", rows])
    if has_other_reader:
        g.output(g.op("Neg", table, out="whole"), [rows, width])
    return g.model(opset), [{"ids": indices(g, rows)}]


def tied_in_branches(rows=301, width=64):
    """A merged decoder: each branch looks up two tables, and transposes the first for its head."""
    g = graph()
    ids, places = g.input("ids", ["b", "n"], I64), g.input("places", ["b", "n"], I64)
    first, second = (g.tensor(name, g.normal(rows, width, scale=0.1)) for name in ("words", "positions"))
    branches = {}
    for name, join in (("then_branch", "Add"), ("else_branch", "Sub")):
        b = g.child(name)
        h = b.op(join, b.op("Gather", first, ids), b.op("Gather", second, places))
        b.output(b.op("MatMul", h, b.op("Transpose", first)), ["b", "n", rows])
        branches[name] = b.proto()
    g.output(g.op("If", g.input("flag", [1], BOOL), out="y", **branches), ["b", "n", rows])
    return g.model(), [
        {"ids": indices(g, rows), "places": indices(g, rows), "flag": np.array([flag])} for flag in (True, False)
    ]


def product(leading, depth, channels, opset=17):
    g = graph()
    g.output(g.linear(g.input("x", [*leading, depth]), "w", depth, channels, out="y"), [*leading, channels])
    return g.model(opset), [{"x": g.normal(*leading, depth)}]


def product_beside_nan(depth=100, channels=128):
    """One row is NaN, as a wholly masked one is, and is dropped afterwards. The others must not feel it."""
    g = graph()
    h = g.linear(g.input("x", [1, 4, depth]), "w", depth, channels)
    g.output(g.op("Slice", h, *(g.constant([bound], np.int64) for bound in (0, 3, 1)), out="y"), [1, 3, channels])
    x = g.normal(1, 4, depth)
    x[0, 3] = np.nan
    return g.model(), [{"x": x}]


def cached_attention(declared):
    """Two layers of GroupQueryAttention, fed a prompt and then a token. Returns the cache's mapping too.

    Without `declared`, the outputs give no name to the length of the new cache.
    """
    g, cache = graph(), {}
    h = g.input("x", ["b", "new", 128])
    lengths = g.input("last", ["b"], I32), g.input("total", [], I32)
    for layer in range(2):
        past = [g.input(f"past.{layer}.{kind}", ["b", 2, "past", 32]) for kind in ("key", "value")]
        present = [name.replace("past", "present") for name in past]
        cache |= dict(zip(past, present, strict=True))
        parts = [g.linear(h, f"{name}{layer}", 128, width) for name, width in (("q", 128), ("k", 64), ("v", 64))]
        options = {"num_heads": 4, "kv_num_heads": 2, "domain": MS}
        h = g.op("GroupQueryAttention", *parts, *past, *lengths, out=[f"h{layer}", *present], **options)
    g.output(h, ["b", "new", 128])
    for name in cache.values():
        g.output(name, ["b", 2, "all" if declared else None, 32], F32)
    feeds = [
        {"x": g.normal(1, new, 128), "last": np.array([total - 1], np.int32), "total": np.array(total, np.int32)}
        for new, total in ((4, 4), (1, 5))
    ]
    feeds[0] |= {name: np.zeros((1, 2, 0, 32), np.float32) for name in cache}
    return g.model(domains=(MS,)), feeds, cache


WITHOUT_HALF_SHADER = {
    "Split": lambda g, h: g.op("Sub", g.op("Split", h, out=["left", "right"], axis=2), "right"),
    "Einsum": lambda g, h: g.op("Einsum", h, h, equation="abik,abjk->abij"),
    "GatherElements": lambda g, h: g.op("GatherElements", h, g.constant([[[[5, 1, 2]]]], np.int64), axis=3),
    "GridSample": lambda g, h: g.op("GridSample", h, g.constant([[[[0.5, -0.25], [0.125, 0.5]]]])),
    "Resize": lambda g, h: g.op("Resize", h, "", g.constant([1, 1, 2, 1]), mode="cubic"),
    "ThresholdedRelu": lambda g, h: g.op("ThresholdedRelu", h, alpha=0.0),
}


def behind_a_product(operator):
    """One of WITHOUT_HALF_SHADER, where float16 reaches it."""
    g = graph()
    h = g.linear(g.input("x", [1, 2, 4, 64]), "w", 64, 64)
    g.output(g.op("Neg", WITHOUT_HALF_SHADER[operator](g, h)), [None] * 4)
    return g.model(17), [{"x": g.normal(1, 2, 4, 64)}]


def even_attention(steps, declared, fused):
    """Four queries that share their weight about evenly among `steps` values, which have a mean."""
    g = graph()
    x, context = g.input("x", [1, 4, 64]), g.input("context", [1, steps if declared else "n", 64])
    query, key, value = g.linear(x, "q", 64, 64), g.linear(context, "k", 64, 64), g.linear(context, "v", 64, 64)
    if fused:
        mean = g.op("MultiHeadAttention", query, key, value, num_heads=1, domain=MS)
    else:
        scores = g.op("MatMul", query, g.op("Transpose", key, perm=[0, 2, 1]))
        mean = g.op("MatMul", g.op("Softmax", scores, axis=-1), value)
    g.output(g.linear(mean, "o", 64, 64, out="y"), [1, 4, 64])
    return g.model(domains=(MS,)), [{"x": g.normal(1, 4, 64, scale=0.01), "context": 1 + g.normal(1, steps, 64)}]
