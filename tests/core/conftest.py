import pytest

from core.engine import catalog
from core.engine.rule import Rule
from core.graph.accuracy import EXACT
from core.graph.proposals import Replace


@pytest.fixture
def sabotage(monkeypatch):
    """Adds the pass `wrong`, which replaces each node of these names by what `build` gives."""

    def install(names, build, bound=EXACT):
        def propose(node, ctx):
            is_meant = node.name in ([names] if isinstance(names, str) else names)
            return Replace([build(node, ctx)], "Wrong on purpose") if is_meant else None

        monkeypatch.setattr(catalog, "RULES", (*catalog.RULES, Rule("wrong", "", propose, bound=bound)))

    return install
