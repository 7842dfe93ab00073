"""Recommending for a device: by the table of forms, and in the client's own runtime."""

import json
import os
import shutil
import sys
from pathlib import Path

import onnx
import onnxq
import pytest
import verify_models as models
from onnxq._verify import verify
from onnxq._verify.command import main
from onnxq._verify.device import client

ROOT = Path(__file__).resolve().parents[2]
INSTALLED = ROOT / "build" / "webgpu"
WIDE = 256


def wide_model():
    """Wide enough for its weights to be most of its file. Its table has a form of its own under --target ort."""
    net = models.Net()
    x = net.op("Gather", net.weight("table.weight", 512, WIDE, scale=1), "input_ids")
    net.linear(net.linear(x, "first", WIDE, WIDE), "second", WIDE, WIDE, out="y")
    return net.model([models.value("input_ids", models.I64, 1, "n")], [models.value("y", models.F32, 1, "n", WIDE)])


@pytest.fixture
def quantized(tmp_path, monkeypatch):
    """Writes variants, in a folder that is also the user's project."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ONNXQ_CACHE", str(tmp_path / "cache"))

    def quantized(modes, model=None, **options):
        onnxq.quantize(models.save(model or wide_model(), tmp_path / "model.onnx"), modes=modes, **options)
        return tmp_path

    return quantized


def give_project(folder, runtime="ort4", under="node_modules"):
    assert (INSTALLED / ".ready").exists(), "run `make build/webgpu/.ready`"
    (folder / under).mkdir(parents=True)
    (folder / under / "onnxruntime-web").symlink_to(INSTALLED / "node_modules" / runtime)


def on_device(folder, device, **options):
    report = verify(folder, device=device, layers=False, threads=1, **{"min_cosine": 0.9} | options)
    return report, {one["label"]: one["device"] for one in report["models"][0]["variants"]}


def only_on_path(folder, monkeypatch, *programs):
    (folder / "bin").mkdir()
    for program in programs:
        (folder / "bin" / program).symlink_to(shutil.which(program))
    monkeypatch.setenv("PATH", str(folder / "bin"))


def test_smallest_is_passed_over_where_it_is_slower_than_float(quantized, capsys):
    folder = quantized(["q8", "q4"])
    assert verify(folder, min_cosine=0.9, layers=False)["dtype"] == {"model": "q4"}
    assert main([str(folder), "--min-cosine", "0.9", "--device", "wasm", "--estimate", "--no-layers"]) == 0
    out = capsys.readouterr().out
    assert 'dtype: { model: "q8" }, device: "wasm"' in out
    assert "q4 passes and is smaller, but on wasm it takes an estimated 1.50 times as long as float" in out
    assert "is an estimate from the operators" in out


def test_float_is_recommended_over_a_slower_variant(quantized):
    report, _ = on_device(quantized(["q4"]), "wasm", estimate=True)
    assert report["dtype"] == {"model": "fp32"}
    assert "q4 passes and is smaller" in report["models"][0]["reason"]


def test_decoder_is_estimated_by_single_tokens(quantized):
    _, results = on_device(quantized(["q8"], models.decoder()), "wasm", estimate=True, min_cosine=None)
    assert results["q8"]["slower"]


def test_integer_products_leave_the_gpu(quantized):
    report, results = on_device(quantized(["q8", "fp16"]), "webgpu", estimate=True)
    assert results["q8"]["slower"] and "MatMulInteger" in results["q8"]["remark"]
    assert report["dtype"] == {"model": "fp16"}


def test_cpu_uses_the_times_that_were_measured(quantized):
    report, results = on_device(quantized(["q8"]), "cpu")
    (model,) = report["models"]
    ratio = model["variants"][0]["latency_seconds"] / model["reference"]["latency_seconds"]
    assert (results["q8"]["relative_time"], results["q8"]["estimated"]) == (ratio, False)


@pytest.mark.parametrize(("programs", "why"), [((), "Node.js is not on the PATH"), (("node",), "npm is not on")])
def test_missing_program_gives_an_estimate_and_says_why(quantized, monkeypatch, programs, why):
    folder = quantized(["q4"], target="ort")
    only_on_path(folder, monkeypatch, *programs)
    report, results = on_device(folder, "wasm")
    assert report["device"] == {"name": "wasm", "runtime": None}
    assert any("an estimate" in note and why in note for note in report["notes"])
    assert "GatherBlockQuantized" in results["q4"]["problem"]


def test_clients_runtime_runs_one_variant_and_refuses_another(quantized):
    folder = quantized(["q8", "q4"], target="ort")
    onnx.save(onnx.load(folder / "model.onnx"), folder / "model.onnx", save_as_external_data=True, location="weights")
    give_project(folder)
    report, results = on_device(folder, "wasm")
    assert report["device"]["runtime"] == f"onnxruntime-web {client.VERSIONS['onnxruntime-web']}"
    assert report["models"][0]["reference"]["device"]["latency_seconds"] > 0
    assert results["q8"]["relative_time"] > 0 and not results["q8"]["estimated"] and not results["q8"]["problem"]
    assert "GatherBlockQuantized" in results["q4"]["problem"]
    assert report["passed"] and report["dtype"] != {"model": "q4"}


def test_decoder_runs_in_the_copy_that_transformers_js_imports(quantized):
    folder = quantized(["fp16"], models.decoder())
    give_project(folder)
    give_project(folder, "ort3", "node_modules/@huggingface/transformers/node_modules")
    report, results = on_device(folder, "wasm", min_cosine=None)
    assert report["device"]["runtime"].startswith("onnxruntime-web 1.22")
    assert results["fp16"]["latency_seconds"] > 0 and not results["fp16"]["problem"]


def test_emulated_gpu_shows_what_loads_and_leaves_speed_to_the_table(quantized, monkeypatch):
    folder = quantized(["q4"])
    give_project(folder)
    (folder / "node_modules" / "webgpu").symlink_to(INSTALLED / "node_modules" / "webgpu")
    monkeypatch.syspath_prepend(ROOT / "tests" / "webgpu")
    from web_runtime import adapter_environment

    for name, setting in adapter_environment().items():
        monkeypatch.setenv(name, setting)
    report, results = on_device(folder, "webgpu")
    assert not report["models"][0]["reference"]["device"]["problem"]
    assert report["device"]["runtime"] and any("emulated" in note for note in report["notes"])
    assert (results["q4"]["problem"], results["q4"]["estimated"], report["dtype"]) == (None, True, {"model": "q4"})


# Stands for onnxruntime-node, on a model that returns its input. It gets the sign wrong in q4.
WRONG_RUNTIME = """
exports.Tensor = class { constructor(type, data, dims) { Object.assign(this, { type, data, dims }); } };
exports.InferenceSession = { create: async (file) => ({
  release() {},
  run: ({ x }) => ({ y: { ...x, data: file.endsWith("_q4.onnx") ? x.data.map((one) => -one) : x.data } }),
}) };
"""


def test_variant_that_is_wrong_only_on_the_device_is_not_recommended(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    models.write_json(tmp_path / "node_modules/onnxruntime-node/package.json", {"version": "0"})
    (tmp_path / "node_modules/onnxruntime-node/index.js").write_text(WRONG_RUNTIME)
    net = models.Net()
    net.op("Identity", "x", out="y")
    model = net.model(*([models.value(name, models.F32, 4, 4)] for name in "xy"))
    for name in ("model_q4.onnx", "model_quantized.onnx"):
        models.save(model, tmp_path / name)
    model.doc_string = "larger" * 100
    models.save(model, tmp_path / "model.onnx")
    report, results = on_device(tmp_path, "cpu")
    assert "wrong there" in results["q4"]["problem"] and not results["q8"]["problem"]
    assert report["dtype"] != {"model": "q4"}


FAKE_NPM = f"""#!{sys.executable}
import os, pathlib, sys
folder = pathlib.Path(sys.argv[sys.argv.index("--prefix") + 1], "node_modules", "onnxruntime-web")
folder.mkdir(parents=True)
with open(os.environ["NPM_CALLS"], "a") as calls:
    print(*sys.argv[1:], file=calls)
