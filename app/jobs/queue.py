"""What the service needs of whatever runs jobs."""

from typing import Protocol

from core.compilers.listing import CompilerStatus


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

    def why_not_ready(self) -> str | None: ...

    def close(self) -> None:
        """Drains. Unfinished jobs stay in the store."""
