"""Reads a calibration file without onnxq."""

import json

from safetensors import safe_open


class Stored:
    """The one model of a calibration file, as the safetensors library reads it."""

    def __init__(self, path):
        with safe_open(path, "np") as file:
            self.metadata = file.metadata()
            self.tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        ((self.prefix, self.model),) = json.loads(self.metadata["models"]).items()

    def inputs(self, weight):
        index, group = next(item for item in enumerate(self.model["inputs"]) if weight in item[1]["weights"])
        stem = f"{self.prefix}/inputs/{index}/"
        return group | {name.removeprefix(stem): self.tensors[name] for name in self.tensors if name.startswith(stem)}

    def range(self, value):
        return self.tensors[f"{self.prefix}/ranges"][self.model["values"].index(value)].tolist()
