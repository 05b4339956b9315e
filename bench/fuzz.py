"""Seeded mutations of small models in every format: `python -m bench.fuzz [COUNT [FIRST_SEED]]`.

Each must give a result or a clear refusal. A mutant runs in a process of its own, with the limits of a job.
"""

import json
import multiprocessing
import random
import re
import resource
import shutil
import sys
import traceback
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import TimeoutError as JobTimeoutError
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import onnx
from google.protobuf.message import Message
from pebble import ProcessExpired, ProcessPool

from bench import corpus
from core.base.errors import InputError
from core.base.files import ModelFiles
from core.options import parse_options
from core.pipeline import optimize

_NUMBERS = (0, 1, -1, 2, 3, 7, -2, 255, 2**31 - 1, -(2**31))
_JSON_VALUES: tuple[Any, ...] = (*_NUMBERS, None, True, 1.5, 1e308, "", "N", "sub", "pdpd", "Const", [], [[1]], [0], {})
_OPS = (
    "Add",
    "Sub",
    "Mul",
    "Reshape",
    "Conv",
    "Slice",
    "Concat",
    "If",
    "Gather",
    "Pad",
    "Transpose",
    "Expand",
    "Shape",
)
_OPTIONS: tuple[dict[str, Any], ...] = (
    {},
    {"passes": ["simplify", "normalize"]},
    {"target": "no-broadcast", "passes": ["decompose-sub"]},
    {"passes": ["lower-rank", "chain-variadic", "gather-to-slice", "broadcast-to-tile", "reshape-mean", "fold"]},
)
_MEMORY_BYTES = 3 << 30
_TIME_CAP_S = 60
FINE = ("result", "refusal", "results differ", "runtime crashed", "out of memory")
"""The last three fail that one job with a reason, and no model is served."""


@dataclass(frozen=True)
class Trial:
    seed: int
    source: Path
    outcome: str
    detail: str = ""


def seed_models(scratch: Path) -> list[list[Path]]:
    """By format."""
    onnx_cases = [
        path
        for name, path in corpus.models("onnx", scratch).items()
        if path.parent in (corpus.CASES, scratch) and "blowup" not in name
    ]
    return [onnx_cases, *(sorted(corpus.CASES.glob(f"*.{ending}")) for ending in ("tflite", "xml", "json"))]


def mutate(source: Path, chance: random.Random) -> bytes:
    data = source.read_bytes()
    if source.suffix == ".tflite" or chance.random() < 0.25:
        return _mutate_bytes(bytearray(data), chance)
    if source.suffix == ".onnx":
        model = onnx.ModelProto.FromString(data)
        for _ in range(chance.randint(1, 2)):
            _mutate_message(chance.choice(list(_messages(model))), chance)
        return model.SerializeToString()
    if source.suffix == ".json":
        document = json.loads(data)
        for _ in range(chance.randint(1, 2)):
            parent, key = chance.choice(list(_places(document)))
            parent[key] = chance.choice(_JSON_VALUES)
            if chance.random() < 0.2:
                del parent[key]
        return json.dumps(document).encode()
    tokens = list(re.finditer(rb'(?<=")[^"<>=]*(?="[ />])|(?<=>)\d+(?=<)|<edge [^>]*>|<dim>\d+</dim>', data))
    token = chance.choice(tokens)
    other = chance.choice([str(chance.choice(_NUMBERS)).encode(), chance.choice(tokens)[0], b""])
    return data[: token.start()] + other + data[token.end() :]


def _mutate_bytes(data: bytearray, chance: random.Random) -> bytes:
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(data))
        if chance.random() < 0.5:
            data[at] ^= 1 << chance.randrange(8)
        else:
            data[at & ~3 : (at & ~3) + 4] = chance.choice(_NUMBERS).to_bytes(4, "little", signed=True)
    return bytes(data[: chance.randrange(len(data))] if chance.random() < 0.05 else data)


