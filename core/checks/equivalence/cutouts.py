"""Chooses the changes to run in isolation before they are made, and remembers the results."""

import time
from collections import Counter
from collections.abc import Hashable
from contextlib import suppress

from core.checks.equivalence.cutting import cut_out
from core.checks.equivalence.trial import CutOutTrial, TrialResult
from core.engine.vetting import Place
from core.graph.accuracy import EXACT, Bound
from core.graph.graph import Node
from core.graph.model import Model
from core.graph.proposals import Declined, Proposal
from core.options import VerifyOptions

_EXACT_CHANGES_A_PASS = 2


class CutOuts:
    """Tries every inexact or quantized change, and the first few exact changes of each pass.

    Once a change has failed, all later changes of its pass are tried.
    """

    def __init__(self, options: VerifyOptions) -> None:
        self._options = options
        self._outcomes: dict[Hashable, TrialResult | None] = {}
        self._tried: Counter[str] = Counter()
        self._failed: set[str] = set()
        self.checked: set[Place] = set()
        self.with_equal_bits: set[Place] = set()
        self.seconds = 0.0

    def __call__(self, model: Model, place: Place, node: Node, proposal: Proposal, bound: Bound) -> str | None:
        is_sampled = bound == EXACT and place.pass_name not in self._failed and not model.dialect.quantizes(node)
        if is_sampled and self._tried[place.pass_name] >= _EXACT_CHANGES_A_PASS:
            return None
        if all(value.constant for value in node.operands) and is_sampled:
            return None  # The runtime itself folded this constant, and the run of the whole model checks the rest.
        start = time.perf_counter()
        outcome = None
        with suppress(Declined):  # A constant of a type that NumPy lacks.
            if cut := cut_out(node, proposal, model):
                key = (bound, model.dialect.opset, cut.signature(model.dialect))
                if key not in self._outcomes:
                    self._tried[place.pass_name] += is_sampled
                    self._outcomes[key] = CutOutTrial(model, cut, bound, self._options).run()
                outcome = self._outcomes[key]
        self.seconds += time.perf_counter() - start
        if outcome is None:
            return None
        if outcome.fault:
            self._failed.add(place.pass_name)
            return f"Run alone, its result {outcome.fault}"
        self.checked.add(place)
        self.with_equal_bits |= {place} if outcome.has_equal_bits else set()
        return None
