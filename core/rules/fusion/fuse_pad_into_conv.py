from core.engine.context import Context
from core.engine.matching import (
    feeds_only,
    has_plain_attributes,
)
from core.engine.rule import ONNX, Stage, rule
from core.graph.accuracy import REGROUPED
from core.graph.contents import ints_given, uniform_number
from core.graph.graph import Node
from core.graph.proposals import Replace


@rule(
    "fuse-pad-into-conv",
    "A Pad with zeros becomes the padding of the Conv after it.",
    stage=Stage.FUSE,
    on="Conv",
    formats=ONNX,
    bound=REGROUPED,
    floats_only=True,
    examples=["Conv(Pad(x[1, 2, 5], [0, 0, 1, 0, 0, 2]), w[3, 2, 3])"],
)
def fuse_pad_into_conv(node: Node, ctx: Context) -> Replace | None:
    pad = feeds_only(node.input(0), "Pad")
    if (
        pad is None
        or pad.attrs.get("mode", b"constant") != b"constant"
        or pad.input(3)
        or not has_plain_attributes(node)
    ):
        return None
    filler = uniform_number(pad.input(2)) if pad.input(2) else pad.attrs.get("value", 0)
    pads = ints_given(pad, "pads", 1)
    if filler != 0 or not pads or min(pads) < 0 or node.attrs.get("auto_pad", b"").startswith(b"SAME"):
        return None
    rank = len(pads) // 2
    if any(pads[:2] + pads[rank : rank + 2]):
        return None  # It pads the batch or the channels.
    spatial = pads[2:rank] + pads[rank + 2 :]
    total = [new + old for new, old in zip(spatial, node.attrs.get("pads", [0] * len(spatial)), strict=False)]
    attrs = node.attrs | {"pads": total, "auto_pad": None}
    conv = ctx.build.op("Conv", [pad.operands[0], *node.inputs[1:]], node.name, node, **attrs)
    return Replace([conv], f"Took {pad.name!r} in as padding")
