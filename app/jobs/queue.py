"""What the routes need of whatever runs jobs."""

from typing import Protocol


class JobQueue(Protocol):
    """Carries only ids: all else about a job is in the store."""

    def submit(self, job_id: str) -> None:
        """Has a stored job run."""

    def cancel(self, job_id: str) -> None:
        """Returns when the job neither runs nor will run. An id that is not in the queue is no error."""

    def close(self) -> None:
        """Stops taking jobs. Unfinished ones stay in the store."""
