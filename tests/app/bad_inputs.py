"""Files that must be refused, over HTTP and on the command line alike."""

import io
import json
import pickle
from zipfile import ZipFile

import pytest

from tests.app.models import MODEL, from_text, graph, with_external_data


def _checkpoint():
    buffer = io.BytesIO()
    with ZipFile(buffer, "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps({"weight": [1.0]}, protocol=2))
        archive.writestr("model/version", "3\n")
    return buffer.getvalue()


def _graph_with(edit):
    edited = graph()
    edit({layer["name"]: layer for layer in edited["layers"]}, edited["edges"])
    return json.dumps(edited).encode()


_LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 90387606\n"
_CLASHING = from_text("g (float[2,3] a, float[4] b) => (float[2,3] y) { [join] y = Add(a, b) }").SerializeToString()

_FILES_AND_WORDS = {
    "empty": (b"", ["empty"]),
    "truncated": (MODEL[: len(MODEL) // 2], ["cut short"]),
    "lfs-pointer": (_LFS_POINTER, ["LFS"]),
    "pytorch-checkpoint": (_checkpoint(), ["PyTorch"]),
    "missing-external-data": (with_external_data("absent.bin")[0], ["absent.bin"]),
    "external-data-outside": (with_external_data("../outside.bin")[0], ["../outside.bin", "folder"]),
    "cannot-broadcast": (_CLASHING, ["join", "[2, 3]", "[4]"]),
    "cycle": (_graph_with(lambda layers, edges: edges[0].update(from_layer="scale")), ["cycle"]),
    "dangling-edge": (_graph_with(lambda layers, edges: edges[0].update(from_layer="ghost")), ["ghost"]),
    "duplicate-layer": (_graph_with(lambda layers, edges: layers["deviation"].update(name="mean")), ["mean"]),
    "unknown-broadcast-rule": (
        _graph_with(lambda layers, edges: layers["center"]["params"].update(auto_broadcast="sideways")),
        ["sideways"],
    ),
}

each_bad_model = pytest.mark.parametrize(("content", "words"), _FILES_AND_WORDS.values(), ids=_FILES_AND_WORDS)
