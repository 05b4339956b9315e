"""Traits: the named facts about a node or a tensor that a profile can hold to limits.

A trait gives a number, a string or a bool, a list of them, or None where it does not apply or is not known. Its
function's name is its name in profiles, and its docstring is its line in the manual.
"""

from collections.abc import Callable, Sequence

from core.graph.dialect import Dialect
from core.graph.graph import Node, Value

Fact = bool | int | float | str
Facts = Fact | Sequence[Fact | None] | None
NodeTrait = Callable[[Node, Dialect], Facts]
TensorTrait = Callable[[Value, Dialect], Facts]

NODE_TRAITS: dict[str, NodeTrait] = {}
TENSOR_TRAITS: dict[str, TensorTrait] = {}


def node_trait(function: NodeTrait) -> NodeTrait:
    assert function.__name__ not in NODE_TRAITS, function.__name__
    NODE_TRAITS[function.__name__] = function
    return function


def tensor_trait(function: TensorTrait) -> TensorTrait:
    assert function.__name__ not in TENSOR_TRAITS, function.__name__
    TENSOR_TRAITS[function.__name__] = function
    return function
