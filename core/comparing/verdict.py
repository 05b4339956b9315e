"""Compares two models, signature by signature, and gives the verdict."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from core.base.limits import Limits
from core.checks.equivalence.inconclusive import Inconclusive, brief
from core.checks.equivalence.samples import read_samples
from core.comparing.inputs import SharedInputs
from core.comparing.layers import largest_jumps
from core.comparing.nodes import note_node_differences
from core.comparing.pairing import Side, paired_signatures
from core.comparing.tensors import TensorComparer
from core.graph.graph import Graph, Node
from core.graph.model import Feeds, Model, RunError
from core.graph.roles import Role
from core.options import VerifyOptions
from core.report.comparison import Comparison, NodeDifference


class ModelComparer:
    def __init__(self, first: Model, second: Model, options: VerifyOptions, found: Comparison) -> None:
        """It fills in `found`."""
        self._first, self._second, self._options, self._found = first, second, options, found
        self._differences: list[str] = []
        self._doubts: list[str] = []
        self._forced: set[Node] = set()

    def run(self, sample_files: Mapping[str, Path], limits: Limits, scratch: Path) -> None:
        note_node_differences(self._first, self._second, self._found)
        runnable = list(self._signatures_that_fit())
        samples = read_samples(sample_files, self._first, limits)
        for ours, theirs, inputs in runnable:
            comparer = TensorComparer(ours, theirs, inputs, self._options)
            self._compare(ours, comparer, samples.get(ours.entry.name, {}), scratch)
        self._conclude()

    def _signatures_that_fit(self) -> Iterator[tuple[Side, Side, SharedInputs]]:
        first, second, pairs = self._first, self._second, paired_signatures(self._first, self._second)
        for entry in (entry for entry in second.entries() if entry not in pairs.values()):
            self._found.warnings.append(f"Only the second model has the signature {second.signature_name(entry)!r}.")
        for entry in first.entries():
            if entry not in pairs:
                self._differences.append(f"The second model lacks the signature {first.signature_name(entry)!r}.")
                continue
            ours, theirs = Side(first, entry), Side(second, pairs[entry])
            inputs = SharedInputs(ours, theirs)
            if reason := inputs.why_unlike():
                self._differences.append(self._label(entry) + reason)
            else:
                self._found.warnings += [self._label(entry) + warning for warning in inputs.fix_sizes()]
                yield ours, theirs, inputs

    def _compare(self, side: Side, comparer: TensorComparer, samples: Mapping[str, Feeds], scratch: Path) -> None:
        found, label = self._found, self._label(side.entry)
        self._differences += [f"{label}The second model lacks the output {n!r}." for n in comparer.lost_outputs[:1]]
        try:
            comparer.run(samples, scratch)
        except Inconclusive as inconclusive:
            self._doubts.append(f"{label}{inconclusive.cause} {inconclusive.next_step}")
            return
        except RunError as error:
            self._differences.append(f"{label}The first model runs, and the second does not: {brief(error)}.")
        places = {value: place for place, value in enumerate(side.computed())}
        for value in sorted(comparer.measured, key=lambda value: places.get(value, -1)):
            comparer.measured[value].name = label + value.name
            found.tensors.append(comparer.measured[value])
        found.jumps += largest_jumps(side, comparer.measured)
        found.unpaired_tensors += len(places.keys() - comparer.measured.keys())
        found.runtime = comparer.runtime
        found.runs += comparer.runs
        found.edge_runs += comparer.edge_runs
        self._forced |= comparer.forced

    def _label(self, entry: Graph) -> str:
        return f"{self._first.signature_name(entry)}: " if len(self._first.entries()) > 1 else ""

    def _conclude(self) -> None:
        found = self._found
        if wrong := [pair for pair in found.tensors if not pair.agrees]:
            found.first_wrong = wrong[0].name
            outputs = "Outputs are among them." if any(p.is_output for p in wrong) else "The outputs are within it."
            self._differences.append(
                f"{len(wrong):,} of the {len(found.tensors):,} tensors are beyond the tolerance. {outputs}"
            )
        if node := self._untested_difference():
            self._doubts.append(f"{node.op} {node.name!r} differs, in a branch that the runs may not have taken.")
        if self._differences:
            found.verdict, found.reason = "different", " ".join(self._differences)
        elif self._doubts:
            found.verdict, found.reason = "inconclusive", " ".join(self._doubts)
        else:
            found.verdict = "close" if any(pair.max_abs_error for pair in found.tensors) else "identical"

    def _untested_difference(self) -> NodeDifference | None:
        found = self._found
        untested = {name for model in (self._first, self._second) for name in _unforced_branches(model, self._forced)}
        return next((node for node in (*found.changed, *found.removed, *found.added) if node.graph in untested), None)


def _unforced_branches(model: Model, forced: Collection[Node]) -> set[str]:
    """The names of the graphs that run only if such a branch is taken."""
    pending = [node for node in model.nodes() if model.dialect.has_role(node, Role.IF) and node not in forced]
    graphs: set[Graph] = set()
    while pending:
        called = set(model.dialect.callees(pending.pop())) - graphs
        graphs |= called
        pending += [node for graph in called for node in graph.nodes]
    return {graph.name for graph in graphs}
