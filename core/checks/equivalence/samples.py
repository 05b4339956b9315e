"""The user's own inputs: one `.npz` file a run, keyed by input name."""

import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError

import numpy as np

from core.base.errors import InvalidSamplesError, unknown_name
from core.base.limits import Limits, check_limit
from core.graph.graph import Value
from core.graph.model import Feeds, Model
from core.graph.shapes import show
from core.graph.tensor import Array

Samples = Mapping[str, Mapping[str, Feeds]]
"""By entry, then by file name."""


def read_samples(files: Mapping[str, Path], model: Model, limits: Limits) -> Samples:
    """A sample goes to each entry whose inputs it names."""
    samples: dict[str, dict[str, Feeds]] = {}
    unpacked = 0
    for name, path in files.items():
        with _as_invalid(name), zipfile.ZipFile(path) as archive:
            unpacked += sum(member.file_size for member in archive.infolist())
        check_limit("The unpacked size of the samples in bytes", unpacked, limits.sample_bytes, "MAX_SAMPLE_BYTES")
        with _as_invalid(name), np.load(path, allow_pickle=False) as stored:
            arrays = {key: np.asarray(stored[key]) for key in stored.files}
        misfit = {entry: len(arrays.keys() ^ {value.name for value in entry.inputs}) for entry in model.entries()}
        for entry in (entry for entry in misfit if misfit[entry] == min(misfit.values())):
            samples.setdefault(entry.name, {})[name] = _fit_all(
                name, arrays, entry.inputs, model.optional_inputs(entry)
            )
    return samples


@contextmanager
def _as_invalid(name: str) -> Iterator[None]:
    try:
        yield
    except (
        zipfile.BadZipFile,
        zlib.error,
        ValueError,
        EOFError,
        RuntimeError,
        MemoryError,
        TypeError,
        TokenError,
    ) as error:
        raise InvalidSamplesError(
            f"{name} is no `.npz` file of plain arrays ({error}). Write it with `numpy.savez(file, input_name=array)`."
        ) from error


def _fit_all(
    name: str, arrays: dict[str, Array], inputs: Sequence[Value], optional: Collection[str]
) -> dict[str, Array]:
    """The arrays in the inputs' types, or an error that says what does not fit."""
    by_name = {value.name: value for value in inputs}
    for key in arrays:
        if key not in by_name:
            raise InvalidSamplesError(f"{name}: {unknown_name('input', key, by_name)}")
    if missing := [key for key in by_name if key not in arrays and key not in optional]:
        raise InvalidSamplesError(f"{name} has no array for the input {missing[0]!r}.")
    return {key: _fit(name, array, by_name[key]) for key, array in arrays.items()}


def _fit(name: str, array: Array, value: Value) -> Array:
    shape, dtype = value.shape, value.dtype
    if shape is not None and (
        len(shape) != array.ndim or any(isinstance(d, int) and d != n for d, n in zip(shape, array.shape, strict=True))
    ):
        raise InvalidSamplesError(f"{name}: {value.name!r} is {show(array.shape)}, and the model takes {show(shape)}.")
    if dtype is None or dtype == array.dtype:
        return array
    # NumPy makes float64 and int64 unless told otherwise, so the type is converted where nothing is lost but rounding.
    if (array.dtype.kind in "US") == (dtype.kind == "O") and array.dtype.kind in "USfiub":
        with np.errstate(all="ignore"):
            converted = array.astype(dtype)
        if dtype.kind not in "iub" or np.array_equal(converted, array):
            return converted
    raise InvalidSamplesError(f"{name}: {value.name!r} is {array.dtype}, and the model takes {dtype}.")
