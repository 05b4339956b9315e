"""Where an ONNX tensor's bytes are: in its proto, further on in the model file, or in a companion."""

import math
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np
from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, TensorProto, helper, numpy_helper

from core.base.errors import InvalidModelError
from core.base.files import ModelFiles
from core.formats.byte_ranges import FileRange
from core.formats.onnx.wire import LARGE_BYTES, Placeholder, range_in
from core.graph.tensor import Array, DType, Tensor


@cache
def dtype_of(element_type: int) -> DType | None:
    try:
        return helper.tensor_dtype_to_np_dtype(element_type)
    except KeyError:
        return None


@cache
def element_type_of(dtype: DType) -> int:
    return helper.np_dtype_to_tensor_dtype(dtype)


def is_plain(dtype: DType) -> bool:
    """Whether the file and NumPy hold this type in the same bytes."""
    return dtype.isbuiltin == 1 and dtype.kind != "O"


def is_external(proto: TensorProto) -> bool:
    return proto.data_location == TensorProto.EXTERNAL


def external_fields(proto: TensorProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in proto.external_data}


def refer_to(proto: TensorProto, location: str, offset: int, length: int) -> None:
    """Makes the tensor an external one."""
    proto.ClearField("raw_data")
    proto.ClearField("external_data")
    proto.data_location = TensorProto.EXTERNAL
    for key, value in (("location", location), ("offset", offset), ("length", length)):
        proto.external_data.add(key=key, value=str(value))


def all_tensors(model: ModelProto) -> Iterator[TensorProto]:
    training = [graph for info in model.training_info for graph in (info.initialization, info.algorithm)]
    pending: list[GraphProto | FunctionProto] = [*model.functions, *training, model.graph]
    while pending:
        body = pending.pop()
        attributes = [attribute for node in body.node for attribute in node.attribute[:]]
        if isinstance(body, GraphProto):
            yield from body.initializer
            sparse = list(body.sparse_initializer)
        else:
            attributes += body.attribute_proto
            sparse = []
        for attribute in attributes:
            if attribute.type in (AttributeProto.INT, AttributeProto.INTS, AttributeProto.FLOAT):
                continue
            yield from [attribute.t] if attribute.HasField("t") else attribute.tensors
            pending += [attribute.g] if attribute.HasField("g") else attribute.graphs
            sparse += [attribute.sparse_tensor] if attribute.HasField("sparse_tensor") else attribute.sparse_tensors
        for tensor in sparse:
            yield from (tensor.values, tensor.indices)


class Storage:
    """Finds the bytes of one model's tensors."""

    def __init__(self, files: ModelFiles, model: ModelProto) -> None:
        self.path = files.path
        self.companions: dict[str, Path] = {}
        self.ranges: dict[str, set[FileRange]] = {}
        """The parts of each companion that the model uses."""
        self._sizes: dict[str, int] = {}
        self._files = files
        # Most models have no companion, and searching their bytes is far quicker than walking their tensors.
        for proto in filter(is_external, all_tensors(model)) if b"location" in model.SerializeToString() else ():
            place = self._external_range(proto)
            self.ranges.setdefault(external_fields(proto).get("location", ""), set()).add(place)

    def range_of(self, proto: TensorProto) -> FileRange | None:
        """None for a tensor that holds its own bytes."""
        if is_external(proto):
            return self._external_range(proto)
        placeholder = Placeholder.decode(proto.raw_data)
        return range_in(self.path, placeholder) if placeholder else None

    def _external_range(self, proto: TensorProto) -> FileRange:
        fields = external_fields(proto)
        location = fields.get("location", "")
        if location not in self.companions:
            self.companions[location] = self._files.companion(location)
            self._sizes[location] = self.companions[location].stat().st_size
        size = self._sizes[location]
        if not all(fields.get(key, "0").isdecimal() for key in ("offset", "length")):
            raise InvalidModelError(f"The tensor {proto.name!r} has a bad offset or length in {location!r}.")
        offset, dtype = int(fields.get("offset", 0)), dtype_of(proto.data_type)
        implied = math.prod(proto.dims) * dtype.itemsize if dtype is not None and is_plain(dtype) else size - offset
        length = int(fields.get("length", 0)) or implied
        if length < 0 or offset + length > size:
            raise InvalidModelError(
                f"The file {location!r} is too short: it has {size:,} bytes, and the tensor {proto.name!r} ends at "
                f"byte {offset + max(length, 0):,}. Copy or download it again."
            )
        return FileRange(self.companions[location], offset, length)

    def tensor(self, proto: TensorProto, name: str) -> Tensor | None:
        """None for data that no pass can work on, such as strings."""
        dtype, shape = dtype_of(proto.data_type), tuple(proto.dims[:])
        if dtype is None or dtype.kind == "O" or proto.HasField("segment"):
            return None
        place = self.range_of(proto)
        held = len(proto.raw_data) if place is None else len(place)
        needed = math.prod(shape) * dtype.itemsize
        if min(shape, default=0) < 0 or (held and is_plain(dtype) and held != needed):
            raise InvalidModelError(f"The constant {name!r} has the shape {list(shape)}, but {held:,} bytes of data.")
        load = partial(_load, proto, place, dtype, name)
        if needed <= LARGE_BYTES:
            return Tensor(dtype, shape, _Remembered(load), proto)
        return Tensor(dtype, shape, load, proto, partial(_first, place, dtype) if place and is_plain(dtype) else None)


class _Remembered:
    __slots__ = ("_array", "_load")

    def __init__(self, load: partial[Array]) -> None:
        self._load = load
        self._array: Array | None = None

    def __call__(self) -> Array:
        if self._array is None:
            self._array = self._load()
        return self._array


def _first(place: FileRange, dtype: DType, count: int) -> Array:
    return np.frombuffer(FileRange(place.path, place.offset, min(count * dtype.itemsize, len(place))).read(), dtype)


def _load(proto: TensorProto, place: FileRange | None, dtype: DType, name: str) -> Array:
    data = proto.raw_data if place is None else place.read()
    if data and is_plain(dtype):
        return np.frombuffer(data, dtype)
    if place is not None:
        proto = TensorProto(data_type=proto.data_type, dims=proto.dims, raw_data=data)
    try:
        return numpy_helper.to_array(proto)
    except ValueError as error:
        raise InvalidModelError(f"The data of the constant {name!r} does not fit its shape: {error}.") from error
