"""Output shapes of convolutions, pools and resizes.

Where runtimes and the specification disagree, a size is unknown.
"""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from core.formats.onnx.inference.symbols import Symbols
from core.graph.contents import dims_in
from core.graph.graph import Node
from core.graph.shapes import Dim, Shape, is_static

WEIGHTS_PORTS = {"Conv": 1, "ConvInteger": 1, "QLinearConv": 3, "DeformConv": 1}
POOLS = ("MaxPool", "AveragePool", "LpPool")


@dataclass(frozen=True)
class Window:
    """Along one axis."""

    width: int
    reach: int
    """From its first element to its last, gaps included."""
    stride: int
    before: int
    after: int
    auto_pad: bytes

    @property
    def is_same(self) -> bool:
        return self.auto_pad.startswith(b"SAME")


def windows_of(node: Node) -> list[Window] | None:
    weights = None if node.op in POOLS else node.operands[WEIGHTS_PORTS.get(node.op, 1)].shape
    kernel = node.attrs.get("kernel_shape") or (weights and weights[2:])
    if not kernel or not is_static(kernel):
        return None
    count, auto_pad = len(kernel), node.attrs.get("auto_pad", b"NOTSET") or b"NOTSET"
    pads = node.attrs.get("pads", [0] * 2 * count)
    if auto_pad != b"NOTSET" and any(pads):
        return None  # The specification forbids giving both.
    strides, dilations = (node.attrs.get(name, [1] * count) for name in ("strides", "dilations"))
    return [
        Window(width, (width - 1) * dilation + 1, stride, pads[axis], pads[axis + count], auto_pad)
        for axis, (width, stride, dilation) in enumerate(zip(kernel, strides, dilations, strict=True))
    ]


def convolved(node: Node, symbols: Symbols) -> Shape | None:
    if (windows := windows_of(node)) is None:
        return None
    batch, _, *sizes = node.operands[0].shape or (None,) * (len(windows) + 2)
    weights = node.operands[WEIGHTS_PORTS[node.op]].shape
    lengths = (_places(size, window, symbols) for size, window in zip(sizes, windows, strict=True))
    return (batch, weights[0] if weights else None, *lengths)


def pooled(node: Node, symbols: Symbols) -> Shape | None:
    if (windows := windows_of(node)) is None:
        return None
    batch, channels, *sizes = node.operands[0].shape or (None,) * (len(windows) + 2)
    rounds_up = bool(node.attrs.get("ceil_mode"))
    return (batch, channels, *(_pooled_length(s, w, rounds_up, symbols) for s, w in zip(sizes, windows, strict=True)))


def room_for(size: Dim, window: Window, symbols: Symbols) -> Dim:
    """How far the window can slide."""
    return symbols.add(size, window.before + window.after - window.reach)


def _places(size: Dim, window: Window, symbols: Symbols) -> Dim:
    room = symbols.add(size, -1) if window.is_same else room_for(size, window, symbols)
    if isinstance(room, int) and room < 0:
        return None
    return symbols.divide(symbols.add(room, window.stride), window.stride)


def _pooled_length(size: Dim, window: Window, rounds_up: bool, symbols: Symbols) -> Dim:
    uncertain = symbols.opaque("pool", size, window, rounds_up)
    if window.is_same:
        # onnxruntime pads as if there were no dilation, and ONNX's inference rounds up twice.
        is_plain = window.reach == window.width and (window.stride == 1 or (isinstance(size, int) and not rounds_up))
        return _places(size, window, symbols) if is_plain else uncertain
    room = room_for(size, window, symbols)
    if window.stride == 1 and window.after < window.reach:
        return _places(size, window, symbols)
    if not symbols.at_least(room, 0):
        return uncertain  # onnxruntime gives a window that is larger than the input one place.
    if not rounds_up:
        return _places(size, window, symbols)
    if not isinstance(size, int) or not isinstance(room, int):
        return uncertain
    last = -(-room // window.stride)
    # Whether a last window that starts in the padding counts depends on the opset and the runtime.
    is_disputed = last * window.stride >= size + window.before or (window.auto_pad == b"VALID" and room % window.stride)
    return uncertain if is_disputed else last + 1


def deconvolved(node: Node, symbols: Symbols) -> Shape | None:
    if (windows := windows_of(node)) is None:
        return None
    batch, _, *sizes = node.operands[0].shape or (None,) * (len(windows) + 2)
    weights = node.operands[1].shape
    dims = [batch, symbols.multiply(weights[1], node.attrs.get("group", 1)) if weights else None]
    if asked := node.attrs.get("output_shape"):
        return (*dims, *asked) if len(asked) == len(windows) else None
    for size, window, extra in zip(sizes, windows, node.attrs.get("output_padding", [0] * len(windows)), strict=True):
        stretched, overhang = symbols.multiply(size, window.stride), window.reach + extra - window.stride
        if window.is_same:
            dims.append(stretched if overhang >= 0 and not extra else None)
        else:
            dims.append(symbols.add(stretched, overhang - window.before - window.after))
    return tuple(dims)


def resized(node: Node, symbols: Symbols) -> Shape | None:
    shape, sizes = node.operands[0].shape, dims_in(node.input(3))
    if shape is None and sizes and "axes" not in node.attrs:
        shape = (None,) * len(sizes)
    if shape is None:
        return None
    dims, axes = list(shape), node.attrs.get("axes") or range(len(shape))
    lengths: list[Dim] = [None] * len(axes)
    if sizes:
        lengths = sizes if node.attrs.get("keep_aspect_ratio_policy", b"stretch") == b"stretch" else lengths
    elif (scales := _scales(node)) and node.attrs.get("coordinate_transformation_mode") != b"tf_crop_and_resize":
        lengths = [_scaled(dims[axis], scale, symbols) for axis, scale in zip(axes, scales, strict=True)]
    for axis, length in zip(axes, lengths, strict=True):
        dims[axis] = length
    return tuple(dims)


def _scales(node: Node) -> list[float] | None:
    given = node.input(1 if len(node.inputs) == 2 else 2)
    scales: list[float] | None = given.constant.array().tolist() if given and given.constant else None
    return scales or node.attrs.get("scales")


def _scaled(size: Dim, scale: float, symbols: Symbols) -> Dim:
    if scale.is_integer():
        return symbols.multiply(size, int(scale))
    # onnxruntime rounds the product to float32 first, which takes 10 * 0.7 from just below 7 to 7.
    if isinstance(size, int) and (exact := math.floor(size * Fraction(scale))) == int(size * np.float32(scale)):
        return exact
    return symbols.opaque("resize", size, scale)
