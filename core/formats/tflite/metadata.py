"""Takes out of `TFLITE_METADATA` what it says of inputs or outputs that a model no longer has.

The metadata is a flatbuffer of its own, whose schema LiteRT does not ship. Only the numbers of a few fields are needed.
"""

import struct
from collections.abc import Collection

from flatbuffers.table import Table

DESCRIPTION = b"TFLITE_METADATA"
_SUBGRAPH_METADATA = 3
"""A field of `ModelMetadata`."""
_FIELDS_ABOUT = {"inputs": (2, 5, 7, 9), "outputs": (3, 6, 8, 9)}
"""In `SubGraphMetadata`: the tensors' metadata, process units and groups, and the custom metadata, such as anchors."""


def without_parts(metadata: bytes, stale: Collection[tuple[int, str]]) -> bytes | None:
    """`stale` are pairs of a subgraph's number and `inputs` or `outputs`. None if the metadata cannot be read."""
    data = bytearray(metadata)
    try:
        root = Table(data, struct.unpack_from("<I", data)[0])
        subgraphs = root.Offset(_slot(_SUBGRAPH_METADATA))
        for number, side in sorted(stale):
            if subgraphs and number < root.VectorLen(subgraphs):
                _clear(data, root.Indirect(root.Vector(subgraphs) + 4 * number), _FIELDS_ABOUT[side])
    except (struct.error, TypeError):
        return None
    return bytes(data)


def _clear(data: bytearray, table: int, fields: Collection[int]) -> None:
    """Tables may share their list of fields, so this one gets a changed copy at the end of the data."""
    start = table - struct.unpack_from("<i", data, table)[0]
    [size] = struct.unpack_from("<H", data, start)
    offsets = struct.unpack_from(f"<{size // 2}H", data, start)
    cleared = {_slot(field) // 2 for field in fields}
    data += bytes(-len(data) % 4)
    struct.pack_into("<i", data, table, table - len(data))
    data += struct.pack(f"<{len(offsets)}H", *(0 if at in cleared else offset for at, offset in enumerate(offsets)))


def _slot(field: int) -> int:
    return 4 + 2 * field
