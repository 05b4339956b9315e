"""No request gets a 5xx, or a reply that the OpenAPI schema does not describe.

For a longer search, set SCHEMATHESIS_SECONDS and SCHEMATHESIS_SEED.
"""

import os
import subprocess

import pytest
import schemathesis

from tests.app.answers import ended, submit, upload
from tests.app.models import graph
from tests.app.server import SHAPEWRIGHT, environment, serving

KEY = "schema-key"
CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
    "ignored_auth",
]


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    settings = environment(api_keys=KEY)
    with serving(tmp_path_factory.mktemp("schema"), env=settings, stderr=subprocess.DEVNULL) as server:
        server.client.headers["Authorization"] = f"Bearer {KEY}"
        yield server


def test_generated_requests(keyed, tmp_path):
    # No generated file is a model, so the routes for results are given a job that has some.
    job_id = ended(keyed.client, submit(keyed.client))["id"]
    (tmp_path / "schemathesis.toml").write_text(
        f'[[operations]]\ninclude-method = "GET"\ninclude-path-regex = "job_id}}/"\nparameters.job_id = "{job_id}"\n'
        # Listing jobs would teach it that id, and it would delete the job.
        "[phases.fuzzing.extra-data-sources]\nresponses = false\n"
    )
    seconds = os.environ.get("SCHEMATHESIS_SECONDS")
    extent = ["--max-time", seconds] if seconds else ["--phases", "fuzzing", "--max-examples", "10"]
    run = subprocess.run(
        [
            *(SHAPEWRIGHT.with_name("schemathesis"), "run", f"{keyed.url}/openapi.json"),
            *("--header", f"Authorization: Bearer {KEY}", "--checks", ",".join(CHECKS)),
            *extent,
            *("--seed", os.environ.get("SCHEMATHESIS_SEED", "0"), "--generation-database", "none"),
            *("--suppress-health-check", "all", "--request-timeout", "120"),
        ],
        cwd=tmp_path,
    )
    assert run.returncode == 0


def test_replies_to_real_models(keyed):
    schema, client = schemathesis.openapi.from_url(f"{keyed.url}/openapi.json"), keyed.client
    job = submit(client, options={"target": "no-broadcast"})
    ended(client, job)
    replies = {
        ("/v1/inspect", "POST"): upload(client, "/v1/inspect"),
        ("/v1/check", "POST"): upload(client, "/v1/check", options={"target": "no-broadcast"}),
        ("/v1/graphs/optimize", "POST"): client.post("/v1/graphs/optimize", json={"graph": graph()}),
        ("/v1/jobs/{job_id}", "GET"): client.get(job),
        ("/v1/jobs/{job_id}/report", "GET"): client.get(f"{job}/report"),
    }
    for (path, method), reply in replies.items():
        assert reply.status_code == 200, reply.text
        reply.request.read()  # Schemathesis wants the body, which httpx streamed.
        schema[path][method].validate_response(reply)
