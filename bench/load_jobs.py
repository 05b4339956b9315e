"""The jobs that `bench.load` sends, and the judging of how each one ends."""

import io
import json
import random
import time
from dataclasses import dataclass, replace
from http import HTTPStatus
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import httpx
import onnx.parser

from bench.corpus import CASES

SUCCEEDED, REFUSED, KILLED = "succeeded", "bad input refused", "failed because it was killed"
RIGHT_ENDINGS = SUCCEEDED, REFUSED, KILLED

_FORMATS = {".onnxtxt": "onnx", ".tflite": "tflite", ".xml": "openvino", ".json": "graph-json"}
_ROUTES = {"/v1/jobs": 5, "/v1/optimize": 3, "/v1/inspect": 1, "/v1/check": 1}
_GRAPHS_ROUTE = "/v1/graphs/optimize"
_BAD_SHARE = 0.1
_REFUSALS = {"invalid-model", "unsupported-format"}
_KILLS = {"job-crashed", "job-interrupted"}
_POLL_S = 30


@dataclass(frozen=True)
class Order:
    format: str
    files: dict[str, bytes]
    """The model comes first."""
    route: str = ""
    is_bad: bool = False


def mixed_orders(count: int, chance: random.Random) -> list[Order]:
    cases = [[_case(path) for path in sorted(CASES.glob(f"*{suffix}"))] for suffix in _FORMATS]
    orders = []
    for _ in range(count):
        order = chance.choice(chance.choice(cases))
        [route] = chance.choices(list(_ROUTES), list(_ROUTES.values()))
        if chance.random() < _BAD_SHARE:
            name, model = next(iter(order.files.items()))
            order = replace(order, files=order.files | {name: model[: len(model) // 3]}, is_bad=True)
        elif order.format == "graph-json" and route == "/v1/optimize":
            route = _GRAPHS_ROUTE
        orders.append(replace(order, route=route))
    return orders


def _case(path: Path) -> Order:
    if path.suffix == ".onnxtxt":
        return Order("onnx", {f"{path.stem}.onnx": onnx.parser.parse_model(path.read_text()).SerializeToString()})
    files = {file.name: file.read_bytes() for file in (path, path.with_suffix(".bin")) if file.exists()}
    return Order(_FORMATS[path.suffix], files)


def see_through(client: httpx.Client, order: Order, deadline: float) -> str:
    """How the job ended. Anything but one of `RIGHT_ENDINGS` is a fault."""
    if time.monotonic() > deadline:
        return "never sent"
    try:
        response = _send(client, order)
        if response.status_code == HTTPStatus.ACCEPTED:
            url, job = response.headers["Location"], response.json()
            while job["state"] not in ("succeeded", "failed"):
                if time.monotonic() > deadline:
                    return "lost: it never ended"
                job = client.get(url, params={"wait": _POLL_S}).raise_for_status().json()
            if job["error"]:
                return _judge_failure(order, job["error"])
            response = client.get(f"{url}/bundle").raise_for_status()
    except httpx.HTTPError as error:
        return f"lost: {error!r}"
    if response.is_error:
        return _judge_failure(order, response.json())
    return SUCCEEDED if not order.is_bad and _format_in(response) == order.format else "wrong result"


def _send(client: httpx.Client, order: Order) -> httpx.Response:
    model, *companions = order.files.items()
    if order.route == _GRAPHS_ROUTE:
        return client.post(order.route, json={"graph": json.loads(model[1])})
    options = {"target": "no-broadcast"} if order.route == "/v1/check" else {}
    files = [("model", model), *(("files", companion) for companion in companions)]
    return client.post(order.route, files=files, data={"options": json.dumps(options)})


def _judge_failure(order: Order, problem: dict[str, Any]) -> str:
    kind = problem["type"].rpartition(":")[2]
    if kind in _KILLS:
        return KILLED
    return REFUSED if order.is_bad and kind in _REFUSALS else f"wrong failure: {kind}: {problem['detail']}"


def _format_in(response: httpx.Response) -> object:
    if response.headers["Content-Type"] == "application/zip":
        with ZipFile(io.BytesIO(response.content)) as bundle:
            return None if bundle.testzip() else json.loads(bundle.read("report.json"))["format"]
    result = response.json()
    return result.get("report", result)["format"]
