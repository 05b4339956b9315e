"""POST /v1/graphs/optimize."""

import json
import math

import pytest

from tests.app.answers import detail_of
from tests.app.models import graph
from tests.app.server import watch_peak_memory

ROUTE = "/v1/graphs/optimize"


def operations(result):
    return [layer["params"]["operation"] for layer in result["graph"]["layers"] if layer["type"] == "Eltwise"]


def test_returns_the_graph_and_the_report(client):
    result = client.post(ROUTE, json={"graph": graph()}).json()
    assert operations(result) == ["sum", "div"]
    assert result["report"]["verification"]["verdict"] == "identical"


def test_marking_alone_sets_new_shape_on_edges(client):
    result = client.post(ROUTE, json={"graph": graph(), "options": {"passes": ["mark-new-shapes"]}}).json()
    marked = {edge["from_layer"]: edge["new_shape"] for edge in result["graph"]["edges"] if edge.get("new_shape")}
    assert marked == {"mean": [1, 1, 1, 3], "deviation": [1, 1, 1, 3]}


def test_untouched_layer_comes_back_exactly(client):
    sent = graph()
    sent["layers"][0]["note"] = {"owner": "Zoë", "serial": 2**70, "unset": None}
    assert sent["layers"][0] in client.post(ROUTE, json={"graph": sent, "options": None}).json()["graph"]["layers"]


@pytest.mark.parametrize(
    "body",
    [
        '{"options": {"keep": ["graph", "]}"]}, "graph" :\n GRAPH }',
        '{"gr\\u0061ph": GRAPH}',
        '{"graph": {"layers": []}, "graph": GRAPH}',
    ],
    ids=["options-first", "escaped-key", "last-key-wins"],
)
def test_graph_is_found_as_a_json_parser_would_find_it(client, body):
    sent = graph() | {"note": 'a quote ", a backslash \\ and brackets }]{', "graph": {"weight": math.nan}}
    result = client.post(ROUTE, content=body.replace("GRAPH", json.dumps(sent))).json()
    assert operations(result) == ["sum", "div"]
    assert result["graph"]["note"] == sent["note"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_windows_encodings_and_capitals_just_work(client, encoding):
    body = json.dumps({"graph": graph()}).replace('"sub"', '"SUB"').encode(encoding)
    assert operations(client.post(ROUTE, content=body).json()) == ["sum", "div"]


@pytest.mark.parametrize(
    ("body", "kind", "words"),
    [
        ("", "invalid-request", "not valid JSON"),
        ('{"graph": {', "invalid-request", "not valid JSON"),
        ('{"graph": {"layers": []},}', "invalid-request", "not valid JSON"),
        (json.dumps(graph()), "invalid-request", '{"graph": {...}'),
        (json.dumps({"graph": graph(), "option": {}}), "invalid-request", "Did you mean 'options'?"),
        (json.dumps({"graph": graph(), "options": []}), "invalid-options", "must be an object"),
        (json.dumps({"graph": graph(), "options": {"pases": []}}), "invalid-options", "Did you mean 'passes'"),
        (json.dumps({"graph": {"layers": [{"name": "a"}]}}), "invalid-model", "layers.0.type"),
    ],
    ids=[
        "empty",
        "cut-off",
        "stray-comma",
        "bare-graph",
        "misspelt-field",
        "options-list",
        "misspelt-option",
        "no-type",
    ],
)
def test_bad_body_is_refused_with_its_cause(client, body, kind, words):
    assert words in detail_of(client.post(ROUTE, content=body), 422, kind)


def test_memory_does_not_grow_with_the_graph(pool_server):
    pool_server.client.post(ROUTE, json={"graph": graph()})
    padded = graph() | {"note": "é\\" * (5 << 20)}
    grown = watch_peak_memory(pool_server.process)
    result = pool_server.client.post(ROUTE, json={"graph": padded}).json()
    assert grown() < 15 << 20
    assert result["graph"]["note"] == padded["note"]
