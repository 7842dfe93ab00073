"""Converting a repository that has ONNX files: which are taken, where they go, and what is refused."""

import json
import os
import shutil

import huggingface_hub.constants
import numpy as np
import onnx
import onnxq
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnxq._convert import layout, repository
from onnxq._convert.command import main

X = np.random.default_rng(0).standard_normal((3, 64), np.float32)


def chain(*seeds):
    """y = x @ w0 @ w1 ..., with a 16 KiB weight made from each seed."""
    weights = [np.random.default_rng(seed).standard_normal((64, 64), np.float32) for seed in seeds]
    names = ["x", *(f"h{i}" for i in range(1, len(seeds))), "y"]
    nodes = [helper.make_node("MatMul", [names[i], f"w{i}"], [names[i + 1]]) for i in range(len(seeds))]
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["rows", 64]) for name in "xy")
    graph = helper.make_graph(
        nodes, "g", [x], [y], [numpy_helper.from_array(w, f"w{i}") for i, w in enumerate(weights)]
    )
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 18)])


def run(model, **feeds):
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source).run(None, {"x": X, **feeds})[0]


def listing(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def source(tmp_path):
    folder = tmp_path / "my modèle"
    (folder / "onnx").mkdir(parents=True)
    (folder / "config.json").write_text('{"model_type": "bert"}')
    onnx.save(chain(1, 2, 3, 4, 5), folder / "onnx/model.onnx", save_as_external_data=True, location="weights.bin")
    return folder


@pytest.fixture
def out(tmp_path):
    return tmp_path / "new" / "out"


@pytest.fixture
def convert(source, out):
    return lambda *options: main([str(source), "-o", str(out), *map(str, options)])


def test_float_models_are_taken_and_earlier_variants_are_not(convert, source, out):
    for name in ("model_quantized", "model_q4f16", "model_O3", "model_qint8_avx512_vnni"):
        (source / f"onnx/{name}.onnx").write_text("stale")
    (source / "tokenizer.json").write_text("{}")
    (source / "model.safetensors").write_text("not needed")
    assert convert("--modes", "q8") == 0
    models = {"onnx/model.onnx", "onnx/model_quantized.onnx"}
    assert listing(out) == {
        "config.json",
        "tokenizer.json",
        "tokenizer_config.json",
        "quantize_config.json",
        "README.md",
        *models,
    }
    expected = run(chain(1, 2, 3, 4, 5))
    np.testing.assert_array_equal(run(out / "onnx/model.onnx"), expected)
    assert np.linalg.norm(run(out / "onnx/model_quantized.onnx") - expected) < 0.05 * np.linalg.norm(expected)


def test_a_quantized_file_is_not_taken_under_any_name(convert, source, out, capfd):
    onnxq.quantize(source, modes="q4")
    (source / "onnx/model_q4.onnx").rename(source / "onnx/small.onnx")
    assert convert("--float-only") == 0
    assert listing(out / "onnx") == {"model.onnx"}
    assert '"onnx/small.onnx" is left out' in capfd.readouterr().err


def test_a_float_repository_names_no_variant_as_its_default(convert, source, out):
    (source / "config.json").write_text(json.dumps({"model_type": "bert", "transformers.js_config": {"dtype": "q4"}}))
    assert convert("--float-only") == 0
    assert json.loads((out / "config.json").read_text()) == {"model_type": "bert"}


def test_a_snapshot_whose_blobs_link_to_the_shared_store_is_read(source, out, tmp_path):
    cached = tmp_path / "hub/models--a--b"
    for number, name in enumerate(listing(source)):
        shared = tmp_path / "hub/blobs" / f"{number:02}" / f"{number:02}".ljust(64, "f")
        blob, link = cached / "blobs" / str(number), cached / "snapshots/c0ffee" / name
        for path in (shared, blob, link):
            path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source / name, shared)
        blob.symlink_to(os.path.relpath(shared, blob.parent))
        link.symlink_to(os.path.relpath(blob, link.parent))
    assert main([str(cached / "snapshots/c0ffee"), "-o", str(out), "--float-only"]) == 0
    np.testing.assert_array_equal(run(out / "onnx/model.onnx"), run(chain(1, 2, 3, 4, 5)))


