from core.engine.context import Context
from core.engine.rule import TFLITE, rule
from core.graph.contents import ints_in
from core.graph.graph import Node
from core.graph.operations import Operation
from core.graph.proposals import Declined, Replace
from core.graph.shapes import (
    is_static,
)


@rule(
    "split-shrinking-slice",
    "A STRIDED_SLICE that drops or adds axes becomes a slice and a reshape.",
    on="STRIDED_SLICE",
    formats=TFLITE,
    examples=["STRIDED_SLICE(x[2, 4, 3], [0, 1, 0], [2, 2, 3], [1, 1, 1], shrinkAxisMask=2)"],
)
def split_shrinking_slice(node: Node, ctx: Context) -> Replace | None:
    """x[:, 0, :]  ->  reshape(x[:, 0:1, :])"""
    masks = [node.attrs.get(name, 0) for name in ("shrinkAxisMask", "newAxisMask", "ellipsisMask")]
    if not any(masks) or ctx.ops.operation(node) is not Operation.SLICE:
        return None
    data = node.operands[0]
    ranges = taken_ranges(node)
    shape = tuple(map(len, ranges))
    cuts = {axis: slice(taken.start, taken.stop, taken.step) for axis, taken in enumerate(ranges)}
    cut = ctx.build.slice(data, cuts, f"{node.name}/Slice")
    assert node.output.shape is not None
    return Replace(
        [ctx.build.reshape(cut, node.output.shape, f"{node.name}/Reshape")], f"Sliced to {list(shape)}, and reshaped"
    )


def taken_ranges(node: Node) -> list[range]:
    """The elements that a STRIDED_SLICE takes along each axis of its operand."""
    ranges = _ranges(node)
    if ranges is None or not all(ranges):
        raise Declined("its bounds or its operand's shape are not constant, or it is empty")
    _check_runtime_agrees(node, ranges)
    return ranges


def _ranges(node: Node) -> list[range] | None:
    shape = node.operands[0].shape
    begin, end, strides = (ints_in(node.input(port)) for port in (1, 2, 3))
    if not is_static(shape) or not is_static(node.output.shape) or not (begin and end and strides) or 0 in strides:
        return None
    if min(strides) < 0:
        raise Declined("it runs backwards")

    def is_set(mask: str, index: int) -> bool:
        return bool(node.attrs.get(mask, 0) >> index & 1)

    entries = [i for i in range(len(begin)) if is_set("ellipsisMask", i) or not is_set("newAxisMask", i)]
    ranges: list[range] = []
    for i in entries:
        rest = shape[len(ranges) :]
        if is_set("ellipsisMask", i):
            if len(entries) > len(shape) and i < len(begin) - 1:
                raise Declined("its ellipsis stands for no axis, and LiteRT lets it stand for one")
            ranges += map(range, rest[: len(shape) - len(entries) + 1])
            continue
        if not rest:
            raise Declined("it has more bounds than its operand has axes")
        start = 0 if is_set("beginMask", i) else slice(begin[i], None).indices(rest[0])[0]
        if is_set("shrinkAxisMask", i):
            ranges.append(range(rest[0])[start : start + 1])
        else:
            stop = None if is_set("endMask", i) else _stop(node, i, start)
            ranges.append(range(rest[0])[start : stop : strides[i]])
    return ranges + [range(size) for size in shape[len(ranges) :]]


def _stop(node: Node, index: int, start: int) -> int:
    """With `offset`, the end counts from where the slice really starts, after masking and clamping."""
    end = (ints_in(node.input(2)) or [])[index]
    return start + end if node.attrs.get("offset") else end


def _check_runtime_agrees(node: Node, ranges: list[range]) -> None:
    """With `offset`, LiteRT sizes its result by the ends as they are written, whatever the masks and the operand."""
    if not node.attrs.get("offset"):
        return
    ends, strides = (ints_in(node.input(port)) or [] for port in (2, 3))
    written = [-(-end // stride) for end, stride in zip(ends, strides, strict=True)]
    if node.attrs.get("ellipsisMask") or node.attrs.get("newAxisMask") or written != list(map(len, ranges)):
        raise Declined("its `offset` meets a mask or the end of an axis, where LiteRT and the specification disagree")
