from pathlib import Path

import pytest

from core.backends.backend import Backend


@pytest.fixture
def stand_in(monkeypatch):
    monkeypatch.setattr(Backend, "script", Path(__file__).with_name("stand_in.py"))
    monkeypatch.setattr("core.backends.setup.find_spec", lambda module: True)
