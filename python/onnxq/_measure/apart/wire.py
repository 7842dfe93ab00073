"""The messages between onnxq and a process that runs models. serve.py and _verify/device/serve.mjs answer them.

A message is a line with a mark and the length of a JSON object, that object, and the bytes of the tensors that it
lists. A reader skips what comes before the mark, since a runtime may print to the same stream.

| Request                              | Reply, unless it is {error}                      |
| {do: "greet"}                        | {software}: whether a GPU is only emulated       |
| {do: "load", file, dataFiles, ...}   | {seconds}                                        |
| {do: "run", outputs, reuse} tensors  | {seconds} tensors                                |
| {do: "unload"}                       | {}                                               |

``reuse`` is {input: ["feed" or "outputs", name]}, for tensors of the run before, so a cache is not sent back.
"""

from __future__ import annotations

import json
import re
from typing import IO, Any

import numpy as np

from ..runtime import Tensors

Message = dict[str, Any]


def send(stream: IO[bytes], message: Message, tensors: Tensors) -> None:
    listed = [
        {"name": name, "type": value.dtype.name, "shape": value.shape}
        | ({"texts": value.ravel().tolist()} if value.dtype.hasobject else {})
        for name, value in tensors.items()
    ]
    text = json.dumps(message | {"tensors": listed}).encode()
    stream.write(b"onnxq %09d\n%s" % (len(text), text))
    for value in tensors.values():
        if not value.dtype.hasobject:
            stream.write(value.ravel().view(np.uint8).data)
    stream.flush()


def receive(stream: IO[bytes]) -> tuple[Message, Tensors]:
    """Raises EOFError if the other end has gone."""
    mark = next(filter(None, (re.search(rb"onnxq (\d{9})\n", line) for line in stream)), None)
    if mark is None:
        raise EOFError
    message = json.loads(_read(stream, int(mark[1])))
    tensors = {}
    for one in message.pop("tensors"):
        if "texts" in one:
            value = np.array(one["texts"], object)
        else:
            size = np.dtype(one["type"]).itemsize * int(np.prod(one["shape"]))
            value = np.frombuffer(_read(stream, size), one["type"])
        tensors[one["name"]] = value.reshape(one["shape"])
    return message, tensors


def _read(stream: IO[bytes], size: int) -> bytes:
    content = stream.read(size)
    if len(content) < size:
        raise EOFError
    return content
