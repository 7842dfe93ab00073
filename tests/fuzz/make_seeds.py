"""Usage: make_seeds.py FOLDER. Writes the fuzzers' first inputs to FOLDER/{reader,pipeline,json}."""

import json
import math
import random
import shutil
import sys
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(TESTS / "e2e"))

import compat_graphs  # noqa: E402
import numpy as np  # noqa: E402
import onnx  # noqa: E402
import random_graphs  # noqa: E402
import transformer_graphs  # noqa: E402
from cases import CASES  # noqa: E402
from more_cases import MORE_CASES  # noqa: E402
from onnx import numpy_helper  # noqa: E402

LARGEST_SEED = 40_000


def messages(message):
    """`message` and every message inside it."""
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            for item in [value] if hasattr(value, "ListFields") else value:
                yield from messages(item)


def tensors(model):
    return [message for message in messages(model) if isinstance(message, onnx.TensorProto) and message.raw_data]


def shrink(model, side):
    """Cuts matrices down to about the least size of a weight. The model need not run any more."""
    for tensor in tensors(model):
        values = numpy_helper.to_array(tensor)
        for axis in np.argsort(values.shape, kind="stable")[::-1]:
            others = max(1, values.size // max(1, values.shape[axis]))
            length = side if values.ndim == 1 and values.size < 1024 else max(side, -(-1024 // others))
            values = values.take(range(min(length, values.shape[axis])), axis)
        tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))


def store_otherwise(model, external):
    """Moves the float32 tensors to float_data, or to the data file that the fuzzers provide."""
    for index, tensor in enumerate(t for t in tensors(model) if t.data_type == onnx.TensorProto.FLOAT):
        if not external:
            tensor.float_data.extend(numpy_helper.to_array(tensor).ravel())
        elif len(tensor.raw_data) >= 4096:
            tensor.data_location = onnx.TensorProto.EXTERNAL
            for key, value in {"location": "data.bin", "offset": 64 * index, "length": len(tensor.raw_data)}.items():
                tensor.external_data.add(key=key, value=str(value))
        else:
            continue
        tensor.ClearField("raw_data")


def models():
    for name, make in {**CASES, **MORE_CASES}.items():
        yield name, make()[0]
    builders = {**compat_graphs.SOUND, **{name: entry[0] for name, entry in compat_graphs.UNSOUND.items()}}
    for name, builder in builders.items():
        built = compat_graphs.build(builder)
        yield f"compat_{name}", built[0] if isinstance(built, tuple) else built
    for seed in range(random_graphs.HANDS):
        yield f"random_{seed}", random_graphs.generate(seed).model
    for seed in range(8):
        yield f"transformer_{seed}", transformer_graphs.transformer(transformer_graphs.random_style(seed))[0]


def write_models(folder):
    rng = random.Random(0)
    for index, (name, model) in enumerate(models()):
        shrink(model, side=rng.choice([32, 33]))
        if index % 8 == 0 or index % 2 == 1 or model.ByteSize() > LARGEST_SEED:
            store_otherwise(model, external=index % 8 != 0)
        if model.ByteSize() > LARGEST_SEED:
            continue
        (folder / "reader" / f"{name}.onnx").write_bytes(model.SerializeToString())
        # pipeline.cc reads its options from these digits. The lowest are the mode, of 9, and then 4, 7 and 3 choices,
        # of which the last is compat.
        for mode in (rng.choice([0, 5]), rng.choice([1, 2, 3]), rng.choice([4, 6, 7, 8])):
            compat = 1 if name.startswith("compat_") else rng.choice([0, 0, 0, 1])
            target = 4 if mode >= 6 else rng.choice([0, 0, 0, 1, 2, 3, 4, 5, 6])
            model.model_version = mode + 9 * (rng.randrange(4) + 4 * (target + 7 * (compat + 3 * rng.getrandbits(24))))
            model.model_version += rng.getrandbits(16) << 40  # the calibration
            (folder / "pipeline" / f"{name}_{mode}.onnx").write_bytes(model.SerializeToString())


def write_json(folder):
    for sample in (TESTS / "data" / "configs").iterdir():
        shutil.copy(sample, folder)
    options = {"per_channel": True, "reduce_range": False, "weight_type": "QInt8", "block_size": 32}
    options |= {"is_symmetric": False, "accuracy_level": 4, "quant_type": 1, "op_block_list": ["Conv"]}
    plan = {"compat": False, "target": "default", "method": "search", **options}
    plan["weights"] = {"a": "q4,block=64,rtn", "b": "float", "c": "int8,per-tensor,smooth"}
    documents = {
        "recipe": {"version": 1, "onnxq": "0.1.0", "max_file_size": 1000, "models": {"model": {"q4": plan}}},
        "options": {"modes": ["fp16", "q8", "q4", "bnb4"], **options, "accuracy_level": None},
        "flat": {"per_channel": True, "per_model_config": {"model": {"op_types": ["Add"], "weight_type": "QUInt8"}}},
        "by_mode": {"fp16": {}, "q4": {"block_size": 32, "is_symmetric": True}, "q8": {"per_model_config": {"m": {}}}},
        "repository": {"eps": 1e-12, "id2label": {"0": "é😀"}, "architectures": [None, [1.0]]},
    }
    # json.cc adds the data to this header of a safetensors file.
    model = {
        "name": "m",
        "inputs": [{"weights": ["w%00"], "depth": 4, "rows": 9}],
        "values": ["x"],
        "histograms": ["x"],
    }
    shapes = {f"inputs/0/{name}": [4] for name in ("low", "high", "energy")}
    shapes |= {"inputs/0/hessian": [10], "ranges": [1, 2], "histograms/0": [3, 2]}
    documents["calibration"] = {
        "__metadata__": {"format": "onnxq.calibration", "version": "1", "models": json.dumps({"f": model})},
        **{
            f"f/{name}": {"dtype": "F32", "shape": shape, "data_offsets": [0, 4 * math.prod(shape)]}
            for name, shape in shapes.items()
        },
    }
    for index, counts in enumerate([True, 2, {"model.onnx": 1, "decoder": True}]):
        documents[f"counts_{index}"] = {"transformers.js_config": {"use_external_data_format": counts}}
    for name, document in documents.items():
        (folder / name).write_text(json.dumps(document), encoding="utf-8")
    text = json.dumps(documents["repository"], ensure_ascii=False)
    for encoding in ("utf-8-sig", "utf-16", "utf-16-be"):
        (folder / encoding).write_text(f"A title\n```json\n// note\n{text} /* note */\n```\n", encoding=encoding)


def main(folder):
    for target in ("reader", "pipeline", "json"):
        shutil.rmtree(folder / target, ignore_errors=True)
        (folder / target).mkdir(parents=True)
    write_models(folder)
    write_json(folder / "json")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
