"""Converts a real checkpoint of each architecture, compares it with transformers, and runs its pipeline in
Transformers.js 3 and 4, in WebAssembly and on WebGPU. Prints Markdown, and exits 1 if a cell fails.
"""

import argparse
import base64
import json
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import checkpoints
import numpy as np
import transformers
from checkpoints import CASES, GPT2, T5, TEXT
from comparing import Comparison, on_cpu
from harness import ROOT, relative_error, run
from huggingface_hub import snapshot_download
from web_runtime import CLIENTS, INSTALLED, adapter_environment

EXACT, AGREEMENT = 1e-4, 0.04
SMOLLM2, VIT, JOB_SECONDS = "HuggingFaceTB/SmolLM2-135M-Instruct", "google/vit-base-patch16-224", 1800


@dataclass(frozen=True)
class Subject:
    task: str
    repository: str  # With `random`, it only lends its tokenizer.
    random: checkpoints.Case | None = None
    model: str = ""  # The class, if the checkpoint names another.


def random_decoder(name):
    return Subject("text-generation", SMOLLM2, CASES[name].but(vocab_size=49152))


SUBJECTS = {
    "GPT-2": Subject("text-generation", "openai-community/gpt2"),
    "GPT-NeoX": Subject("text-generation", "EleutherAI/pythia-70m"),
    "Llama": Subject("text-generation", SMOLLM2),
    "Mistral": random_decoder("mistral"),
    "Qwen2": random_decoder("qwen2"),
    "Qwen3": random_decoder("qwen3"),
    "Gemma 2": random_decoder("gemma2"),
    "Gemma 3": random_decoder("gemma3"),
    "Phi-3": random_decoder("phi3"),
    "BERT": Subject("feature-extraction", "sentence-transformers/all-MiniLM-L6-v2"),
    "DistilBERT": Subject("text-classification", "distilbert/distilbert-base-uncased-finetuned-sst-2-english"),
    "RoBERTa": Subject("fill-mask", "FacebookAI/roberta-base"),
    "XLM-R": Subject("fill-mask", "FacebookAI/xlm-roberta-base"),
    "MPNet": Subject("feature-extraction", "sentence-transformers/all-mpnet-base-v2", model="MPNetModel"),
    "ModernBERT": Subject("fill-mask", "answerdotai/ModernBERT-base"),
    "ViT": Subject("image-classification", VIT),
    "DINOv2": Subject("image-feature-extraction", "facebook/dinov2-small"),
    "SigLIP": Subject("zero-shot-image-classification", "google/siglip-base-patch16-224"),
    "CLIP": Subject(
        "zero-shot-image-classification", SMOLLM2, CASES["clip"].but(text_config={**TEXT, "vocab_size": 49152})
    ),
    "Whisper": Subject("automatic-speech-recognition", "openai/whisper-tiny"),
    "T5": Subject("text2text-generation", "google/flan-t5-small"),
    "BART": Subject("text2text-generation", "facebook/bart-base", model="BartForConditionalGeneration"),
    "ViT-GPT2": Subject(
        "image-to-text",
        SMOLLM2,
        CASES["vit-gpt2"].but(decoder={**checkpoints.CAPTIONS["decoder"], **GPT2, "vocab_size": 49152}),
    ),
    "MusicGen": Subject(
        "text-to-audio", SMOLLM2, CASES["musicgen"].but(text_encoder={**T5, "model_type": "t5", "vocab_size": 49152})
    ),
}


def fetch(subject, scratch):
    patterns = ["*.json", "*.txt", "*.model", "*.jinja"] + ["*model.safetensors"] * (not subject.random)
    folder = Path(
        snapshot_download(subject.repository, allow_patterns=patterns, ignore_patterns=["onnx/*", "openvino/*"])
    )
    if not subject.random:
        return folder
    source = checkpoints.save(subject.random, scratch / "source")
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(folder / name, source)
    (source / "preprocessor_config.json").write_text(
        '{"image_processor_type": "ViTImageProcessor", "do_resize": true, "size": 32, '
        '"do_rescale": true, "rescale_factor": 0.004}'
    )
    if subject.task == "text-to-audio":
        (source / "generation_config.json").write_text(
            json.dumps(dict.fromkeys(["bos_token_id", "decoder_start_token_id", "pad_token_id"], 64))
        )
    return source


