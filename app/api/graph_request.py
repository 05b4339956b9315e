"""Splits the body `{"graph", "options"}` without parsing the graph, or holding it in memory.

Parsed JSON can take 20 times its size, so that is left to the job, whose memory is limited.
"""

import io
import json
import re
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from app.api.body import check_text_size, storable_options
from app.problems import InvalidRequestError
from core.base.errors import InvalidOptionsError, unknown_name
from core.base.limits import check_limit
from core.options import Options

FIELDS = {"graph": {"$ref": "#/components/schemas/Graph"}, "options": {"$ref": "#/components/schemas/Options"}}

_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+(?P<closed>")?|[\[\]{}]', re.DOTALL)
_CHUNK_CHARACTERS = 1 << 18
_KEY = '"graph"'


def split_graph_request(body: Path, graph: Path, depth_limit: int) -> Options:
    """Writes the graph's text to its own file."""
    with body.open("rb") as start:
        encoding = json.detect_encoding(start.read(4))
    try:
        with body.open(encoding=encoding, newline="") as given, graph.open("w", encoding="utf-8", newline="") as out:
            splitter = _Splitter(out, depth_limit)
            for text in iter(partial(given.read, _CHUNK_CHARACTERS), ""):
                splitter.feed(text)
        rest = json.loads(splitter.rest())
    except ValueError as error:
        raise InvalidRequestError(f"The body is not valid JSON: {getattr(error, 'msg', error)}.") from error
    uncut, options = _graph_and_options(rest)
    if uncut or not graph.stat().st_size:  # Its key was spelt with escapes.
        graph.write_text(json.dumps(uncut), encoding="utf-8")
    return storable_options(options)


class _Splitter:
    """Sends what lies between the braces of `graph` to a file, and keeps the rest."""

    def __init__(self, graph: TextIO, depth_limit: int) -> None:
        self._graph, self._depth_limit = graph, depth_limit
        self._rest = io.StringIO()
        self._depth = -1
        """The body's own braces do not count."""
        self._key = ""
        self._is_in_graph = False
        self._open_string = ""
        """Put before the next chunk, if this one ends inside a string, so that the pattern goes on where it was."""

    def feed(self, chunk: str) -> None:
        text, done, self._open_string = self._open_string + chunk, len(self._open_string), ""
        for match in _STRING_OR_BRACKET.finditer(text):
            token = match[0]
            if token in "[{":
                self._depth += 1
                check_limit("The nesting of the JSON", self._depth, self._depth_limit, "MAX_JSON_DEPTH")
                if self._depth == 1 and self._key == _KEY:
                    self._take(text[done : match.end()])
                    self._begin_graph()
                    done = match.end()
            elif token in "]}":
                self._depth -= 1
                if self._depth == 0 and self._is_in_graph:
                    self._take(text[done : match.start()] + "}")
                    self._is_in_graph, done = False, match.start()
            else:
                if self._depth == 0:
                    begun = self._key + token[done:] if match.start() < done else token
                    self._key = begun[: len(_KEY) + 1]
                if not match["closed"]:
                    self._open_string = '"' + text[match.end() :]
        self._take(text[done:])

    def rest(self) -> str:
        if self._depth >= 0:
            raise ValueError("it ends before its brackets are closed")
        return self._rest.getvalue()

    def _begin_graph(self) -> None:
        self._is_in_graph = True
        self._graph.seek(0)  # Of two, a JSON parser takes the last.
        self._graph.truncate()
        self._graph.write("{")

    def _take(self, text: str) -> None:
        (self._graph if self._is_in_graph else self._rest).write(text)
        check_text_size("What the body holds beside `graph`", self._rest.tell())


def _graph_and_options(given: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    if not isinstance(given, dict) or not isinstance(given.get("graph"), dict):
        raise InvalidRequestError('The body must be {"graph": {...}, "options": {...}}, where only `graph` is needed.')
    for name in given:
        if name not in FIELDS:
            raise InvalidRequestError(unknown_name("field", name, FIELDS))
    options = given.get("options")
    if not isinstance(options, dict | None):
        raise InvalidOptionsError("`options` must be an object.")
    return given["graph"], options or {}
