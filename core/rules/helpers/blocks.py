"""Moves blocks of pixels between an image's channels and its height and width."""

from core.engine.context import Context
from core.graph.graph import Value
from core.graph.shapes import Shape
from core.rules.helpers.views import image_shape, reshaped, transposed


def spread(image: Value, rows: int, columns: int, name: str, ctx: Context) -> Value:
    """[n, h, w, rows * columns * c]  ->  [n, h * rows, w * columns, c]"""
    batch, height, width, depth = image_shape(image)
    swapped = _swapped(image, height, (width, rows, depth // rows), name, ctx)
    return reshaped(swapped, (batch, height * rows, width * columns, depth // rows // columns), name, ctx)


def stacked(image: Value, rows: int, columns: int, name: str, ctx: Context) -> Value:
    """[n, h * rows, w * columns, c]  ->  [n, h, w, rows * columns * c]"""
    batch, height, width, depth = image_shape(image)
    swapped = _swapped(image, height // rows, (rows, width // columns, columns * depth), name, ctx)
    return reshaped(swapped, (batch, height // rows, width // columns, rows * columns * depth), name, ctx)


def _swapped(image: Value, height: int, last: tuple[int, int, int], name: str, ctx: Context) -> Value:
    """Sees each of `height` rows in the shape `last`, and swaps the first two axes of that."""
    if 1 in last[:2]:
        return image
    batch = image_shape(image)[0]
    first: Shape = (batch * height,) if isinstance(batch, int) else (batch, height)
    order = (*range(len(first)), len(first) + 1, len(first), len(first) + 2)
    return transposed(reshaped(image, (*first, *last), name, ctx), order, name, ctx)
