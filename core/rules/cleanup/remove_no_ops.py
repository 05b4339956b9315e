from core.engine.context import Context
from core.engine.matching import (
    can_stand_for,
)
from core.engine.rule import ONNX_AND_TFLITE, Example, Stage, rule
from core.graph.contents import uniform_number
from core.graph.dialect import Dialect
from core.graph.graph import Node, Value, is_op
from core.graph.operations import BROADCASTING, COMMUTING, MOVING, Operation
from core.graph.proposals import Replace
from core.graph.shapes import (
    same_shape,
    stretches,
)

_NEUTRAL = {Operation.ADD: 0, Operation.SUB: 0, Operation.MUL: 1, Operation.DIV: 1, Operation.POW: 1}
_MAY_BE_IDLE = (MOVING | BROADCASTING | {Operation.QUANTIZE}) - {Operation.GATHER}
_MAY_BE_IDLE_OPS = ("Cast", "CastLike", "Dropout", "Pad", "Tile", "CAST", "PAD", "PADV2", "TILE")


@rule(
    "remove-no-ops",
    "Removes nodes that give back their operand: reshapes and transposes, and in ONNX and TFLite also casts, slices, "
    "pads, tilings, arithmetic with 0 or 1, quantizing what was just dequantized, and the like.",
    on=(*_MAY_BE_IDLE, *_MAY_BE_IDLE_OPS),
    stage=Stage.CLEAN_UP,
    folds_shape_arithmetic=True,
    examples=[
        "reshape(x[2, 3] + y[2, 3], [2, 3]) + x",
        Example("exp(transpose(x[2, 3], [0, 1]))", formats=ONNX_AND_TFLITE),
        Example("exp(cut(x[2, 3], 1, 0, 3))", formats=ONNX_AND_TFLITE),
    ],
)
def remove_no_ops(node: Node, ctx: Context) -> Replace | None:
    if not node.outputs or not node.input(0):
        return None
    same = _by_its_operation(node, ctx.ops) or ctx.ops.returned_operand(node)
    if same is None or not can_stand_for(same, node.output) or any(value.uses for value in node.outputs[1:]):
        return None
    if is_op(node, "RESHAPE") and _keeps_ports_apart(node, same):
        return None
    return Replace([same, *[None] * len(node.outputs[1:])], "It gives back its operand")


def _keeps_ports_apart(reshape: Node, operand: Value) -> bool:
    """Whether removing it would put one tensor on two ports of a reader, which `separate-operands` has prevented."""
    return any(operand in reader.inputs for reader in reshape.output.readers if not reader.is_sink)


def _by_its_operation(node: Node, ops: Dialect) -> Value | None:
    data = node.operands[0]
    match ops.operation(node):
        case Operation.RESHAPE if same_shape(data.shape, node.output.shape):
            return data
        case Operation.TRANSPOSE if (permutation := ops.permutation(node)) is not None:
            return data if permutation == sorted(permutation) else None
        case Operation.QUANTIZE:
            return _same_integers(node, ops)
        case operation if operation in _NEUTRAL and len(node.operands) == 2 and ops.is_plain(node):
            return _operand_beside_identity(node, operation, ops)
    return None


def _operand_beside_identity(node: Node, operation: Operation, ops: Dialect) -> Value | None:
    a, b = node.operands
    if operation is Operation.POW and (a.dtype is None or a.dtype.kind != "f"):
        return None  # Runtimes take a power of integers through floats, which rounds large ones.
    for x, neutral in [(a, b), (b, a)] if operation in COMMUTING else [(a, b)]:
        if neutral.constant and uniform_number(neutral) == _NEUTRAL[operation] and not ops.is_quantized(node.output):
            return None if stretches(neutral.shape, x.shape) else x
    return None


def _same_integers(quantize: Node, ops: Dialect) -> Value | None:
    real = quantize.operands[0]
    if real.producer is None or not ops.dequantizes(real.producer) or real.dtype is None:
        return None
    integers = real.producer.operands[0]
    grid = ops.quantization(real) or ops.quantization(integers)
    is_exact = integers.dtype is not None and integers.dtype.itemsize < min(real.dtype.itemsize, 4)
    return integers if is_exact and grid and grid.per_tensor and grid == ops.result_quantization(quantize) else None
