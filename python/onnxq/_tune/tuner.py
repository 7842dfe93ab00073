"""A whole tuning: calibrates, surveys the weights, searches, and writes the result."""

from __future__ import annotations

import itertools
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import unquote

from .. import _core
from .._files import scratch_folder
from .._measure import DEFAULT_MEMORY
from .._measure import html as pages
from .._measure.calibration.file import CalibrationFile, check_destination
from .._measure.calibration.observer import Observer
from .._measure.calibration.samples import SampleSource
from .._measure.inputs import Inputs, load_data
from .._measure.models import find_float_models
from .._native import quantize
from .._terminal import Progress, size_text
from ..errors import Error
from ..reports import TunedPoint, TuneReport, VariantReport
from . import Request, page
from .allocation import Choice, Ladder
from .judge import Judge
from .output import RECIPE_NAME, Outbox, check_recipe_destination
from .search import Trial, within_error, within_size
from .survey import Survey, survey_weights
from .workshop import MODE, Workshop, total_bytes

_MOST_HELD_OUT = 16  # samples, for the sensitivities and again for the check
_CURVE_POINTS = 200
_STEPS = 6
_MERGED, _UNMERGED = "decoder_model_merged", ("decoder_model", "decoder_with_past_model")


def tune_models(request: Request, progress: Progress) -> TuneReport:
    with scratch_folder() as scratch:
        return _Tuning(request, progress, scratch).run()


