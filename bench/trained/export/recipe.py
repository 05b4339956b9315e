"""What the exporter needs to know of one model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Sample = dict[str, Any]
"""A tensor for each input, by name."""


@dataclass(frozen=True)
class Recipe:
    model: Any
    samples: list[Sample]
    output_names: list[str]
    call: Callable[[Sample], list[Any]] | None = None
    """Computes the outputs. Not needed if the model takes the inputs and returns the outputs under their names."""
    padding_mask: str | None = None
    """The input whose zeros mark the padded positions along the outputs' second axis."""

    def outputs(self, sample: Sample) -> list[Any]:
        if self.call:
            return self.call(sample)
        result = self.model(**sample)
        return [result[name] for name in self.output_names]
