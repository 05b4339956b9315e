import numpy as np

from core.graph.accuracy import LAST_BITS
from core.graph.dialect import Dialect, rewritable_constant
from core.graph.graph import Node, Value
from core.graph.proposals import Declined, Replace
from core.graph.vocabulary import Operation
from core.passes.matching import operation_of, stretches, uniform_number
from core.passes.rule import rule


@rule("replace-div-by-constant", "`x / c` becomes `x * (1 / c)`, for real numbers.", bound=LAST_BITS)
def replace_div_by_constant(node: Node, ops: Dialect) -> Replace | None:
    if operation_of(node, ops) is not Operation.DIV or not node.operands[1].constant:
        return None
    x, divisor = node.operands
    factor = _quantized_reciprocal(x, divisor, ops) if ops.is_quantized(divisor) else _reciprocal(divisor, ops)
    return Replace([ops.binary(Operation.MUL, x, factor, node, f"{node.name}/Mul")], "Multiplied by the reciprocal")


def _reciprocal(divisor: Value, ops: Dialect) -> Value:
    tensor = rewritable_constant(divisor)
    if tensor is None:
        raise Declined("its large divisor has other readers")
    if tensor.dtype.kind != "f":
        raise Declined(f"{tensor.dtype} has no reciprocals")
    magnitudes, smallest = np.abs(tensor.array()), np.finfo(tensor.dtype).smallest_normal
    if not np.all((magnitudes >= smallest) & (magnitudes <= 1 / smallest)):
        raise Declined("the reciprocal of its divisor would overflow or lose digits")
    return ops.derive_constant(divisor, tensor.mapped(np.reciprocal), "reciprocal")


def _quantized_reciprocal(x: Value, divisor: Value, ops: Dialect) -> Value:
    integer, grid = uniform_number(divisor), ops.quantization(divisor)
    number = None if integer is None or grid is None else grid[0] * (integer - grid[1])
    if not number or stretches(divisor, x):
        raise Declined("only the reciprocal of one number, and not of 0, can be quantized without loss")
    return ops.scalar(1 / number, x, f"{divisor.name}/reciprocal")
