"""The compilers of the workers, which each of them announces in Redis."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import cast

from pydantic import TypeAdapter
from redis import Redis, RedisError

from app.jobs.periodic import repeating
from core.backends.catalog import BACKENDS
from core.backends.listing import CompilerListing, CompilerStatus, missing

_KEY_PREFIX = "shapewright:compilers:"
_ANNOUNCEMENTS_PER_LEASE = 3
_STATUSES = TypeAdapter(list[CompilerStatus])


@contextmanager
def announcing(listing: CompilerListing, redis: Redis, lease_s: float) -> Iterator[None]:
    """The announcement of a worker that dies lapses with its lease."""
    key = _KEY_PREFIX + secrets.token_hex(8)

    def announce() -> None:
        redis.set(key, _STATUSES.dump_json(listing.statuses()), px=round(1000 * lease_s))

    try:
        with repeating(announce, lease_s / _ANNOUNCEMENTS_PER_LEASE, "announce this worker's compilers"):
            yield
    finally:
        with suppress(RedisError):
            redis.delete(key)


def compilers_of_workers(redis: Redis) -> list[CompilerStatus]:
    """Any worker may get a job, so a compiler counts only if all have it."""
    announced = cast(list[bytes | None], redis.mget(sorted(redis.scan_iter(f"{_KEY_PREFIX}*", count=1000))))
    workers = [{status.name: status for status in _STATUSES.validate_json(text)} for text in announced if text]
    found = []
    for compiler in BACKENDS:
        statuses = [worker[compiler.name] for worker in workers if compiler.name in worker]
        lacking = [status for status in statuses if not status.version]
        if not statuses:
            found.append(missing(compiler, "No worker has announced its compilers. Start `shapewright worker`."))
        elif lacking:
            found.append(missing(compiler, f"On {len(lacking)} of {len(statuses)} workers, {lacking[0].reason}"))
        else:
            versions = ", ".join(sorted({str(status.version) for status in statuses}))
            found.append(statuses[0].model_copy(update={"version": versions}))
    return found
