"""Splits the body `{"graph", "options"}` without parsing the graph.

Parsed JSON can take 20 times its size, so that is left to the job, whose memory is limited.
"""

import json
import re
from typing import Any

from app.api.body import check_text_size, json_text, storable_options
from app.problems import InvalidRequestError
from core.errors import InvalidOptionsError, unknown_name
from core.limits import check_limit
from core.options import Options

FIELDS = {"graph": {"$ref": "#/components/schemas/Graph"}, "options": {"$ref": "#/components/schemas/Options"}}

_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]', re.DOTALL)


def split_graph_request(body: bytearray, depth_limit: int) -> tuple[str, Options]:
    """The graph as JSON text, and the options."""
    try:
        text = json_text(body)
    except UnicodeDecodeError as error:
        raise InvalidRequestError(f"The body is not valid JSON: {error}.") from error
    start, end = _inside_of_graph(text, depth_limit)
    check_text_size("What the body holds beside `graph`", len(text) - (end - start))
    try:
        graph, options = _graph_and_options(json.loads(text[:start] + text[end:]))
    except ValueError as error:
        raise InvalidRequestError(f"The body is not valid JSON: {getattr(error, 'msg', error)}.") from error
    # A graph is left after the cut only if its key came twice, or was spelt with escapes.
    return json.dumps(graph) if graph else f"{{{text[start:end]}}}", storable_options(options)


def _inside_of_graph(text: str, depth_limit: int) -> tuple[int, int]:
    """The span between the braces of `graph`. Empty if there is none."""
    span = 0, 0
    # The body's own braces do not count.
    depth, key, start = -1, "", 0
    for match in _STRING_OR_BRACKET.finditer(text):
        token = match[0]
        if token in "[{":
            depth += 1
            check_limit("The nesting of the JSON", depth, depth_limit, "MAX_JSON_DEPTH")
            if depth == 1:
                start = match.end()
        elif token in "]}":
            depth -= 1
            if depth == 0 and key == '"graph"':
                span = start, match.start()
        elif depth == 0:
            key = token
    if depth >= 0:
        raise InvalidRequestError("The body is not valid JSON: it ends before its brackets are closed.")
    return span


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
