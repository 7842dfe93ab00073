"""Quantizes ONNX's own tests of single operators, and holds every variant to the float model in onnxruntime.

Each test is tried in the three FORMS. A form counts if its float model runs and gives the same results twice. A variant
is wrong if it does not load or run, if a result changes its type or shape, or if a result's error is above both the
mode's tolerance and three times what noise of the size of the mode's rounding does to the float model.
"""

import argparse
import itertools
import re
import shlex
import sys
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from apart import CrashError, apart
from harness import DEFAULT_MODES, TOLERANCE, TWO_BIT_MODES, output_path, run, save
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.loader import load_model_tests

MODES = DEFAULT_MODES + TWO_BIT_MODES
LARGEST_HALF = float(np.finfo(np.float16).max)
# Smaller constants are never quantized, so every mode must treat their models as closely as float16 would.
LEAST_WEIGHT = 1024
NOISE_TRIALS = 4
MODELS_PER_RUN = 16
RANDOM = re.compile("Random|Bernoulli|Multinomial")


@dataclass
class Sample:
    name: str
    model: onnx.ModelProto
    feed: dict


def is_float32(value):
    return isinstance(value, np.ndarray) and value.dtype == np.float32


# The forms. Each changes a copy of the test, and returns whether it applies.


def as_it_is(model, feed):
    return True


def with_weights(model, feed):
    """Float inputs become initializers."""
    names = [name for name, value in feed.items() if is_float32(value)]
    model.graph.initializer.extend(numpy_helper.from_array(feed.pop(name), name) for name in names)
    inputs = [value for value in model.graph.input if value.name not in names]
    model.graph.ClearField("input")
    model.graph.input.extend(inputs)
    model.ir_version = max(model.ir_version, 4)
    return bool(names)


def times_one(source, result):
    return [
        helper.make_node("Shape", [source], [f"{result}/shape"]),
        helper.make_node("Reshape", [source, "/column"], [f"{result}/column"]),
        helper.make_node("Gemm", [f"{result}/column", "/one", "/zero"], [f"{result}/product"]),
        helper.make_node("Reshape", [f"{result}/product", f"{result}/shape"], [result]),
    ]


def between_products(model, feed):
    """Float inputs and outputs are multiplied by a weight of 1, since an operator by itself is never worth float16.

    Inputs are rounded to float16 first, so that only the conversion of the operator can change a result.
    """
    graph, before, after = model.graph, [], []
    if not any(entry.domain == "" and entry.version >= 7 for entry in model.opset_import):
        return False
    for value in graph.input:
        given = feed[value.name]
        if is_float32(given) and given.size and (np.abs(given) <= LARGEST_HALF).all():
            before += times_one(f"{value.name}/given", value.name)
            del feed[value.name]
            value.name += "/given"
            feed[value.name] = np.array(given.astype(np.float16), np.float32)
    for value in graph.output:
        if before and value.type.tensor_type.elem_type == TensorProto.FLOAT:
            after += times_one(value.name, f"{value.name}/result")
            value.name += "/result"
    nodes = [*before, *graph.node, *after]
    graph.ClearField("node")
    graph.node.extend(nodes)
    constants = {"/column": np.array([-1, 1]), "/one": np.ones((1, 1), np.float32), "/zero": np.zeros(1, np.float32)}
    graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in constants.items())
    model.ir_version = max(model.ir_version, 4)
    return bool(before)


FORMS = (as_it_is, with_weights, between_products)


def as_feed(value):
    if isinstance(value, TensorProto):
        return numpy_helper.to_array(value)
    return np.array(value) if isinstance(value, np.generic) else value


def samples(pattern):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tests = load_model_tests(kind="node")
    for test in tests:
        if not re.search(pattern, test.name) or any(RANDOM.search(node.op_type) for node in test.model.graph.node):
            continue
        for form in FORMS:
            model = onnx.ModelProto.FromString(test.model.SerializeToString())
            given = zip(model.graph.input, test.data_sets[0][0], strict=False)
            feed = {value.name: as_feed(data) for value, data in given}
            if len(feed) == len(model.graph.input) and form(model, feed):
                yield Sample(f"{test.name}-{form.__name__}", model, feed)


# Judging


def flattened(results):
    """The arrays of a list of results, which may be sequences, maps or absent."""
    arrays = []
    for result in results:
        if isinstance(result, dict):
            result = [np.array(list(result)), np.array(list(result.values()))]
        arrays += flattened(result) if isinstance(result, list) else [np.asarray(result)]
    return arrays


