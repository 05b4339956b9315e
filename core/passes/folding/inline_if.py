from core.graph.contents import ints_in
from core.graph.dialect import Dialect
from core.graph.graph import Node
from core.graph.proposals import Replace
from core.passes.matching import is_op
from core.passes.rule import rule


@rule("inline-if", "An If whose condition is known becomes the branch that it takes.", ("onnx",), refines_shapes=True)
def inline_if(node: Node, ops: Dialect) -> Replace | None:
    condition = ints_in(node.input(0)) if is_op(node, "If") else None
    if not condition:
        return None
    branch = ops.branch(node, bool(condition[0]))
    # A branch may give a constant, an outer value or one value twice, and none of those can take the If's names.
    results = [ops.op("Identity", [value], f"{node.name}/result") for value in branch.outputs]
    return Replace(results, f"Its condition is always {str(bool(condition[0])).lower()}", inlines=branch)
