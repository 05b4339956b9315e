"""Einsum as matrix products, from left to right. Axes of size 1 are left out, which also settles broadcasting."""

import math
from collections import Counter
from dataclasses import dataclass

from core.engine.context import Context
from core.engine.rule import ONNX, rule
from core.graph.accuracy import REGROUPED
from core.graph.graph import Node, Value
from core.graph.proposals import Declined, Replace
from core.rules.helpers.formula import Formula, sizes_of


@dataclass(frozen=True)
class _Term:
    value: Value
    """With its elements in the order of the labels, in any shape."""
    labels: list[str]


@rule(
    "spell-out-einsum",
    "Einsum becomes transposes, sums and matrix products.",
    on="Einsum",
    formats=ONNX,
    bound=REGROUPED,
    floats_only=True,
    examples=[
        "Einsum(x[2, 3, 4, 5], y[2, 6, 4, 5], equation='bqhd,bkhd->bhqk')",
        "Einsum(x[2, 1, 3], y[1, 4, 5], w[5, 2], equation='...i,...j,jk')",
    ],
)
def spell_out_einsum(node: Node, ctx: Context) -> Replace:
    f, shapes = Formula(node, ctx), list(map(sizes_of, node.operands))
    given, wanted = _labels(node.attrs["equation"].decode().replace(" ", ""), list(map(len, shapes)))
    sizes: dict[str, int] = {}
    terms = []
    for value, labels, shape in zip(node.operands, given, shapes, strict=True):
        wide = {label: size for label, size in zip(labels, shape, strict=True) if size > 1}
        if any(sizes.setdefault(label, size) != size for label, size in wide.items()):
            raise Declined("its operands disagree on a size")
        terms.append(_Term(value, list(wide)))
    algebra = _Algebra(f, sizes)
    total, *rest = terms
    while rest:
        term, *rest = rest
        total = algebra.product(total, term, {*wanted, *(label for later in rest for label in later.labels)})
    result = algebra.arranged(algebra.summed(total, set(wanted)), [[label] * (label in sizes) for label in wanted])
    return Replace([f.result(result)], "Spelled Einsum out")


def _labels(equation: str, ranks: list[int]) -> tuple[list[list[str]], list[str]]:
    """For each axis of the operands and of the result. Those of an ellipsis are numbered from the end."""
    left, arrow, right = equation.partition("->")
    terms = left.split(",")
    spans = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=False)]
    if len(terms) != len(ranks) or any(
        span and (span < 0 or "..." not in t) for t, span in zip(terms, spans, strict=True)
    ):
        raise Declined("its equation does not fit its operands")
    if not arrow:
        right = "..." + "".join(
            sorted(label for label, count in Counter(left).items() if count == 1 and label.isalpha())
        )
    if max(spans) and "..." not in right:
        raise Declined("it sums over an ellipsis, on which runtimes disagree")

    def spelt(term: str, span: int) -> list[str]:
        before, ellipsis, after = term.partition("...")
        labels = [*before, *(map(str, range(-span, 0)) if ellipsis else ()), *after]
        if len(set(labels)) < len(labels):
            raise Declined("it takes a diagonal")
        return labels

    return list(map(spelt, terms, spans)), spelt(right, max(spans))


@dataclass(frozen=True)
class _Algebra:
    f: Formula
    sizes: dict[str, int]

    def arranged(self, term: _Term, groups: list[list[str]]) -> Value:
        """With one axis for each group of labels."""
        order = [term.labels.index(label) for group in groups for label in group]
        value = term.value if order == sorted(order) else self.f.transpose(self._by_label(term), order)
        return self.f.reshape(value, [math.prod(self.sizes[label] for label in group) for group in groups])

    def summed(self, term: _Term, needed: set[str]) -> _Term:
        if not (axes := [axis for axis, label in enumerate(term.labels) if label not in needed]):
            return term
        return _Term(self.f.reduce("ReduceSum", self._by_label(term), axes), [x for x in term.labels if x in needed])

    def product(self, a: _Term, b: _Term, needed: set[str]) -> _Term:
        a, b = self.summed(a, needed | set(b.labels)), self.summed(b, needed | set(a.labels))
        batch = [label for label in a.labels if label in b.labels and label in needed]
        inner = [label for label in a.labels if label in b.labels and label not in needed]
        rows, columns = ([label for label in x.labels if label not in y.labels] for x, y in ((a, b), (b, a)))
        front = [batch] if batch else []
        left, right = self.arranged(a, [*front, rows, inner]), self.arranged(b, [*front, inner, columns])
        return _Term(self.f("MatMul" if inner else "Mul", left, right), batch + rows + columns)

    def _by_label(self, term: _Term) -> Value:
        return self.f.reshape(term.value, [self.sizes[label] for label in term.labels])