class _Tuning:
    def __init__(self, request: Request, progress: Progress, scratch: Path) -> None:
        self._request, self._show, self._scratch = request, progress, scratch
        self._step = 1
        self._start = time.perf_counter()
        self._calibration = request.calibration or request.output / "calibration.safetensors"
        self._names, self._warnings = find_float_models(request.input)
        found = list(self._names)
        has_merged = _MERGED in self._names.values()
        self._models = [model for model in found if not (has_merged and self._names[model] in _UNMERGED)]
        self._sources = [request.input] if self._models == found else self._models
        self._recipe = request.output / RECIPE_NAME

    def run(self) -> TuneReport:
        request = self._request
        self._check_request()
        fitted, probed, checked = self._split_samples()
        self._progress("running the float model", None)
        judge = Judge(checked, request.threads)
        limit = self._error_limit(judge.metric)
        self._begin(2, "reading the calibration" if request.calibration else "calibrating")
        calibration = request.calibration or self._calibrate(fitted)

        self._begin(3, "writing the plain q4")
        workshop = Workshop(self._sources, calibration, request.target, request.threads, self._scratch)

        def judged(choice: Choice, variants: dict[Path, VariantReport]) -> Trial:
            return Trial(
                choice,
                total_bytes(variants),
                judge.error({model: Path(variant["path"]) for model, variant in variants.items()}),
            )

        numbers = itertools.count(1)

        def measure(choice: Choice) -> Trial:
            self._progress(f"checking choice {next(numbers)} on held-out data", None)
            return judged(choice, workshop.build(choice))

        uniform = judged(workshop.uniform, workshop.uniform_variants)
        self._begin(4, "surveying the weights")
        survey = survey_weights(workshop, self._names, probed, request.threads, self._progress)
        if not survey.options:
            raise Error(f"{request.input} has no weight whose effect can be measured", "use `onnxq quantize`")
        self._begin(5, "searching")
        ladder = Ladder(survey.options)
        if request.max_size is not None:
            trials = [uniform, measure(within_size(ladder, workshop.size_of, request.max_size))]
            best = min((trial for trial in trials if trial.size <= request.max_size), key=lambda trial: trial.error)
        else:
            trials = [uniform, *within_error(ladder, measure, limit)]
            best = self._smallest_within(trials, limit)

        report = self._report(judge, survey, best, trials, checked)
        report["predicted"] = _curve(
            ladder, workshop.size_of(ladder.choice(0)), workshop.size_of(ladder.choice(ladder.top))
        )
        self._publish(workshop, best, calibration, report)
        return report

    def _begin(self, step: int, text: str) -> None:
        self._step = step
        self._progress(text, None)

    def _progress(self, text: str, share: float | None) -> None:
        self._show(f"step {self._step} of {_STEPS}: {text}", share)

    def _check_destinations(self) -> None:
        request = self._request
        if request.output.exists() and not request.output.is_dir():
            raise Error(f"{request.output} is not a folder", "-o takes the folder to write into")
        if request.html is not None and (
            request.html.exists() or request.html.absolute().parent != request.output.absolute()
        ):
            pages.check_destination(request.html)
        if request.calibration is None:
            check_destination(self._calibration)
        check_recipe_destination(self._recipe)
        if request.html is not None and request.html.absolute() in (
            self._recipe.absolute(),
            self._calibration.absolute(),
        ):
            raise Error(f"{request.html} is another file of the tuning", "give --html a name that ends in .html")

    def _check_request(self) -> None:
        """Finds what it can before the minutes of work."""
        request = self._request
        self._check_destinations()
        for source in self._sources:
            quantize(
                source, self._scratch, modes=MODE, target=request.target, calibration=request.calibration, dry_run=True
            )

    def _split_samples(self) -> list[dict[Path, Inputs]]:
        """The samples for calibration, for the sensitivities and for the check, with none in common."""
        request = self._request
        limit = min(request.samples, 2 * _MOST_HELD_OUT) if request.calibration else request.samples
        source = SampleSource(load_data(request.data, limit, request.column), request.threads, self._progress)
        inputs = {model: source.inputs_for(model) for model in source.in_best_order(self._models)}
        source.builder.check_all_data_used()
        self._warnings += source.builder.notes

        parts: list[dict[Path, Inputs]] = [{}, {}, {}]
        fewest = 2 if request.calibration else 3
        for model, own in inputs.items():
            count = len(own.samples)
            if count < fewest:
                raise Error(
                    f"tune needs at least {fewest} different samples, and {model} has {count}",
                    "give more with --data: about a hundred paragraphs, pictures or clips",
                )
            held = count // 2 if request.calibration else min(max(count // 8, 1), _MOST_HELD_OUT)
            # Spread over the data, whose kind may change from file to file.
            places = [(2 * number + 1) * count // (4 * held) for number in range(2 * held)]
            chosen = [[place for place in range(count) if place not in places], places[0::2], places[1::2]]
            for part, indices in zip(parts, chosen, strict=True):
                part[model] = replace(own, samples=[own.samples[index] for index in indices])
        return parts

    def _error_limit(self, metric: str) -> float:
        request = self._request
        if request.max_kl is not None and metric == "kl":
            return request.max_kl
        if request.min_cosine is not None and metric == "1-cosine":
            return 1 - request.min_cosine
        if request.max_size is None:
            suitable = {"kl": "--max-kl or ", "1-cosine": "--min-cosine or "}.get(metric, "")
            raise Error(f"that budget does not suit the outputs of {request.input}", f"use {suitable}--max-size")
        return float("inf")

    def _calibrate(self, inputs: dict[Path, Inputs]) -> Path:
        path = self._scratch / self._calibration.name
        memory = _core.parse_size("memory", DEFAULT_MEMORY)
        with CalibrationFile(path) as file:
            observer = Observer(file, memory, self._request.threads, self._progress)
            for model, own in inputs.items():
                observer.observe(model, partial(replace, own, description=f"{len(own.samples)} of {own.description}"))
        self._warnings += observer.warnings
        return path

    def _smallest_within(self, trials: list[Trial], limit: float) -> Trial:
        if passing := [trial for trial in trials if trial.error <= limit]:
            return min(passing, key=lambda trial: trial.size)
        nearest = min(trials, key=lambda trial: trial.error)
        error = nearest.error * 1.01  # so that the rounded figure can be met
        budget = f"--max-kl {error:.3g}" if self._request.max_kl is not None else f"--min-cosine {1 - error!r}"
        raise Error(
            f"no choice of schemes is that close: the closest has an error of {nearest.error:.3g} "
            f"at {size_text(nearest.size)}",
            f"the nearest possible budget is {budget}",
        )

    def _report(
        self, judge: Judge, survey: Survey, best: Trial, trials: list[Trial], checked: dict[Path, Inputs]
    ) -> TuneReport:
        inputs = max(checked.values(), key=lambda own: own.encoder is not None)
        return {
            "paths": [],
            "recipe": str(self._recipe),
            "calibration": str(self._calibration),
            "metric": judge.metric,
            "bytes": best.size,
            "error": best.error,
            "uniform": _point(trials[0]),
            "measured": [_point(trial) for trial in trials[1:]],
            "predicted": [],
            "weights": [
                {
                    "model": unquote(key[0]),
                    "name": unquote(key[1]),
                    "elements": elements,
                    "scheme": best.choice[key],
                    "sensitivity": survey.sensitivity.get(key, 0.0),
                }
                for key, elements in survey.elements.items()
            ],
            "data": f"{len(inputs.samples)} held out of {inputs.description}",
            "warnings": self._warnings,
            "seconds": 0.0,
        }

    def _publish(self, workshop: Workshop, best: Trial, calibration: Path, report: TuneReport) -> None:
        """Whatever can fail is done before the first file takes its name."""
        request = self._request
        self._begin(6, "writing")
        self._check_destinations()  # again, as minutes have passed
        planned = workshop.deliver(best.choice, request.input, request.output, dry_run=True)
        report["paths"] = [variant["path"] for variant in planned]
        report["warnings"] += dict.fromkeys(text for variant in planned for text in variant["warnings"])
        report["seconds"] = time.perf_counter() - self._start
        with Outbox() as outbox:
            if calibration != self._calibration:
                outbox.add_file(self._calibration, calibration)
            outbox.add_text(self._recipe, workshop.recipe_text(best.choice))
            if request.html is not None:
                outbox.add_text(request.html, page.render(report, str(request.input)))
            workshop.deliver(best.choice, request.input, request.output)
            outbox.publish()
        report["seconds"] = time.perf_counter() - self._start


def _point(trial: Trial) -> TunedPoint:
    return {"bytes": trial.size, "error": trial.error}


def _curve(ladder: Ladder, least: int, most: int) -> list[TunedPoint]:
    """The ladder's estimates of size are stretched to meet the true sizes of its ends."""
    stretch = (most - least) / (ladder.sizes[-1] - ladder.sizes[0] or 1)
    rungs = sorted({*range(0, ladder.top, ladder.top // _CURVE_POINTS + 1), ladder.top})
    return [
        {"bytes": round(least + (ladder.sizes[rung] - ladder.sizes[0]) * stretch), "error": ladder.errors[rung]}
        for rung in rungs
    ]
