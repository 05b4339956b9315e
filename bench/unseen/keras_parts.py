"""What the Keras models share."""

from collections.abc import Callable
from typing import Any

from keras import layers

Models = dict[Callable[[Any], Any], tuple[int, ...]]
"""Each function builds a model on an input of its shape, less the batch."""
IMAGE = (48, 48, 3)


def conv(x: Any, channels: int, kernel: Any = 3, **details: Any) -> Any:
    return layers.ReLU()(layers.BatchNormalization()(layers.Conv2D(channels, kernel, padding="same", **details)(x)))


def classes(x: Any) -> Any:
    pool = layers.GlobalAveragePooling2D if len(x.shape) == 4 else layers.GlobalAveragePooling1D
    return layers.Dense(10, activation="softmax")(pool()(x))
