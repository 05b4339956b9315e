"""Keeps other sites' pages from using the server through a visitor's browser.

Such a page can post a form to the server, which shows in `Origin`. Or it can point its own DNS name at the server and
read the answers too, which shows in `Host`. Starlette's TrustedHostMiddleware cannot admit every IP address, and
does not look at `Origin`.
"""

import socket
from collections.abc import Iterable
from fnmatch import fnmatchcase
from http import HTTPStatus
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from app.api.errors import problem_response
from app.problems import Problem, problem
from app.settings import Settings

# Monitors call these under names of their own, and they tell nothing of any one job.
_PROBES = ("/healthz", "/readyz", "/metrics")
_REMEDY = "If that name is yours, add it to SHAPEWRIGHT_ALLOWED_HOSTS on the server."


class RefuseForeignSites:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_checked = scope["type"] == "http" and scope["path"].removeprefix(scope.get("root_path", "")) not in _PROBES
        refusal = _refusal(Headers(scope=scope), scope["state"]["settings"]) if is_checked else None
        await (problem_response(refusal) if refusal else self._app)(scope, receive, send)


def _refusal(headers: Headers, settings: Settings) -> Problem | None:
    if settings.api_keys and not settings.allowed_hosts:
        return None  # Another site's page does not have a key.
    host, origin = headers.get("host"), headers.get("origin")
    if host and not _is_own_host(_name_in(f"//{host}"), settings.allowed_hosts):
        detail = f"This server does not answer to the host {host!r}. {_REMEDY}"
        return problem("host-not-allowed", detail, HTTPStatus.FORBIDDEN)
    if origin and not _is_own_origin(origin, headers, settings.allowed_hosts):
        detail = f"This server takes no requests from pages of {origin!r}. {_REMEDY}"
        return problem("origin-not-allowed", detail, HTTPStatus.FORBIDDEN)
    return None


def _is_own_host(name: str, allowed: Iterable[str]) -> bool:
    try:
        ip_address(name)  # No DNS record can point an address somewhere else.
    except ValueError:
        return _matches(name, ["localhost", "*.localhost", socket.gethostname().lower(), *allowed])
    return True


def _is_own_origin(origin: str, headers: Headers, allowed: Iterable[str]) -> bool:
    # Behind a proxy that rewrites `Host`, only the browser knows that the page is ours. No script can set this header.
    if headers.get("sec-fetch-site") == "same-origin":
        return True
    is_same_address = origin.partition("://")[2].lower() == headers.get("host", "").lower()
    return is_same_address or _matches(_name_in(origin), (pattern for pattern in allowed if pattern != "*"))


def _name_in(url: str) -> str:
    try:
        return (urlsplit(url).hostname or "").removesuffix(".")
    except ValueError:
        return ""


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
