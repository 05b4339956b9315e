"""The jobs that `bench.load` sends, and the judging of how each one ends."""

import io
import json
import random
from dataclasses import dataclass, replace
from http import HTTPStatus
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import httpx
import onnx.parser

from bench.corpus import CASES
from bench.load_client import PatientClient

SUCCEEDED, COMPILED, REFUSED = "succeeded", "succeeded, as confirmed by a compiler", "bad input refused"
CRASHED, INTERRUPTED = "failed because its process was killed", "failed because its workers were killed"
RIGHT_ENDINGS = SUCCEEDED, COMPILED, REFUSED, CRASHED, INTERRUPTED

_FORMATS = {".onnxtxt": "onnx", ".tflite": "tflite", ".xml": "openvino", ".json": "graph-json"}
_ROUTES = {"/v1/jobs": 5, "/v1/optimize": 3, "/v1/inspect": 1, "/v1/check": 1}
_GRAPHS_ROUTE = "/v1/graphs/optimize"
_BAD_SHARE = 0.1
_COMPILER_SHARE = 0.05
_WITH_COMPILER = {"target": "ethos-u55", "compiler": "required"}
_REFUSALS = {"invalid-model", "unsupported-format"}
_KILLS = {"job-crashed": CRASHED, "job-interrupted": INTERRUPTED}
_POLL_S = 30


@dataclass(frozen=True)
class Order:
    format: str
    files: dict[str, bytes]
    """The model comes first."""
    route: str = ""
    is_bad: bool = False
    asks_compiler: bool = False


def mixed_orders(count: int, chance: random.Random) -> list[Order]:
    cases = [[_case(path) for path in sorted(CASES.glob(f"*{suffix}"))] for suffix in _FORMATS]
    for_a_device = [replace(_case(path), asks_compiler=True) for path in sorted(CASES.glob("npu_*.tflite"))]
    orders = []
    for _ in range(count):
        order = chance.choice(chance.choice(cases))
        [route] = chance.choices(list(_ROUTES), list(_ROUTES.values()))
        if chance.random() < _COMPILER_SHARE:
            order, route = chance.choice(for_a_device), chance.choice(["/v1/jobs", "/v1/optimize"])
        elif chance.random() < _BAD_SHARE:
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


def see_through(client: PatientClient, order: Order) -> str:
    """How the job ended. Anything but one of `RIGHT_ENDINGS` is a fault."""
    try:
        response = _send(client, order)
        if response.status_code == HTTPStatus.ACCEPTED:
            url, job = response.headers["Location"], response.json()
            while job["state"] not in ("succeeded", "failed"):
                job = client.ask("GET", url, params={"wait": _POLL_S}).raise_for_status().json()
            if job["error"]:
                return _judge_failure(order, job["error"])
            response = client.ask("GET", f"{url}/bundle").raise_for_status()
    except httpx.HTTPError as error:
        return f"lost: {error!r}"
    return _judge_failure(order, response.json()) if response.is_error else _judge_report(order, _report_in(response))


def _send(client: PatientClient, order: Order) -> httpx.Response:
    model, *companions = order.files.items()
    if order.route == _GRAPHS_ROUTE:
        return client.ask("POST", order.route, json={"graph": json.loads(model[1])})
    options = {"target": "no-broadcast"} if order.route == "/v1/check" else {}
    data = {"options": json.dumps(_WITH_COMPILER if order.asks_compiler else options)}
    files = [("model", model), *(("files", companion) for companion in companions)]
    return client.ask("POST", order.route, files=files, data=data)


def _judge_failure(order: Order, problem: dict[str, Any]) -> str:
    kind = problem["type"].rpartition(":")[2]
    if kind in _KILLS:
        return _KILLS[kind]
    return REFUSED if order.is_bad and kind in _REFUSALS else f"wrong failure: {kind}: {problem['detail']}"


def _judge_report(order: Order, report: dict[str, Any]) -> str:
    if order.is_bad or report.get("format") != order.format:
        return "wrong result"
    if not order.asks_compiler:
        return SUCCEEDED
    # A stop or a pause that harmed the compiler's process would show here.
    status = report["device"]["after"]["status"]
    return COMPILED if report["device"]["compiler"] and status == "whole" else f"wrong result: the device's is {status}"


def _report_in(response: httpx.Response) -> Any:
    if response.headers["Content-Type"] == "application/zip":
        with ZipFile(io.BytesIO(response.content)) as bundle:
            return {} if bundle.testzip() else json.loads(bundle.read("report.json"))
    result = response.json()
    return result.get("report", result)
