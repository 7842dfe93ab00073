"""Figures as text, for verdicts, the terminal and the page."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from .report import Accuracy, DeviceResult, Share, TaskResult

METRICS: dict[str, tuple[str, Callable[[float], str]]] = {
    "kl": ("KL", "{:.3g}".format),
    "kl_cached": ("KL cached", "{:.3g}".format),
    "top1": ("top-1", "{:.1%}".format),
    "perplexity": ("perplexity", "{:.4g}".format),
    "cosine": ("cosine", "{:.5f}".format),
    "snr_db": ("SNR", "{:.1f} dB".format),
    "contrast_db": ("contrast", "{:.1f} dB".format),
    "spectral_db": ("spectral", "{:.2f} dB".format),
    "duration_change": ("duration", "{:.1%}".format),
    "agreement": ("equal", "{:.1%}".format),
}


def shared_length(first: Sequence[object], second: Sequence[object]) -> int:
    """How many items come before the first that differs."""
    pairs = enumerate(zip(first, second, strict=False))
    return next((place for place, (a, b) in pairs if a != b), min(len(first), len(second)))


def percent(share: float) -> str:
    return f"{share:.1%}".replace(".0%", "%")


def interval_text(share: Share) -> str:
    return f"{percent(share.value)} ({percent(share.low)} to {percent(share.high)})"


def change_text(task: TaskResult) -> str:
    return f"{task.count} of {task.total} {task.measure} ({percent(task.changed.value)})"


def accuracy_text(accuracy: Accuracy) -> str:
    return f"{accuracy.measure} {interval_text(accuracy.variant)}, against float's {interval_text(accuracy.reference)}"


def time_text(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.{0 if seconds >= 0.01 else 2}f} ms"


def speed_text(result: DeviceResult) -> str:
    """Completes "on the device it ..."."""
    if result.relative_time is not None:
        return f"takes {'an estimated ' * result.estimated}{result.relative_time:.2f} times as long as float"
    if result.slower:
        return f"is slower than float, by estimate: {result.remark}"
    return "stays on the GPU, by estimate" if result.estimated else f"takes {time_text(result.latency_seconds)}"
