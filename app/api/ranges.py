"""Which part of a file a request asks for, by RFC 9110."""

import re
from collections.abc import Mapping

# A server may answer several ranges, or one that is malformed, with the whole file.
_ONE_RANGE = re.compile(r"bytes=([0-9]{0,19})-([0-9]{0,19})", re.IGNORECASE)


def asked_span(headers: Mapping[str, str], size: int, etag: str) -> range | None:
    """None for the whole file, and empty if the file has none of what is asked for."""
    asked = _ONE_RANGE.fullmatch(headers.get("range", ""))
    if not asked or not any(asked.groups()) or headers.get("if-range", etag) != etag:
        return None
    first, last = (int(number) if number else None for number in asked.groups())
    if first is None:
        return range(max(size - (last or 0), 0), size)
    if last is not None and last < first:
        return None
    return range(first, size if last is None else min(last + 1, size))


def is_held_already(headers: Mapping[str, str], etag: str) -> bool:
    held = {tag.strip().removeprefix("W/") for tag in headers.get("if-none-match", "").split(",")}
    return "*" in held or etag.removeprefix("W/") in held
