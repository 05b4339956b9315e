"""Runs the original, and puts its results on disk so that only one model is in memory at a time."""

import pickle
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from core.graph.graph import Graph
from core.graph.model import Feeds, Model, RunError, Session, Setup
from core.graph.shapes import show
from core.options import VerifyOptions
from core.verify.compare import says_something
from core.verify.inputs import Recipe, Values, make_inputs, recipes, shapes_for, too_large

_SPARE_DRAWS = 5


class Inconclusive(Exception):  # noqa: N818 - a verdict, not an error
    """The message says why, and what to supply."""


@dataclass(frozen=True)
class Baseline:
    entry: str
    runtime: str
    outputs: Sequence[str]
    watched: Sequence[str]
    files: Sequence[Path]

    def runs(self) -> Iterator[tuple[Feeds, dict[str, Any]]]:
        for path in self.files:
            with path.open("rb") as file:
                yield pickle.load(file)  # Written by `_store` in this very run.


def brief(error: Exception) -> str:
    """A runtime's message on one line, of a length that a report can bear."""
    text = " ".join(str(error).split()).rstrip(".")
    return text if len(text) <= 400 else f"{text[:100]} ... {text[-300:]}"


def record_baseline(
    model: Model,
    entry: Graph,
    outputs: Sequence[str],
    watch: Sequence[str],
    samples: Mapping[str, Feeds],
    options: VerifyOptions,
    scratch: Path,
) -> Baseline:
    if huge := too_large(value for graph in entry.with_bodies() for value in graph.values()):
        raise Inconclusive(f"{huge.name!r} is {show(huge.shape)}, and a run's tensors are limited to 4 GiB each.")
    refusals = []
    inner_outputs = [name for name in outputs if all(value.name != name for value in entry.outputs)]
    for runtime in model.runtimes():
        if not model.shows_inner_tensors(runtime):
            if inner_outputs:
                continue
            watch = []
        try:
            session = model.open(entry, Setup(runtime, options.seed, [*watch, *inner_outputs]))
        except RunError as error:
            refusals.append(f"{runtime} cannot load the original: {brief(error)}.")
            continue
        runs = _sampled(session, samples) if samples else _generated(session, model, entry, outputs, options)
        try:
            files, informative = [], False
            for feeds, results in runs:
                informative |= _informative(results, outputs)
                files.append(_store(scratch, (feeds, results)))
        except Inconclusive as inconclusive:
            if not refusals:
                raise
            raise Inconclusive(refusals[0]) from inconclusive  # The preferred runtime's reason is the useful one.
        if not informative:
            raise Inconclusive("The original's outputs are empty or NaN on the samples. Supply other `samples`.")
        return Baseline(entry.name, runtime, outputs, watch, files)
    raise Inconclusive(refusals[0] if refusals else model.why_no_runtime())


def _store(scratch: Path, run: object) -> Path:
    with NamedTemporaryFile(dir=scratch, delete=False) as file:
        pickle.dump(run, file, protocol=pickle.HIGHEST_PROTOCOL)
    return Path(file.name)


def _informative(results: dict[str, Any], outputs: Sequence[str]) -> bool:
    return any(says_something(results[name]) for name in outputs)


def _sampled(session: Session, samples: Mapping[str, Feeds]) -> Iterator[tuple[Feeds, dict[str, Any]]]:
    for name, feeds in samples.items():
        try:
            yield feeds, session.run(feeds)
        except RunError as error:
            raise Inconclusive(f"The original fails on {name}: {brief(error)}. Supply other `samples`.") from error


def _generated(
    session: Session, model: Model, entry: Graph, outputs: Sequence[str], options: VerifyOptions
) -> Iterator[tuple[Feeds, dict[str, Any]]]:
    optional = model.optional_inputs(entry)
    inputs = [value for value in entry.inputs if value.name not in optional]
    has_integers = any(value.dtype is not None and value.dtype.kind in "iub" for value in inputs)
    useful = [r for r in recipes() if has_integers or r.values in (Values.SIGNED, Values.POSITIVE)]
    # Recipes that give the same shapes and values, as all do for a static model, are tried once.
    distinct: dict[object, Recipe] = {}
    for recipe in useful:
        distinct.setdefault((recipe.values, *shapes_for(inputs, recipe)), recipe)
    candidates = list(distinct.values())
    first_failure, done = "", 0
    for draw in range(options.runs + _SPARE_DRAWS):
        for recipe in list(candidates):
            if recipe not in candidates:
                continue
            try:
                feeds = make_inputs(inputs, model.input_hint, recipe, options.seed, draw)
                results = session.run(feeds)
            except RunError as error:
                first_failure = first_failure or brief(error)
                if not done:
                    candidates.remove(recipe)
                continue
            # Sizes that run are kept, since another guess may ask for far more time.
            candidates = [other for other in candidates if shapes_for(inputs, other) == shapes_for(inputs, recipe)]
            if _informative(results, outputs):
                yield feeds, results
                done += 1
                break
        if done == options.runs:
            return
    if not done:
        why = "its outputs are empty or NaN on each" if candidates else f"it fails on each: {first_failure}"
        raise Inconclusive(f"No made-up input suits the original ({why}). Supply `samples`.")
