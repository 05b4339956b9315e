"""How large a model may be."""

import re
from dataclasses import dataclass

from core.base.errors import TooLargeError

_STRINGS_AND_NOT_BRACKETS = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[^\[\]{}"]++', re.DOTALL)


@dataclass(frozen=True)
class Limits:
    json_bytes: int = 256 << 20
    json_depth: int = 64
    nodes: int = 1_000_000
    subgraph_depth: int = 24
    sample_bytes: int = 2 << 30

    def check_nodes(self, count: int) -> None:
        check_limit("The number of nodes", count, self.nodes, "MAX_NODES")

    def check_subgraph_depth(self, depth: int) -> None:
        check_limit("The depth of nested subgraphs", depth, self.subgraph_depth, "MAX_SUBGRAPH_DEPTH")


def check_limit(what: str, found: int, limit: int, setting: str) -> None:
    if found > limit:
        raise TooLargeError(f"{what} is {found:,} or more, and the limit is {limit:,} (SHAPEWRIGHT_{setting}).")


def check_json_depth(text: str, limit: int) -> None:
    """Before parsing, so that the parser's own recursion limit is never what refuses."""
    depth = 0
    for bracket in _STRINGS_AND_NOT_BRACKETS.sub("", text):
        depth += 1 if bracket in "[{" else -1
        if depth > limit:
            check_limit("The nesting of the JSON", depth, limit, "MAX_JSON_DEPTH")
