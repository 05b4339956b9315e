"""Optimizing in this process."""

from pathlib import Path

from app.cli.task import Result, Task
from app.cli.terminal import ShowProgress


def optimize_here(task: Task, out_dir: Path, progress: ShowProgress, with_pictures: bool) -> Result:
    # Imported late, so that the bar is up and the flags are checked before the wait.
    from core.pipeline import optimize

    compilers = None
    if task.options.target:
        from app.settings import read_compiler_setup

        compilers = read_compiler_setup()
    outcome = optimize(
        task.model,
        task.options,
        out_dir,
        samples=task.named_samples,
        output_name=task.output.name if task.output else None,
        progress=progress,
        compilers=compilers,
        with_pictures=with_pictures,
    )
    return Result(
        outcome.report, outcome.files, outcome.failure.detail if outcome.failure else None, outcome.companions
    )
