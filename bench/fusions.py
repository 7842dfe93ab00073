"""What each fused operator gains in a real decoder, against the same model without it. Prints Markdown."""

from __future__ import annotations

import tempfile
from pathlib import Path

from models import model_files
from output import TOKENS, time_in_wasm, time_natively, variant
from timing import BINARY, describe_machine, print_table
from web_runtime import CLIENTS, Client
from workloads import feeds

# For each model, an operator whose blocking leaves one pattern as it was exported.
BLOCKED = {
    "pythia": {"MultiHeadAttention": "Softmax", "RotaryEmbedding": "Neg", "Gelu": "Erf"},
    "smollm2": {"SkipSimplifiedLayerNormalization": "ReduceMean", "QuickGelu": "Sigmoid"},
}
STEPS = ("prompt", "token", "prompt in WASM", "token in WASM")
SECONDS = 4
ALL_FUSED = "all fused"


def rows_for(key: str, scratch: Path) -> list[list[str]]:
    (file,) = model_files(key)
    work = feeds(key, file, [TOKENS])
    flags: dict[str, list[str]] = {ALL_FUSED: []}
    flags |= {name: ["--op_block_list", step] for name, step in BLOCKED[key].items()}
    on_cpu, on_gpu = (
        {name: variant([BINARY, *own], file, mode, scratch / name) for name, own in flags.items()}
        for mode in ("q8", "q4")
    )
    figures = time_natively(on_cpu, work, SECONDS)
    time_in_wasm(on_cpu, work, figures)
    cells = {
        name: [f"{figures[ALL_FUSED].seconds[step] / figures[name].seconds[step]:.2f}" for step in STEPS]
        for name in BLOCKED[key]
    }
    for version in CLIENTS:
        with Client(version, counting=True) as client:
            counts = {name: client.run(path, work[-1:]).runs[0].dispatches for name, path in on_gpu.items()}
        for name, own in cells.items():
            own.append(str(counts[name] - counts[ALL_FUSED]))
    return [[name, key, *own] for name, own in cells.items()]


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="onnxq-fusions-") as scratch:
        rows = [row for key in BLOCKED for row in rows_for(key, Path(scratch, key))]
    print(f"## Fused operators\n\n{describe_machine()}. The time of q8 with the operator, over that without it,")
    print("and the dispatches that it saves q4 for each token.\n")
    print_table(["Operator", "Model", *(step.capitalize() for step in STEPS), *CLIENTS], rows)


if __name__ == "__main__":
    main()