def test_every_verb_takes_the_same_models_of_a_diffusers_folder(tmp_path):
    root = tmp_path / "sd"
    for seed, part in enumerate(("unet", "vae_decoder")):
        (root / part).mkdir(parents=True)
        onnx.save(chain(seed, seed + 2), root / part / "model.onnx")
    (root / "model_index.json").write_text("{}")
    onnxq.quantize(root, modes="q8")
    shutil.copy(root / "unet/model_quantized.onnx", root / "unet/small.onnx")
    names = ["unet/model", "vae_decoder/model"]

    assert [model["name"] for model in onnxq.verify(root, samples=2)["models"]] == names
    calibrated = onnxq.calibrate(root, tmp_path / "stats.safetensors", samples=2)
    assert [model["input"] for model in calibrated["models"]] == [f"{root / name}.onnx" for name in names]
    tuned = onnxq.tune(root, tmp_path / "tuned", max_size="40kB", samples=6)
    assert tuned["paths"] == [f"{tmp_path / 'tuned' / name}_q4.onnx" for name in names]
    assert {weight["model"] for weight in tuned["weights"]} == set(names)


def test_large_models_get_numbered_data_files_that_the_config_counts(convert, source, out, monkeypatch):
    monkeypatch.setattr(repository, "MAX_INLINE_BYTES", 40_000)
    stale = {"use_external_data_format": True, "kv_cache_dtype": "float16"}
    section = {**stale, "dtype": "q8", "device_config": {"webgpu": {**stale, "dtype": "fp16"}}}
    (source / "config.json").write_text(json.dumps({"transformers.js_config": section}))
    assert convert("--modes", "q8") == 0

    data_files = {"model.onnx_data", "model.onnx_data_1", "model.onnx_data_2"}
    assert listing(out / "onnx") == {"model.onnx", "model_quantized.onnx", *data_files}
    np.testing.assert_array_equal(run(out / "onnx/model.onnx"), run(chain(1, 2, 3, 4, 5)))
    section = json.loads((out / "config.json").read_text())["transformers.js_config"]
    counts = section.pop("use_external_data_format")
    assert {name: count for name, count in counts.items() if count} == {"model.onnx": 3}
    assert section == {"dtype": "q8", "device_config": {"webgpu": {}}}


def test_there_are_never_more_data_files_than_clients_fetch(convert, source, out, monkeypatch):
    monkeypatch.setattr(repository, "MAX_INLINE_BYTES", 1)
    onnx.save(chain(*range(150)), source / "onnx/model.onnx")
    assert convert("--float-only") == 0
    assert 1 < len(list(out.glob("onnx/*_data*"))) <= 100


def test_decoders_are_merged_by_the_content_of_their_weights_not_the_names(convert, source, out):
    shutil.rmtree(source / "onnx")
    onnx.save(chain(1, 2), source / "decoder_model.onnx")
    onnx.save(chain(2, 3), source / "decoder_with_past_model.onnx")
    assert convert("--float-only") == 0
    assert listing(out / "onnx") == {"decoder_model_merged.onnx"}
    merged = onnx.load(out / "onnx/decoder_model_merged.onnx")
    onnx.checker.check_model(merged, full_check=True)
    assert len(merged.graph.initializer) == 3
    np.testing.assert_array_equal(run(merged, use_cache_branch=[False]), run(chain(1, 2)))
    np.testing.assert_array_equal(run(merged, use_cache_branch=[True]), run(chain(2, 3)))


@pytest.mark.parametrize(
    ("available", "wanted", "expected"),
    [
        ([layout.DECODER, layout.CACHED, layout.MERGED], [], {"model": (layout.MERGED,)}),
        ([layout.DECODER, layout.CACHED], [], {"model": (layout.DECODER, layout.CACHED)}),
        (["model"], [layout.MERGED], {"model": ("model",), layout.MERGED: ("model",)}),
        (["embed_tokens", layout.MERGED], [], {"embed_tokens": ("embed_tokens",), layout.MERGED: (layout.MERGED,)}),
    ],
)
def test_a_text_generator_gets_the_name_that_each_client_loads(available, wanted, expected):
    assert layout.plan(available, wanted, text_generator=True) == expected


def test_a_utf16_config_with_a_title_asks_for_optional_parts(convert, source, out, tmp_path):
    for name in (layout.DECODER, layout.CACHED):
        onnx.save(chain(1), source / f"onnx/{name}.onnx")
    listed = {"per_model_config": {layout.DECODER: {"op_types": ["MatMul"], "weight_type": "QInt8"}}}
    (tmp_path / "c.json").write_text("title\r\n" + json.dumps(listed), encoding="utf-16")
    assert convert("--float-only", f"--config={tmp_path / 'c.json'}") == 0
    assert {path.stem for path in out.glob("onnx/*")} == {"model", layout.DECODER, layout.MERGED}


