"""Lets a target's rules fire only where they are needed, and no rule make the model worse for the target."""

from dataclasses import replace

from core.graph.dialect import Dialect
from core.graph.footprint import footprint
from core.graph.graph import Node
from core.graph.proposals import Declined, Proposal, Rewire
from core.passes.broadcast.apply_new_shapes import apply_new_shapes
from core.passes.catalog import expand
from core.passes.rule import Rule
from core.targets.checker import Fault, faults_of
from core.targets.profile import Target, Test

# What a new node gets wrong of these, the broadcast passes put right in their turn.
_MENDED_LATER = (
    Test.NUMPY_PLACEMENT,
    Test.EQUAL_RANKS,
    Test.CONSTANT_RANK,
    Test.EQUAL_SHAPES,
    Test.ONE_SIDED_BROADCAST,
)


def only_as_cure(rule: Rule, target: Target) -> Rule:
    cures = {constraint.name for constraint in target.constraints if rule.name in expand(constraint.cured_by)}
    narrowed = target.model_copy(update={"constraints": [c for c in target.constraints if c.name in cures]})
    guarded = never_worse(rule, target, must_help=True)

    def propose(node: Node, ops: Dialect) -> Proposal | None:
        # A stored mark cures the violation by itself, and must still be carried out.
        is_due = (rule.name == apply_new_shapes.name and node.new_shapes) or faults_of(node, narrowed, ops)
        return guarded.propose(node, ops) if is_due and guarded.propose else None

    return replace(rule, propose=propose)


def never_worse(rule: Rule, target: Target, must_help: bool = False) -> Rule:
    def propose(node: Node, ops: Dialect) -> Proposal | None:
        proposal = rule.propose(node, ops) if rule.propose else None
        if proposal is None or (isinstance(proposal, Rewire) and (proposal.broadcast or not proposal.inputs)):
            return proposal  # A mark adds no node, and a node that changes its rule cannot be judged beforehand.
        touched = footprint(proposal.at or node, proposal)
        before = [faults for gone in touched.gone if (faults := faults_of(gone, target, ops))]
        after = [(new, faults) for new in touched.new if (faults := _lasting(faults_of(new, target, ops), rule))]
        old_names = {constraint.name for faults in before for constraint, _ in faults}
        for new, faults in after:
            constraint = next((c for c, _ in faults if c.name not in old_names), None)
            helps = sum(len(faults) for _, faults in after) < sum(map(len, before))
            if constraint or len(after) > len(before) or (must_help and not helps):
                reason = (constraint or faults[0][0]).reason
                raise Declined(f"{target.name} would refuse the {ops.op_name(new)} in its place too. {reason}")
        return proposal

    return replace(rule, propose=propose)


def _lasting(faults: list[Fault], rule: Rule) -> list[Fault]:
    def is_mended(constraint_test: Test, cured_by: list[str]) -> bool:
        cures = expand(cured_by)
        return (constraint_test in _MENDED_LATER and bool(cures)) or "decompose-sub" in cures - {rule.name}

    return [
        (constraint, detail) for constraint, detail in faults if not is_mended(constraint.test, constraint.cured_by)
    ]
