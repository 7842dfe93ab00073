"""Measures the options of every weight."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from .._measure.inputs import Inputs
from .._measure.layers import WeightReader
from .._terminal import Progress
from .allocation import Key, Option
from .sensitivity import LayerErrors, Residuals, squared_error
from .workshop import Workshop


@dataclass(frozen=True)
class _Format:
    bits: int
    block: int = 0

    def scheme(self, default: str) -> str:
        """With the methods that the weight's default scheme uses."""
        methods = [word for word in ("gptq", "smooth") if word in default.split(",") and (self.block or word != "gptq")]
        storage = [f"q{self.bits}", f"block={self.block}"] if self.block else ["int8", "weight-only"]
        return ",".join([*storage, *methods])

    def size(self, layers: list[WeightReader]) -> float:
        """Near enough to rank upgrades. A budget is checked against the true size."""
        return (
            math.prod(layers[0].weight_shape) * (self.bits + ((16 + self.bits) / self.block if self.block else 0)) / 8
        )


_REFERENCE = _Format(4, 32)
_FORMATS = (_REFERENCE, _Format(2, 32), _Format(4, 128), _Format(4, 64), _Format(4, 16), _Format(8))


@dataclass
class Survey:
    options: dict[Key, list[Option]]
    elements: dict[Key, int]
    sensitivity: dict[Key, float]  # the error in the reference format


def survey_weights(
    workshop: Workshop, names: Mapping[Path, str], inputs: Mapping[Path, Inputs], threads: int, progress: Progress
) -> Survey:
    """Leaves out the weights that are not quantized by default, and those that the samples do not reach."""
    probes: dict[Path, LayerErrors] = {}
    layers: dict[Key, list[tuple[Path, WeightReader]]] = defaultdict(list)
    keys = {(_name(key[0]), _name(key[1])): key for key, scheme in workshop.uniform.items() if scheme != "float"}
    for model in inputs:
        progress(f"loading {model.name}", None)
        decoder = next((pair for pair in inputs.items() if pair[1].encoder == model), None)
        probes[model] = LayerErrors(workshop.float_copy(model), inputs[model], decoder, threads)
        for layer in probes[model].layers:
            if key := keys.get((names[model], layer.weight)):
                layers[key].append((model, layer))

    sizes = {key: math.prod(own[0][1].weight_shape) for key, own in layers.items()}
    survey = Survey({key: [Option("fp16", 2 * size, 0.0)] for key, size in sizes.items()}, sizes, {})
    rates: dict[tuple[Path, WeightReader], float] = {}
    unmeasured: set[Key] = set()
    for done, form in enumerate(_FORMATS):
        progress("trying each format", done / len(_FORMATS))
        choice = {key: form.scheme(workshop.uniform[key]) for key in layers}
        # The optimiser reorders or rescales the results of some layers, which could then not be compared.
        variants = workshop.build(choice, optimize=False)
        residuals = {model: probe.residuals(Path(variants[model]["path"])) for model, probe in probes.items()}
        if form == _REFERENCE:
            rates = _effect_rates([pair for own in layers.values() for pair in own], probes, residuals, progress)
        for key, own in layers.items():
            error = sum(rates[model, layer] * squared_error(layer, residuals[model]) for model, layer in own)
            # A layer that the variant has fused away shows no error, which is not the same as having none.
            if not all(layer in residuals[model][0] for model, layer in own):
                unmeasured.add(key)
            elif math.isfinite(error):
                survey.options[key].append(Option(choice[key], form.size([layer for _, layer in own]), error))
                survey.sensitivity.setdefault(key, error)
    for key in unmeasured - survey.sensitivity.keys():
        del survey.options[key], survey.elements[key]
    return survey


def _name(escaped: str) -> str:
    """A recipe's name as the core gives it."""
    return unquote(escaped, errors="surrogateescape")


def _effect_rates(
    layers: list[tuple[Path, WeightReader]],
    probes: Mapping[Path, LayerErrors],
    residuals: Mapping[Path, Residuals],
    progress: Progress,
) -> dict[tuple[Path, WeightReader], float]:
    """For each layer, the error at the output for one unit of its own squared error."""
    rates = {}
    for done, (model, layer) in enumerate(layers):
        progress("measuring each weight's sensitivity", done / len(layers))
        own = squared_error(layer, residuals[model])
        rates[model, layer] = probes[model].effect(layer, residuals[model]) / own if own > 0 else 0.0
    return rates
