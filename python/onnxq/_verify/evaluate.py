"""Runs each sub-model and its variants on the same samples, one model in memory at a time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from .._files import scratch_folder
from .._measure import metrics
from .._measure.apart.sessions import ApartSession, Runtime
from .._measure.inputs import Data, InputBuilder, Sample
from .._measure.runtime import RunError, Tensors
from ..errors import Error
from ..reports import InspectReport
from .baseline import Baseline
from .device import DeviceTrial
from .discover import SubModel, check_order
from .layers import LayerProbe
from .report import Model, Report, Storage, Tensor, Variant
from .shelf import Shelf
from .timing import best_time

_TIMING_SECONDS = 0.5
# A variant that takes this long for one run, and so many times as long as the float model, is taken to hang.
_LEAST_PATIENCE_SECONDS, _PATIENCE_FACTOR = 120, 200
_PROBED_SAMPLES, _PROBED_TOKENS, _PROBED_SIDE = 4, 17, 256
_STORED_AS = {"float32": "float32", "float16": "float16"} | dict.fromkeys(
    ("int8", "uint8", "int4", "uint4"), "8-bit or packed"
)
_LISTED_TENSORS = 5
_OWN_METRICS = ("perplexity",)  # those that describe the float model too


@dataclass
class _Encoder:
    """An encoder's entry in the report, and what its variants gave, for its decoders to continue from."""

    model: Model
    outputs: dict[str, Shelf] = field(default_factory=dict)


def evaluate(
    sub_models: list[SubModel],
    data: Data,
    *,
    layers: bool,
    threads: int,
    device: DeviceTrial | None,
    progress: Callable[[str], None],
) -> Report:
    """The measurements, without what follows from them."""
    with scratch_folder() as scratch, closing(Runtime.of_python(threads)) as runtime:
        builder = InputBuilder(data, threads, load=runtime.open)
        evaluation = _Evaluation(builder, runtime, scratch, layers, device, progress, Report(runtime=runtime.name))
        for sub_model in sorted(sub_models, key=lambda one: not InputBuilder.is_encoder(one.path)):
            evaluation.measure(sub_model)
            runtime.unload_all()
    builder.check_all_data_used()
    evaluation.report.notes = list(dict.fromkeys(builder.notes + evaluation.report.notes))
    return evaluation.report