def _messages(message: Message) -> Iterator[Message]:
    yield message
    for field, value in message.ListFields():
        for child in (value if field.is_repeated else [value]) if field.message_type else ():
            yield from _messages(child)


def _mutate_message(message: Message, chance: random.Random) -> None:
    if not (fields := message.ListFields()):
        return
    field, value = chance.choice(fields)
    sample = value[0] if field.is_repeated else value
    names = _OPS if field.name == "op_type" else ("", "x", "y", "c", "t", "a", "axis")
    other = chance.choice(names) if isinstance(sample, str) else chance.choice(_NUMBERS)
    if field.is_repeated and field.message_type is None and not isinstance(sample, bytes) and chance.random() < 0.7:
        value[chance.randrange(len(value))] = other
    elif field.is_repeated and chance.random() < 0.5:
        value.append(sample)
    elif field.is_repeated:
        del value[chance.randrange(len(value))]
    elif isinstance(value, int | float | str) and not field.enum_type:
        setattr(message, field.name, other)
    else:
        message.ClearField(field.name)


def _places(item: Any) -> Iterator[tuple[Any, Any]]:
    for key in item if isinstance(item, dict) else range(len(item)) if isinstance(item, list) else ():
        yield item, key
        yield from _places(item[key])


def _limit_memory() -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))


def attempt(seed: int, source: Path, folder: Path) -> Trial:
    """Leaves the file `stage` in the folder, which tells where a process that died was."""
    chance = random.Random(seed)
    (out := folder / "out").mkdir(parents=True)
    (path := folder / source.name).write_bytes(mutate(source, chance))
    if source.with_suffix(".bin").exists():
        shutil.copy(source.with_suffix(".bin"), folder)
    options = parse_options({**chance.choice(_OPTIONS), "verify": {"runs": 1}})

    def note(stage: str, fraction: float) -> None:
        (folder / "stage").write_text(stage)

    try:
        failure = optimize(ModelFiles(path, path.name), options, out, progress=note).failure
    except InputError:
        return Trial(seed, source, "refusal")
    except MemoryError:
        return Trial(seed, source, "out of memory")
    except Exception:
        return Trial(seed, source, "our fault", traceback.format_exc(limit=-2))
    return Trial(seed, source, "results differ", failure.detail) if failure else Trial(seed, source, "result")


def fuzz(seeds: range, workers: int = 2) -> Iterator[Trial]:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["core.preload", "bench.fuzz"])
    with TemporaryDirectory() as scratch, ProcessPool(workers, initializer=_limit_memory, context=context) as pool:
        formats = seed_models(Path(scratch))
        plans = [(seed, random.Random(seed).choice(formats[seed % 4]), Path(scratch) / str(seed)) for seed in seeds]
        futures = [pool.schedule(attempt, list(plan), timeout=_TIME_CAP_S) for plan in plans]
        for (seed, source, folder), future in zip(plans, futures, strict=True):
            try:
                yield future.result()
            except ProcessExpired as crash:
                stage = (folder / "stage").read_text()
                yield Trial(
                    seed,
                    source,
                    "runtime crashed" if stage in ("verify", "passes") else "our fault",
                    f"{crash.exitcode} in {stage}",
                )
            except JobTimeoutError:
                yield Trial(seed, source, "hung")
            shutil.rmtree(folder, ignore_errors=True)


def main(count: int = 10_000, first: int = 0) -> None:
    outcomes: Counter[str] = Counter()
    for trial in fuzz(range(first, first + count)):
        outcomes[trial.outcome] += 1
        if trial.outcome not in FINE[:2]:
            print(f"Seed {trial.seed}, {trial.source.name}: {trial.outcome}. {trial.detail}", flush=True)
    print(dict(outcomes))
    sys.exit(any(outcome not in FINE for outcome in outcomes))


if __name__ == "__main__":
    from bench import fuzz as importable  # Its functions must be found by name in the other processes.

    importable.main(*map(int, sys.argv[1:]))
