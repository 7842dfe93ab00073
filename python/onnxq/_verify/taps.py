"""Edits a graph so that the outputs of its layers can be read and changed from outside, in If branches too."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from .graph import Scope, WeightReader, branches, note_float_types

_PREFIX = "onnxq.verify/"


@dataclass(frozen=True)
class Tap:
    """The float32 output that shows a layer's result (empty when its branch did not run), and its float32 input."""

    output: str
    input: str


def add_taps(model: ModelProto, layers: Sequence[WeightReader], *, replace: bool) -> dict[WeightReader, Tap]:
    """Taps those ``layers`` whose output value the model has.

    The rest of the graph then reads the tap's input in place of the layer's result if ``replace`` is set,
    and the sum of the two otherwise.
    """
    editor = _Editor(layers, replace)
    shown = editor.edit(model.graph, (), ChainMap())
    model.graph.output.extend(_float_value(name) for name in shown.values())
    model.graph.input.extend(_float_value(editor.input_of(layer)) for layer in shown)
    return {layer: Tap(shown[layer], editor.input_of(layer)) for layer in layers if layer in shown}


class _Editor:
    def __init__(self, layers: Sequence[WeightReader], replace: bool) -> None:
        self._numbers = {layer: number for number, layer in enumerate(layers)}
        self._waiting = {(layer.scope, layer.value): layer for layer in layers}
        self._replace = replace
        self._names = 0

    def input_of(self, layer: WeightReader) -> str:
        return f"{_PREFIX}input/{self._numbers[layer]}"

    def edit(self, graph: GraphProto, scope: Scope, outer: ChainMap[str, int]) -> dict[WeightReader, str]:
        """Returns the values of ``graph`` that show the layers in and below it."""
        types = outer.new_child()
        note_float_types(graph, types)
        produced = {name for node in graph.node for name in node.output}
        wanted = {}
        for key in [key for key in self._waiting if key[0] == scope]:
            # Where a float16 variant has both, the value under the plain name is a Cast of the other.
            value = next((name for name in (f"{key[1]}_fp16", key[1]) if name in produced), None)
            if value is not None:
                wanted[value] = self._waiting.pop(key)

        shown: dict[WeightReader, str] = {}
        additions: list[tuple[int, NodeProto]] = []
        for position, node in enumerate(graph.node):
            for slot, value in enumerate(node.output):
                if value in wanted:
                    own, shown[wanted[value]] = self._name(), self._name()
                    node.output[slot] = own
                    added = self._splice(own, value, types.get(value, TensorProto.FLOAT), self.input_of(wanted[value]))
                    added.append(helper.make_node("Cast", [own], [shown[wanted[value]]], to=TensorProto.FLOAT))
                    additions += [(position + 1, new) for new in added]
            shown |= self._hoist(node, scope, types)
        for position, node in reversed(additions):
            graph.node.insert(position, node)
        return shown

    def _splice(self, own: str, value: str, element: int, given: str) -> list[NodeProto]:
        if self._replace:
            return [helper.make_node("Cast", [given], [value], to=element)]
        typed = self._name()
        return [helper.make_node("Cast", [given], [typed], to=element), helper.make_node("Add", [own, typed], [value])]

    def _hoist(self, node: NodeProto, scope: Scope, types: ChainMap[str, int]) -> dict[WeightReader, str]:
        """Makes the taps inside an If into outputs of the If."""
        graphs = branches(node)
        inside = {name: self.edit(graph, (*scope, name), types) for name, graph in graphs.items()}
        hoisted = {layer: self._name() for shown in inside.values() for layer in shown}
        nothing = numpy_helper.from_array(np.zeros(0, np.float32))
        for layer, output in hoisted.items():
            node.output.append(output)
            for name, graph in graphs.items():
                if layer not in inside[name]:
                    inside[name][layer] = self._name()
                    graph.node.append(helper.make_node("Constant", [], [inside[name][layer]], value=nothing))
                graph.output.append(_float_value(inside[name][layer]))
        return hoisted

    def _name(self) -> str:
        self._names += 1
        return f"{_PREFIX}{self._names}"


def _float_value(name: str) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, None)
