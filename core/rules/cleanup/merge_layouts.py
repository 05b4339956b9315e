from core.engine.context import Context
from core.engine.matching import (
    can_stand_for,
    is_read_once,
    moved_by,
)
from core.engine.rule import ONNX_AND_TFLITE, Stage, rule
from core.graph.graph import Node, Value
from core.graph.operations import LAYOUT, Operation
from core.graph.proposals import Replace
from core.graph.shapes import (
    Shape,
)
from core.rules.helpers.shuffle import Shuffle

_LONGEST_CHAIN = 8
_Plan = tuple[Shape, list[int]]
"""The shape in which to transpose, and how."""


@rule(
    "merge-layouts",
    "A chain of reshapes and transposes becomes one transpose, with a reshape before or after it where that is needed.",
    on=LAYOUT,
    stage=Stage.CLEAN_UP,
    after=("merge-transposes",),
    formats=ONNX_AND_TFLITE,
    examples=[
        "reshape(transpose(reshape(x[2, 4, 5, 3], [8, 5, 3]), [0, 2, 1]), [2, 4, 3, 5])",
        "transpose(reshape(transpose(x[2, 6, 5], [0, 2, 1]), [2, 5, 2, 3]), [0, 2, 3, 1])",
    ],
)
def merge_layouts(node: Node, ctx: Context) -> Replace | None:
    chain = [node]
    while len(chain) < _LONGEST_CHAIN and (earlier := moved_by(chain[0].operands[0], ctx.ops, *LAYOUT)):
        if not is_read_once(chain[0].operands[0], ctx.ops):
            break
        chain.insert(0, earlier)
    return next(filter(None, (_shortened(chain[start:], ctx) for start in range(len(chain) - 1))), None)


def _shortened(chain: list[Node], ctx: Context) -> Replace | None:
    value, last = chain[0].operands[0], chain[-1]
    before, after = value.shape, last.output.shape
    transposes = [node for node in chain if ctx.ops.operation(node) is Operation.TRANSPOSE]
    if before is None or after is None or not transposes:
        return None
    steps = [(node.operands[0].shape, ctx.ops.permutation(node)) for node in transposes]
    if (shuffle := Shuffle.of(before, steps, after)) is None:
        return None
    highest_rank = max(node.output.rank or 0 for node in transposes)

    def length(plan: _Plan) -> int:
        shape, permutation = plan
        if permutation == sorted(permutation):
            return 1
        return 1 + (shape != before) + (tuple(shape[axis] for axis in permutation) != after)

    # Devices limit the rank of a transpose, and runtimes are slower at a higher one.
    plans = [plan for plan in shuffle.plans() if len(plan[0]) <= max(highest_rank, 4)]
    if not plans or length(best := min(plans, key=length)) >= len(chain):
        return None
    result: Value | None = value
    if best[1] != sorted(best[1]):
        result = _reshaped(value, best[0], f"{last.name}/Reshape", chain[0], ctx)
        result = result and ctx.build.transpose(result, best[1], f"{last.name}/Transpose")
    result = result and _reshaped(result, after, last.name, last, ctx)
    if result is None or not can_stand_for(result, last.output):
        return None
    return Replace([result], f"Moved the elements as these {len(chain)} nodes do, in fewer")


def _reshaped(value: Value, shape: Shape, name: str, like: Node, ctx: Context) -> Value | None:
    return value if value.shape == shape else ctx.build.single_reshape(value, shape, name, like)
