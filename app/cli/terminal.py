"""Writing to the terminal."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from core.base.stages import is_about_a_compile
from core.report.words import FLAGS

ShowProgress = Callable[[str, float], None]
_NAMES = "|".join(map(re.escape, FLAGS))
# In backticks, or as the place at which a fault in the options lies.
_OPTION = re.compile(rf"`({_NAMES})`|(?:(?<=^Error: )|(?<=; ))({_NAMES})(?:\.\S*)?(?=: )")


def say(line: str, style: str | None = None, *, stderr: bool = False) -> None:
    Console(stderr=stderr).out(_inert(_with_flags(line)), style=style, highlight=False)


@contextmanager
def progress_bar() -> Iterator[ShowProgress]:
    """On standard error: a bar on a terminal, and elsewhere a line for each compile, as those take the time."""
    console = Console(stderr=True)
    if not console.is_terminal:
        say_once = cache(partial(say, stderr=True))
        yield lambda stage, fraction: say_once(stage) if is_about_a_compile(stage) else None
        return
    columns = TextColumn("{task.description:<24}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task("start", total=1)
        yield lambda stage, fraction: bar.update(task, description=_inert(stage), completed=fraction)


def _with_flags(text: str) -> str:
    return _OPTION.sub(lambda found: FLAGS[found[1] or found[2]], text)


def _inert(text: str) -> str:
    """Names come from strangers' models, and a terminal would obey the control codes in them."""
    return "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text)