def arrays(encoded):
    return {
        name: np.frombuffer(base64.b64decode(one["base64"]), one["type"]).reshape(one["dims"])
        for name, one in encoded.items()
    }


def in_client(subject, repository, client, provider, dtype):
    """A cell with the largest error of a model's first output against the native CPU provider."""
    job, result = repository.parent / "job.json", repository.parent / "result.json"
    places = {"installed": str(INSTALLED.resolve()), "models": str(repository.parent), "model": repository.name}
    job.write_text(json.dumps({**places, "task": subject.task, "client": client, "provider": provider, "dtype": dtype}))
    command = ["node", ROOT / "tests" / "acceptance" / "pipelines.js", job, result]
    ended = subprocess.run(
        command, env=adapter_environment(), capture_output=True, text=True, timeout=JOB_SECONDS, check=False
    )
    outcome = {"error": ended.stderr[-600:]} if ended.returncode else json.loads(result.read_text())
    print(f"  {client}, {provider}, {dtype}: {str(outcome.get('error') or outcome['result'])[:400]}", file=sys.stderr)
    if "error" in outcome:
        return "**FAIL**"
    sessions = {file: on_cpu(file) for file in {one["file"] for one in outcome["runs"]}}
    errors, limit = [], AGREEMENT
    for one in outcome["runs"]:
        feed = arrays(one["feed"])
        name, wanted = next(iter(sessions[one["file"]](feed).items()))
        errors.append(relative_error(arrays(one["outputs"])[name], wanted))
        if dtype == "q8":
            # Each runtime rounds activations its own way, so two as close to float can be twice that apart.
            exact = on_cpu(one["file"].replace("_quantized.onnx", ".onnx"))(feed)[name]
            limit = max(limit, 2 * relative_error(wanted, exact))
    print(f"    the limit is {limit:.2g}", file=sys.stderr)
    return cell(max(errors), limit)


def cell(error, limit):
    return f"{error:.1e}" + ("" if error <= limit else " **FAIL**")


def row(name, subject, scratch):
    source, out, fast = fetch(subject, scratch), scratch / "default", scratch / "webgpu"
    run("convert", source, "-o", out, "--task", subject.task, "--modes", "q8", "q4f16", env={"PATH": ""})
    if (out / "vocab.txt").exists() and not (out / "tokenizer.json").exists():  # As the warning advises.
        transformers.AutoTokenizer.from_pretrained(source).backend_tokenizer.save(str(out / "tokenizer.json"))
    errors = Comparison(checkpoints.load(source, subject.model), out).errors()
    cells = [name, "Random" if subject.random else subject.repository, cell(max(errors.values()), EXACT)]
    for provider, dtype in {"wasm": "q8", "webgpu": "q4f16"}.items():
        cells += [in_client(subject, out, client, provider, dtype) for client in CLIENTS]
    if subject.task != "text-generation":
        return [*cells, ""]
    run("convert", source, "-o", fast, "--target", "webgpu", "--modes", "q4f16", "--no-float", env={"PATH": ""})
    return [*cells, in_client(subject, fast, "tjs4", "webgpu", "q4f16")]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--families", nargs="+", choices=SUBJECTS, default=SUBJECTS)
    names = parser.parse_args().families
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    print("| Family | Checkpoint | Float | WASM, 3 | WASM, 4 | WebGPU, 3 | WebGPU, 4 | `--target webgpu` |")
    print("| --- | --- |" + " ---: |" * 6)
    lines = []
    for name in names:
        with tempfile.TemporaryDirectory(prefix="onnxq-acceptance-") as scratch:
            lines.append(f"| {' | '.join(row(name, SUBJECTS[name], Path(scratch)))} |")
        print(lines[-1], flush=True)
    return any("FAIL" in line for line in lines)


if __name__ == "__main__":
    sys.exit(main())
