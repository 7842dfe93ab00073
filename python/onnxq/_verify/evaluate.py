"""Runs each sub-model and its variants on the same samples, one variant in memory at a time."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from .._measure import Metrics, metrics
from .._measure.inputs import Data, InputBuilder, Inputs, Sample
from .._measure.runtime import VERSION, RunError, Session, Tensors
from .._native import inspect
from ..errors import Error
from .discover import SubModel, VariantFile
from .layers import LayerProbe
from .report import Model, Report, Storage, Tensor, Variant

_TIMING_SECONDS, _TIMING_RUNS = 0.5, 5
_PROBED_SAMPLES, _PROBED_TOKENS = 4, 17
_STORED_AS = {"float32": "float32", "float16": "float16"} | dict.fromkeys(
    ("int8", "uint8", "int4", "uint4"), "8-bit or packed"
)
_LISTED_TENSORS = 5
_OWN_METRICS = ("perplexity",)  # those that describe the float model too


@dataclass
class _Baseline:
    """A float model's answers."""

    session: Session
    inputs: Inputs
    expected: list[Tensors]
    kinds: dict[str, str]

    def compare(self, actual: list[Tensors]) -> dict[str, Metrics]:
        return metrics.compare(self.kinds, self.inputs.samples, self.expected, actual)


@dataclass
class _Encoder:
    """An encoder's entry in the report, and what its variants gave, for its decoders to continue from."""

    model: Model
    outputs: dict[str, list[Tensors]] = field(default_factory=dict)


class Evaluation:
    def __init__(self, data: Data, *, layers: bool, threads: int, progress: Callable[[str], None]) -> None:
        self._builder = InputBuilder(data, threads)
        self._layers, self._threads, self._progress = layers, threads, progress
        self._encoders: dict[Path, _Encoder] = {}
        self._report = Report(runtime=f"onnxruntime {VERSION}")

    def run(self, sub_models: list[SubModel]) -> Report:
        for sub_model in sorted(sub_models, key=lambda one: not InputBuilder.is_encoder(one.path)):
            self._measure_model(sub_model)
        self._builder.check_all_data_used()
        self._report.notes = self._builder.notes + self._report.notes
        return self._report

    def _measure_model(self, sub_model: SubModel) -> None:
        path = sub_model.path
        self._progress(f"running {path.name}")
        reference = Variant("fp32", "fp32", str(path))
        baseline = self._measure_float(path, reference)
        model = Model(sub_model.name, baseline.inputs.description, reference)
        self._report.models.append(model)
        if InputBuilder.is_encoder(path):
            self._encoders[path] = _Encoder(model)

        chain = None
        encoder = self._encoders.get(baseline.inputs.encoder) if baseline.inputs.encoder else None
        if encoder:
            self._judge_encoder_by_decoder(encoder, baseline)
            chain = Model(
                f"{encoder.model.name} + {model.name}", model.inputs, _joined(encoder.model.reference, reference)
            )
            chain.reference.metrics = reference.metrics

        probe = self._probe(baseline) if self._layers else None
        for file in sub_model.variants:
            self._progress(f"running {file.path.name}")
            variant = Variant(file.label, file.dtype, str(file.path))
            model.variants.append(variant)
            try:
                _describe_file(variant)
                session = Session(file.path, self._threads)
                actual = _play(session, baseline.inputs.samples, variant)
            except Error as error:
                variant.problem = error.message
                continue
            _score(variant, baseline, actual)
            if path in self._encoders and not variant.problem:
                self._encoders[path].outputs[file.label] = actual
            if chain and encoder and file.label in encoder.outputs:
                chain.variants.append(_measure_chain(encoder, variant, session, baseline))
            if probe and not _indistinguishable(variant):
                whole_effects = probe.whole_effects(session)
                del session, actual
                self._explain(probe, file, variant, whole_effects)
        if chain and chain.variants:
            self._report.chains.append(chain)

    def _measure_float(self, path: Path, reference: Variant) -> _Baseline:
        _describe_file(reference)
        session = Session(path, self._threads)
        inputs = self._builder.build(session)
        expected = _play(session, inputs.samples, reference)
        for name, value in (item for outputs in expected for item in outputs.items()):
            if np.isnan(value).any():
                raise Error(
                    f'{path}: the float model gives NaN in output "{name}" on {inputs.description}',
                    "give inputs that suit it with --data",
                )
        baseline = _Baseline(session, inputs, expected, metrics.output_kinds(expected[0], inputs.speech))
        try:
            own = metrics.worst(baseline.compare(expected))
        except metrics.MismatchError as error:
            raise Error(f"{path}: {error.message}", "verify compares tensors of numbers") from error
        reference.metrics = {name: own[name] for name in _OWN_METRICS if name in own}
        return baseline

    def _judge_encoder_by_decoder(self, encoder: _Encoder, decoder: _Baseline) -> None:
        """Adds to each variant of an encoder the error that it causes in the float decoder's logits."""
        for variant in encoder.model.variants:
            if variant.label in encoder.outputs and "kl" not in variant.metrics:
                samples = decoder.inputs.after(encoder.outputs[variant.label])
                try:
                    downstream = metrics.worst(decoder.compare([sample.play(decoder.session) for sample in samples]))
                except Error as error:
                    variant.problem = f"with the float decoder: {error.message}"
                    continue
                variant.metrics |= {name: downstream[name] for name in ("kl", "top1") if name in downstream}

    def _probe(self, baseline: _Baseline) -> LayerProbe | None:
        def feeds() -> Iterator[Tensors]:
            for sample in baseline.inputs.samples[:_PROBED_SAMPLES]:
                yield from (feed for feed, _ in sample.shortened(_PROBED_TOKENS).steps(baseline.session))

        path = baseline.session.path
        try:
            return LayerProbe(path, baseline.kinds, feeds(), self._threads)
        except RunError as error:
            self._report.notes.append(f"No layers are named for {path.name}: with taps added, {error.message}")
            return None

    def _explain(self, probe: LayerProbe, file: VariantFile, variant: Variant, whole_effects: list[float]) -> None:
        self._progress(f"probing the layers of {file.path.name}")
        try:
            variant.layers = probe.explain(file.path, whole_effects)
            reason = "" if variant.layers else "it shares no layer's output name with the float model"
        except RunError as error:
            reason = f"with taps added, {error.message}"
        if reason:
            self._report.notes.append(f"No layers are named for {file.path.name}: {reason}.")


