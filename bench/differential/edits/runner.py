"""Puts a seed's model and edit through the product, with its default verification."""

import traceback
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from random import Random

from bench.differential.compare import Expectation, expectations
from bench.differential.edits.oracles import EDITS, Edit, Original, Tensors
from bench.differential.runner import (
    CAUGHT,
    INVALID,
    MISSED,
    RAISED,
    REFUSED,
    RIGHT,
    Trial,
    rewritten,
    subject_for,
    try_cases,
)
from bench.differential.subject import CannotRunError, Case, Subject
from core.base.errors import InvalidOptionsError


def fuzz_edits(format_name: str, seeds: Iterable[int]) -> Iterator[Trial]:
    cases = ((f"seed {seed}", edit_case(format_name, seed)) for seed in seeds)
    return try_cases(format_name, cases, verify=True, attempt=_try_edit)


def edit_case(format_name: str, seed: int) -> Case:
    """Every other model is made of ops that work along an axis, which may be the batch's."""
    subject = subject_for(format_name)
    case = subject.generate(seed) if seed % 2 else subject.generate_along_axes(seed)
    model = subject.with_plain_names(case.model)
    feeds = [dict(zip(subject.ends(model).inputs, given.values(), strict=True)) for given in case.feeds]
    return replace(case, model=model, feeds=feeds)


def drawn_edit(subject: Subject, name: str, case: Case) -> Edit | None:
    """None if the original does not run."""
    chance = Random(name)
    with suppress(CannotRunError):
        filled = [feeds for feeds in case.feeds if all(array.size for array in feeds.values())]
        if running := expectations(subject.load(case.model), filled):
            return chance.choice(EDITS)(Original(subject, case.model, chance.choice(running).feeds), chance)
    return None


def _try_edit(format_name: str, name: str, case: Case, verify: bool) -> Trial:
    subject = subject_for(format_name)
    if (edit := drawn_edit(subject, name, case)) is None:
        return Trial(name, INVALID)
    try:
        model, report = rewritten(replace(case, options=edit.options | {"passes": []}), format_name, verify)
    except InvalidOptionsError as error:
        return Trial(name, REFUSED, str(error))
    except Exception:
        return Trial(name, RAISED, f"{edit.options}: {traceback.format_exc(limit=-3)}")
    verdict = report.verification.verdict
    if verdict == "different":
        return Trial(name, CAUGHT, f"{edit.options}: {report.verification.reason}", verdict=verdict)
    try:
        expected = edit.expected(report)
    except CannotRunError:
        return Trial(name, INVALID)
    except ValueError as error:
        return Trial(name, MISSED, f"{edit.options}: the batch cannot be where the report says: {error}")
    fault = _fault_in(model, expected, subject, case)
    fired = frozenset(edit.options)
    return Trial(name, MISSED if fault else RIGHT, f"{edit.options}: {fault}" if fault else "", fired, verdict)


def _fault_in(model: bytes, expected: Tensors, subject: Subject, case: Case) -> str | None:
    if (fault := subject.why_invalid(model)) and not subject.why_invalid(case.model):
        return f"the format's checker refuses it: {fault}"
    ends = subject.ends(model)
    if unknown := {*ends.inputs, *ends.outputs} - expected.keys():
        return f"it has the unexpected inputs or outputs {sorted(unknown)}"
    try:
        run = subject.load(model)
    except CannotRunError as error:
        return f"it does not load: {error}"
    feeds, outputs = {name: expected[name] for name in ends.inputs}, [expected[name] for name in ends.outputs]
    # A runtime adds up a larger batch in another order.
    return Expectation(run, feeds, outputs).why_not_met(run, is_exact=False, steps=case.steps)
