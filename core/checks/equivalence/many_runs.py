"""How many inputs a model is run on where an error may show on only a few of them."""

from core.checks.equivalence.values import known_bytes
from core.graph.graph import Graph
from core.graph.model import Model
from core.report.workload import multiply_accumulates

# Work is counted in multiply-accumulates, and not timed, so that each machine makes the same runs.
_BUDGET = 1_000_000_000
_WORK_FOR_A_BYTE = 10
_WORK_FOR_A_NODE = 20_000
_GUESSED_DYNAMIC_SIZE = 32
_MOST_RUNS = 256


def affordable_runs(model: Model, entry: Graph, budget: int = _BUDGET) -> int:
    """256 runs find, 99 times in 100, a label that flips on 2% of the inputs."""
    values = [value for graph in entry.with_bodies() for value in graph.values() if not value.constant]
    products = multiply_accumulates(model)
    work = _WORK_FOR_A_BYTE * sum(known_bytes(value, _GUESSED_DYNAMIC_SIZE) for value in values)
    work += sum(filter(None, products)) + _WORK_FOR_A_NODE * len(products)
    if None in products:  # With dynamic sizes, each weight is taken to be used that often.
        work += _GUESSED_DYNAMIC_SIZE * sum(known_bytes(value) for graph in model.graphs() for value in graph.constants)
    return min(budget // max(work, 1), _MOST_RUNS)
