from core.engine.context import Context
from core.engine.rule import ONNX, rule
from core.graph.graph import Node
from core.graph.proposals import Replace
from core.rules.helpers.formula import Formula, sizes_of
from core.rules.helpers.ranks.views import Views


@rule(
    "spell-out-blocks",
    "SpaceToDepth and DepthToSpace become transposes between reshapes, within the target's rank limit.",
    on=("SpaceToDepth", "DepthToSpace"),
    formats=ONNX,
    examples=[
        "SpaceToDepth(x[2, 3, 4, 6], blocksize=2)",
        "DepthToSpace(x[1, 8, 2, 3], blocksize=2) + DepthToSpace(x, blocksize=2, mode='CRD')",
    ],
)
def spell_out_blocks(node: Node, ctx: Context) -> Replace:
    f, x, size = Formula(node, ctx), node.operands[0], node.attrs["blocksize"]
    batch, depth, height, width = sizes_of(x)
    is_by_channel = node.attrs.get("mode") == b"CRD"
    if node.op == "SpaceToDepth":
        shape = (batch, depth, height // size, size, width // size, size)
        order = (0, 1, 3, 5, 2, 4) if is_by_channel else (0, 3, 5, 1, 2, 4)
    elif is_by_channel:
        shape, order = (batch, depth // size**2, size, size, height, width), (0, 1, 4, 2, 5, 3)
    else:
        shape, order = (batch, size, size, depth // size**2, height, width), (0, 3, 4, 1, 5, 2)
    moved = Views(ctx, node.name).transposed(x, shape, order)
    return Replace([f.result(f.reshape(moved, sizes_of(node.output)))], f"Spelled {node.op} out")
