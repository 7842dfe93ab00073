"""A seeded generator of valid graphs. `python random_graphs.py SEED FILE` saves one.

A graph is a few short chains of the steps in random_operators.py, each ending in an output. Short chains keep honest
rounding error small next to the error of a wrong rewrite. Any HANDS seeds in a row use every step.
"""

import itertools
import math
import sys
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from random_operators import BOOL, F32, I32, I64, OPSETS, SHAPE, STEPS, WEIGHTED_STEPS

HANDS = 48
MAX_NESTING = 2
NESTING_STEPS = {"If", "Loop", "Scan", "function"}
INVENTED_SUFFIXES = ["_quantized", "_scale", "_zero_point", "_scales", "_Q4", "_fp16"]


@dataclass
class RandomGraph:
    model: onnx.ModelProto
    feeds: list
    smooth_outputs: list


class Shared:
    """What all scopes of one model have in common."""

    def __init__(self, seed, opset, noise):
        self.rng, self.noise_rng = np.random.RandomState(seed), np.random.RandomState(seed + 1)
        self.opset, self.noise = opset, noise
        self.counter, self.names, self.weights, self.functions = itertools.count(), set(), {}, []


class Scope:
    """A graph, a subgraph or a function body under construction."""

    def __init__(self, shared, parent=None, depth=0, is_function=False):
        self.shared, self.parent, self.depth, self.is_function = shared, parent, depth, is_function
        self.rng, self.opset = shared.rng, shared.opset
        self.nodes, self.tensors, self.inputs, self.outputs = [], [], [], []
        self.values, self.controls, self.weights = [], [], {}

    # Structure

    def child(self):
        return Scope(self.shared, self, self.depth + 1)

    def lineage(self):
        return [self, *(self.parent.lineage() if self.parent else [])]

    def takes(self, element_type, shape, name=None):
        self.inputs.append(helper.make_tensor_value_info(name or self.name(), element_type, shape))
        return self.inputs[-1].name

    def returns(self, value, element_type, shape):
        self.outputs.append(helper.make_tensor_value_info(value, element_type, shape))

    def graph(self):
        return helper.make_graph(self.nodes, self.name(), self.inputs, self.outputs, self.tensors)

    def name(self):
        """A new name. Some are what a converter would derive from a recent one."""
        number = next(self.shared.counter)
        name = f"v{number - self.rng.randint(1, 4)}{self.pick(INVENTED_SUFFIXES)}"
        if self.rng.rand() > 0.2 or name in self.shared.names:
            name = f"v{number}"
        self.shared.names.add(name)
        return name

    def pick(self, choices):
        return choices[self.rng.randint(len(choices))]

    def op(self, op_type, *inputs, outputs=1, **parameters):
        """Adds a node. Each parameter becomes an attribute or a constant input, as this opset's schema wants."""
        schema, inputs = onnx.defs.get_schema(op_type, self.opset), list(inputs)
        if op_type == "Resize" and self.opset in (11, 12):
            parameters["roi"] = np.zeros(0, np.float32)
        for position, formal in enumerate(schema.inputs):
            if formal.name in parameters:
                value = np.asarray(parameters.pop(formal.name))
                inputs += [""] * (position - len(inputs))
                inputs.append(self.constant(value, np.float32 if value.dtype.kind == "f" else value.dtype))
        results = [self.name() for _ in range(outputs)]
        self.nodes.append(helper.make_node(op_type, inputs, results, name=self.pick(["", self.name()]), **parameters))
        return results if outputs > 1 else results[0]

    def call(self, x):
        """Calls a new local function, handing it a weight and an attribute."""
        body = Scope(self.shared, depth=self.depth + 1, is_function=True)
        arguments = [body.name() for _ in range(4)]
        body.values, body.controls = [arguments[0]], arguments[2:]
        result = body.op("LeakyRelu", body.steps(body.op("MatMul", *arguments[:2])))
        body.nodes[-1].attribute.add(name="alpha", ref_attr_name="slope", type=onnx.AttributeProto.FLOAT)
        name, imports = f"Function{len(self.shared.functions)}", opset_imports(self.opset, True)
        function = helper.make_function("local", name, arguments, [result], body.nodes, imports, ["slope"])
        self.shared.functions.append(function)
        inputs = [x, self.weight(64, 64), self.flag(), self.ids()]
        self.nodes.append(helper.make_node(name, inputs, [self.name()], domain="local", slope=0.6))
        return self.nodes[-1].output[0]

    def choose(self, table, smooth_only=False):
        steps = [step for step in table if step.since <= self.opset <= step.until and (step.smooth or not smooth_only)]
        return self.pick([step for step in steps if self.depth < MAX_NESTING or step.op_type not in NESTING_STEPS])

    def steps(self, x):
        """The content of a subgraph or a function."""
        return self.choose(STEPS, smooth_only=True).build(self, self.choose(WEIGHTED_STEPS).build(self, x))

    # Tensors

    def store(self, tensor):
        """Keeps a tensor in a Constant node or an initializer, of this scope or an enclosing one."""
        owner = self.pick(self.lineage())
        if self.lineage()[-1].is_function or (self.opset >= 9 and self.rng.rand() < 0.3):
            return owner.op("Constant", value=tensor)
        owner = self.lineage()[-1] if self.opset < 9 else owner  # IR 3 has no initializers in subgraphs.
        tensor.name = self.name()
        owner.tensors.append(tensor)
        return tensor.name

    def constant(self, value, dtype=np.float32):
        return self.store(numpy_helper.from_array(np.array(value, dtype, order="C")))

    def gain(self, *shape):
        return self.constant(self.rng.uniform(0.5, 1.5, shape))

    def weight(self, *shape, fan_in=64):
        """A weight that is new, shared or a copy, kept in one of the ways that exporters use."""
        key, way = (shape, fan_in), self.rng.randint(10)
        visible = [scope.weights[key] for scope in self.lineage() if key in scope.weights]
        if visible and way == 0:
            return self.pick(visible)
        if key not in self.shared.weights or self.rng.rand() > 0.15:
            noise = self.shared.noise * self.shared.noise_rng.standard_normal(shape)
            self.shared.weights[key] = ((self.rng.standard_normal(shape) + noise) * fan_in**-0.5).astype(np.float32)
        value = self.shared.weights[key]
        if way == 1:
            name = self.op("Identity", self.constant(value))
        elif way == 2:
            order = self.rng.permutation(len(shape))
            name = self.op("Transpose", self.constant(value.transpose(order)), perm=np.argsort(order).tolist())
        elif way == 3:
            name = self.op("Cast", self.constant(value, self.pick([np.float16, np.float32, np.float64])), to=F32)
        elif way == 4:
            name = self.store(TensorProto(data_type=F32, dims=shape, float_data=value.ravel().tolist()))
        else:
            name = self.constant(value)
        self.weights[key] = name
        return name

    # Values that steps build on

    def flag(self):
        return self.lineage()[-1].controls[0]

    def ids(self):
        return self.lineage()[-1].controls[1]

    def earlier(self):
        """A smooth value of SHAPE."""
        return self.pick(self.lineage()[-1].values)

    def varied(self, x):
        """Keeps a norm from dividing by the spread of a constant."""
        return self.op("Add", self.unit(x), self.weight(*SHAPE, fan_in=1))

    def unit(self, x):
        return self.op("Tanh", x)

    def positive(self, x):
        return self.op("Add", self.unit(x), self.constant(2.2))

    def floats(self, x):
        return self.op("Cast", x, to=F32)

    def integers(self, x):
        return self.op("Cast", x, to=I32)

    def booleans(self, x):
        return self.op("Greater", x, self.constant(0.1))

    def codes(self, x):
        return self.op("QuantizeLinear", x, self.constant(0.02), self.constant(128, np.uint8))

    def reshape(self, x, shape):
        return self.op("Reshape", x, shape=shape)

    def head(self, x, count):
        return self.op("Slice", self.reshape(x, [-1]), starts=[0], ends=[count])

    def fit(self, value, filler):
        """Brings a value of any size to SHAPE."""
        joined = self.op("Concat", self.reshape(value, [-1]), self.reshape(filler, [-1]), axis=0)
        return self.reshape(self.head(joined, math.prod(SHAPE)), SHAPE)


