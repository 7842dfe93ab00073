"""Times `onnxq convert` beside a file copy, onnxruntime-genai's builder and Optimum, and compares the outputs."""

from __future__ import annotations

import argparse
import json
import math
import struct
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import snapshot_download
from output import best_times, count_nodes
from timing import (
    BINARY,
    MB,
    Command,
    Goal,
    compare,
    copy,
    describe_machine,
    memory_goal,
    print_goals,
    print_table,
    run_once,
)
from web_runtime import Client, decoding
from workloads import open_session

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BUILDER = BINARY.parent / "venv" / "builder" / "bin" / "python"
MOST_COPIES, BUILDER_GAIN, MOST_DISPATCHES, SLOWEST_DECODING = 4, 20, 273, 1.1
CONTEXTS = (32, 1024)
LLAMA_7B = {"model_type": "llama", "architectures": ["LlamaForCausalLM"]}  # Its sizes are the defaults.


def convert(source: Path, output: Path, *flags: str) -> Command:
    return ["env", "PATH=", BINARY, "convert", source, "-o", output, *flags]


def builder(source: Path, output: Path, provider: str = "cpu") -> Command:
    places: Command = ["-i", source, "-o", output, "-c", output / "cache"]
    return [BUILDER, "-m", "onnxruntime_genai.models.builder", *places, "-p", "int4", "-e", provider]


def time_converting(source: Path, scratch: Path, repeats: int) -> list[Goal]:
    output, floats = scratch / "output", scratch / "floats"
    run_once(convert(source, floats, "--float-only"), floats)
    inputs = [floats / "onnx" / "model.onnx", source / "model.safetensors"]
    quick = {
        "`cp` of the float model": copy(inputs[:1], output),
        "onnxq: float and q4": convert(source, output, "--modes", "q4"),
    }
    timings = compare(quick, inputs, output, repeats)
    optimum: Command = [
        sys.executable,
        "-m",
        "optimum.exporters.onnx",
        "-m",
        source,
        "--task",
        "text-generation-with-past",
        output,
    ]
    timings |= compare({"The builder: int4": builder(source, output), "Optimum: float": optimum}, inputs, output, 1)
    copied, ours, built, _ = timings.values()
    rows = [
        [name, f"{own.seconds:.2f}", f"{own.peak_bytes / MB:.0f}", f"{own.output_bytes / MB:.0f}"]
        for name, own in timings.items()
    ]
    print_table(["Tool", "Seconds", "Peak MB", "Output MB"], rows)
    return [
        Goal("Time against the copy", ours.seconds / copied.seconds, MOST_COPIES),
        Goal("Speed against the builder", built.seconds / ours.seconds, BUILDER_GAIN, at_least=True),
        memory_goal("SmolLM2", ours),
    ]


def token_feed(model: Path, context: int) -> dict[str, np.ndarray]:
    """One token after so many."""
    (prompt, token), cache = decoding(model, list(range(context)), [7])
    for name in cache:
        token[name] = np.ones((*prompt[name].shape[:2], context, prompt[name].shape[3]), prompt[name].dtype) / 8
    return dict(token)


def declare_head_width(model: Path, width: int) -> None:
    """The builder leaves it open, and an empty cache needs it."""
    proto = onnx.load(model, load_external_data=False)
    for value in proto.graph.input:
        if value.name.startswith("past_key_values"):
            value.type.tensor_type.shape.dim[3].dim_value = width
    onnx.save(proto, model)