def _describe_file(variant: Variant) -> None:
    path = Path(variant.path)
    variant.size = path.stat().st_size
    found = inspect(path)
    variant.size = found["bytes"]
    by_type: Counter[str] = Counter()
    for group in found["bytes_by_type"]:
        if group["name"] in _STORED_AS:
            by_type[_STORED_AS[group["name"]]] += group["bytes"]
    by_type["graph and other"] = max(variant.size - by_type.total(), 0)
    largest = [
        Tensor(tensor["name"], _STORED_AS[tensor["type"]], tensor["bytes"])
        for tensor in found["largest_tensors"]
        if tensor["type"] in _STORED_AS
    ]
    variant.storage = Storage(dict(by_type), largest[:_LISTED_TENSORS])


def _play(session: Session, samples: list[Sample], variant: Variant) -> list[Tensors]:
    """Runs all samples, and records the load time and the best time of the first."""

    def timed() -> tuple[float, Tensors]:
        start = time.perf_counter()
        outputs = samples[0].play(session)
        return time.perf_counter() - start, outputs

    first, outputs = timed()
    results = [outputs, *(sample.play(session) for sample in samples[1:])]
    times = [first]
    while len(times) < _TIMING_RUNS and sum(times) < _TIMING_SECONDS:
        times.append(timed()[0])
    variant.load_seconds, variant.latency_seconds = session.load_seconds, min(times)
    return results


def _score(variant: Variant, baseline: _Baseline, actual: list[Tensors]) -> None:
    try:
        variant.outputs = baseline.compare(actual)
        variant.metrics = metrics.worst(variant.outputs)
    except metrics.MismatchError as error:
        variant.problem = error.message


def _measure_chain(encoder: _Encoder, decoder: Variant, session: Session, baseline: _Baseline) -> Variant:
    both = _joined(next(one for one in encoder.model.variants if one.label == decoder.label), decoder)
    try:
        samples = baseline.inputs.after(encoder.outputs[decoder.label])
        _score(both, baseline, [sample.play(session) for sample in samples])
    except RunError as error:
        both.problem = error.message
    return both


def _joined(encoder: Variant, decoder: Variant) -> Variant:
    return Variant(
        decoder.label,
        decoder.dtype,
        decoder.path,
        encoder.size + decoder.size,
        (encoder.load_seconds or 0) + (decoder.load_seconds or 0),
        (encoder.latency_seconds or 0) + (decoder.latency_seconds or 0),
    )


def _indistinguishable(variant: Variant) -> bool:
    """Whether the error is too small to be worth explaining, as that of float16 usually is."""
    measured = variant.metrics
    return (
        not variant.problem
        and max(measured.get("kl", 0), measured.get("kl_cached", 0)) < 1e-4
        and (measured["spectral_db"] < 0.2 if "spectral_db" in measured else measured.get("snr_db", np.inf) > 50)
        and measured.get("agreement", 1) == 1
    )
