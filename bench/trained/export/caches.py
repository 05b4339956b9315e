"""Turns a decoder's key-value cache into named tensors, and back."""

from typing import Any

import transformers

from bench.trained.export.recipe import Sample


def flatten(prefix: str, cache: Any) -> Sample:
    return {
        f"{prefix}_{part}_{number}": tensor.contiguous()
        for number, layer in enumerate(cache.layers)
        for part, tensor in (("key", layer.keys), ("value", layer.values))
    }


def rebuild(prefix: str, sample: Sample) -> Any:
    cache = transformers.DynamicCache()
    for number in range(sum(name.startswith(f"{prefix}_key_") for name in sample)):
        cache.update(sample[f"{prefix}_key_{number}"], sample[f"{prefix}_value_{number}"], number)
    return cache


def present_names(sample: Sample) -> list[str]:
    return [name.replace("past", "present") for name in sample if name.startswith("past_")]
