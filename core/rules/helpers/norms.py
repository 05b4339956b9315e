"""Finds norms however they are spelt: by the root of a sum of squares that all of them have."""

from dataclasses import dataclass

from core.engine.context import Context
from core.graph.contents import uniform_number
from core.graph.graph import Node, Value, is_op
from core.graph.operations import Operation, Reduction

FUSED_NORMS = ("GroupNormalization", "InstanceNormalization", "LayerNormalization", "RMSNormalization")
DEFAULT_EPSILON = 1e-5


@dataclass(frozen=True)
class Root:
    """`sqrt(reduce(square) + epsilon)`, or the reciprocal of that."""

    square: Node
    reduce: Node
    reduction: Reduction
    guard: Node | None
    """What adds the epsilon, or takes the maximum with it."""
    epsilon: float
    is_reciprocal: bool

    @property
    def operand(self) -> Value | None:
        """None for a squared difference."""
        return None if self.square.op == "SQUARED_DIFFERENCE" else self.square.operands[0]


def exponent_of(node: Node, ctx: Context) -> float | None:
    """For an op that raises its first operand to a fixed power."""
    operation = ctx.ops.operation(node)
    if operation is Operation.POW:
        return uniform_number(node.input(1))
    if operation is Operation.MUL:
        return 2 if node.input(0) is node.input(1) else None
    by_operation: dict[Operation | None, float] = {Operation.SQUARE: 2, Operation.SQRT: 0.5, Operation.RECIPROCAL: -1}
    return -0.5 if is_op(node, "RSQRT") else by_operation.get(operation)


def root_at(node: Node | None, ctx: Context) -> Root | None:
    if node is None or (exponent := exponent_of(node, ctx)) not in (0.5, -0.5) or node.output.dtype != "float32":
        return None
    if node.output.shape != node.operands[0].shape:
        return None
    guard, reduce, epsilon = None, node.operands[0].producer, 0.0
    if reduce and ctx.ops.operation(reduce) in (Operation.ADD, Operation.MAX) and len(reduce.operands) == 2:
        total, number = sorted(reduce.operands, key=lambda value: bool(value.constant))
        if (found := uniform_number(number)) is None or not found >= 0 or total.shape != reduce.output.shape:
            return None
        guard, reduce, epsilon = reduce, total.producer, found
    if reduce is None or not (ctx.ops.operation(reduce) is Operation.REDUCE_MEAN or is_op(reduce, "ReduceSum", "SUM")):
        return None
    square, reduction = reduce.operands[0].producer, ctx.ops.reduction(reduce)
    if square is None or reduction is None or not all(ctx.ops.is_plain(each) for each in (square, guard or node)):
        return None
    is_square = exponent_of(square, ctx) == 2 and square.operands[0].shape == square.output.shape
    if not (is_square or ctx.ops.operation(square) is Operation.SQUARED_DIFFERENCE):
        return None
    return Root(square, reduce, reduction, guard, epsilon, exponent == -0.5)


def divided_by_root(node: Node, ctx: Context) -> tuple[Value, Root] | None:
    """Of `x / root`, or of `x` times the root's reciprocal."""
    operation = ctx.ops.operation(node)
    if operation is Operation.DIV and (root := root_at(node.operands[1].producer, ctx)) and not root.is_reciprocal:
        return node.operands[0], root
    for x, factor in (node.operands, node.operands[::-1]) if operation is Operation.MUL else ():
        maker, is_inverted = factor.producer, False
        if maker and (
            exponent_of(maker, ctx) == -1 or (is_op(maker, "Div", "DIV") and uniform_number(maker.input(0)) == 1)
        ):
            maker, is_inverted = maker.operands[-1 if maker.op.lower() == "div" else 0].producer, True
        root = root_at(maker, ctx) if maker and maker.outputs and maker.output.shape == factor.shape else None
        if root and root.is_reciprocal != is_inverted:
            return x, root
    return None
