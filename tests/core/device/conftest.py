from pathlib import Path

import pytest

from core.compilers.catalog import Compiler


@pytest.fixture
def stand_in(monkeypatch):
    monkeypatch.setattr(Compiler, "script", Path(__file__).with_name("stand_in.py"))
    monkeypatch.setattr("core.compilers.setup.find_spec", lambda module: True)
