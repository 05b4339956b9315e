"""The operands of an elementwise node, as it sees them."""

from core.base.errors import InvalidModelError
from core.graph.dialect import Dialect
from core.graph.graph import Node
from core.graph.model import Model
from core.graph.operations import Elementwise
from core.graph.proposals import Declined
from core.graph.shapes import Broadcast, BroadcastError, BroadcastRule, Shape, align, output_shape, pad_left


def broadcasting(node: Node, dialect: Dialect) -> Elementwise | None:
    """The node as an elementwise op, if it has several operands and a rule that lets their shapes differ."""
    elementwise = dialect.elementwise(node)
    if elementwise is None or len(node.inputs) < 2 or elementwise.broadcast.rule is BroadcastRule.NONE:
        return None
    return elementwise


def operand_shapes(node: Node, dialect: Dialect) -> list[Shape]:
    """Declines if a rank is not known."""
    shapes = []
    for port, value in enumerate(node.inputs):
        if (shape := dialect.seen_shape(node, port)) is None:
            name = f" ({value.name!r})" if value else ""
            raise Declined(
                f"the rank of operand {port}{name} cannot be known before the model runs; {_why(node, port)}"
            )
        shapes.append(shape)
    return shapes


def _why(node: Node, port: int) -> str:
    """Follows an unknown rank back a little, to name where it comes from."""
    value = node.inputs[port]
    for _ in range(100):
        if value is None or value.producer is None:
            return f"{value.name!r} has no fixed or declared rank" if value else "the operand is missing"
        producer = value.producer
        value = next((operand for operand in producer.operands if operand.shape is None), None)
        if value is None:
            break
    return f"it depends on {producer.op} {producer.name!r}"


def aligned_shapes(node: Node, elementwise: Elementwise, dialect: Dialect) -> tuple[list[Shape], list[Shape]]:
    """The operands' shapes as they are, and at the output's rank."""
    shapes = operand_shapes(node, dialect)
    try:
        return shapes, align(shapes, elementwise.broadcast)
    except BroadcastError as error:
        raise Declined(str(error)) from error


def check_broadcasts(model: Model) -> None:
    """Refuses a model whose operands do not broadcast. Bodies are exempt, since such a branch may never be taken."""
    for entry in model.entries():
        for node in entry.nodes:
            if len(node.inputs) > 1 and (elementwise := model.dialect.elementwise(node)):
                try:
                    align(operand_shapes(node, model.dialect), elementwise.broadcast)
                except Declined:
                    continue
                except BroadcastError as error:
                    raise InvalidModelError(f"{node.op} {node.name!r}: {error}. Correct one of them.") from error


def full_shape(node: Node, shapes: list[Shape], broadcast: Broadcast) -> Shape:
    """The output's shape. Inference may have a name for a dimension that two different dynamic ones stretch to."""
    computed, known = output_shape(shapes, broadcast), node.output.shape
    if known is None or len(known) != len(computed):
        return computed
    return tuple(named if dim is None else dim for dim, named in zip(computed, known, strict=True))


def stretching_ports(aligned: list[Shape], full: Shape, broadcast: Broadcast) -> list[int]:
    """The operands that are not known to have the output's size along every axis."""

    def may_stretch(port: int, axis: int) -> bool:
        others_are_ones = all(shape[axis] == 1 for other, shape in enumerate(aligned) if other != port)
        return not others_are_ones and (full[axis] is None or aligned[port][axis] != full[axis])

    ports = range(broadcast.rule is BroadcastRule.PDPD, len(aligned))
    return [port for port in ports if any(may_stretch(port, axis) for axis in range(len(full)))]


def all_stretch(shapes: list[Shape]) -> bool:
    """Whether, by the numpy rule, each operand has a 1 where another has not."""
    columns = list(zip(*(pad_left(shape, max(map(len, shapes))) for shape in shapes), strict=True))
    return all(any(dims[port] == 1 and set(dims) != {1} for dims in columns) for port in range(len(shapes)))
