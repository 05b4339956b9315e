"""Where the windows of TFLite's convolutions and pools lie."""

from dataclasses import dataclass

from core.graph.graph import Node, is_op
from core.rules.helpers.integers import VALID
from core.rules.helpers.views import image_shape

POOLS = ("AVERAGE_POOL_2D", "MAX_POOL_2D")
CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D")
LONGEST_STRIDE = 3
"""Every device that limits strides takes this one."""


@dataclass(frozen=True)
class Windows:
    """Along one axis."""

    size: int
    """Of the operand."""
    extent: int
    """Of one window, with the gaps of its dilation."""
    stride: int
    count: int

    @property
    def span(self) -> int:
        return (self.count - 1) * self.stride + self.extent

    @property
    def padding(self) -> tuple[int, int]:
        total = max(self.span - self.size, 0)
        return total // 2, total - total // 2


def windows_of(node: Node) -> tuple[Windows, Windows]:
    """Along the height, and along the width."""
    sizes, options = image_shape(node.operands[0])[1:3], node.attrs
    image_shape(node.output)
    kernel = (options["filterHeight"], options["filterWidth"]) if is_op(node, *POOLS) else None
    found = []
    for side, size, taps in zip("HW", sizes, kernel or image_shape(node.operands[1])[1:3], strict=True):
        extent, stride = (taps - 1) * options.get(f"dilation{side}Factor", 1) + 1, options[f"stride{side}"]
        places = size - extent + 1 if options["padding"] == VALID else size
        found.append(Windows(size, extent, stride, -(-places // stride)))
    return found[0], found[1]


def padding_of(node: Node) -> list[tuple[int, int]]:
    """For all four axes."""
    return [(0, 0), *(windows.padding for windows in windows_of(node)), (0, 0)]
