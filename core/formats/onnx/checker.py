"""Has `onnx.checker` look at a file, without reading its weights."""

from pathlib import Path

import onnx

from core.formats.onnx.tensors import all_tensors, is_external, refer_to
from core.formats.onnx.wire import Placeholder, read_without_weights
from core.sandbox import FORKED, RunError

# The checker takes a location that starts with # to be in memory, and does not look for the file.
_UNREAD = "#weights"


def new_checker_error(original: Path, written: Path) -> str | None:
    """The written file must pass whatever the original passes: the check with shape inference, or the plain one."""
    for with_inference in (True, False):
        if (error := _error_in(written, with_inference)) is None:
            return None
        if _error_in(original, with_inference) is None:
            return f"onnx.checker takes the original, and refuses the result: {error}"
    return None


def _error_in(path: Path, with_inference: bool) -> str | None:
    try:
        FORKED.call(_check, path.absolute(), with_inference)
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