def time_outputs(source: Path, scratch: Path) -> list[Goal]:
    config = json.loads((source / "config.json").read_text())
    on_cpu, on_gpu = {}, {}
    for target in ("default", "webgpu"):
        name, folder = f"onnxq, `--target {target}`", scratch / target
        run_once(convert(source, folder, "--no-float", "--target", target, "--modes", "q4", "q4f16"), folder)
        on_cpu[name], on_gpu[name] = folder / "onnx" / "model_q4.onnx", folder / "onnx" / "model_q4f16.onnx"
    for provider, paths in {"cpu": on_cpu, "webgpu": on_gpu}.items():
        folder = scratch / f"builder-{provider}"
        run_once(builder(source, folder, provider), folder)
        declare_head_width(folder / "model.onnx", config["hidden_size"] // config["num_attention_heads"])
        onnx.save(onnx.load(folder / "model.onnx"), paths.setdefault("The builder", folder / "whole.onnx"))

    sessions = {path: open_session(path, threads=2) for path in on_cpu.values()}
    times = [
        best_times([partial(session.run, None, token_feed(path, context)) for path, session in sessions.items()], 10)
        for context in CONTEXTS
    ]
    with Client("tjs4", counting=True) as client:
        dispatches = [client.run(path, [token_feed(path, CONTEXTS[0])]).runs[0].dispatches for path in on_gpu.values()]
    rows = [
        [name, f"{path.stat().st_size / MB:.0f}", str(count_nodes(onnx.load(path).graph))]
        + [f"{own[index] * 1000:.1f}" for own in times]
        + [str(dispatches[index])]
        for index, (name, path) in enumerate(on_cpu.items())
    ]
    print_table(["4 bits", "MB", "Nodes", *(f"ms for a token after {count}" for count in CONTEXTS), "Dispatches"], rows)
    goals = [
        Goal(f"A token after {count}, against the builder", own[1] / own[2], SLOWEST_DECODING)
        for count, own in zip(CONTEXTS, times, strict=True)
    ]
    return [*goals, Goal("Dispatches", dispatches[1], MOST_DISPATCHES, "")]


def write_7b(folder: Path) -> None:
    """Random weights in bfloat16. No two tensors are equal, but their rows repeat."""
    width, inner, words = 4096, 11008, 32000
    shapes = {"model.embed_tokens": (words, width), "lm_head": (words, width), "model.norm": (width,)}
    for layer in range(32):
        own = {f"self_attn.{name}_proj": (width, width) for name in "qkvo"}
        own |= {"mlp.gate_proj": (inner, width), "mlp.up_proj": (inner, width), "mlp.down_proj": (width, inner)}
        shapes |= {f"model.layers.{layer}.{name}": shape for name, shape in own.items()}
        shapes |= {f"model.layers.{layer}.{name}_layernorm": (width,) for name in ("input", "post_attention")}
    header, end = {}, 0
    for name, shape in shapes.items():
        header[f"{name}.weight"] = {
            "dtype": "BF16",
            "shape": shape,
            "data_offsets": [end, end := end + 2 * math.prod(shape)],
        }
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(LLAMA_7B))
    text, generator = json.dumps(header).encode(), np.random.default_rng(0)
    with (folder / "model.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for shape in shapes.values():
            values = generator.standard_normal(1_000_003, np.float32) / 50 + np.float32(len(shape) == 1)
            file.write(np.resize((values.view(np.uint32) >> 16).astype("<u2"), math.prod(shape)).tobytes())


def time_7b(scratch: Path) -> list[Goal]:
    write_7b(scratch / "7b")
    timing = run_once(convert(scratch / "7b", scratch / "output", "--modes", "q4"), scratch / "output")
    print(f"A random Llama of 7B, to float and q4: {timing.seconds:.0f} s for {timing.output_bytes / 1e9:.1f} GB.\n")
    return [memory_goal("7B", timing)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--no-7b", action="store_true", help="leave out the part that needs 45 GB of disk")
    arguments = parser.parse_args()
    source = Path(snapshot_download(MODEL, allow_patterns=["*.json", "*.txt", "model.safetensors"]))
    print(f"## Converting\n\n{describe_machine()}. {MODEL}.\n")
    with tempfile.TemporaryDirectory(prefix="onnxq-convert-") as scratch:
        goals = time_converting(source, Path(scratch), arguments.repeats) + time_outputs(source, Path(scratch))
        print_goals(goals + ([] if arguments.no_7b else time_7b(Path(scratch))))


if __name__ == "__main__":
    main()
