"""Built models compute in the runtimes of Transformers.js 3 and 4 what they do on the native CPU provider."""

import checkpoints
import pytest
from checkpoints import CASES
from comparing import Comparison, on_cpu
from harness import relative_error
from test_architectures import convert
from web_runtime import CLIENTS, Client

AGREEMENT = 0.04


@pytest.fixture(scope="module")
def clients():
    with Client("tjs3") as older, Client("tjs4") as newer:
        yield {"tjs3": older, "tjs4": newer}


def beside_the_cpu(client, provider):
    """A runtime that holds each output to the CPU's."""

    def load(path):
        natively = on_cpu(path)

        def run(feed):
            (got,), wanted = client.run(path, [feed], provider).outputs, natively(feed)
            for name, value in wanted.items():
                assert not value.size or relative_error(got[name], value) <= AGREEMENT, (client.name, path.name, name)
            return wanted

        return run

    return load


# One of each way to combine the blocks. `make acceptance` runs every family.
@pytest.mark.parametrize("name", ["gemma3", "MPNetForMaskedLM", "ModernBertModel", "dinov2", "t5"])
def test_the_default_target_runs_on_webgpu(clients, name, tmp_path):
    source = checkpoints.save(CASES[name], tmp_path / "source")
    convert(source, tmp_path / "out", "--modes", "q4f16", "--no-float")
    for client in CLIENTS:
        runtime = beside_the_cpu(clients[client], "webgpu")
        assert Comparison(checkpoints.load(source), tmp_path / "out", "_q4f16", runtime, chunks=(6, 1)).errors()


@pytest.mark.parametrize("name", ["llama", "gemma3", "gpt2"])
def test_the_webgpu_target_runs_on_webgpu(clients, name, tmp_path):
    source = checkpoints.save(CASES[name], tmp_path / "source")
    model, runtime = checkpoints.load(source), beside_the_cpu(clients["tjs4"], "webgpu")
    convert(source, tmp_path / "out", "--modes", "q4f16", "q4", "--target", "webgpu")
    for suffix in ("_q4f16", "_q4"):
        assert Comparison(model, tmp_path / "out", suffix, runtime, chunks=(33, 1)).errors()

    def exactly(path):
        return lambda feed: clients["tjs4"].run(path, [feed]).outputs[0]

    # Long enough for the shader that Vulkan gets wrong, which only the float model's precision shows.
    assert max(Comparison(model, tmp_path / "out", "", exactly, chunks=(37, 1)).errors().values()) <= 1e-4