sys.exit(int(os.environ["NPM_STATUS"]))
"""


def test_runtime_is_downloaded_once_and_a_failed_download_leaves_nothing(tmp_path, monkeypatch):
    only_on_path(tmp_path, monkeypatch)
    (tmp_path / "bin/npm").write_text(FAKE_NPM)
    os.chmod(tmp_path / "bin/npm", 0o755)
    for name, setting in (("ONNXQ_CACHE", tmp_path), ("NPM_CALLS", tmp_path / "calls"), ("NPM_STATUS", 1)):
        monkeypatch.setenv(name, str(setting))
    with pytest.raises(onnxq.Error, match="npm install onnxruntime-web@"):
        client._installed("onnxruntime-web", print)
    assert not list((tmp_path / "runtimes").iterdir())
    monkeypatch.setenv("NPM_STATUS", "0")
    assert client._installed("onnxruntime-web", print) == client._installed("onnxruntime-web", print)
    assert ["--ignore-scripts" in call for call in (tmp_path / "calls").read_text().splitlines()] == [True, True]


def test_versions_are_those_that_the_webgpu_tests_run():
    pinned = json.loads((ROOT / "tests/webgpu/package.json").read_text())["dependencies"]
    assert {"onnxruntime-web": pinned["ort4"].partition("@")[2], "webgpu": pinned["webgpu"]} == client.VERSIONS


@pytest.mark.parametrize("flags", [["--device", "tpu"], ["--estimate"]])
def test_wrong_usage(flags):
    assert main(["model.onnx", *flags]) == 2


def test_shortest_prefix_of_data_still_means_it(quantized, capsys):
    assert main([str(quantized(["q8"])), "--d", "missing.txt"]) == 1
    assert "missing.txt: no such file" in capsys.readouterr().err
