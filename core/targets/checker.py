"""Holds a model against a target's constraints."""

from collections import Counter

from core.graph.contents import ints_in
from core.graph.dialect import Dialect
from core.graph.graph import Node
from core.graph.model import Model
from core.graph.shapes import is_static
from core.report.model import Violation
from core.targets.node_tests import TESTS
from core.targets.profile import Constraint, Target, Test

Fault = tuple[Constraint, str]


def faults_of(node: Node, target: Target, dialect: Dialect) -> list[Fault]:
    """The constraints that the node breaks, each with what is wrong."""
    if not (op := dialect.op_name(node)):
        return []
    faults = []
    for constraint in target.constraints:
        if constraint.test in TESTS and op in (constraint.ops or [op]) and op not in constraint.except_ops:
            detail = TESTS[constraint.test](node, constraint, dialect)
            faults += [] if detail is None else [(constraint, detail)]
    return faults


def offenders(model: Model, target: Target) -> dict[Node, list[Fault]]:
    found = {}
    folded: set[Node | None] = set()
    for node in (node for graph in model.graphs() for node in graph.ordered()):
        if target.folds_constants and _is_constant(node, folded, model.dialect):
            folded.add(node)
        elif faults := faults_of(node, target, model.dialect):
            # Of an op that the target lacks, nothing else is worth saying.
            found[node] = [fault for fault in faults if fault[0].test in (Test.ONLY_OPS, Test.NO_OPS)] or faults
    return found


def _is_constant(node: Node, folded: set[Node | None], dialect: Dialect) -> bool:
    if len(node.outputs) == 1 and node.output.contents is not None and ints_in(node.output) is not None:
        return True
    from_constants = all(value.constant or value.producer in folded for value in node.operands)
    return from_constants and dialect.signature(node) is not None and not dialect.dequantizes(node)


def violations_of(model: Model, target: Target) -> list[Violation]:
    found = offenders(model, target)
    violations = [
        Violation(
            constraint=constraint.name,
            node=None,
            op=None,
            message=f"{constraint.reason}: the model has opset {model.dialect.opset}.",
            remedy=constraint.remedy or None,
        )
        for constraint in target.constraints
        if constraint.test is Test.MAX_OPSET and model.dialect.opset > (constraint.limit or 0)
    ]
    for constraint in (constraint for constraint in target.constraints if _forbids_floats(constraint)):
        floats = [node for node in found if _has_floats(node)]
        if 2 * len(floats) > sum(1 for _ in model.nodes()):
            violations.append(_float_model(floats, constraint, model.dialect))
            for node in floats:
                del found[node]
    dynamic = ", ".join(repr(v.name) for graph in model.entries() for v in graph.inputs if not is_static(v.shape))
    for node, faults in found.items():
        assert node.graph is not None
        for constraint, detail in faults:
            can_pin = constraint.test is Test.STATIC_SHAPES and dynamic
            violations.append(
                Violation(
                    constraint=constraint.name,
                    graph=node.graph.name,
                    node=node.name,
                    op=model.dialect.op_name(node),
                    message=f"{constraint.reason}: {detail}." if detail else f"{constraint.reason}.",
                    remedy=f"Pin {dynamic} with `input_shapes` or `dims`." if can_pin else constraint.remedy or None,
                )
            )
    return violations


def _forbids_floats(constraint: Constraint) -> bool:
    return (
        constraint.test is Test.TYPES and not constraint.ops and not any("float" in name for name in constraint.values)
    )


def _has_floats(node: Node) -> bool:
    return any(value.dtype is not None and value.dtype.kind == "f" for value in (*node.operands, *node.outputs))


def _float_model(nodes: list[Node], constraint: Constraint, dialect: Dialect) -> Violation:
    return Violation(
        constraint=constraint.name,
        node=None,
        op=None,
        ops=dict(Counter(dialect.op_name(node) or node.op for node in nodes).most_common()),
        message=f"This is a float model ({len(nodes)} nodes), and the target computes only in integers.",
        remedy="Quantize the model with its framework's converter. Shapewright does not quantize.",
    )
