"""Shows a compiler a model's files, or some of its nodes as a model of their own, with the inputs to run it on."""

import hashlib
import pickle
import shutil
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from tempfile import mkdtemp

from core.backends.answer import Answer, DeviceError
from core.backends.client import Arrays, Client, DeviceRuns, Question
from core.base.errors import InvalidModelError
from core.base.files import digest_of
from core.checks.device_results import errors
from core.checks.device_results.expected import Expected, ExpectedRuns
from core.checks.written import Written
from core.engine.jumps import jumps_among
from core.graph.graph import Node
from core.graph.model import Model, RunError
from core.graph.pieces import nodes_after, piece_of, weight_makers

_MOST_JUMPS_IN_A_ROW = 3
_AN_OVERFLOW = 0.1
"""The least relative error that counts on large inputs."""


class Questions:
    def __init__(
        self, client: Client, expected: ExpectedRuns, tolerance: float, scratch: Path, tell: Callable[[str], None]
    ) -> None:
        self.backend, self.seconds, self.expected = client.backend, client.seconds, expected
        self._client, self._tolerance, self._scratch, self._tell = client, tolerance, scratch, tell
        self.asked = 0
        """Cached answers count too, so that a search goes the same way with and without them."""
        self.deadline: float | None = None
        """From then on, waiting for an answer raises `TimeoutError`."""

    def answer(self, question: Question) -> Answer:
        return question.answer(self.deadline)

    def begin_file(self, written: Written, doing: str, runs_if_split: bool = True) -> Question:
        self._count(doing)
        if written.failure:
            return Question(lambda deadline: Answer(error=f"it cannot be written: {written.failure}"))
        model, paths = written.source, written.paths
        path = paths[0].with_name(f".{paths[0].name[:100]}.{model.format}")
        if not path.is_symlink():
            path.symlink_to(paths[0].name)  # Compilers go by a file's ending.
        expected = self.expected.of_model if self.backend.runs_on else []
        names = {(g.name, v.name): model.name_in_file(v) for g in model.entries() for v in (*g.inputs, *g.outputs)}
        large = self.expected.on_large_inputs(model) if expected else []
        runs = self._runs(model, model.main.ordered(), expected, names, runs_if_split, _MOST_JUMPS_IN_A_ROW, large)
        return self._client.begin(path, model.digests(paths), runs)

    def begin_piece(
        self,
        model: Model,
        nodes: Collection[Node],
        doing: str,
        run: int | None = None,
        seconds: float | None = None,
        jumps_left: int = 0,
    ) -> Question | None:
        """None if the nodes cannot stand alone. With `run`, the piece also runs on its values of that run."""
        piece, folder = piece_of(nodes), Path(mkdtemp(dir=self._scratch))
        try:
            model.write_fragment(piece, path := folder / f"model.{model.format}")
        except (RunError, InvalidModelError):
            shutil.rmtree(folder)
            return None
        self._count(doing)
        expected = self.expected.of_piece(model, piece, run) if run is not None and self.backend.runs_on else None
        runs = self._runs(model, piece.nodes, [expected], {}, True, jumps_left) if expected else None
        question = self._client.begin(path, list(map(digest_of, sorted(folder.iterdir()))), runs, seconds)
        question.afterwards(lambda: shutil.rmtree(folder))
        return question

    def about_piece(
        self, model: Model, nodes: Collection[Node], doing: str, run: int | None = None, seconds: float | None = None
    ) -> Answer | None:
        question = self.begin_piece(model, nodes, doing, run, seconds)
        return self.answer(question) if question else None

    def _count(self, doing: str) -> None:
        self.asked += 1
        self._tell(f"{doing} (compile {self.asked})")

    def _runs(
        self,
        model: Model,
        nodes: Sequence[Node],
        expected: Sequence[Expected],
        names: dict[tuple[str, str], str],
        if_split: bool,
        jumps_left: int,
        large: Sequence[Expected] = (),
    ) -> DeviceRuns | None:
        """`names` are the tensors' names in the file, where those differ."""
        if not expected:
            return None
        behind = nodes_after(nodes, jumps_among(nodes, model.dialect))
        after_a_jump = {value.name for node in behind for value in node.outputs}.difference(expected[0].kinds.labels)
        every_run = [*expected, *large]

        def judge(outputs: list[Arrays]) -> DeviceError | None:
            actual = [
                {value.name: given.get(names.get((run.graph, value.name), value.name)) for value in run.outputs}
                for run, given in zip(every_run, outputs, strict=True)
            ]
            found = list(errors.output_errors(expected, actual[: len(expected)], self._tolerance))
            if unsure := [error for error in found if error.is_too_far and error.output in after_a_jump]:
                found = [error for error in found if error.output not in after_a_jump]
                found += self._around_jumps(model, nodes, behind, unsure[0].run, jumps_left) if jumps_left else []
            worst = max(found, key=lambda error: (error.is_too_far, error.relative_error), default=None)
            if worst and not worst.is_too_far:
                on_large = errors.output_errors(large, actual[len(expected) :], max(self._tolerance, _AN_OVERFLOW))
                is_wrong = any(error.is_too_far and error.output not in after_a_jump for error in on_large)
                return worst.model_copy(update={"is_wrong_on_large_inputs": is_wrong})
            return worst

        inputs = [{names.get((run.graph, name), name): array for name, array in run.feeds.items()} for run in every_run]
        identity = hashlib.sha256(digest_of(Path(errors.__file__)) + repr(self._tolerance).encode())
        for arrays in (arrays for run in every_run for arrays in (run.feeds, run.results)):
            for name, array in arrays.items():
                identity.update(name.encode() + (array.tobytes() if hasattr(array, "tobytes") else pickle.dumps(array)))
        return DeviceRuns(inputs, judge, identity.digest(), if_split)

    def _around_jumps(
        self, model: Model, nodes: Sequence[Node], behind: set[Node], run: int, jumps_left: int
    ) -> list[DeviceError]:
        """A near tie before a top-k or a threshold changes all that follows, and is no fault. So the two sides run
        apart, and the second gets the CPU's choices."""
        makers = weight_makers(nodes)
        sides = ([n for n in nodes if (n in behind) == is_second and n not in makers] for is_second in (False, True))
        doing = "running both sides of a top-k or a threshold"
        questions = [self.begin_piece(model, side, doing, run, jumps_left=jumps_left - 1) for side in sides]
        answers = [question.answer() for question in questions if question]
        return [answer.results for answer in answers if answer.results]
