"""`store_version_1` was written by commit 6967367, and killed with one job still queued. Never regenerate it."""

import json
import shutil
from pathlib import Path

import pytest

from core.options import Options
from core.report.html import render_html
from core.report.model import Report
from tests.app.server import environment, serving

STORE = Path(__file__).with_name("store_version_1")
ENDED = sorted(STORE.glob("jobs/*/ended.json"))
REPORTS = sorted(STORE.glob("jobs/*/run-*/report.json"))
CENTURY_S = 100 * 365 * 24 * 3600


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    copy = shutil.copytree(STORE, tmp_path_factory.mktemp("released") / "store")
    with serving(copy, env=environment(retention_s=CENTURY_S)) as server:
        yield server.client


def holds(now, stored):
    """Later releases may add fields, and a route fills in some that are stored as null."""
    if isinstance(stored, dict):
        return all(holds(now[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return all(holds(*pair) for pair in zip(now, stored, strict=True))
    return stored is None or now == stored


@pytest.mark.parametrize("record", ENDED, ids=lambda path: path.parent.name[-4:])
def test_an_ended_job_opens_whole(client, record):
    stored = json.loads(record.read_text())
    url = f"/v1/jobs/{stored['job']['id']}"
    assert holds(client.get(url).json(), stored["job"])
    for path in record.parent.glob("run-*/report.*"):
        assert client.get(f"{url}/{path.name.removesuffix('.json')}").content == path.read_bytes()
    for path in record.parent.glob("run-*/out/*"):
        assert client.get(f"{url}/model").content == path.read_bytes()


def test_the_queued_job_runs(client):
    (marker,) = STORE.glob("unfinished/*")
    job = client.get(f"/v1/jobs/{marker.name}", params={"wait": 300}).json()
    assert (job["state"], job["verdict"], Options(**job["options"]).accuracy) == ("succeeded", "identical", "rounding")


@pytest.mark.parametrize("path", REPORTS, ids=lambda path: path.parent.name[-4:])
def test_a_report_is_read_and_drawn(path):
    report = Report.model_validate_json(path.read_bytes())
    assert holds(report.model_dump(mode="json"), json.loads(path.read_text()))
    assert f"Verdict: {report.verification.verdict}" in render_html(report)


def test_graph_json_that_it_wrote_is_read(rewrite):
    (path,) = STORE.glob("jobs/*/run-*/out/*.json")
    assert rewrite.checked(path).path.read_bytes() == path.read_bytes()


def test_a_job_lists_every_option(client):
    job = client.post("/v1/jobs", files={"model": ("m", b"{}")}).json()
    assert job["options"] == Options().model_dump(mode="json")
