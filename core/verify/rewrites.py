"""Other versions of the original that the verifier may ask for, each read back from its files."""

from typing import Protocol

from core.graph.model import Model


class Rewrites(Protocol):
    def replayed(self, most_steps: int) -> Model:
        """Rewritten again, but only by so many steps."""

    def jittered(self) -> Model:
        """With its weights changed in their last bit."""
