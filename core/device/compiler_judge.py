"""The vendor's compiler as the judge. The profile only helps to explain what it says."""

from collections.abc import Callable, Collection, Iterator, Sequence

from core.compilers.answer import TOLERANCE, Answer, Refusal
from core.device.bisection import Bisection, Culprits
from core.device.judge import Assessment
from core.device.pieces import Questions
from core.device.tying import tie
from core.graph.graph import Node
from core.graph.model import Model
from core.report.model import DeviceState, Violation
from core.targets.checker import COMPILER, breaches_that_matter, file_violations, node_violations, offenders
from core.targets.pinning import pinning_remedy
from core.targets.profile import Target


class CompilerJudge:
    def __init__(self, target: Target, title: str, questions: Questions) -> None:
        self.title = title
        self._target, self._questions = target, questions
        self._located: tuple[Model | None, Answer | None, list[Culprits]] = None, None, []

    def ask(self, model: Model, meanwhile: Callable[[], object] | None = None) -> Answer:
        return self._questions.about_model(model, meanwhile)

    def ask_about(self, model: Model, nodes: Collection[Node]) -> Answer | None:
        """About those of the nodes that are still in their graph, cut out. None if they cannot stand alone."""
        graph, wanted = next((node.graph for node in nodes if node.graph), None), set(nodes)
        if graph is None:
            return None
        return self._questions.about_nodes(model, [node for node in graph.ordered() if node in wanted])

    @property
    def questions_asked(self) -> int:
        return self._questions.asked

    def takes_whole(self, model: Model) -> bool:
        return self.ask(model).status == "whole"

    def assess(self, model: Model) -> Assessment:
        return self.explain(model, self.ask(model))

    def explain(self, model: Model, answer: Answer) -> Assessment:
        violations: list[Violation] = []
        refused_nodes = 0
        if answer.refusals:
            violations, refused_nodes = self._refusals(model, answer)
        elif answer.status != "whole":
            violations = self._failure(model, answer)
            refused_nodes = len({(violation.graph, violation.node) for violation in violations if violation.node})
        for violation in violations:
            violation.effect = "stops" if answer.error else "wrong" if answer.is_wrong else "cpu"
        state = DeviceState(
            status=answer.status,
            partitions=answer.partitions,
            refused_nodes=refused_nodes,
            cycles=answer.cycles,
            memory_bytes=answer.memory_bytes,
            relative_error=answer.relative_error,
        )
        return Assessment(state, violations, tuple(self._warnings(answer)))

    def culprits(self, model: Model, answer: Answer) -> list[Culprits]:
        """Of a failure or a wrong result. The search is slow, so the last one is kept."""
        if self._located[0] is not model or self._located[1] is not answer:
            self._located = model, answer, list(Bisection(model, answer, self._questions).culprits())
        return self._located[2]

    def nodes_at_fault(self, model: Model, answer: Answer) -> list[Sequence[Node]]:
        """Each refused node by itself, or each few on which the compiler fails."""
        if answer.refusals:
            return [[node] for node in tie(model, answer.refusals, self._questions)[0]]
        if not (answer.error or answer.is_wrong) or (answer.error and file_violations(model, self._target)):
            return []
        return [culprits.nodes for culprits in self.culprits(model, answer)]

    def _refusals(self, model: Model, answer: Answer) -> tuple[list[Violation], int]:
        tied, untied = tie(model, answer.refusals, self._questions)
        faults = {node: breaches_that_matter(node, self._target, model.dialect) for node in tied}
        remarks = {node: self._refused(refusal, node) for node, refusal in tied.items()}
        made_by_compiler = [
            Violation(
                constraint=COMPILER,
                node=None,
                op=refusal.op,
                message=self._refused(refusal, None),
                remedy=pinning_remedy(model),
            )
            for refusal in untied
        ]
        return node_violations(model, self._target, faults, remarks) + made_by_compiler, len(tied) + len(untied)

    def _refused(self, refusal: Refusal, node: Node | None) -> str:
        is_same_op = node is not None and refusal.op.endswith(node.op)
        what = "it" if is_same_op else f"the {refusal.op} that it makes of it" if node else f"a {refusal.op}"
        return _sentence(f"{self.title} refuses {what}", refusal.reason)

    def _failure(self, model: Model, answer: Answer) -> list[Violation]:
        """The compiler has named no node."""
        words = self._failed(answer, "the model")
        if answer.error and (unreadable := file_violations(model, self._target)):
            return [found.model_copy(update={"message": f"{found.message} {words}"}) for found in unreadable]
        located = self.culprits(model, answer) if answer.error or answer.is_wrong else []
        remarks = {node: self._blame(culprits, node) for culprits in located for node in culprits.nodes}
        if not remarks:
            return [Violation(constraint=COMPILER, node=None, op=None, message=words, remedy=pinning_remedy(model))]
        faults = {node: breaches_that_matter(node, self._target, model.dialect) for node in remarks}
        # The compiler stops at its first faults. Where the profile explains those, it knows the others of their kind.
        explaining = {constraint.name for of_node in faults.values() for constraint, _ in of_node}
        for node, forecast in offenders(model, self._target).items():
            if node not in faults and (alike := [fault for fault in forecast if fault[0].name in explaining]):
                faults[node] = alike
        return node_violations(model, self._target, faults, remarks)

    def _blame(self, culprits: Culprits, node: Node) -> str:
        if not culprits.fail_alone:
            return self._failed(culprits.answer, "the model from this node on")
        # Each of the others has a violation of its own, which gives its name.
        others = ", ".join(other.op for other in culprits.nodes if other is not node)
        return self._failed(culprits.answer, f"it together with {others}" if others else "it")

    def _failed(self, answer: Answer, what: str) -> str:
        if answer.is_wrong:
            return f"{self.title} compiles {what}, and its results are {answer.relative_error:.1%} off the CPU's."
        if not answer.error:
            return f"{self.title} cuts {what} into {answer.partitions} partitions."
        verb = "hangs" if answer.hung else "crashes" if answer.crashed else "fails"
        return _sentence(f"{self.title} {verb} on {what}", answer.error)

    def _warnings(self, answer: Answer) -> Iterator[str]:
        if answer.status == "whole" and (answer.full_range_error or 0) > TOLERANCE:
            yield (
                f"When the quantized inputs take random values of their whole range, the results of {self.title} are "
                f"{answer.full_range_error:.1%} off the CPU's. Give `samples` to have it judged on real inputs."
            )


def _sentence(ours: str, theirs: str) -> str:
    return f"{ours}: {theirs.strip().rstrip('.!')}." if theirs.strip() else f"{ours}."
