import numpy as np

from core.engine.context import Context
from core.engine.matching import only_reader, other_operand
from core.engine.rule import ONNX, Stage, rule
from core.formats.onnx.ops import FIRST_RMS_NORM_OPSET
from core.graph.accuracy import REGROUPED
from core.graph.graph import Node, is_op
from core.graph.operations import Operation, Reduction
from core.graph.proposals import NeedsOpset, Replace
from core.rules.helpers.formula import sizes_of
from core.rules.helpers.norms import divided_by_root


@rule(
    "rms-norm-to-op",
    "An RMS norm over the last axis becomes RMSNormalization, and the opset is raised to 23 for it. A device that "
    "has the op then never holds the squares in float16.",
    on=(Operation.DIV, Operation.MUL),
    stage=Stage.LOWER,
    formats=ONNX,
    bound=REGROUPED,
    floats_only=True,
    examples=["w[5] * (x[2, 5] * reciprocal(sqrt(mean(x**2, [-1]) + 1e-5)))"],
)
def rms_norm_to_op(node: Node, ctx: Context) -> Replace | None:
    x, root = divided_by_root(node, ctx) or (None, None)
    if x is None or root is None or root.operand is not x or root.reduce.op != "ReduceMean" or not x.rank:
        return None
    if root.reduction != Reduction((x.rank - 1,), True) or not is_op(root.guard or root.reduce, "Add", "ReduceMean"):
        return None
    if x.producer and is_op(x.producer, "Sub") and is_op(x.producer.operands[1].producer, "ReduceMean"):
        return None  # It is a layer norm, which compilers fuse as such.
    sizes = sizes_of(x, -1)
    if not ctx.ops.has_opset(FIRST_RMS_NORM_OPSET):
        raise NeedsOpset(FIRST_RMS_NORM_OPSET)
    last, reader = node, only_reader(node.output)
    scale = other_operand(reader, node.output) if reader and is_op(reader, "Mul") else None
    if reader and scale and scale.constant and scale.shape == sizes:
        last = reader
    else:
        scale = ctx.build.constant(np.ones(sizes), np.float32, f"{node.name}/scale")
    fused = ctx.build.op("RMSNormalization", [x, scale], f"{last.name}/RMSNorm", last, axis=-1, epsilon=root.epsilon)
    return Replace([fused], "Fused into RMSNormalization", at=last)
