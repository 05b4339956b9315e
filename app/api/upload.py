"""The upload form: its fields, and the job that they make."""

from pathlib import PureWindowsPath
from typing import Any

from anyio import to_thread
from fastapi import Request

from app.api.multipart import Part, receive_parts
from app.jobs.model import Action, Inputs, Job
from app.jobs.service import JobService
from app.jobs.store import JobFolder
from app.problems import InvalidRequestError
from core.errors import unknown_name
from core.files import relative_name
from core.options import Options, parse_options

_LONGEST_TEXT_BYTES = 1 << 20

_FILE = {"type": "string", "format": "binary"}
_FIELDS = {
    "model": {**_FILE, "description": "In any supported format, which is told by its content."},
    "files": {"type": "array", "items": _FILE, "description": "Companions, such as ONNX external data."},
    "samples": {"type": "array", "items": _FILE, "description": "`.npz` files keyed by input name, one run each."},
    "options": {"type": "string", "description": "`Options`, as JSON text.", "default": "{}"},
    "output_name": {"type": "string", "description": "Renames the model, and its companions after it.", "default": ""},
}

# The routes read their own bodies, so FastAPI cannot work this out.
UPLOAD_OPENAPI: dict[str, Any] = {
    "requestBody": {
        "required": True,
        "content": {
            "multipart/form-data": {"schema": {"type": "object", "required": ["model"], "properties": _FIELDS}}
        },
    }
}


async def submit_upload(request: Request, jobs: JobService, action: Action = "optimize") -> Job:
    with jobs.store.new_folder() as folder:
        parts = await receive_parts(request, folder)
        return await to_thread.run_sync(lambda: _submit(_Form(parts, folder), folder, jobs, action))


class _Form:
    def __init__(self, parts: list[Part], folder: JobFolder) -> None:
        for part in parts:
            if part.field_name not in _FIELDS:
                raise InvalidRequestError(unknown_name("form field", part.field_name, _FIELDS))
        self._folder = folder
        # Browsers send a field that was left blank as an empty part with no file name.
        self._parts = [part for part in parts if part.file_name or self._size(part)]

    def files(self, field_name: str) -> list[tuple[str, int]]:
        """The name and the upload number of each."""
        found = []
        for part in self._named(field_name):
            if part.file_name is None:
                raise InvalidRequestError(f"`{field_name}` came as text. Send it as a file: -F {field_name}=@FILE.")
            found.append((part.file_name, part.number))
        return found

    def text(self, field_name: str) -> bytes:
        """Sent as a field or as a file. Empty if it was not sent."""
        parts = self._named(field_name)
        if len(parts) > 1:
            raise InvalidRequestError(f"`{field_name}` came {len(parts)} times. Send it once.")
        if not parts:
            return b""
        if self._size(parts[0]) > _LONGEST_TEXT_BYTES:
            raise InvalidRequestError(f"`{field_name}` is longer than {_LONGEST_TEXT_BYTES} bytes.")
        return self._folder.upload(parts[0].number).read_bytes()

    def _named(self, field_name: str) -> list[Part]:
        return [part for part in self._parts if part.field_name == field_name]

    def _size(self, part: Part) -> int:
        return self._folder.upload(part.number).stat().st_size


def _submit(form: _Form, folder: JobFolder, jobs: JobService, action: Action) -> Job:
    models = form.files("model")
    if len(models) != 1:
        raise InvalidRequestError(
            f"Send one file as `model`, not {len(models)}: -F model=@FILE. Its companions go in `files`."
        )
    [(sent_name, model)] = models
    options = parse_options(text) if (text := form.text("options")) else Options()
    inputs = Inputs(model=model, companions=_companions(form), samples=_samples(form), output_name=_output_name(form))
    # Some clients send the folder too, with either kind of slash.
    model_name = relative_name(PureWindowsPath(sent_name).name) or "model"
    return jobs.submit(folder, model_name, inputs, options, action)


def _companions(form: _Form) -> dict[str, int]:
    companions: dict[str, int] = {}
    for sent_name, number in form.files("files"):
        name = relative_name(sent_name)
        if name is None:
            raise InvalidRequestError(f"{sent_name!r} in `files` is not a name inside the model's folder.")
        if name in companions:
            raise InvalidRequestError(
                f"Two of `files` are called {name!r}. Give each the name that the model uses for it: "
                "-F 'files=@FILE;filename=FOLDER/NAME'."
            )
        companions[name] = number
    return companions


def _samples(form: _Form) -> dict[str, int]:
    samples: dict[str, int] = {}
    for name, number in form.files("samples"):
        # Samples from different folders often share a name, and it only labels them.
        while name in samples:
            name += f" ({len(samples) + 1})"
        samples[name] = number
    return samples


def _output_name(form: _Form) -> str | None:
    name = form.text("output_name").decode(errors="replace")
    if name and (relative_name(name) != name or "/" in name):
        raise InvalidRequestError(f"`output_name` must be a file name with no folder, not {name!r}.")
    return name or None
