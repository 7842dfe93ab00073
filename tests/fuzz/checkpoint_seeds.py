"""Usage: checkpoint_seeds.py FOLDER. Writes the first inputs of checkpoint.cc: one for each architecture."""

import json
import shutil
import struct
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "convert"))

import checkpoints
import torch
import transformers


def seed(case):
    with tempfile.TemporaryDirectory() as scratch:
        folder = checkpoints.save(replace(case, dtype=torch.bfloat16, shard_size="1GB"), Path(scratch))
        config = json.dumps(json.loads((folder / "config.json").read_text()), separators=(",", ":"))
        data = (folder / "model.safetensors").read_bytes()
    return config.encode() + b"\0" + data[8 : 8 + struct.unpack("<Q", data[:8])[0]]


def main(folder):
    transformers.logging.disable_progress_bar()
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for case in {case.model.partition("For")[0]: case for case in checkpoints.CASES.values()}.values():
        (folder / case.model).write_bytes(seed(case))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
