"""What an op does with its operands, in terms that all formats share. Each format's `roles.py` lists its own ops.

An `Operation` is a promise that a rule may rewrite the node. A role is weaker: it goes by the op's name alone, and an
op may have several. Analyses use roles to follow values through a graph.
"""

from collections.abc import Iterable, Mapping
from enum import Enum, auto


class Role(Enum):
    # Ops that only move elements, apart from casting them. Each of these three includes the one before it.
    KEEPS_ORDER = auto()
    """Gives the elements of its first operand in the same order."""
    REARRANGES = auto()
    """Gives elements of its first operand alone, without looking them up by index."""
    MOVES = auto()
    """Gives elements of any of its operands."""

    # How errors and special values pass through
    WEIGHTED = auto()
    """Sums products, usually with trained weights."""
    CONTINUOUS = auto()
    """A small change of an operand changes the result only a little."""
    RESAMPLES = auto()
    """Continuous in its first operand. The others give sizes or positions, which may be rounded."""
    ROUNDS = auto()
    """Its result jumps between whole numbers, although it is a float."""
    READS_SHAPE = auto()
    """Ignores the elements of its operand."""
    TESTS_FINITE = auto()
    UNPACKS = auto()
    """May be a step in turning stored weights into real numbers."""
    FROM_0_TO_1 = auto()
    KEEPS_INFINITY = auto()
    """Besides the ops that move, resample, broadcast or reduce."""
    KEEPS_POSITIVE = auto()
    INFINITE_AT_ZERO = auto()

    # Layers whose multiply-accumulates the report counts
    CONVOLUTION = auto()
    TRANSPOSED_CONVOLUTION = auto()
    MATMUL = auto()
    FULLY_CONNECTED = auto()
    RECURRENT = auto()
    UNCOUNTED_PRODUCTS = auto()

    # Ops that some analysis treats specially
    BROADCAST_TO = auto()
    CAST = auto()
    CAST_LIKE = auto()
    EXP = auto()
    FILL = auto()
    GRID_SAMPLE = auto()
    IF = auto()
    LOOP = auto()
    RANK = auto()
    RESHAPE = auto()
    """Takes the new shape as its second operand."""
    SHAPE = auto()
    SQUEEZE = auto()
    WHILE = auto()
    """A loop whose trip count may follow from any of its integer operands."""


class OpRoles:
    """A format's ops by role. Case is ignored, as OpenVINO ignores it."""

    def __init__(self, ops: Mapping[Role, str | Iterable[str]], size_ports: Mapping[str, slice]) -> None:
        """A string lists ops with spaces between them. `size_ports` answers `Dialect.size_ports`."""
        self.roles: dict[str, set[Role]] = {}
        for role, names in ops.items():
            for name in names.split() if isinstance(names, str) else names:
                self.roles.setdefault(name.lower(), set()).add(role)
        for roles in self.roles.values():
            if Role.KEEPS_ORDER in roles:
                roles.add(Role.REARRANGES)
            if Role.REARRANGES in roles:
                roles.add(Role.MOVES)
        self.size_ports = {name.lower(): ports for names, ports in size_ports.items() for name in names.split()}
