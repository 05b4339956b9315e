"""What the service needs of whatever runs jobs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Protocol

from core.backends.listing import CompilerStatus

Outcome = Literal["succeeded", "failed", "interrupted", "misdelivered"]


@dataclass(frozen=True)
class Workforce:
    workers: int
    with_another_store: int
    runs: Mapping[str, int]
    """By `Outcome`, since the server or the broker started."""


class JobQueue(Protocol):
    """Carries only ids, and may lose or repeat one: the store alone knows what is to be done."""

    def submit(self, job_id: str) -> None:
        """Has a stored job run."""

    def recover(self) -> None:
        """Submits the store's unfinished jobs that neither wait nor run."""

    def wait_until_stopped(self, job_id: str) -> None:
        """For a revoked job. Returns at once unless this process runs it."""

    def compilers(self) -> list[CompilerStatus]:
        """Those of the machines on which jobs run."""

    def workforce(self) -> Workforce | None:
        """None while the broker does not answer."""

    def drain(self) -> None:
        """This process starts no more jobs, and those that it runs have a while to end."""

    def start_despite_drain(self, job_id: str) -> None: ...

    def why_not_ready(self) -> str | None: ...

    def close(self) -> None:
        """Drains. Unfinished jobs stay in the store."""