@dataclass
class _Evaluation:
    builder: InputBuilder
    runtime: Runtime
    scratch: Path
    layers: bool
    device: DeviceTrial | None
    progress: Callable[[str], None]
    report: Report
    encoders: dict[Path, _Encoder] = field(default_factory=dict)

    def measure(self, sub_model: SubModel) -> None:
        path = sub_model.path
        self.progress(f"running {path.name}")
        original = self.runtime.open(path)
        variants = [Variant(file.label, file.dtype, str(file.path)) for file in sub_model.variants]
        opened = [(variant, session) for variant in variants if (session := self._open(variant))]
        self.report.notes += check_order(original.report, [session.report for _, session in opened])

        baseline = Baseline(original, self.builder.build(original), self.scratch)
        reference = Variant("fp32", "fp32", str(path))
        reference.metrics = {name: baseline.own_metrics[name] for name in _OWN_METRICS if name in baseline.own_metrics}
        _describe_file(reference, original.report)
        _time(reference, original, baseline.inputs.samples[0])
        model = Model(sub_model.name, baseline.inputs.description, reference, variants, responds=baseline.responds)
        self.report.models.append(model)
        if InputBuilder.is_encoder(path):
            self.encoders[path] = _Encoder(model)

        chain = None
        encoder = self.encoders.get(baseline.inputs.encoder) if baseline.inputs.encoder else None
        if encoder:
            _judge_encoder_by_decoder(encoder, baseline, original)
            both = _joined(encoder.model.reference, reference)
            both.metrics = reference.metrics
            chain = Model(f"{encoder.model.name} + {model.name}", model.inputs, both, responds=model.responds)

        feeds = _probed_feeds(baseline.inputs.samples, original) if self.layers else []
        if self.device:
            reference.device = self.device.try_float(original, baseline, reference)
        original.close()
        probe = self._probe(original, baseline, feeds) if self.layers else None
        slowest = max(reference.load_seconds or 0, reference.latency_seconds or 0)
        for variant, session in opened:
            session.patience = max(_LEAST_PATIENCE_SECONDS, _PATIENCE_FACTOR * slowest)
            self.progress(f"running {session.path.name}")
            ran = self._score(variant, session, baseline, self.encoders.get(path))
            if ran and chain and encoder and variant.label in encoder.outputs:
                chain.variants.append(_measure_chain(encoder, variant, session, baseline))
            effects = probe.whole_effects(session) if ran and probe and not _indistinguishable(variant) else None
            if self.device and not variant.problem:
                variant.device = self.device.try_variant(session, variant)
            session.close()
            if probe and effects is not None:
                self._explain(probe, session, variant, effects)
        if chain and chain.variants:
            self.report.chains.append(chain)
        self.report.notes += baseline.notes

    def _open(self, variant: Variant) -> ApartSession | None:
        variant.size = Path(variant.path).stat().st_size
        try:
            session = self.runtime.open(Path(variant.path))
        except Error as error:
            variant.problem = error.message
            return None
        _describe_file(variant, session.report)
        return session

    def _score(self, variant: Variant, session: ApartSession, baseline: Baseline, encoder: _Encoder | None) -> bool:
        """Returns whether the variant ran, whatever it gave."""
        kept = Shelf(self.scratch) if encoder else None
        try:
            _time(variant, session, baseline.inputs.samples[0])
            variant.outputs, variant.task = baseline.compare(baseline.inputs.samples, session, kept)
        except Error as error:
            variant.problem = error.message
            return not isinstance(error, RunError)
        variant.metrics = metrics.worst(variant.outputs)
        if encoder and kept:
            encoder.outputs[variant.label] = kept
        return True

    def _probe(self, original: ApartSession, baseline: Baseline, feeds: list[Tensors]) -> LayerProbe | None:
        try:
            return LayerProbe(original, baseline.kinds, feeds, self.scratch)
        except RunError as error:
            self.report.notes.append(f"No layers are named for {original.path.name}: with taps added, {error.message}")
            return None

    def _explain(self, probe: LayerProbe, session: ApartSession, variant: Variant, whole_effects: list[float]) -> None:
        self.progress(f"probing the layers of {session.path.name}")
        try:
            variant.layers = probe.explain(session, whole_effects)
            reason = "" if variant.layers else "it shares no layer's output name with the float model"
        except RunError as error:
            reason = f"with taps added, {error.message}"
        if reason:
            self.report.notes.append(f"No layers are named for {session.path.name}: {reason}.")


def _describe_file(variant: Variant, found: InspectReport) -> None:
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


def _time(variant: Variant, session: ApartSession, sample: Sample) -> None:
    variant.latency_seconds = best_time(session, sample, _TIMING_SECONDS)
    variant.load_seconds = session.load_seconds


def _probed_feeds(samples: list[Sample], original: ApartSession) -> list[Tensors]:
    """Small ones, since the result of every layer is kept."""
    feeds: list[Tensors] = []
    for sample in samples[:_PROBED_SAMPLES]:
        short = sample.shortened(_PROBED_TOKENS)
        try:
            feeds += [feed for feed, _ in short.cropped(_PROBED_SIDE).steps(original)]
        except RunError:  # a model may declare a free size and take only one
            feeds += [feed for feed, _ in short.steps(original)]
    return feeds


def _judge_encoder_by_decoder(encoder: _Encoder, baseline: Baseline, decoder: ApartSession) -> None:
    """Adds to each variant of an encoder what it changes in the float decoder's logits and answers."""
    encoder.model.responds &= baseline.responds
    for variant in encoder.model.variants:
        if variant.label in encoder.outputs and "kl" not in variant.metrics:
            try:
                outputs, variant.task = baseline.compare(baseline.inputs.after(encoder.outputs[variant.label]), decoder)
            except Error as error:
                variant.problem = f"with the float decoder: {error.message}"
                continue
            downstream = metrics.worst(outputs)
            variant.metrics |= {name: downstream[name] for name in ("kl", "top1") if name in downstream}


def _measure_chain(encoder: _Encoder, decoder: Variant, session: ApartSession, baseline: Baseline) -> Variant:
    both = _joined(next(one for one in encoder.model.variants if one.label == decoder.label), decoder)
    try:
        both.outputs, both.task = baseline.compare(baseline.inputs.after(encoder.outputs[decoder.label]), session)
        both.metrics = metrics.worst(both.outputs)
    except Error as error:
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
