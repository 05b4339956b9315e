"""Says which violations a rewrite has cured, and by which passes."""

from collections import defaultdict
from collections.abc import Sequence

from core.change import Change
from core.device.judge import Assessment
from core.passes.steps import CUT_AT, PIN_SHAPES

_Place = tuple[str | None, str | None]


def name_the_cures(before: Assessment, after: Assessment, changes: Sequence[Change]) -> None:
    """Cured means that the node is gone or accepted, and that nothing made in its place is refused."""
    changes = [change for change in changes if change.pass_name not in (CUT_AT, PIN_SHAPES)]
    refused = {(violation.graph, violation.node) for violation in after.violations}
    touching: dict[_Place, dict[str, None]] = defaultdict(dict)
    for change in changes:
        for name in (*change.removed, *change.modified):
            touching[change.graph, name][change.pass_name] = None
    # Backwards, so that a node is charged with all that was made of it, over any number of changes.
    for change in reversed(changes):
        if any((change.graph, name) in refused for name in (change.node, *change.added)):
            refused |= {(change.graph, name) for name in (change.node, *change.removed)}
    # A compiler that fails has said nothing of the nodes that it did not get to.
    is_silent = after.state.status == "crashed" or (after.state.status == "refused" and (None, None) in refused)
    for violation in before.violations:
        place = violation.graph, violation.node
        if place in refused or (after.violations and violation.node is None) or (is_silent and place not in touching):
            continue
        # With no change at the node, it is the changes around it that have helped.
        violation.cured_by = list(touching.get(place) or dict.fromkeys(change.pass_name for change in changes))
        if violation.cured_by and not violation.remedy:
            violation.remedy = f"`optimize` with this `target` cures it, by {' and '.join(violation.cured_by)}."
