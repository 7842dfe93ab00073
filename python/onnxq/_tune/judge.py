"""The error of a set of variants on samples that played no part in making them."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from .._measure import Metrics, metrics
from .._measure.inputs import Inputs
from .._measure.runtime import Session, Tensors
from ..errors import Error


class Judge:
    """An encoder is judged by what its decoder makes of it. The errors of several final models are summed."""

    def __init__(self, inputs: Mapping[Path, Inputs], threads: int) -> None:
        self._inputs, self._threads = inputs, threads
        self._expected = self._play({model: model for model in inputs})
        self._kinds = {
            model: metrics.output_kinds(outputs[0], inputs[model].speech) for model, outputs in self._expected.items()
        }
        first = next(iter(self._expected))
        self.metric = next(iter(_errors(self._compare(first, self._expected[first][:1]))), "")
        if not self.metric:
            raise Error(f"{first} has no output of floating-point numbers", "tune needs an error that it can measure")

    def error(self, variants: Mapping[Path, Path]) -> float:
        measured = [_errors(self._compare(model, outputs)) for model, outputs in self._play(variants).items()]
        return sum(errors.get(self.metric, next(iter(errors.values()), 0.0)) for errors in measured)

    def _play(self, files: Mapping[Path, Path]) -> dict[Path, list[Tensors]]:
        """The outputs of the final models."""
        encoders = {inputs.encoder for inputs in self._inputs.values()}
        outputs: dict[Path, list[Tensors]] = {}
        for model in sorted(self._inputs, key=lambda model: model not in encoders):
            inputs, session = self._inputs[model], Session(files[model], self._threads)
            samples = inputs.after(outputs[inputs.encoder]) if inputs.encoder in outputs else inputs.samples
            outputs[model] = [sample.play(session) for sample in samples]
        return {model: own for model, own in outputs.items() if model not in encoders}

    def _compare(self, model: Path, outputs: list[Tensors]) -> Metrics:
        samples, expected = self._inputs[model].samples[: len(outputs)], self._expected[model][: len(outputs)]
        return metrics.worst(metrics.compare(self._kinds[model], samples, expected, outputs))


def _errors(measured: Metrics) -> dict[str, float]:
    """Those that grow with the error, the most telling first."""
    errors: dict[str, float] = {name: measured[name] for name in ("kl", "spectral_db") if name in measured}
    if "cosine" in measured:
        errors["1-cosine"] = 1 - measured["cosine"]
    if "snr_db" in measured:
        errors["relative"] = 10 ** (-measured["snr_db"] / 20)
    return errors
