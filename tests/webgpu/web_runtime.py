"""Runs models on the builds of onnxruntime-web that Transformers.js 3.8 and 4 import, on WebGPU or in WebAssembly.

`make build/webgpu/.ready` installs them, with Dawn and a software adapter. That adapter shows what is right and how
much work is issued; its times say nothing about a GPU's. A client is one Node process for any number of models:

    with Client("tjs4") as client:
        result = client.run("model_q4.onnx", [{"x": x}])  # raises ClientError
        result.outputs[0]["y"], result.runs[0].dispatches, result.runs[0].shaders, result.on_cpu

        feeds, cache = decoding(model, prompt=[1, 2, 3], tokens=[4, 5])
        client.run(model, feeds, cache=cache).runs[-1].dispatches  # for one token

    with Client("tjs4", timed=True) as client:
        client.run(model, feeds, provider="wasm", repeats=20).runs[0].seconds  # the best of 20
"""

import base64
import json
import os
import select
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

HERE = Path(__file__).resolve().parent
INSTALLED = HERE.parents[1] / "build" / "webgpu"
CLIENTS = ("tjs3", "tjs4")


class ClientError(Exception):
    """The runtime refused the model, failed to run it, or died."""


@dataclass
class Run:
    outputs: dict  # Without those of the cache.
    shaders: Counter  # Dispatches by the shader's name.
    readbacks: int
    seconds: float

    @property
    def dispatches(self):
        return self.shaders.total()


@dataclass
class Result:
    runs: list  # One for each feed.
    on_cpu: Counter  # The nodes that WebGPU left to the CPU, by operator, or {"all": 1}.
    gpu_bytes: int  # Buffers made by loading. A client reuses those of earlier models, so ask a fresh one.
    load_seconds: float

    @property
    def outputs(self):
        return [run.outputs for run in self.runs]


def adapter_environment():
    """For a Node process that is to find the software adapter."""
    drivers = os.pathsep.join(map(str, (INSTALLED / "lavapipe" / "share" / "vulkan" / "icd.d").glob("*.json")))
    defaults = {"XDG_RUNTIME_DIR": tempfile.gettempdir(), "MESA_SHADER_CACHE_DIR": str(INSTALLED / "shaders")}
    return {**defaults, **os.environ, "VK_ICD_FILENAMES": drivers}


class Client:
    """With `timed`, V8 optimises the WebAssembly that it finds hot, as a browser does, and nothing is logged.

    With `counting`, shaders are counted and not run, so the outputs mean nothing.
    """

    def __init__(self, name, timed=False, counting=False):
        if not (INSTALLED / ".ready").exists():
            raise FileNotFoundError(f"{INSTALLED} is not set up: run `make build/webgpu/.ready`")
        self.name, self._process = name, None
        self._purpose = ["timed"] * timed + ["counting"] * counting

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def run(self, model, feeds, provider="webgpu", cache=None, optimise="all", repeats=1, timeout=1800):
        """Runs the model (a path or a ModelProto) on each feed in turn.

        `cache` is {input: output}: a feed that lacks such an input gets that output of the run before.
        `optimise` is all, extended, basic or disabled.
        """
        if isinstance(model, onnx.ModelProto):
            with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
                Path(file.name).write_bytes(model.SerializeToString())
                return self.run(file.name, feeds, provider, cache, optimise, repeats, timeout)
        model = Path(model).absolute()
        job = {
            "model": str(model),
            "dataFiles": [str(path) for path in model.parent.iterdir() if path.name.startswith(f"{model.name}_data")],
            "feeds": [{name: _encode(value) for name, value in feed.items()} for feed in feeds],
            "provider": provider,
            "cache": cache or {},
            "optimise": optimise,
            "repeats": repeats,
        }
        reply = self._ask(job, timeout)
        if "error" in reply:
            self.close()  # A failure can leave the runtime unable to run the next model.
            raise ClientError(f"{self.name}, {provider}, {model.name}: {reply['error'][:1000]}")
        on_cpu = Counter(["all"] if reply["onCpu"] is None else reply["onCpu"])
        return Result([_read_run(run) for run in reply["runs"]], on_cpu, reply["gpuBytes"], reply["loadSeconds"])

    def close(self):
        """Ends the process. The next run starts another."""
        if self._process:
            with self._process, self._replies, self._printed:
                self._process.kill()
            self._process = None

    def _start(self):
        ours, theirs = os.pipe()
        self._replies, self._printed = os.fdopen(ours, "rb"), tempfile.TemporaryFile()  # noqa: SIM115 (see close)
        self._process = subprocess.Popen(
            ["node", HERE / "serve.js", INSTALLED.resolve(), self.name, str(theirs), *self._purpose],
            stdin=subprocess.PIPE,
            stdout=self._printed,
            stderr=self._printed,
            bufsize=0,
            pass_fds=[theirs],
            env=adapter_environment(),
        )
        os.close(theirs)

    def _ask(self, job, timeout):
        if not self._process:
            self._start()
        try:
            unsent = memoryview(json.dumps(job).encode() + b"\n")
            while unsent:
                unsent = unsent[self._process.stdin.write(unsent) :]
        except BrokenPipeError:
            pass  # What it printed says why.
        if not select.select([self._replies], [], [], timeout)[0]:
            return {"error": f"no result after {timeout} s"}
        if (line := self._replies.readline()).endswith(b"\n"):
            return json.loads(line)
        status = self._process.wait()
        self._printed.seek(0)
        return {"error": f"Node ended with status {status}: {self._printed.read()[-900:].decode(errors='replace')}"}


def decoding(model, prompt, tokens, **others):
    """(feeds, cache) for a decoder with Optimum's names: the prompt, then each token. All feeds also get `others`."""
    inputs = {value.name: value.type.tensor_type for value in onnx.load(model, load_external_data=False).graph.input}
    cache = {name: name.replace("past_key_values", "present") for name in inputs if name.startswith("past_key_values")}
    feeds, seen = [], 0
    for ids in [prompt, *([token] for token in tokens)]:
        feed = {
            "input_ids": np.array([ids], np.int64),
            "attention_mask": np.ones((1, seen + len(ids)), np.int64),
            "position_ids": np.arange(seen, seen + len(ids))[None],
            "cache_position": np.arange(seen, seen + len(ids)),
            "use_cache_branch": np.array([seen > 0]),
        }
        feeds.append({name: value for name, value in feed.items() if name in inputs} | others)
        seen += len(ids)
    for name in cache:
        _, heads, _, width = (dim.dim_value for dim in inputs[name].shape.dim)
        feeds[0][name] = np.zeros((1, heads, 0, width), onnx.helper.tensor_dtype_to_np_dtype(inputs[name].elem_type))
    return feeds, cache


def _encode(value):
    value = np.asarray(value)
    return {"type": value.dtype.name, "dims": value.shape, "base64": base64.b64encode(value.tobytes()).decode()}


def _read_run(run):
    outputs = {
        name: np.frombuffer(base64.b64decode(tensor["base64"]), tensor["type"]).reshape(tensor["dims"])
        for name, tensor in run["outputs"].items()
    }
    return Run(outputs, Counter(run["shaders"]), run["readbacks"], run["seconds"])
