"""How far a change may move a result."""

from dataclasses import dataclass, replace
from typing import Literal, get_args

Accuracy = Literal["exact", "rounding", "approximate"]


@dataclass(frozen=True)
class Bound:
    """What a rule promises for each element of its result, on finite inputs. The verifier holds it to that."""

    roundings: int = 0
    """For floats: so many times the type's machine epsilon, as a share of the element."""
    of_terms: bool = False
    """Whether that share is of the terms that add up to the element instead, since they may cancel."""
    steps: int = 0
    """For quantized tensors: so many steps of their grid."""
    error: float = 0.0
    """For an approximation of a float: this much more."""

    @property
    def accuracy(self) -> Accuracy:
        if self.error or self.steps > 1:
            return "approximate"
        return "rounding" if self.roundings or self.steps else "exact"

    def applied_to(self, floats: bool, quantized: bool) -> "Bound":
        """The part of the promise that concerns a change with such results. Plain integers are always exact."""
        return replace(self if floats else Bound(), steps=self.steps if quantized else 0)

    def meets(self, asked: Accuracy) -> bool:
        return get_args(Accuracy).index(self.accuracy) <= get_args(Accuracy).index(asked)


EXACT = Bound()
LAST_BITS = Bound(roundings=4, steps=1)
"""For a product or a quotient that is computed in another way."""
REORDERED = Bound(roundings=32, of_terms=True)
"""For a sum that is taken in another order, and that stays exact in integers."""
REGROUPED = Bound(roundings=32, of_terms=True, steps=1)
"""For a sum that is taken in another order, or a function that a runtime has its own formula for."""
