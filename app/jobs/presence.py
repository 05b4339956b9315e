"""Which workers are alive, and whether they have the servers' store. Each side says in Redis which store it has."""

import logging
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import cast

from redis import Redis, RedisError

from app.jobs.periodic import repeating
from app.jobs.store import JobStore

_SERVERS_STORE = "shapewright:store"
_WORKER_PREFIX = "shapewright:worker:"
_LONGEST_INTERVAL_S = 5
_SIGNS_PER_LEASE = 3
_NOT_KNOWN = "?"

logger = logging.getLogger(__name__)


def name_the_store(redis: Redis, identity: str, lease_s: float) -> None:
    redis.set(_SERVERS_STORE, identity, px=round(1000 * lease_s))


def count_workers(redis: Redis, identity: str) -> tuple[int, int]:
    """Those that have this store, and those that have another."""
    said = cast(list[bytes | None], redis.mget(list(redis.scan_iter(f"{_WORKER_PREFIX}*", count=1000))))
    stores = [store.decode() for store in said if store is not None]
    return stores.count(identity), len(stores) - stores.count(identity) - stores.count(_NOT_KNOWN)


class Presence:
    """A worker's side."""

    def __init__(self, redis: Redis, store: JobStore, lease_s: float) -> None:
        self._redis, self._store, self._lease_s = redis, store, lease_s
        self._key = _WORKER_PREFIX + secrets.token_hex(8)
        self.confirmed_at = 0.0
        """When Redis last answered, and the store was not found to be another."""

    @contextmanager
    def shown(self) -> Iterator[None]:
        try:
            with repeating(self._show, min(self._lease_s / _SIGNS_PER_LEASE, _LONGEST_INTERVAL_S), "show this worker"):
                yield
        finally:
            with suppress(RedisError):
                self._redis.delete(self._key)

    def has_another_store(self) -> bool:
        # A server has written its store's identity before it names it.
        wanted = cast(bytes | None, self._redis.get(_SERVERS_STORE))
        return wanted is not None and wanted.decode() != self._store.identity()

    def _show(self) -> None:
        is_astray = self.has_another_store()
        identity = self._store.identity() or ("" if is_astray else _NOT_KNOWN)
        self._redis.set(self._key, identity, px=round(1000 * self._lease_s))
        if is_astray:
            logger.error("This worker's store is not the servers'. Give it their SHAPEWRIGHT_STORE_URL and mounts.")
        else:
            self.confirmed_at = time.monotonic()
