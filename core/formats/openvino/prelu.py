"""Where a PReLU places its slope."""

from core.graph.graph import Node
from core.graph.proposals import Declined
from core.graph.shapes import (
    Broadcast,
    BroadcastError,
    BroadcastRule,
    align,
    is_static,
    show,
)

_CHANNEL_AXIS = 1


def slope_placement(node: Node) -> Broadcast:
    """Only the slope stretches: along the channels if it is a vector of their number, else from the right."""
    data, slope = (value.shape or () for value in node.operands)
    on_channels = len(slope) == 1 and len(data) > _CHANNEL_AXIS and slope[0] == data[_CHANNEL_AXIS]
    return Broadcast(BroadcastRule.PDPD, _CHANNEL_AXIS if on_channels else -1)


def check_slope(node: Node) -> None:
    data, slope = (value.shape for value in node.operands)
    if data is None or slope is None:
        return
    if len(slope) == 1 and len(data) > 2 and slope[0] != 1 and not is_static((slope[0], data[_CHANNEL_AXIS])):
        raise Declined(
            f"whether the slope {show(slope)} lies along the channels of {show(data)} or along its last axis "
            "depends on sizes that are known only at run time"
        )
    try:
        align([data, slope], slope_placement(node))
    except BroadcastError as error:
        raise Declined(f"the slope {show(slope)} does not fit into the data {show(data)}") from error


def check_slope_alone_stretches(node: Node) -> None:
    data, slope = (value.shape for value in node.operands)
    if data is not None and slope is not None:
        _, placed = align([data, slope], slope_placement(node))
        if any(not isinstance(size, int) and other not in (1, size) for size, other in zip(data, placed, strict=True)):
            raise Declined(
                f"the data {show(data)} may be smaller than the slope {show(slope)} at run time, and the CPU plugin "
                "then stretches the data; pin the shapes with `input_shapes`"
            )
