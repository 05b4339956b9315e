"""Keys, and whose jobs a caller sees."""

import hashlib
import hmac
from collections.abc import Iterable
from http import HTTPStatus
from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import SecretStr

from app.problems import ProblemError, problem

_bearer = HTTPBearer(
    scheme_name="key", description="One of the server's `SHAPEWRIGHT_API_KEYS`, if it has any.", auto_error=False
)


class Keyring:
    def __init__(self, keys: Iterable[SecretStr]) -> None:
        secrets = [key.get_secret_value().encode() for key in keys]
        self._owners = {hashlib.sha256(secret).digest(): _owner_name(secret) for secret in secrets}

    def owner(self, key: bytes | None) -> str | None:
        """The name under which this key's jobs are stored. None on a server that has no keys."""
        if not self._owners:
            return None
        if key is None:
            raise _refusal("This server needs a key.")
        # Digests are of one length, and all are compared, so the time taken says nothing of any key.
        given = hashlib.sha256(key).digest()
        matches = [owner for digest, owner in self._owners.items() if hmac.compare_digest(digest, given)]
        if not matches:
            raise _refusal("This server does not know that key.")
        return matches[0]


def _owner_name(key: bytes) -> str:
    # Slow to guess from, since it is stored. Changing the salt or the rounds would orphan every stored job.
    return hashlib.pbkdf2_hmac("sha256", key, b"shapewright job owner", 100_000).hex()


def _refusal(cause: str) -> ProblemError:
    remedy = "Send one as `Authorization: Bearer KEY`, or for the command line set SHAPEWRIGHT_API_KEY."
    return ProblemError(problem("unauthorized", f"{cause} {remedy}", HTTPStatus.UNAUTHORIZED))


async def identify_owner(
    request: Request, bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
) -> str | None:
    keyring: Keyring = request.state.keyring
    # Starlette decodes headers as Latin-1, so this gives back the bytes that were sent.
    return keyring.owner(bearer.credentials.encode("latin-1") if bearer else None)


Owner = Annotated[str | None, Depends(identify_owner)]
