"""Builds PyTorch models from small configurations, with seeded weights. Nothing is downloaded."""

from collections.abc import Callable
from typing import Any

import timm
import torch
import transformers

Build = Callable[[], tuple[Any, Any]]
"""Gives a model and an input for it."""
SMALL = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 128}
WORDS = {**SMALL, "vocab_size": 500}
TOKENS, PIXELS = (1, 16), (1, 3, 64, 64)


class FirstOutput(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, inner: Any) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, x: Any) -> Any:
        return self.inner(x)[0]


def of_timm(name: str, **sizes: Any) -> Build:
    return lambda: (timm.create_model(name, num_classes=10, **sizes), torch.randn(PIXELS))


def of_transformers(kind: str, shape: tuple[int, ...], **sizes: Any) -> Build:
    def build() -> tuple[Any, Any]:
        model = getattr(transformers, kind)
        example = torch.randint(1, 400, shape) if shape == TOKENS else torch.randn(shape)
        return FirstOutput(model(model.config_class(**sizes))), example

    return build


def of_layers(make: Callable[[], Any], shape: tuple[int, ...]) -> Build:
    return lambda: (make(), torch.randn(shape))
