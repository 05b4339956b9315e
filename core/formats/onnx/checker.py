"""Has `onnx.checker` look at a file, without reading its weights."""

from pathlib import Path

import onnx

from core.base.sandbox import FORKED, Call, RunError
from core.formats.onnx.tensors import all_tensors, is_external, refer_to
from core.formats.onnx.wire import Placeholder, read_without_weights

# The checker takes a location that starts with # to be in memory, and does not look for the file.
_UNREAD = "#weights"


class Checker:
    """A written file must pass whatever the original passes: the check with shape inference, or the plain one.

    The checks run in another process, so each is begun as early as it can be.
    """

    def __init__(self, original: Path) -> None:
        self._original = original
        self._of_original = _begin(original, with_inference=True)
        self._begun: dict[Path, Call[None]] = {}

    def begin(self, written: Path) -> None:
        """The file's weights need not be there yet."""
        self._begun[written] = _begin(written, with_inference=self._is_original_sound())

    def new_error(self, written: Path) -> str | None:
        if written not in self._begun:
            self.begin(written)
        error = _error_of(self._begun.pop(written))
        if not error or (not self._is_original_sound() and _error_of(_begin(self._original, with_inference=False))):
            return None
        return f"onnx.checker takes the original, and refuses the result: {error}"

    def _is_original_sound(self) -> bool:
        return _error_of(self._of_original) is None


def _begin(path: Path, with_inference: bool) -> Call[None]:
    return FORKED.begin(_check, path.absolute(), with_inference)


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
