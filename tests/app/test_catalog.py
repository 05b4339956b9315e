"""The routes that describe the service."""

import re


def test_health(client):
    assert client.get("/healthz").json() == {"status": "ok"}


def test_passes_and_groups_are_described(client):
    passes = {entry["name"]: entry for entry in client.get("/v1/passes").json()}
    assert {"mark-new-shapes", "apply-new-shapes", "explicit-broadcast", "decompose-sub"} <= passes.keys()
    assert passes["align-ranks"]["members"] == ["mark-new-shapes", "apply-new-shapes"]
    assert all(entry["description"] for entry in passes.values())


def test_openapi_publishes_the_models(client):
    response = client.get("/openapi.json")
    schemas = response.json()["components"]["schemas"]

    assert {"Graph", "Layer", "Edge", "Options", "Report", "Job", "Problem"} <= schemas.keys()
    assert "new_shape" in schemas["Edge"]["properties"]
    assert "pass" in schemas["Change"]["properties"]
    assert set(re.findall(r"#/components/schemas/([\w-]+)", response.text)) <= schemas.keys()
    assert "HTTPValidationError" not in schemas, "every error is a Problem"
