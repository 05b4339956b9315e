"""Matches small expressions of plain, unquantized nodes: `X * (1 + of(Operation.ERF, X / SQRT_2))`.

Operands of a sum or a product match in either order. A pattern that stands twice must match one value twice.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

from core.engine.matching import only_reader
from core.graph.contents import uniform_number
from core.graph.dialect import Dialect
from core.graph.graph import Node, Value
from core.graph.operations import BROADCASTING, COMMUTING, Operation
from core.graph.shapes import stretches

_Found = dict["Pattern", Value]
_TOLERANCES = {2: 1e-3, 4: 1e-6, 8: 1e-15}
"""The relative tolerance for a constant, by the bytes of an element. Each is at most 9 roundings of that type."""


@dataclass(frozen=True)
class Match:
    last: Node
    _found: _Found

    def __getitem__(self, part: Pattern) -> Value:
        return self._found[part]

    def __contains__(self, part: Pattern) -> bool:
        return part in self._found

    def node(self, part: Pattern) -> Node:
        producer = self[part].producer
        assert producer is not None
        return producer

    @property
    def nodes(self) -> set[Node]:
        return {self.node(part) for part in self._found if isinstance(part, _Operation)}


class Pattern(ABC):
    def match(self, last: Node, ops: Dialect) -> Match | None:
        """A match that ends at this node, and whose intermediate results have no other readers."""
        for found in self._bind(last.output, {}, ops) if last.outputs else ():
            match = Match(last, found)
            inner = match.nodes - {last}
            if all(reader is last or reader in inner for node in inner for reader, _ in node.output.uses):
                return match
        return None

    def match_after(self, node: Node, ops: Dialect, most_steps: int) -> Match | None:
        """The longest match that has the node in it, and ends at most so many nodes later."""
        chain = [node]
        while len(chain) <= most_steps and (reader := only_reader(chain[-1].output)) and reader.outputs:
            chain.append(reader)
        matches = (self.match(last, ops) for last in reversed(chain))
        return next((match for match in matches if match and node in match.nodes), None)

    def _bind(self, value: Value, found: _Found, ops: Dialect) -> Iterator[_Found]:
        if self not in found:
            yield from ({**more, self: value} for more in self._fits(value, found, ops))
        elif found[self] is value:
            yield found

    @abstractmethod
    def _fits(self, value: Value, found: _Found, ops: Dialect) -> Iterator[_Found]: ...

    def __add__(self, other: Pattern | float) -> Pattern:
        return of(Operation.ADD, self, other)

    def __radd__(self, other: float) -> Pattern:
        return self + other

    def __sub__(self, other: Pattern | float) -> Pattern:
        return of(Operation.SUB, self, other)

    def __mul__(self, other: Pattern | float) -> Pattern:
        """A number also matches a division by its reciprocal."""
        product = of(Operation.MUL, self, other)
        return product if isinstance(other, Pattern) else product | of(Operation.DIV, self, 1 / other)

    def __rmul__(self, other: float) -> Pattern:
        return self * other

    def __truediv__(self, other: Pattern | float) -> Pattern:
        return of(Operation.DIV, self, other) if isinstance(other, Pattern) else self * (1 / other)

    def __pow__(self, exponent: int) -> Pattern:
        """However a square or a cube is spelt."""
        lower = self if exponent == 2 else self ** (exponent - 1)
        power = of(Operation.POW, self, exponent) | self * lower
        return power | of(Operation.SQUARE, self) if exponent == 2 else power

    def __or__(self, other: Pattern) -> Pattern:
        return _Either(self, other)


class Anything(Pattern):
    def _fits(self, value: Value, found: _Found, ops: Dialect) -> Iterator[_Found]:
        yield found


class Number(Pattern):
    """A constant that holds one number throughout, and leaves the shape of the operand beside it alone."""

    def __init__(self, number: float | None = None) -> None:
        self._number = number

    def _bind(self, value: Value, found: _Found, ops: Dialect) -> Iterator[_Found]:
        if (held := uniform_number(value)) is not None and not ops.quantization(value) and self._is_near(held, value):
            yield from super()._bind(value, found, ops)

    def _fits(self, value: Value, found: _Found, ops: Dialect) -> Iterator[_Found]:
        yield found

    def _is_near(self, held: float, value: Value) -> bool:
        """A number that the type cannot hold may be off by the digits that exporters leave out."""
        if self._number is None or value.dtype is None:
            return self._number is None
        is_round = self._number * 2 == round(self._number * 2)
        return math.isclose(held, self._number, rel_tol=0 if is_round else _TOLERANCES.get(value.dtype.itemsize, 0))


class _Either(Pattern):
    def __init__(self, *choices: Pattern) -> None:
        self._choices = choices

    def _fits(self, value: Value, found: _Found, ops: Dialect) -> Iterator[_Found]:
        for choice in self._choices:
            yield from choice._bind(value, found, ops)


class _Operation(Pattern):
    def __init__(self, operation: Operation | str, operands: list[Pattern]) -> None:
        self._operation, self._operands = operation, operands

    def _fits(self, value: Value, found: _Found, ops: Dialect) -> Iterator[_Found]:
        node, count = value.producer, len(self._operands)
        if (
            node is None
            or node.domain
            or len(node.outputs) != 1
            or self._operation not in (node.op, ops.operation(node))
        ):
            return
        given = node.operands if self._operation in BROADCASTING else node.operands[:count]
        if len(given) != count or not ops.is_plain(node) or ops.is_quantized(value):
            return
        for values in (given, given[::-1]) if self._operation in COMMUTING else (given,):
            pairs = list(zip(self._operands, values, strict=True))
            if not any(
                isinstance(part, Number) and stretches(v.shape, values[~i].shape) for i, (part, v) in enumerate(pairs)
            ):
                yield from _bind_all(pairs, found, ops)


def _bind_all(pairs: list[tuple[Pattern, Value]], found: _Found, ops: Dialect) -> Iterator[_Found]:
    if not pairs:
        yield found
        return
    (part, value), *rest = pairs
    for more in part._bind(value, found, ops):
        yield from _bind_all(rest, more, ops)


def of(operation: Operation | str, *operands: Pattern | float) -> Pattern:
    """Matches a node of this operation, or this op of one format. Parameter operands, such as axes, are left out."""
    return _Operation(operation, [part if isinstance(part, Pattern) else Number(part) for part in operands])


def product(a: Pattern, b: Pattern, number: float) -> Pattern:
    """However the three factors are grouped."""
    return (a * b) * number | (a * number) * b | a * (b * number)