def test_a_hub_model_downloads_only_the_files_it_needs(source, out, tmp_path, monkeypatch):
    (source / "onnx/model_q4.onnx").write_text("large")
    (source / "model.safetensors").write_text("large")
    cache, requests = tmp_path / "models--a--b", []

    def download(model, name, revision):
        requests.append((name, revision))
        link, blob = cache / "snapshots/c0ffee" / name, cache / "blobs" / name.replace("/", "-")
        if not link.exists():
            link.parent.mkdir(parents=True, exist_ok=True)
            blob.parent.mkdir(exist_ok=True)
            link.symlink_to(shutil.copy(source / name, blob))
        return str(link)

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub.HfApi, "list_repo_files", lambda *_, revision: listing(source))
    assert main(["a/b", "-o", str(out), "--revision", "v1", "--float-only"]) == 0
    assert requests[0] == ("config.json", "v1")
    assert set(requests[1:]) == {(name, "c0ffee") for name in ("config.json", "onnx/model.onnx", "onnx/weights.bin")}
    np.testing.assert_array_equal(run(out / "onnx/model.onnx"), run(chain(1, 2, 3, 4, 5)))


def test_a_dry_run_prints_only_json_and_leaves_nothing(convert, source, tmp_path, capfd):
    assert convert("--dry-run", "--json", "--modes", "q8") == 0
    assert len(json.loads(capfd.readouterr().out)["models"]) == 1
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize(
    ("options", "status", "named"),
    [(["--modes", "q9"], 2, "q9"), (["--no-such-flag"], 2, "--no-such-flag"), (["--config", "no.json"], 1, "no.json")],
)
def test_bad_options_are_reported_before_the_model_is_read(options, status, named, convert, source, capfd):
    (source / "config.json").unlink()
    assert convert(*options) == status
    assert named in capfd.readouterr().err


def test_a_folder_that_holds_a_model_is_left_alone(convert, out, capfd):
    out.mkdir(parents=True)
    (out / "README.md").write_text("mine")
    assert convert("--float-only") == 0
    before = {name: (out / name).read_bytes() for name in listing(out)}
    assert convert("--modes", "q8") == 1
    assert "already holds a model" in capfd.readouterr().err
    assert {name: (out / name).read_bytes() for name in listing(out)} == before
    assert before["README.md"] == b"mine"


def move_data(source, location):
    """Moves the model's data out of its folder, and has the model look for it at `location`."""
    outside = (source / "onnx/weights.bin").rename(source.parent / "outside.bin")
    model = onnx.load(source / "onnx/model.onnx", load_external_data=False)
    for tensor in model.graph.initializer:
        tensor.external_data[0].value = location
    (source / "onnx/model.onnx").write_bytes(model.SerializeToString())
    return outside


DAMAGE = {
    "has no config.json": lambda s: (s / "config.json").unlink(),
    "is not valid JSON": lambda s: (s / "config.json").write_text("<html>"),
    "is a Git LFS pointer": lambda s: (s / "onnx/model.onnx").write_text("version https://git-lfs.github.com/spec/v1"),
    "is not an ONNX model": lambda s: os.truncate(s / "onnx/model.onnx", 200),
    "the file is empty": lambda s: os.truncate(s / "onnx/model.onnx", 0),
    'weights.bin" is missing': lambda s: (s / "onnx/weights.bin").unlink(),
    "has only 20000 bytes": lambda s: os.truncate(s / "onnx/weights.bin", 20_000),
    'uses ".." to reach outside': lambda s: move_data(s, "../../outside.bin"),
    "is an absolute path": lambda s: move_data(s, str(s.parent / "outside.bin")),
    'link" links to a file outside': lambda s: (s / "onnx/link").symlink_to(move_data(s, "link")),
    "is a hard link": lambda s: (s / "onnx/link").hardlink_to(move_data(s, "link")),
    'vocab.txt" links to a file outside': lambda s: (s / "vocab.txt").symlink_to(__file__),
    "neither float ONNX files nor PyTorch weights": lambda s: (s / "onnx/model.onnx").unlink(),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_damaged_repository_is_refused_with_its_cause(cause, convert, source, out, tmp_path, capfd):
    DAMAGE[cause](source)
    assert convert("--float-only") == 1
    assert cause in capfd.readouterr().err
    assert not out.parent.exists()
    assert not list(tmp_path.glob(".onnxq*"))
