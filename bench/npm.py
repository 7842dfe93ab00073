"""Times the npm package's command against the native program and onnxruntime's tools. Prints Markdown."""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import large_models
from models import model_files
from scale import LAYER_BYTES, WIDTH
from speed import TOOLS
from timing import MB, Command, Goal, compare, describe_machine, onnxq, print_goals, print_table, run_once

PACKAGE = Path(__file__).resolve().parents[1] / "npm"
MODES = ("q8", "fp16", "q4")


def in_node(native: Command) -> Command:
    return ["node", PACKAGE / "dist" / "node" / "cli.js", *native[1:]]


def speed(output: Path, repeats: int) -> list[Goal]:
    (source,) = model_files("gpt2")
    commands = {f"native {mode}": onnxq(source, output, mode) for mode in MODES}
    commands |= {f"node {mode}": in_node(onnxq(source, output, mode)) for mode in MODES}
    timings = compare(commands, [source], output, repeats)
    tools = run_once([sys.executable, TOOLS, source, output, "q8"], output)
    rows = []
    for mode in MODES:
        native, node = timings[f"native {mode}"], timings[f"node {mode}"]
        ratio = node.seconds / native.seconds
        rows.append(
            [mode, f"{native.seconds:.2f}", f"{node.seconds:.2f}", f"{ratio:.1f}x", f"{node.peak_bytes / MB:.0f}"]
        )
    print_table(["GPT-2", "Native seconds", "Node seconds", "Ratio", "Node's peak MB"], rows)
    seconds = timings["node q8"].seconds
    return [
        Goal("q8 of GPT-2: time against the native program", seconds / timings["native q8"].seconds, 4),
        Goal("q8 of GPT-2: speed against onnxruntime's tools", tools.seconds / seconds, 10, at_least=True),
    ]


def memory(source: Path, output: Path, gigabytes: float) -> Goal:
    source.mkdir()
    model = large_models.external_layers(source, round(gigabytes * 1e9 / LAYER_BYTES), WIDTH)
    command = onnxq(model.path, output, "q8")
    timing = run_once(in_node(command), output)
    ours = output.rename(output.with_name("node"))
    run_once(command, output)
    subprocess.run(["diff", "--recursive", ours, output], check=True)
    return Goal(f"q8 of a model of {gigabytes:g} GB: peak resident", timing.peak_bytes / MB, 512, " MB")


def sizes() -> list[Goal]:
    (packed,) = json.loads(subprocess.check_output(["npm", "pack", "--dry-run", "--json"], cwd=PACKAGE))
    print(f"Unpacked, the package has {packed['unpackedSize'] / MB:.1f} MB.\n")
    return [Goal("The package's tarball", packed["size"] / MB, 3, " MB")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--gigabytes", type=float, default=6, help="the size of the generated model")
    parser.add_argument("--folder", type=Path, help="where to write (default: the system's temporary folder)")
    arguments = parser.parse_args()

    node = subprocess.check_output(["node", "--version"], text=True).strip()
    print(f"## The npm package\n\n{describe_machine()}. Node {node}. Whole processes with a warm cache.")
    print(f"The median of {arguments.repeats} runs; onnxruntime's tools and the large model run once.\n")
    with tempfile.TemporaryDirectory(prefix="onnxq-npm-", dir=arguments.folder) as scratch:
        output = Path(scratch, "output")
        goals = speed(output, arguments.repeats)
        print_goals([*goals, memory(Path(scratch, "source"), output, arguments.gigabytes), *sizes()])


if __name__ == "__main__":
    main()
