"""The process in which a compiler runs: `python child.py SCRIPT`, with one JSON line for each question and answer.

This file and the scripts import nothing of ours, and keep to Python 3.8, as the interpreter may be another one.
A script has two functions:

    load() -> str                    imports the compiler, and gives its version
    ask(model, question, log) -> dict   gives the fields of an `Answer`; `log()` is all that was printed so far

It may also have `probe(log) -> dict`, whose `error` says why the compiler cannot work on this machine.
The compiler is imported once. Each question is answered in a fork, so that a crash takes nothing else with it.
"""

from __future__ import annotations

import ctypes
import json
import os
import re
import resource
import runpy
import select
import shutil
import signal
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import IO, Any, Callable, NoReturn

_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
_MOST_CHARACTERS = 400


def main(script: str) -> None:
    del sys.path[0]  # Our rknn.py would hide the toolkit's package of that name.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    _keep_to(Path.cwd())
    compiler = runpy.run_path(script)
    try:
        greeting = {"version": compiler["load"]()}
    except Exception as error:  # A broken installation can raise anything.
        greeting = {"error": f"{type(error).__name__}: {error}"}
    if "version" in greeting and "probe" in compiler:
        greeting.update(_in_a_fork(compiler["probe"], 60, answers))
    print(json.dumps(greeting), file=answers)
    for line in sys.stdin:
        question = json.loads(line)
        ask = partial(compiler["ask"], Path(question["model"]), question)
        print(json.dumps(_in_a_fork(ask, question["seconds"], answers)), file=answers)


def _keep_to(folder: Path) -> None:
    """Compilers write caches and dumps unasked. They get one folder for that, and no network."""
    os.environ.setdefault("XDG_DATA_HOME", os.path.expandvars("$HOME/.local/share"))  # It may hold a Vulkan driver.
    for name in ("HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR", "TMPDIR"):
        os.environ[name] = str(folder)
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    def forbid_network(event: str, _: object) -> None:
        if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo"):
            raise PermissionError("A compiler may not use the network.")

    sys.addaudithook(forbid_network)


def _in_a_fork(work: Callable[..., dict[str, Any]], seconds: float, answers: IO[str]) -> dict[str, Any]:
    folder = Path(tempfile.mkdtemp())
    ended, alive = os.pipe()
    pid = os.fork()
    if not pid:
        answers.close()
        _work_in(folder, work)
    os.close(alive)
    # No question is sent while one is open. So stdin is readable only when it closes: whoever asked is gone.
    ready = select.select([ended, sys.stdin], [], [], seconds)[0]
    os.close(ended)
    if ended not in ready:
        os.killpg(pid, signal.SIGKILL)
    status = os.waitpid(pid, 0)[1]
    try:
        if (folder / "answer.json").exists():
            return dict(json.loads((folder / "answer.json").read_bytes()))
        if not ready:
            return {"hung": True, "error": f"no answer in {seconds:g} seconds"}
        cause = signal.strsignal(os.WTERMSIG(status)) if os.WIFSIGNALED(status) else "an early exit"
        # Only a compiler that aborts says why. Before any other death, the last line is about something else.
        last_words = _read_log(folder).strip().splitlines()[-1:] if cause == signal.strsignal(signal.SIGABRT) else []
        # An assertion's message begins with a path and a signature, which tell a user nothing.
        last_words = [re.sub(r".*(?=Assertion )", "", line) for line in last_words]
        return {"crashed": True, "error": ": ".join([str(cause), *last_words])[:_MOST_CHARACTERS]}
    finally:
        shutil.rmtree(folder)


def _work_in(folder: Path, work: Callable[..., dict[str, Any]]) -> NoReturn:
    try:
        os.setpgid(0, 0)
        os.chdir(folder)
        os.environ["TMPDIR"] = tempfile.tempdir = str(folder)
        log = os.open("log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        os.dup2(log, 1)
        os.dup2(log, 2)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        try:
            answer = work(partial(_read_log, folder))
        except Exception as error:  # A script catches the compiler's own refusals. This is a fault in the compiler.
            answer = {"crashed": True, "error": f"{type(error).__name__}: {error}"}
        if answer.get("error"):
            answer["error"] = " ".join(answer["error"].split())[:_MOST_CHARACTERS]
        (folder / "answer.json").write_bytes(json.dumps(answer).encode())
    finally:
        os._exit(0)


def _read_log(folder: Path) -> str:
    sys.stdout.flush()
    sys.stderr.flush()
    ctypes.CDLL(None).fflush(None)  # Native code has buffers of its own.
    return _COLOURS.sub("", (folder / "log").read_text("utf-8", errors="replace"))


if __name__ == "__main__":
    main(sys.argv[1])
    os._exit(0)  # Tearing down a compiler's imports can take a second.
