"""Runs variants of real models on WebGPU in both clients, and prints a Markdown table of their errors against the CPU.

Exits 1 if a variant fails where its float model works. See docs/acceptance.md.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import soundfile
from harness import ROOT, quantize, relative_error
from models import fetch, model_files
from on_cpu import infer_with_cache
from PIL import Image
from transformers import AutoTokenizer, WhisperFeatureExtractor
from web_runtime import CLIENTS, Client, ClientError, decoding

MODELS = ("minilm", "bert-ner", "gpt2", "smollm2", "whisper-tiny", "siglip")
MODES = ("q4", "q4f16", "fp16")
LIMIT = 0.04
DATA = ROOT / "bench" / "data"
# The software adapter is slow. From 32 steps on attention takes another shader, which SmolLM2 reaches with three
# steps for each token.
TEXT = "Ada Lovelace was born in London in 1815, and worked with Babbage."
WHISPER_PROMPT = [50258, 50259, 50359, 50363]  # Start, English, transcribe, no timestamps.


def log(text):
    print(text, file=sys.stderr, flush=True)


def token_ids(key):
    return AutoTokenizer.from_pretrained(fetch(key))(TEXT).input_ids


def speech_features():
    """Whisper's log-mel spectrogram of a recording, padded to 30 seconds."""
    sound, rate = soundfile.read(DATA / "speech" / "austen-0870.flac", dtype="float32")
    return WhisperFeatureExtractor()(sound, sampling_rate=rate, return_tensors="np").input_features


def picture():
    pixels = np.asarray(Image.open(DATA / "photos" / "chelsea.jpg").convert("RGB").resize((224, 224)), np.float32)
    return pixels.transpose(2, 0, 1)[None] / 127.5 - 1


def inputs_for(key, file):
    """(feeds, cache). A decoder gets a prompt and two tokens."""
    names = {value.name for value in onnx.load(file, load_external_data=False).graph.input}
    if "input_features" in names:
        return [{"input_features": speech_features()}], {}
    if "encoder_hidden_states" in names:
        encoder = model_files(key)[0]
        (states,) = infer_with_cache(encoder, *inputs_for(key, encoder))[0].values()
        return decoding(file, WHISPER_PROMPT, [400, 415], encoder_hidden_states=states)
    ids = token_ids(key)
    if any(name.startswith("past_key_values") for name in names):
        return decoding(file, ids[:-2], ids[-2:])
    ids = np.array([ids], np.int64)
    feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    return [{name: value for name, value in (feed | {"pixel_values": picture()}).items() if name in names}], {}


def measure(client, path, feeds, cache, expected):
    """A table's cell, and whether every output of every run is within the limit."""
    try:
        with Client(client) as fresh:
            result = fresh.run(path, feeds, cache=cache, timeout=3600)
    except ClientError as error:
        log(error)
        return "does not run", False
    pairs = zip(result.outputs, expected, strict=True)
    error = np.max([relative_error(got[name], value) for got, wanted in pairs for name, value in wanted.items()])
    return f"{error:.2g} ({result.runs[-1].dispatches})", bool(error <= LIMIT)


def check_file(key, file, args, scratch):
    """Yields a row's cells for each client, and whether the row passes."""
    feeds, cache = inputs_for(key, file)
    variants = quantize(file, scratch, modes=args.modes, timeout=1800)
    expected = {mode: infer_with_cache(path, feeds, cache) for mode, path in variants.items()}
    for client in args.clients:
        cells = [measure(client, variants[mode], feeds, cache, expected[mode]) for mode in args.modes]
        # The float model is the slowest, and matters only as an excuse.
        excuse = ""
        if not all(passed for _, passed in cells):
            text, works = measure(client, file, feeds, cache, infer_with_cache(file, feeds, cache))
            excuse = "" if works else f"the float model fails too: {text}"
        passes = bool(excuse) or all(passed for _, passed in cells)
        verdict = excuse or ("pass" if passes else "**FAIL**")
        yield [key, file.stem, client, *(text for text, _ in cells), verdict], passes


def table_row(cells):
    return "| " + " | ".join(cells) + " |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, choices in (("models", MODELS), ("modes", MODES), ("clients", CLIENTS)):
        parser.add_argument(f"--{name}", nargs="+", choices=choices, default=choices)
    args = parser.parse_args()

    head = ["Model", "File", "Client", *args.modes, "Verdict"]
    rows, passed = [head, ["---"] * len(head)], True
    for key in args.models:
        for file in model_files(key):
            with tempfile.TemporaryDirectory() as scratch:
                for row, passes in check_file(key, file, args, Path(scratch)):
                    log(table_row(row))
                    rows.append(row)
                    passed &= passes
    print("\n".join(map(table_row, rows)))
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
