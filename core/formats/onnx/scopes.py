"""Gives a body's values names of their own, so that no rewrite can make it read the wrong one.

ONNX finds a value by its name, in the innermost graph that has one. If a body has a `y` and reads an outer `t`,
then renaming `t` to `y`, or merging it with an outer `y`, changes what the body reads. With no name used twice along
a chain of graphs, that cannot happen.
"""

from collections.abc import Iterator, Mapping, MutableSequence
from itertools import count

from onnx import FunctionProto, GraphProto, ModelProto

from core.formats.onnx.read import FIRST_IR_WITH_DEFAULTS, bodies_of

_Scope = GraphProto | FunctionProto


def without_shadowing(model: ModelProto) -> ModelProto:
    """The model itself if no name needs changing, else a copy."""
    copy = ModelProto()
    copy.CopyFrom(model)
    # Before IR version 4 a body's new constants go into the main graph, where those of all bodies meet.
    renamed = [_Renamer(root, copy.ir_version < FIRST_IR_WITH_DEFAULTS).run() for root in _roots(copy)]
    return copy if any(renamed) else model


class _Renamer:
    def __init__(self, root: _Scope, siblings_too: bool) -> None:
        self._root = root
        self._siblings_too = siblings_too
        self._taken = set(_names_in(root))
        self._has_renamed = False

    def run(self) -> bool:
        outer = set(_defined_in(self._root))
        for body in _bodies(self._root):
            self._rename(body, outer, {})
        return self._has_renamed

    def _rename(self, body: GraphProto, outer: set[str], inherited: Mapping[str, str]) -> None:
        own = _defined_in(body)
        names = {**inherited, **{name: self._fresh(name) for name in own if name in outer}}
        if names:
            _apply(body, names)
        if self._siblings_too:
            outer.update(own)
        for inner in _bodies(body):
            self._rename(inner, outer if self._siblings_too else outer.union(own), names)

    def _fresh(self, name: str) -> str:
        fresh = next(candidate for number in count(2) if (candidate := f"{name}_{number}") not in self._taken)
        self._taken.add(fresh)
        self._has_renamed = True
        return fresh


def _roots(model: ModelProto) -> list[_Scope]:
    return [model.graph, *model.functions]


def _bodies(scope: _Scope) -> Iterator[GraphProto]:
    return (body for node in scope.node if node.attribute for _, body in bodies_of(node))


def _defined_in(scope: _Scope) -> list[str]:
    if isinstance(scope, FunctionProto):
        names = list(scope.input)
    else:
        stored = [*scope.initializer, *(sparse.values for sparse in scope.sparse_initializer)]
        names = [info.name for info in scope.input] + [tensor.name for tensor in stored]
    names += [name for node in scope.node for name in node.output]
    return [name for name in dict.fromkeys(names) if name and isinstance(name, str)]


def _names_in(scope: _Scope) -> Iterator[str]:
    yield from _defined_in(scope)
    yield from (info.name for info in scope.value_info)
    for node in scope.node:
        yield from (node.name, *node.input)
    for body in _bodies(scope):
        yield from _names_in(body)


def _apply(body: GraphProto, names: Mapping[str, str]) -> None:
    def rename_all(listed: MutableSequence[str]) -> None:
        for index, name in enumerate(listed):
            if name in names:
                listed[index] = names[name]

    stored = [*body.initializer, *(sparse.values for sparse in body.sparse_initializer)]
    for infos in (body.input, body.output, body.value_info, stored):
        for info in (info for info in infos if info.name in names):
            info.name = names[info.name]
    for node in body.node:
        rename_all(node.input)
        rename_all(node.output)
    for note in body.quantization_annotation:
        note.tensor_name = names.get(note.tensor_name, note.tensor_name)
        for entry in note.quant_parameter_tensor_names:
            entry.value = names.get(entry.value, entry.value)
