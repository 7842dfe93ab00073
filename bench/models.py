"""The real float models that the benchmarks use, kept in ``${ONNXQ_CACHE:-~/.cache/onnxq}/models``.

``python bench/models.py [KEY ...]`` fetches them ahead of time. Downloads need huggingface_hub, and exports
need optimum-onnx; neither is imported when the model is there already.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Source:
    """Where a model comes from. With a ``task`` it is exported, with ``patterns`` downloaded, else built by onnxq."""

    repository: str
    files: tuple[str, ...]  # the ONNX files that a client loads, relative to the model's folder
    patterns: tuple[str, ...] = ()
    task: str = ""


MERGED = "decoder_model_merged.onnx"
BUILT, BUILT_PAIR = ("onnx/model.onnx",), ("onnx/encoder_model.onnx", f"onnx/{MERGED}")
PIPER_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
SOURCES = {
    "gpt2": Source("openai-community/gpt2", (MERGED,), task="text-generation"),
    "t5-small": Source("google-t5/t5-small", ("encoder_model.onnx", MERGED), task="text2text-generation-with-past"),
    "whisper-tiny": Source(
        "openai/whisper-tiny", ("encoder_model.onnx", MERGED), task="automatic-speech-recognition-with-past"
    ),
    "vit-base": Source("google/vit-base-patch16-224", ("model.onnx",), task="image-classification"),
    "minilm": Source("Xenova/all-MiniLM-L6-v2", ("onnx/model.onnx",), ("*.json", "*.txt", "onnx/model.onnx")),
    "smollm2": Source("HuggingFaceTB/SmolLM2-135M-Instruct", ("model.onnx",), task="text-generation-with-past"),
    "flan-t5-small": Source(
        "google/flan-t5-small", ("encoder_model.onnx", MERGED), task="text2text-generation-with-past"
    ),
    "resnet-50": Source("microsoft/resnet-50", ("model.onnx",), task="image-classification"),
    "pythia": Source("EleutherAI/pythia-70m", ("model.onnx",), task="text-generation-with-past"),
    "bert-ner": Source("dslim/bert-base-NER", ("model.onnx",), task="token-classification"),
    "siglip": Source("google/siglip-base-patch16-224", ("model.onnx",), task="zero-shot-image-classification"),
    "piper": Source("rhasspy/piper-voices", (PIPER_VOICE,), (PIPER_VOICE + "*",)),
    "kokoro": Source("onnx-community/Kokoro-82M-v1.0-ONNX", ("onnx/model.onnx",), ("*.json", "onnx/model.onnx")),
    "smollm2-360m": Source("HuggingFaceTB/SmolLM2-360M-Instruct", BUILT),
    "pythia-160m": Source("EleutherAI/pythia-160m", BUILT),
    "gpt2-medium": Source("openai-community/gpt2-medium", BUILT),
    "flan-t5-base": Source("google/flan-t5-base", BUILT_PAIR),
    "whisper-base": Source("openai/whisper-base", BUILT_PAIR),
    "mpnet": Source("sentence-transformers/all-mpnet-base-v2", BUILT),
    "dinov2-small": Source("facebook/dinov2-small", BUILT),
}


def fetch(key: str) -> Path:
    """Returns the folder of the model ``key``, after downloading or exporting it if it is missing."""
    source = SOURCES[key]
    cache = Path(os.environ.get("ONNXQ_CACHE") or Path.home() / ".cache" / "onnxq") / "models"
    folder = cache / key
    if all((folder / name).is_file() for name in source.files):
        return folder

    print(f"fetching {source.repository} into {folder}", file=sys.stderr)
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache, prefix=f".{key}-") as scratch:
        # In a process of its own: a benchmark must not keep torch's threads and memory.
        subprocess.run([sys.executable, __file__, "--into", scratch, key], check=True, stdout=sys.stderr)
        made = [path.relative_to(scratch) for path in Path(scratch).rglob("*") if path.is_file()]
        # The models go last, because their presence marks the folder as complete.
        for name in sorted(made, key=lambda name: name.as_posix() in source.files):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (scratch / name).replace(folder / name)
    return folder


def model_files(key: str) -> list[Path]:
    """Fetches the model ``key`` and returns the float ONNX files that a client loads."""
    folder = fetch(key)
    return [folder / name for name in SOURCES[key].files]


def _make(source: Source, folder: Path) -> None:
    if not source.task and not source.patterns:
        command = [sys.executable, "-m", "onnxq", "convert", source.repository, "-o", str(folder), "--float-only"]
        package = Path(__file__).resolve().parents[1] / "python"
        subprocess.run(command, check=True, env={"PYTHONPATH": str(package)} | dict(os.environ))
    elif not source.task:
        from huggingface_hub import snapshot_download

        snapshot_download(source.repository, allow_patterns=list(source.patterns), local_dir=folder)
    elif source.task == "text-generation":
        _export_merged_decoder(source.repository, folder)
    else:
        from optimum.exporters.onnx import main_export

        main_export(source.repository, folder, task=source.task, do_validation=False)


def _export_merged_decoder(repository: str, folder: Path) -> None:
    """optimum-onnx exports a decoder as one graph, but published ones join two graphs under an If."""
    from optimum.exporters.onnx import export
    from optimum.exporters.onnx.model_configs import GPT2OnnxConfig
    from optimum.onnx import merge_decoders
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained(repository, attn_implementation="eager")
    model.config.save_pretrained(folder)
    AutoTokenizer.from_pretrained(repository).save_pretrained(folder)
    halves = [folder / "without_past.onnx", folder / "with_past.onnx"]
    for path, with_past in zip(halves, (False, True), strict=True):
        config = GPT2OnnxConfig(model.config, task="text-generation", use_past=True, use_past_in_inputs=with_past)
        export(model, config, path, opset=14)
    merge_decoders(*halves, save_path=folder / MERGED)
    for path in halves:
        path.unlink()


if __name__ == "__main__":
    if sys.argv[1:2] == ["--into"]:
        _make(SOURCES[sys.argv[3]], Path(sys.argv[2]))
    else:
        for key in sys.argv[1:] or SOURCES:
            if key not in SOURCES:
                sys.exit(f"unknown model {key!r}; choose from {', '.join(SOURCES)}")
            print(fetch(key))
