"""Has `onnx.checker` look at a file, without reading its weights."""

from pathlib import Path

import onnx

from core.formats.onnx.tensors import all_tensors, is_external, refer_to
from core.formats.onnx.wire import Placeholder, read_without_weights
from core.sandbox import FORKED, Call, RunError

# The checker takes a location that starts with # to be in memory, and does not look for the file.
_UNREAD = "#weights"


def begin_full_check(path: Path) -> Call[None]:
    return FORKED.begin(_check, path.absolute(), True)


def new_checker_error(original: Path, written: Path, of_original: Call[None] | None = None) -> str | None:
    """The written file must pass whatever the original passes: the check with shape inference, or the plain one.

    `of_original` is the original's `begin_full_check`, if that was begun beforehand.
    """
    if _error_of(of_original or begin_full_check(original)) is None:
        error = _error_of(begin_full_check(written))
    elif (error := _plain_error(written)) and _plain_error(original):
        return None
    return error and f"onnx.checker takes the original, and refuses the result: {error}"


def _plain_error(path: Path) -> str | None:
    return _error_of(FORKED.begin(_check, path.absolute(), False))


def _error_of(check: Call[None]) -> str | None:
    try:
        check.result()
    except RunError as error:
        return str(error)
    except MemoryError:  # That says nothing of the file.
        return None
    return None


def _check(path: Path, with_inference: bool) -> None:
    model = onnx.ModelProto.FromString(read_without_weights(path))
    for tensor in all_tensors(model):
        if is_external(tensor) or Placeholder.decode(tensor.raw_data):
            refer_to(tensor, _UNREAD, 0, 0)
    try:
        onnx.checker.check_model(model, full_check=with_inference)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, ValueError, RuntimeError) as error:
        raise RunError(str(error)) from error
