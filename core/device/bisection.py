"""Finds the few nodes on which a compiler crashes, hangs, fails or miscomputes, where it names none."""

import re
import time
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from core.compilers.answer import Answer
from core.device.pieces import Questions, ancestors, weight_makers
from core.graph.graph import Node
from core.graph.model import Model

_PATTERN_LENGTHS = (1, 2, 4, 8, 16)
_MOST_NODES_NAMED = 8
_MOST_FAULTS = 3
_SHARE_OF_TIME_FOR_A_PIECE_THAT_MAY_HANG = 0.1


@dataclass(frozen=True)
class Culprits:
    nodes: Sequence[Node]
    answer: Answer
    """What the compiler says of them."""
    fail_alone: bool
    """Otherwise this is the one node at which the fault first shows, and it needs what comes before it."""


class _OutOfTime(Exception):  # noqa: N818 - a signal, not an error
    pass


class Bisection:
    """Shortens the model from its end while the fault stays, and then from its start."""

    def __init__(self, model: Model, answer: Answer, questions: Questions) -> None:
        self._model, self._fault, self._questions = model, answer, questions
        self._deadline = time.monotonic() + 2 * questions.seconds
        self._answers: dict[tuple[Node, ...], Answer | None] = {}

    def culprits(self) -> Iterator[Culprits]:
        """None at all if the fault is the whole file's, or if the time runs out."""
        ordered = self._model.main.ordered()
        makers = weight_makers(ordered)
        rest = [node for node in ordered if node not in makers] or ordered
        try:
            # Past the first miscomputed node, every result is off.
            for _ in range(1 if self._fault.is_wrong else _MOST_FAULTS):
                if not (rest and self._fails(rest)):
                    return
                end = self._shortest_failing_prefix(rest)
                if end == 1 and len(rest) > 1 and not self._fault.is_wrong and self._fails_anywhere(rest):
                    return
                yield self._narrowed(rest[:end])
                rest = rest[end:]
        except _OutOfTime:
            return

    def _shortest_failing_prefix(self, nodes: Sequence[Node]) -> int:
        return bisect_left(range(len(nodes)), True, lo=1, key=lambda count: self._fails(nodes[:count]))

    def _fails_anywhere(self, nodes: Sequence[Node]) -> bool:
        """The first node is also blamed for a fault of the whole file, such as an opset. Then any other fails too."""
        other = next((node for node in reversed(nodes) if node.op != nodes[0].op), None)
        return other is not None and self._fails([other])

    def _narrowed(self, prefix: Sequence[Node]) -> Culprits:
        last = prefix[-1]
        feeding = ancestors([last], set(prefix))
        nodes = [node for node in prefix if node in feeding or node is last]
        nodes = nodes if self._fails(nodes) else list(prefix)
        count = next((count for count in _PATTERN_LENGTHS if self._fails(nodes[-count:])), None)
        if count is not None:
            nodes = nodes[-count:]
            for node in nodes[:-1]:
                fewer = [other for other in nodes if other is not node]
                nodes = fewer if self._fails(fewer) else nodes
        if count is None or len(nodes) > _MOST_NODES_NAMED:
            return Culprits([last], self._answer(prefix) or self._fault, fail_alone=False)
        return Culprits(nodes, self._answer(nodes) or self._fault, fail_alone=True)

    def _fails(self, nodes: Sequence[Node]) -> bool:
        """In the same way as the whole model: a piece may also fail just because it was cut out."""
        answer = self._answer(nodes)
        return answer is not None and _kind_of_fault(answer) == _kind_of_fault(self._fault)

    def _answer(self, nodes: Sequence[Node]) -> Answer | None:
        if tuple(nodes) not in self._answers:
            if time.monotonic() > self._deadline:
                raise _OutOfTime
            seconds = self._questions.seconds * (_SHARE_OF_TIME_FOR_A_PIECE_THAT_MAY_HANG if self._fault.hung else 1)
            self._answers[tuple(nodes)] = self._questions.about_nodes(self._model, nodes, seconds)
        return self._answers[tuple(nodes)]


def _kind_of_fault(answer: Answer) -> tuple[object, ...]:
    # Names and numbers differ from piece to piece, and an error's first words do not.
    words = re.findall(r"[A-Za-z]+", re.sub(r"'.*?'|`.*?`|\(.*?\)|\[.*?\]", "", answer.error or ""))[:4]
    return answer.crashed, answer.hung, answer.is_wrong, words