def results_of(serialized, feed):
    """A list of arrays, or the text of the runtime's complaint."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(serialized, options, providers=["CPUExecutionProvider"])
        return flattened(session.run(None, feed))
    except Exception as error:  # The runtime's exceptions share no other base.
        return str(error)


def outcome(serialized, feed):
    try:
        return apart(results_of, serialized, feed)
    except CrashError:
        return "the runtime crashed"


def distance(actual, expected):
    """The relative L2 error of floats. Infinite if anything else differs: type, shape, integers, NaN or infinity."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return np.inf
    if expected.dtype.kind != "f":
        return 0.0 if np.array_equal(actual, expected) else np.inf
    finite = np.isfinite(expected)
    if not np.array_equal(actual[~finite], expected[~finite], equal_nan=True) or not np.isfinite(actual[finite]).all():
        return np.inf
    got, wanted = actual[finite].astype(np.float64), expected[finite].astype(np.float64)
    return float(np.linalg.norm(got - wanted) / (np.linalg.norm(wanted) or 1.0))


def distances(actual, expected):
    if isinstance(actual, str) or len(actual) != len(expected):
        return np.full(len(expected), np.inf)
    return np.array([distance(got, wanted) for got, wanted in zip(actual, expected, strict=True)])


def effect_of_noise(sample, expected, size):
    """For each result, the largest finite error that relative noise in the float inputs and weights gives it."""
    rng, worst = np.random.RandomState(0), np.zeros(len(expected))

    def noisy(value):
        return np.array(value * rng.normal(1, size, value.shape), np.float32) if is_float32(value) else value

    for _ in range(NOISE_TRIALS):
        model = onnx.ModelProto.FromString(sample.model.SerializeToString())
        for tensor in model.graph.initializer:
            if tensor.data_type == TensorProto.FLOAT:
                tensor.CopyFrom(numpy_helper.from_array(noisy(numpy_helper.to_array(tensor)), tensor.name))
        feed = {name: noisy(value) for name, value in sample.feed.items()}
        errors = distances(outcome(model.SerializeToString(), feed), expected)
        worst = np.maximum(worst, np.where(np.isfinite(errors), errors, 0))
    return worst


def fault_of(sample, expected, variant, mode):
    """What is wrong with a variant, or None."""
    actual = outcome(variant, sample.feed)
    if isinstance(actual, str):
        return actual
    has_weight = any(np.prod(tensor.dims) >= LEAST_WEIGHT for tensor in sample.model.graph.initializer)
    tolerance = TOLERANCE[mode if has_weight else "fp16"]
    errors = distances(actual, expected)
    if (errors <= tolerance).all():
        return None
    limits = np.maximum(tolerance, 3 * effect_of_noise(sample, expected, tolerance / 10))
    return None if (errors <= limits).all() else f"the errors of the results are {errors}, above {limits}"


def runnable(all_samples):
    """The samples that count, each with its results in float."""
    for sample in all_samples:
        serialized = sample.model.SerializeToString()
        expected = outcome(serialized, sample.feed)
        if not isinstance(expected, str) and not distances(outcome(serialized, sample.feed), expected).any():
            yield sample, expected


def count_wrong(sample, expected, folder):
    """Prints each fault once. Variants with the same bytes, as most are, are run once."""
    faults, wrong = {sample.model.SerializeToString(): None}, 0
    for mode in MODES:
        variant = output_path(folder, mode, sample.name).read_bytes()
        if variant not in faults:
            faults[variant] = fault_of(sample, expected, variant, mode)
            if faults[variant]:
                print(f"{sample.name} {mode}: {faults[variant][:400]}", flush=True)
        wrong += faults[variant] is not None
    return wrong


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("-k", default="", metavar="REGEX", help="only the tests whose names match")
    parser.add_argument("--flags", default="", help='more flags for onnxq, as in --flags="--target ort"')
    parser.add_argument("--folder", type=Path, help="keep the models and their variants in this new folder")
    arguments = parser.parse_args()

    models = wrong = 0
    remaining = runnable(samples(arguments.k))
    while batch := list(itertools.islice(remaining, MODELS_PER_RUN)):
        with tempfile.TemporaryDirectory() as temporary:
            folder = (arguments.folder or Path(temporary)) / str(models)
            for sample, _ in batch:
                save(sample.model, folder / "float", sample.name)
            run("quantize", folder / "float", "-o", folder, "--modes", *MODES, *shlex.split(arguments.flags))
            wrong += sum(count_wrong(sample, expected, folder) for sample, expected in batch)
        models += len(batch)
    if not models:
        sys.exit(f"no test that matches {arguments.k!r} runs in float")
    print(f"{models} models, {models * len(MODES)} variants, {wrong} wrong")
    sys.exit(1 if wrong else 0)


if __name__ == "__main__":
    main()
