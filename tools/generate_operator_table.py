"""Writes src/graph/operator_table.inc from the schemas of the installed onnx and onnxruntime.

Run it with the newest of both after either gains operators. src/graph/operators.h explains the notation.
"""

from __future__ import annotations

import string
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as runtime

TABLE = Path(__file__).resolve().parents[1] / "src" / "graph" / "operator_table.inc"
MICROSOFT = "com.microsoft"

FIXED_TYPES = {
    "tensor(float)": "f",
    "tensor(float16)": "h",
    "tensor(double)": "d",
    "tensor(int64)": "l",
    "tensor(int32)": "i",
    "tensor(int8)": "c",
    "tensor(uint8)": "u",
    "tensor(bool)": "b",
    "tensor(string)": "s",
}

# Operators whose float variables must agree though the schema keeps them apart. In any other operator only the main
# variable may become float16: the rest are settings, such as Resize's region or Dropout's ratio.
LINKED = {
    "Attention",
    "BatchNormalization",
    "ConcatFromSequence",
    "GroupQueryAttention",
    "MatMulNBits",
    "MultiHeadAttention",
    "Optional",
    "OptionalGetElement",
    "SequenceAt",
    "SequenceConstruct",
    "SequenceInsert",
    "SplitToSequence",
}


@dataclass(frozen=True)
class Slot:
    variable: str
    allowed: frozenset[str]
    variadic: bool
    homogeneous: bool

    def takes_both_floats(self) -> bool:
        floats = [name for name in self.allowed if "tensor(float)" in name and "map(" not in name]
        return any(name.replace("(float)", "(float16)") in self.allowed for name in floats)


def read_slots(schema: Any, parameters: Sequence[Any]) -> list[Slot]:
    """The two packages spell the same fields differently."""
    allowed = {constraint.type_param_str: constraint.allowed_type_strs for constraint in schema.type_constraints}
    slots = []
    for parameter in parameters:
        from_onnx = hasattr(parameter, "type_str")
        variable = parameter.type_str if from_onnx else parameter.typeStr
        homogeneous = parameter.is_homogeneous if from_onnx else parameter.isHomogeneous
        variadic = parameter.option.name == "Variadic"
        slots.append(Slot(variable, frozenset(allowed.get(variable, [variable])), variadic, homogeneous))
    return slots


def signature(schema: Any) -> tuple[str, str]:
    inputs, outputs = read_slots(schema, schema.inputs), read_slots(schema, schema.outputs)
    candidates = [slot.variable for slot in [*outputs[:1], *inputs, *outputs] if slot.takes_both_floats()]
    converting = set(candidates if schema.name in LINKED else candidates[:1])
    symbols: dict[str, str] = {}
    letters, digits = iter("TUVWXYZ"), iter(string.digits)

    def spell(slot: Slot) -> str:
        if slot.variadic and not slot.homogeneous:
            return "?*"
        if slot.variable not in symbols:
            if len(slot.allowed) == 1:
                symbols[slot.variable] = FIXED_TYPES.get(next(iter(slot.allowed)), "?")
            else:
                symbols[slot.variable] = next(letters if slot.variable in converting else digits, "?")
        return symbols[slot.variable] + ("*" if slot.variadic else "")

    return "".join(map(spell, inputs)), "".join(map(spell, outputs))


def rows() -> list[str]:
    # Where both packages know a version of an operator, onnx has the last word.
    schemas = [*runtime.get_all_operator_schema(), *onnx.defs.get_all_schemas_with_history()]
    by_key = {(s.domain, s.name, s.since_version): s for s in schemas if s.domain in ("", MICROSOFT)}
    lines, previous = [], None
    for (domain, name, since), schema in sorted(by_key.items()):
        inputs, outputs = signature(schema)
        if previous != (domain, name, inputs, outputs):
            lines.append(f'{{{"kMicrosoft" if domain else "kOnnx"}, "{name}", {since}, "{inputs}", "{outputs}"}},')
        previous = (domain, name, inputs, outputs)
    return lines


def main() -> None:
    versions = f"onnx {onnx.__version__} and onnxruntime {onnxruntime.__version__}"
    header = f"// Written by tools/generate_operator_table.py from {versions}. Do not edit."
    TABLE.write_text("\n".join([header, *rows(), ""]), encoding="utf-8")


if __name__ == "__main__":
    main()
