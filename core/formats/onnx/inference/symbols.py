"""Arithmetic on dynamic dimensions: polynomials over named sizes, so that equal sizes get equal names."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence
from functools import reduce

from core.graph.shapes import ANONYMOUS, Dim, broadcast_dim

_Polynomial = dict[tuple[str, ...], int]
_MOST_TERMS = 8
_HIGHEST_DEGREE = 8


class Symbols:
    def __init__(self) -> None:
        self._names: dict[Hashable, str] = {}
        self._polynomials: dict[str, _Polynomial] = {}
        self._stretched: dict[str, frozenset[str]] = {}
        self._positive: set[str] = set()
        self._count = 0

    @property
    def state(self) -> tuple[int, int]:
        """How many sizes have a name, and how many are known to be positive. Answers depend on nothing else."""
        return self._count, len(self._positive)

    def fresh(self) -> str:
        """A size that is not known to equal any other."""
        self._count += 1
        return f"{ANONYMOUS}{self._count}"

    def opaque(self, *key: Hashable) -> str:
        """A size that is a function of the key alone."""
        if None in key:
            return self.fresh()
        if key not in self._names:
            self._names[key] = self.fresh()
        return self._names[key]

    def broadcast(self, dims: Sequence[Dim]) -> Dim:
        """The size that these broadcast to. Broadcasting the result with one of them again gives the same name."""
        if (known := broadcast_dim(dims)) is not None or None in dims:
            return known
        parts = frozenset(part for dim in dims if isinstance(dim, str) for part in self._stretched.get(dim, [dim]))
        name = self.opaque("broadcast", parts)
        if all(self.at_least(dim, 1) for dim in dims):
            self._positive.add(name)
        self._stretched[name] = parts
        return name

    def add(self, a: Dim, b: Dim) -> Dim:
        if a is None or b is None:
            return None
        if isinstance(a, int) and isinstance(b, int):
            return a + b
        total = dict(self._polynomial(a))
        for term, coefficient in self._polynomial(b).items():
            total[term] = total.get(term, 0) + coefficient
        return self._dim(total)

    def subtract(self, a: Dim, b: Dim) -> Dim:
        return self.add(a, self.multiply(b, -1))

    def multiply(self, a: Dim, b: Dim) -> Dim:
        if a is None or b is None:
            return None
        if isinstance(a, int) and isinstance(b, int):
            return a * b
        product: Counter[tuple[str, ...]] = Counter()
        for left, x in self._polynomial(a).items():
            for right, y in self._polynomial(b).items():
                product[tuple(sorted(left + right))] += x * y
        return self._dim(product)

    def total(self, dims: Iterable[Dim]) -> Dim:
        return reduce(self.add, [0, *dims])

    def product(self, dims: Iterable[Dim]) -> Dim:
        return reduce(self.multiply, [1, *dims])

    def divide(self, a: Dim, b: Dim) -> Dim:
        """The quotient of two sizes, rounded down."""
        if a is None or b is None or b == 0:
            return None
        if isinstance(a, int) and isinstance(b, int):
            return a // b
        if a == b:
            return 1
        divisor = self._polynomial(b)
        if len(divisor) == 1:
            ((atoms, factor),) = divisor.items()
            quotient = {}
            for term, coefficient in self._polynomial(a).items():
                rest = Counter(term)
                rest.subtract(atoms)
                if min(rest.values(), default=0) < 0 or (term and coefficient % factor):
                    break
                quotient[tuple(sorted(rest.elements()))] = coefficient // factor
            else:
                return self._dim(quotient)
        return self.opaque("divide", a, b)

    def note_positive(self, size: Dim) -> None:
        """The model cannot run with this size at 0, so no claim has to hold there."""
        if isinstance(size, str):
            self._positive.add(size)
            (term, coefficient), *others = self._polynomial(size).items()
            if not others and coefficient > 0:
                self._positive.update(term)
            for name in (size, *(() if others else term)):
                for part in self._stretched.get(name, ()):  # A size of 0 never broadcasts to a positive one.
                    self.note_positive(part)

    def at_least(self, dim: Dim, bound: int) -> bool:
        """Whether that is certain."""
        if not isinstance(dim, str):
            return dim is not None and dim >= bound
        least = self.least(dim, self.possible_zeros([dim]))
        return least is not None and least >= bound

    def possible_zeros(self, dims: Iterable[Dim]) -> list[str]:
        """The named sizes that these are made of, and that may be 0."""
        named = {name for dim in dims if isinstance(dim, str) for term in self._polynomial(dim) for name in term}
        return sorted(named - self._positive)

    def least(self, dim: Dim, zeros: Collection[str]) -> int | None:
        """A lower bound, given that these named sizes are 0 or more, and all others 1 or more."""
        if not isinstance(dim, str):
            return dim
        polynomial, least = self._polynomial(dim), None
        if all(coefficient > 0 for term, coefficient in polynomial.items() if term):
            least = sum(c for term, c in polynomial.items() if not any(name in zeros for name in term))
        return max(least or 1, 1) if dim in self._positive else least

    def vanishes(self, dim: Dim, zeros: Collection[str]) -> bool:
        """Whether it is 0 when these named sizes are."""
        if not isinstance(dim, str):
            return dim == 0
        return all(any(name in zeros for name in term) for term in self._polynomial(dim))

    def _polynomial(self, dim: int | str) -> _Polynomial:
        return {(): dim} if isinstance(dim, int) else self._polynomials.get(dim) or {(dim,): 1}

    def _dim(self, polynomial: _Polynomial) -> Dim:
        terms = {term: coefficient for term, coefficient in polynomial.items() if coefficient}
        if not any(terms):
            return terms.get((), 0)
        if len(terms) > _MOST_TERMS or max(map(len, terms)) > _HIGHEST_DEGREE:
            return None
        (term, coefficient), *others = terms.items()
        if not others and coefficient == 1 and len(term) == 1:
            return term[0]
        name = self.opaque("polynomial", frozenset(terms.items()))
        self._polynomials[name] = terms
        return name
