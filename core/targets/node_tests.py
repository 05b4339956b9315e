"""Checks one node against one constraint. The tests that traits cannot express are written out here."""

from collections.abc import Callable

from core.engine.matching import only_reader, other_operand
from core.graph.dialect import Dialect
from core.graph.graph import Node, Value, is_op
from core.graph.operands import aligned_shapes, all_stretch, broadcasting, full_shape, stretching_ports
from core.graph.proposals import Declined
from core.graph.shapes import BroadcastRule, Shape, is_static, pad_left, show
from core.targets.profile import Constraint, Test
from core.targets.traits.conditions import all_values_meet_each, first_breach, some_value_meets_each
from core.targets.traits.nodes import axes_of
from core.targets.traits.paths import activations_of

NodeTest = Callable[[Node, Constraint, Dialect], str | None]
_SPECIAL_TESTS: dict[Test, NodeTest] = {}


def fault_of(node: Node, constraint: Constraint, ops: Dialect) -> str | None:
    """What is wrong with the node, in a few words that may be empty. None if it meets the constraint."""
    if constraint.test in (Test.MAX_OPSET, Test.MIN_OPSET) or not some_value_meets_each(node, constraint.when, ops):
        return None
    if requirement := constraint.as_traits:
        fault = first_breach(node, requirement, ops)
    else:
        fault = _SPECIAL_TESTS[constraint.test](node, constraint, ops)
    is_spared = fault is None or any(all_values_meet_each(node, case, ops) for case in constraint.unless)
    return None if is_spared else fault


def _test(name: Test) -> Callable[[NodeTest], NodeTest]:
    return lambda test: _SPECIAL_TESTS.setdefault(name, test)


@_test(Test.QUANTIZED)
def _quantized(node: Node, constraint: Constraint, ops: Dialect) -> str | None:
    wrong = (v for v in activations_of(node) if v.dtype is not None and v.dtype.name in constraint.values)
    return next((f"{value.name!r} has no scale" for value in wrong if not ops.is_quantized(value)), None)


@_test(Test.NOT_QUANTIZED)
def _not_quantized(node: Node, constraint: Constraint, ops: Dialect) -> str | None:
    quantized = (ops.is_quantized(v) or bool(v.producer and ops.dequantizes(v.producer)) for v in node.operands)
    return "" if all(quantized) else None


@_test(Test.STATIC_SHAPES)
def _static_shapes(node: Node, constraint: Constraint, ops: Dialect) -> str | None:
    for value in activations_of(node):
        if value.dtype is not None and (value.shape is None or not is_static(value.shape[constraint.dynamic_batch :])):
            return f"{value.name!r} is {show(value.shape)}"
    return None


@_test(Test.CONSTANT_OPERANDS)
def _constant_operands(node: Node, constraint: Constraint, ops: Dialect) -> str | None:
    wrong = (
        value
        for port, value in enumerate(node.inputs)
        if port in constraint.ports and value and not _is_weight(value, ops)
    )
    return next((f"{value.name!r} is computed" for value in wrong), None)


def _is_weight(value: Value, ops: Dialect) -> bool:
    producer = value.producer
    return bool(value.constant or (producer and ops.dequantizes(producer) and producer.operands[0].constant))


@_test(Test.VECTOR_CONSTANT)
def _vector_constant(node: Node, constraint: Constraint, ops: Dialect) -> str | None:
    shapes = [value.shape or () for value in node.operands if _is_weight(value, ops)]
    if not shapes:
        return "no operand is a constant"
    return (
        None if any(sum(dim != 1 for dim in shape) <= 1 for shape in shapes) else f"its constant is {show(shapes[0])}"
    )


@_test(Test.ATTRIBUTES)
def _attributes(node: Node, constraint: Constraint, ops: Dialect) -> str | None:
    for name, allowed in constraint.attributes.items():
        given = node.attrs.get(name, [])
        if any(number not in allowed for number in (given if isinstance(given, list) else [given])):
            return f"{name} is {given}"
    return None


@_test(Test.ERF_IN_GELU)
def _erf_in_gelu(node: Node, constraint: Constraint, ops: Dialect) -> str | None:
    """The spelling that compilers recognize: x / √2, Erf, + 1, and then times x or x / 2."""
    plus_one = only_reader(node.output)
    product = only_reader(plus_one.output) if plus_one and is_op(plus_one, "Add") else None
    if plus_one and product and is_op(product, "Mul") and is_op(node.operands[0].producer, "Div"):
        return "it is halved first" if other_operand(product, plus_one.output).constant else None
    return ""


@_test(Test.NOT_LAST_AXIS)
def _not_last_axis(node: Node, constraint: Constraint, ops: Dialect) -> str | None:
    shape = (node.operands[0].shape if node.operands else None) or ()
    return (
        f"it reduces the last axis of {show(shape)}"
        if -1 in axes_of(node) and len(shape) >= 3 and 1 not in shape[-3:]
        else None
    )


@_test(Test.NUMPY_PLACEMENT)
def _numpy_placement(node: Node, constraint: Constraint, ops: Dialect) -> str | None:
    elementwise = ops.elementwise(node)
    if elementwise is None or elementwise.broadcast.rule is not BroadcastRule.PDPD:
        return None
    try:
        shapes, aligned = aligned_shapes(node, elementwise, ops)
    except Declined as declined:
        return str(declined)
    moved = (placed for shape, placed in zip(shapes, aligned, strict=True) if pad_left(shape, len(placed)) != placed)
    return next((f"it means an operand as {show(placed)}" for placed in moved), None)


def _broadcast_test(name: Test) -> Callable[[Callable[[Node, list[Shape], list[int]], bool]], NodeTest]:
    """For a test of the operands' shapes, and of the ports that stretch."""

    def register(is_wrong: Callable[[Node, list[Shape], list[int]], bool]) -> NodeTest:
        def test(node: Node, constraint: Constraint, ops: Dialect) -> str | None:
            elementwise = broadcasting(node, ops)
            if elementwise is None:
                return None
            try:
                shapes, aligned = aligned_shapes(node, elementwise, ops)
            except Declined as declined:
                return str(declined)
            stretching = stretching_ports(
                aligned, full_shape(node, shapes, elementwise.broadcast), elementwise.broadcast
            )
            return f"its operands are {' and '.join(map(show, shapes))}" if is_wrong(node, shapes, stretching) else None

        return _test(name)(test)

    return register


@_broadcast_test(Test.EQUAL_RANKS)
def _ranks_differ(node: Node, shapes: list[Shape], stretching: list[int]) -> bool:
    return len(set(map(len, shapes))) > 1


@_broadcast_test(Test.CONSTANT_RANK)
def _constant_outranks(node: Node, shapes: list[Shape], stretching: list[int]) -> bool:
    ranks = [(len(shape), bool(value.constant)) for shape, value in zip(shapes, node.operands, strict=True)]
    return any(rank < high for rank, is_constant in ranks if not is_constant for high, other in ranks if other)


@_broadcast_test(Test.EQUAL_SHAPES)
def _shapes_differ(node: Node, shapes: list[Shape], stretching: list[int]) -> bool:
    return bool(stretching) or len(set(map(len, shapes))) > 1


@_broadcast_test(Test.ONE_SIDED_BROADCAST)
def _all_stretch(node: Node, shapes: list[Shape], stretching: list[int]) -> bool:
    return all_stretch(shapes)
