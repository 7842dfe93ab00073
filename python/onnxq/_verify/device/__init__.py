"""Whether each file loads on the user's device, is right there, and how fast it is."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing

from ..._measure import metrics
from ..._measure.apart.sessions import ApartSession, Runtime
from ..._measure.runtime import Tensors
from ...errors import Error
from ..baseline import Baseline
from ..report import Device, DeviceResult, Variant
from ..timing import best_time
from .client import client_runtime
from .forms import SLOWER, estimate

_TOKENS, _STEPS = 24, 8
_TIMING_SECONDS = 4  # WebAssembly is compiled well only after it has run for a while
_PATIENCE_SECONDS = 600
# A file is wrong on the device if its error there is so many times that on the CPU, and is not tiny.
_ERROR_FACTOR, _ERROR_FLOOR = 4, 0.005


class DeviceTrial:
    """``try_float`` comes before the variants of each model. Both take sessions on the CPU, and close them."""

    def __init__(self, name: str, *, measure: bool, threads: int, progress: Callable[[str], None]) -> None:
        self._progress = progress
        self._runtime: Runtime | None = None
        self._is_emulated = False
        self.notes: list[str] = []
        why = "as asked"
        try:
            if measure:
                self._runtime, self._is_emulated = client_runtime(name, threads, progress)
        except Error as error:
            why = f"because {error.message}"
        self.device = Device(name, self._runtime.name if self._runtime else None)
        if self._is_emulated:
            self.notes.append("The GPU here is emulated, so what loads is measured, but speeds are an estimate.")
        elif name != "cpu" and not self._runtime:
            self.notes.append(f"What loads on {name}, and its speed, is an estimate from the operators, {why}.")

    def try_float(self, session: ApartSession, baseline: Baseline, reference: Variant) -> DeviceResult:
        self._sample, self._kinds = baseline.inputs.samples[0].shortened(_TOKENS, _STEPS), baseline.kinds
        self._expected = self._sample.play(session) if self._runtime else {}
        self._float, self._float_error = self._try(session, reference)
        return self._float

    def try_variant(self, session: ApartSession, variant: Variant) -> DeviceResult:
        try:
            usual = max(self._error(self._sample.play(session)), self._float_error) if self._runtime else 0
        except Error as error:
            return DeviceResult(error.message)
        result, error_there = self._try(session, variant)
        if error_there > _ERROR_FACTOR * usual + _ERROR_FLOOR:
            result.problem = f"its outputs are wrong there: the error is {error_there:.2g}, and {usual:.2g} on the CPU"
        if result.latency_seconds and self._float.latency_seconds:
            result.relative_time = result.latency_seconds / self._float.latency_seconds
            result.slower = result.relative_time > SLOWER
        return result

    def close(self) -> None:
        if self._runtime:
            self._runtime.close()

    def _try(self, on_cpu: ApartSession, variant: Variant) -> tuple[DeviceResult, float]:
        """The result, and the error against the float model on the CPU."""
        on_cpu.close()
        estimated = estimate(on_cpu.report, self.device.name, decodes=self._sample.cached_steps > 0)
        if not self._runtime:
            return DeviceResult(None, variant.latency_seconds) if self.device.name == "cpu" else estimated, 0
        self._progress(f"running {on_cpu.path.name} on {self.device.name}")
        with closing(self._runtime.open(on_cpu.path, on_cpu.report)) as session:
            session.patience = _PATIENCE_SECONDS
            try:
                error = self._error(self._sample.play(session))
                if self._is_emulated:
                    estimated.problem = None
                    return estimated, error
                return DeviceResult(None, best_time(session, self._sample, _TIMING_SECONDS)), error
            except Error as failure:
                return DeviceResult(failure.message), 0

    def _error(self, outputs: Tensors) -> float:
        return metrics.loss(self._kinds, self._expected, outputs)