def opset_imports(opset, has_functions):
    return [helper.make_opsetid("", opset), *([helper.make_opsetid("local", 1)] if has_functions else [])]


def deal(seed):
    """The steps that this seed must use, and an opset that has them all."""
    ordered = sorted(STEPS + WEIGHTED_STEPS, key=lambda step: (step.since, step.until))
    hand = [ordered[index] for index in np.array_split(range(len(ordered)), HANDS)[seed % HANDS]]
    opsets = [opset for opset in OPSETS if all(step.since <= opset <= step.until for step in hand)]
    return hand, opsets[(seed % HANDS + seed // HANDS) % len(opsets)]


def generate(seed, noise=0.0):
    """The graph of a seed. With `noise`, the same graph with that much relative error in every weight."""
    return build(seed, *deal(seed), noise)


def build(seed, hand, opset, noise=0.0):
    g = Scope(Shared(seed, opset, noise))
    g.values = [g.takes(F32, [g.pick([1, "batch"]), *SHAPE[1:]], "x")]
    g.controls = [g.takes(BOOL, [], "flag"), g.takes(I64, [4], "ids")]
    g.values.append(g.op("MatMul", "x", g.weight(64, 64)))
    smooth_outputs = []
    for required in hand:
        chain = [required, g.choose(WEIGHTED_STEPS), g.choose(STEPS), g.choose(STEPS, smooth_only=True)]
        value, smooth = g.earlier(), True
        g.rng.shuffle(chain)
        for position, step in enumerate(chain, 1):
            value, smooth = step.build(g, value), smooth and step.smooth
            if position == len(chain) or g.rng.rand() < 0.3:
                smooth_outputs += [value] if smooth else []
                g.returns(value, F32, [None, *SHAPE[1:]])

    imports = opset_imports(opset, g.shared.functions)
    ir_version = max(helper.find_min_ir_version_for(imports[:1]), 8 if g.shared.functions else 3)
    if ir_version == 3 or g.rng.rand() < 0.1:
        for tensor in g.tensors:
            g.takes(tensor.data_type, list(tensor.dims), tensor.name)
    model = helper.make_model(g.graph(), ir_version=ir_version, opset_imports=imports, functions=g.shared.functions)
    if g.rng.rand() < 0.4:
        model = onnx.shape_inference.infer_shapes(model)
    feeds = [
        {"x": g.rng.standard_normal(SHAPE).astype(np.float32), "flag": np.array(flag), "ids": g.rng.randint(0, 64, 4)}
        for flag in (True, False)
    ]
    return RandomGraph(model, feeds, smooth_outputs)


if __name__ == "__main__":
    onnx.save(generate(int(sys.argv[1])).model, sys.argv[2])
