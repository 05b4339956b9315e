"""Reads a trait as a profile spells it: steps through the graph, and then a name, as in `input0.producer.op`."""

import importlib
import pkgutil
import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from core.base.errors import unknown_name
from core.graph.dialect import Dialect
from core.graph.graph import Node, Value
from core.targets import traits
from core.targets.traits.registry import NODE_TRAITS, TENSOR_TRAITS, Fact, NodeTrait, TensorTrait

PathStep = Callable[[Any, Dialect], Sequence[Any]]

_TO_TENSORS: dict[str, PathStep] = {
    "inputs": lambda node, ops: node.operands,
    "outputs": lambda node, ops: node.outputs,
    "output": lambda node, ops: node.outputs[:1],
    "tensors": lambda node, ops: [*node.operands, *node.outputs],
    "constants": lambda node, ops: [value for value in node.operands if is_weight(value, ops)],
    "computed": lambda node, ops: [value for value in node.operands if not is_weight(value, ops)],
    "activations": lambda node, ops: activations_of(node),
}
_TO_NODES: dict[str, PathStep] = {
    "producer": lambda value, ops: [value.producer],
    "readers": lambda value, ops: [node for node in value.readers if not node.is_sink],
}


def activations_of(node: Node) -> list[Value]:
    return [value for value in (*node.operands, *node.outputs) if value.name and not value.constant]


def is_weight(value: Value, ops: Dialect) -> bool:
    """A constant, or one that is only dequantized or unpacked."""
    while not value.constant and value.producer and ops.unpacks(value.producer) and value.producer.operands:
        value = value.producer.operands[0]
    # Sparse and packed data have no `constant`, but they are stored all the same.
    return bool(value.constant) or (value.graph is not None and value in value.graph.constants)


@cache
def known_traits() -> tuple[dict[str, NodeTrait], dict[str, TensorTrait]]:
    """Each module of this package adds its own."""
    for module in pkgutil.iter_modules(traits.__path__):
        importlib.import_module(f"{traits.__name__}.{module.name}")
    return NODE_TRAITS, TENSOR_TRAITS


def facts_of(node: Node, path: str, ops: Dialect) -> list[Fact]:
    return [fact for _, fact in owners_and_facts(node, path, ops)]


def owners_and_facts(node: Node, path: str, ops: Dialect) -> list[tuple[Node | Value, Fact]]:
    """Each value of the trait, with the node or tensor that has it."""
    *steps, trait = parse_path(path)
    owners: list[Any] = [node]
    for step in steps:
        owners = [reached for start in owners for reached in step(start, ops) if reached is not None]
    return [(owner, fact) for owner in owners for fact in trait(owner, ops) if fact is not None]


@cache
def parse_path(path: str) -> list[PathStep]:
    """Raises a ValueError that says what is wrong with the spelling."""
    node_traits, tensor_traits = known_traits()
    spelling = re.fullmatch(r"(.*?)(?:\[(-?\d+)\])?", path, re.DOTALL)
    assert spelling is not None
    *words, name = spelling[1].split(".")
    index = None if spelling[2] is None else int(spelling[2])
    is_attribute = words[-1:] == ["attribute"]
    steps: list[PathStep] = []
    for word in words[:-1] if is_attribute else words:
        steps.append(_step_to_nodes(word) if len(steps) % 2 else _step_to_tensors(word))
    is_at_tensor = len(steps) % 2 == 1
    if is_attribute and not is_at_tensor:
        return [*steps, _last_step(lambda node, ops: _attribute(node, name), index)]
    if not is_at_tensor and name in tensor_traits and name not in node_traits:
        raise ValueError(f"The trait {name!r} is a tensor's. Say whose, as in 'input0.{name}'.")
    known: dict[str, Any] = tensor_traits if is_at_tensor else node_traits
    if name not in known or is_attribute:
        raise ValueError(unknown_name("trait of a tensor" if is_at_tensor else "trait", name, known))
    return [*steps, _last_step(known[name], index)]


def _step_to_tensors(word: str) -> PathStep:
    if numbered := re.fullmatch(r"(input|output)(\d+)", word):
        side, port = f"{numbered[1]}s", int(numbered[2])
        return lambda node, ops: getattr(node, side)[port : port + 1]
    if word not in _TO_TENSORS:
        raise ValueError(unknown_name("step from a node", word, ["input0", "attribute", *_TO_TENSORS]))
    return _TO_TENSORS[word]


def _step_to_nodes(word: str) -> PathStep:
    if word not in _TO_NODES:
        raise ValueError(unknown_name("step from a tensor", word, _TO_NODES))
    return _TO_NODES[word]


def _last_step(trait: Callable[[Any, Dialect], Any], index: int | None) -> PathStep:
    def step(subject: Node | Value, ops: Dialect) -> Sequence[Any]:
        given = trait(subject, ops)
        facts = given if isinstance(given, list | tuple) else [given]
        return facts if index is None else [facts[index]] if -len(facts) <= index < len(facts) else []

    return step


def _attribute(node: Node, name: str) -> list[Fact]:
    given = node.attrs.get(name)
    entries = given if isinstance(given, list) else [given]
    decoded = [entry.decode(errors="replace") if isinstance(entry, bytes) else entry for entry in entries]
    return [entry for entry in decoded if isinstance(entry, Fact)]
