"""What a compiler says of a model, asked only once."""

import hashlib
import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path

from bench.asking import ask
from core.backends.client import Client

CACHE = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache")).expanduser() / "shapewright" / "sweep"


@dataclass(frozen=True)
class Verdict:
    status: str
    words: list[str]
    """The compiler's refusals, or its error."""

    @property
    def is_whole(self) -> bool:
        return self.status == "whole"


class Verdicts:
    def __init__(self, compiler: Client, chip: str, cache: Path) -> None:
        self._compiler = compiler
        self._folder = cache / chip / compiler.version
        self._folder.mkdir(parents=True, exist_ok=True)

    def on(self, model: Path) -> Verdict:
        entry = self._folder / f"{hashlib.sha256(model.read_bytes()).hexdigest()}.json"
        if not entry.exists():
            answer = ask(self._compiler, model)
            words = [f"{refusal.op}: {refusal.reason}" for refusal in answer.refusals]
            words += [answer.error] if answer.error else []
            words += [f"Off by {answer.results.relative_error:.1%}"] if answer.results and answer.is_wrong else []
            # Renamed once complete, so that a sweep may be ended at any time.
            unfinished = entry.with_suffix(f".{os.getpid()}")
            unfinished.write_text(json.dumps(asdict(Verdict(answer.status, words))))
            unfinished.replace(entry)
        return Verdict(**json.loads(entry.read_text()))
