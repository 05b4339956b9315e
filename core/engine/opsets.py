"""Moves a model to another opset, as the user or the target asks. Only ONNX has opsets."""

from collections.abc import Sequence
from contextlib import suppress

from core.base.errors import InvalidOptionsError
from core.engine.cure import Move
from core.engine.driver import Driver
from core.engine.history import StepLimitReached
from core.engine.rule import Rule
from core.engine.steps import LOWER_OPSET, RAISE_OPSET
from core.engine.vetting import Place
from core.graph.graph import Node
from core.graph.model import Model
from core.graph.proposals import Blocked, Declined


class OpsetPolicy:
    def __init__(self, model: Model, driver: Driver, spellings: Sequence[Rule]) -> None:
        """`spellings` are the rules that replace ops which an older opset lacks."""
        self._model, self._driver, self._spellings = model, driver, spellings

    def settle(self, asked: int | None, lowest: int | None, highest: int | None, folding: Sequence[Rule]) -> None:
        """The opset that the user `asked` for wins over the target's range."""
        if any(version and self._is_above(version) for version in (asked, highest)):
            # Older opsets take as attributes what newer ones may compute.
            self._driver.run(folding)
        if asked is not None:
            self._move_to(asked)
            return
        if lowest:
            self._raise_for_target(lowest)
        if highest is not None:
            self._lower_for_target(highest)

    def _is_above(self, version: int) -> bool:
        return self._model.dialect.has_opset(version + 1)

    def _move_to(self, version: int) -> None:
        """The user asked for it, so failing is an error."""
        try:
            with suppress(StepLimitReached):
                if self._is_above(version):
                    self._lower(version)
                elif not self._model.dialect.has_opset(version):
                    self._driver.history.upgrade(version, self._model.main.name)
        except Declined as declined:
            raise InvalidOptionsError(f"`opset`: the model cannot move to opset {version}: {declined}.") from declined

    def _raise_for_target(self, version: int) -> None:
        """Failing leaves a violation."""
        main = self._model.main.name
        with suppress(Declined, StepLimitReached):
            if (self._model.dialect.opset or version) < version:
                self._driver.vetting.check_not_withdrawn(Place(RAISE_OPSET, main, main))
                self._driver.history.upgrade(version, main)

    def _lower_for_target(self, version: int) -> None:
        """Failing leaves a violation, and the node that is in the way is reported as skipped."""
        attempts = self._driver.attempts
        attempts.highest_opset = min(version, attempts.highest_opset or version)
        try:
            if self._is_above(version):
                self._lower(version)
        except Blocked as blocked:
            attempts.declined.setdefault(blocked.node, {})[LOWER_OPSET] = str(blocked)
        except (Declined, StepLimitReached):
            return

    def _lower(self, version: int) -> None:
        driver = self._driver
        driver.vetting.is_lowering_opset = True
        try:
            with driver.history.trial():
                for node in driver.nodes_in_order():
                    if node.graph is not None and not self._model.edit_hooks.has_op(node, version):
                        self._spell_out(node, version)
                driver.history.upgrade(version, self._model.main.name)
        finally:
            driver.vetting.is_lowering_opset = False
            driver.vetting.note_undone()
        driver.attempts.highest_opset = version

    def _spell_out(self, node: Node, version: int) -> None:
        for rule in self._driver.matching(self._spellings, node)[:1]:
            try:
                self._driver.attempts.carry_out((Move(rule, node.op),), node)
            except Declined as declined:
                reason = f"opset {version} has no such op, and {rule.name} leaves it: {declined}"
                raise Blocked(node, reason) from declined
