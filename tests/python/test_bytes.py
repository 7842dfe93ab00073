"""Model, Source and Sink take a model from bytes to bytes."""

import gc
import mmap
from concurrent.futures import ThreadPoolExecutor

import harness
import onnx
import onnxq
import pytest
from package_models import FEED, two_layers

BYTES = two_layers().SerializeToString()


def on_disk(function, folder, **options):
    function(harness.save(two_layers(), folder / "in"), folder / "out", **options)
    return {name: data for name, data in harness.contents(folder / "out").items() if name != "quantize_config.json"}


@pytest.mark.parametrize("function", [onnxq.quantize, onnxq.optimize])
@pytest.mark.parametrize("options", [{}, {"max_file_size": 3000, "target": "ORT"}])
def test_a_sink_gets_the_bytes_that_a_folder_would(tmp_path, monkeypatch, function, options):
    monkeypatch.chdir(tmp_path)
    sink = onnxq.Sink()
    function(onnxq.Model(BYTES), sink, **options)
    assert list(tmp_path.iterdir()) == []
    assert sink.files == on_disk(function, tmp_path, **options)

    function(tmp_path / "in" / "model.onnx", onnxq.Sink(tmp_path / "sunk"), **options)
    assert harness.contents(tmp_path / "sunk") == sink.files


def test_the_report_names_the_files_and_they_run():
    sink = onnxq.Sink()
    (variant,) = onnxq.quantize(onnxq.Model(BYTES, "encoder.onnx"), sink, modes="q8")["models"][0]["variants"]
    assert list(sink.files) == [variant["path"]] == ["encoder_quantized.onnx"]
    actual = harness.infer(onnx.load_from_string(sink.files[variant["path"]]), [FEED])
    harness.assert_close(actual, harness.infer(two_layers(), [FEED]), harness.TOLERANCE["q8"])


def test_every_kind_of_source_serves_as_a_data_file(tmp_path):
    onnx.save(two_layers(), tmp_path / "split.onnx", save_as_external_data=True, location="w.bin")
    graph, data = (tmp_path / "split.onnx").read_bytes(), (tmp_path / "w.bin").read_bytes()
    expected = on_disk(onnxq.quantize, tmp_path, modes="q4")
    with (tmp_path / "w.bin").open("rb") as file:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    for source in (data, bytearray(data), memoryview(data), mapped, tmp_path / "w.bin"):
        sink = onnxq.Sink()
        onnxq.quantize(onnxq.Model(graph, data_files={"w.bin": source}), sink, modes="q4")
        assert sink.files == expected
    mapped.close()  # Which fails if a model still holds it.
    assert onnxq.inspect(onnxq.Model(tmp_path / "split.onnx"))["bytes"] == len(graph) + len(data)
    with pytest.raises(onnxq.Error, match=r"w\.bin"):
        onnxq.Model(graph)


def test_a_model_keeps_its_bytes_alive_and_threads_may_share_it(tmp_path):
    model = onnxq.Model(bytearray(BYTES))
    gc.collect()
    sinks = [onnxq.Sink() for _ in range(3)]
    with ThreadPoolExecutor(len(sinks)) as pool:
        list(pool.map(lambda sink: onnxq.quantize(model, sink), sinks))
    assert [sink.files for sink in sinks] == [on_disk(onnxq.quantize, tmp_path)] * len(sinks)


def test_a_sink_holds_only_whole_models():
    model, sink = onnxq.Model(BYTES), onnxq.Sink()
    onnxq.quantize(model, sink, modes="q8", max_file_size=3000)
    assert len(sink.files) > 1
    onnxq.quantize(model, sink, modes="q8")
    onnxq.quantize(model, sink, dry_run=True)
    with pytest.raises(onnxq.Error, match="q5"):
        onnxq.quantize(model, sink, modes=["q4", "q5"])
    assert list(sink.files) == ["model_quantized.onnx"]


def test_wrong_arguments_say_what_would_work(tmp_path):
    with pytest.raises(TypeError, match=r"Sink\(folder\)"):
        onnxq.quantize(onnxq.Model(BYTES), tmp_path)
    with pytest.raises(onnxq.Error, match=r"page\.onnx: this is an HTML"):
        onnxq.Model(b"<html>", "page.onnx")
    with pytest.raises(onnxq.Error, match="that of a file"):
        onnxq.Model(BYTES, "../model.onnx")
