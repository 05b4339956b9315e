"""An S3 client that waits for a silent server once, and not once for every request and retry."""

import errno
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from threading import Lock, Thread
from typing import Any

import boto3
from botocore import exceptions as boto_errors
from botocore.config import Config
from botocore.session import get_session

from app.jobs.storage import StoreUnreachableError

_ATTEMPTS = 3
_RETRIED_WITHIN_S = 1
_PROBE_INTERVAL_S = 0.25
_CONNECTIONS = 64
_NO_ANSWER = (boto_errors.ConnectionError, boto_errors.HTTPClientError, boto_errors.IncompleteReadError)
_TRY_AGAIN = ("ConditionalRequestConflict", "RequestTimeout", "SlowDown", "TooManyRequests")
# A reply to HEAD has no body, and so only its status for a code.
_ERRNOS = {
    "404": errno.ENOENT,
    "NoSuchKey": errno.ENOENT,
    "NoSuchUpload": errno.ENOENT,
    "PreconditionFailed": errno.EEXIST,
    "AccessDenied": errno.EACCES,
    "KeyTooLongError": errno.ENAMETOOLONG,
}


def connect(bucket: str, timeout_s: float) -> Any:
    config = Config(
        connect_timeout=timeout_s,  # Also holds while a body is sent.
        read_timeout=timeout_s,
        retries={"mode": "standard", "total_max_attempts": _ATTEMPTS},
        max_pool_connections=_CONNECTIONS,
    )
    settings = get_session()
    # We read no dates, and parsing them is most of what a listing costs.
    settings.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=str)
    session = boto3.Session(botocore_session=settings)
    client = session.client("s3", config=config)
    breaker = _Breaker(session.client("s3", config=config), bucket)
    client.meta.events.register("before-call.s3", breaker.before_call)
    client.meta.events.register("after-call-error.s3", breaker.after_error)
    client.meta.events.register_first("needs-retry.s3", _retry_only_quick_failures)
    return client


@contextmanager
def as_storage_errors() -> Iterator[None]:
    """Botocore's own words name the endpoint, which is not for clients."""
    try:
        yield
    except _NO_ANSWER as error:
        raise StoreUnreachableError from error
    except boto_errors.ClientError as error:
        code = error.response.get("Error", {}).get("Code")
        status = error.response["ResponseMetadata"]["HTTPStatusCode"]
        if code in _TRY_AGAIN or status == HTTPStatus.TOO_MANY_REQUESTS or status >= HTTPStatus.INTERNAL_SERVER_ERROR:
            raise StoreUnreachableError from error
        raise OSError(_ERRNOS.get(code, errno.EIO), f"The bucket answered {code}") from error


def _retry_only_quick_failures(request_dict: dict[str, Any], caught_exception: Exception | None, **_: Any) -> Any:
    """False is botocore's word for "no retry", and None leaves the choice to it."""
    is_late = time.monotonic() - request_dict["context"]["began"] > _RETRIED_WITHIN_S
    return False if caught_exception and is_late else None


class _Breaker:
    """After a call has got no answer, all others fail at once, until a probe in the background gets one."""

    def __init__(self, prober: Any, bucket: str) -> None:
        self._prober, self._bucket = prober, bucket
        self._probing = Lock()

    def before_call(self, context: dict[str, Any], **_: Any) -> None:
        if self._probing.locked():
            raise StoreUnreachableError
        context["began"] = time.monotonic()

    def after_error(self, exception: Exception, **_: Any) -> None:
        if isinstance(exception, _NO_ANSWER) and self._probing.acquire(blocking=False):
            Thread(target=self._probe, name="probe the bucket", daemon=True).start()

    def _probe(self) -> None:
        try:
            while not self._answers():
                time.sleep(_PROBE_INTERVAL_S)
        finally:
            self._probing.release()

    def _answers(self) -> bool:
        try:
            with suppress(boto_errors.ClientError):  # A refusal is an answer too.
                self._prober.head_bucket(Bucket=self._bucket)
        except _NO_ANSWER:
            return False
        return True
