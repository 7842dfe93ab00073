"""Compares a repository that was quantized with a sample config against that sample."""

import json
from pathlib import Path

import onnx

SAMPLES = Path(__file__).resolve().parents[1] / "data" / "configs"

# Exporters differ in how they spell norms, masks, shapes and biases, but not in these.
_DEFINING_OPERATORS = {"Conv", "ConvTranspose", "Gather", "LSTM", "MatMul", "Softmax"}
_WEIGHT_INPUT = {"MatMulInteger": 1, "ConvInteger": 1, "DynamicQuantizeLSTM": 1, "Cast": 0, "DequantizeLinear": 0}
_ELEMENT_TYPES = {"QInt8": onnx.TensorProto.INT8, "QUInt8": onnx.TensorProto.UINT8}


def sample_path(family):
    return SAMPLES / f"{family}.txt"


def _read(path):
    text = path.read_text(encoding="utf-8-sig")
    return json.loads(text[text.index("{") :])


def listed_models(family):
    sample = _read(sample_path(family))
    return sample.get("q8", sample)["per_model_config"]


def _graphs(graph):
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _graphs(attribute.g)


def _load(path):
    graphs = list(_graphs(onnx.load(path, load_external_data=False).graph))
    return [node for graph in graphs for node in graph.node], [t for graph in graphs for t in graph.initializer]


def _matrix_types(path):
    """The element types of the 8-bit weights, apart from lookup tables, which `weight_type` does not govern."""
    nodes, initializers = _load(path)
    types = {tensor.name: tensor.data_type for tensor in initializers if tensor.data_type in _ELEMENT_TYPES.values()}
    operands = [node.input[_WEIGHT_INPUT[node.op_type]] for node in nodes if node.op_type in _WEIGHT_INPUT]
    return {types[name] for name in operands if name in types}


def disagreements(family, repository):
    """One sentence for each way in which the files, or the written config, depart from the sample."""
    sample, written = _read(sample_path(family)), _read(repository / "quantize_config.json")
    if ("q8" in sample) != ("q8" in written):
        return ["the written config has another layout"]
    sample, written = sample.get("q8", sample), written.get("q8", written)
    found = [f"{key} is {written[key]}" for key in ("per_channel", "reduce_range") if written[key] != sample[key]]
    for name, listed in sample["per_model_config"].items():
        entry, quantized = written["per_model_config"].get(name), repository / "onnx" / f"{name}_quantized.onnx"
        if entry is None or not quantized.exists():
            found.append(f"{name} is missing")
            continue
        if entry["weight_type"] != listed["weight_type"]:
            found.append(f"{name} is recorded as {entry['weight_type']}")
        if (types := _matrix_types(quantized)) != {_ELEMENT_TYPES[listed["weight_type"]]}:
            found.append(f"{name} has weights of types {sorted(map(onnx.TensorProto.DataType.Name, types))}")
        if set(entry["op_types"]) != {node.op_type for node in _load(repository / "onnx" / f"{name}.onnx")[0]}:
            found.append(f"the op_types of {name} are not those of its graph")
        if changed := (set(entry["op_types"]) ^ set(listed["op_types"])) & _DEFINING_OPERATORS:
            found.append(f"{name} differs from the sample in {sorted(changed)}")
    return found
