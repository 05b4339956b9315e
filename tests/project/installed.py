"""What an installed copy must be able to do."""

from pathlib import Path

from tests.app.answers import report_in, unzip, upload

ROOT = Path(__file__).parents[2]


def verdict_from(server):
    """Takes in the HTML report, whose template is package data."""
    return report_in(unzip(upload(server.client)))["verification"]["verdict"]
