"""What reading and writing must preserve, and the files that are refused."""

import tracemalloc
import zipfile

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from core.base.errors import InputError, InvalidModelError, UnsupportedFormatError
from core.base.files import ModelFiles
from core.formats.detect import read_model
from core.formats.tflite import pack as packing
from core.graph.editor import Editor
from core.graph.proposals import Replace
from tests.support import tflite_oracle as oracle
from tests.support.tflite_models import Net, binary, pack

X = np.arange(6, dtype="float32").reshape(2, 3)


def centering():
    net = Net()
    net.outputs(net.op("SUB", [net.input("x", [2, 3]), net.constant("c", [1, 2, 3])], "y", [2, 3]), signature="run")
    return net


def test_shared_buffer_is_not_corrupted(rewrite):
    net = centering()
    twin = net.tensor("twin", [3], buffer=1)
    model = net.finish(*net.graph.outputs, net.op("MUL", [0, twin], "z", [2, 3]))
    result = rewrite.checked(model)

    assert oracle.data_of(oracle.load(result.path), "twin").tolist() == [[1, 2, 3]]
    oracle.assert_same_results(model, result.path, X)


def test_buffers_are_aligned_and_replaced_data_is_gone(rewrite):
    net = centering()
    for size in (1, 5, 18):
        net.constant(f"odd{size}", np.arange(size), "int8")
    data = rewrite.checked(pack(net.model)).path.read_bytes()
    start = np.frombuffer(data, np.uint8).ctypes.data

    stored = [buffer.data for buffer in oracle.load(data).buffers if buffer.data is not None]
    assert [(array.ctypes.data - start) % 16 for array in stored] == [0] * 4
    assert np.float32([1, 2, 3]).tobytes() not in data


def test_data_behind_the_flatbuffer(rewrite):
    net = Net()
    y = net.op("MUL", [net.input("x", [2, 3]), net.constant("c", [0, 0, 0])], "y", [2, 3])
    net.model.buffers[1] = schema.BufferT(offset=2048, size=12)
    model = net.finish(y).ljust(2048, b"\0") + np.float32([1, 2, 3]).tobytes()
    result = rewrite.checked(model)

    assert oracle.load(result.path).buffers[1].offset % 16 == 0 < oracle.load(result.path).buffers[1].size
    np.testing.assert_array_equal(oracle.run(result.path, X)[0], X * [1, 2, 3])


def test_data_that_outgrows_the_flatbuffer_goes_behind_it(rewrite, monkeypatch):
    monkeypatch.setattr(packing, "MOST_INLINE_BYTES", 8)
    assert oracle.load(rewrite.checked(pack(centering().model)).path).buffers[-1].size == 12


def test_what_no_pass_understands_survives(rewrite):
    net = centering()
    sparse = net.constant("sparse", [7])
    net.graph.tensors[sparse].shape = [4]
    net.graph.tensors[sparse].sparsity = schema.SparsityParametersT([0], None, [schema.DimensionMetadataT(0, 4)])
    scales, blocks = net.constant("scales", [1], "float16"), net.constant("blocks", [1, 2], "int8")
    net.graph.tensors[blocks].quantization = schema.QuantizationParametersT(
        detailsType=schema.QuantizationDetails.BlockwiseQuantization,
        details=schema.BlockwiseQuantizationT(scales, -1, 2),
    )
    custom = net.operator("Mystery", [sparse, -1, blocks], [net.tensor("z", [1])], version=7)
    custom.customOptions, custom.intermediates = [1, 2, 3], [net.tensor("inner", [1])]
    custom.largeCustomOptionsOffset, custom.largeCustomOptionsSize = 4096, 5
    model = pack(net.model).ljust(4096, b"\0") + b"large"

    assert oracle.contents(rewrite.unverified(model, passes=[]).path) == oracle.contents(model)
    before, after = (oracle.contents(m)["subgraphs"][0] for m in (model, rewrite.unverified(model).path))
    assert after["tensors"][3:] == before["tensors"][3:]
    assert after["operators"][1] | {"opcodeIndex": 1} == before["operators"][1]


def test_appended_zip_is_moved(rewrite):
    path = rewrite.save(binary("SUB", [2, 3], [3]))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("labels.txt", "cat\ndog\n")
    written = rewrite.checked(path).path
    data = written.read_bytes()

    with zipfile.ZipFile(written) as archive:
        assert archive.read("labels.txt") == b"cat\ndog\n"
    # The directory's offset counts from the start of the file.
    assert data[int.from_bytes(data[-6:-2], "little") :].startswith(b"PK\x01\x02")


def test_memory_plan_is_dropped_once_it_is_stale(rewrite):
    net = centering()
    net.model.buffers.append(schema.BufferT(data=[1, 2, 3, 4]))
    net.model.metadata = [schema.MetadataT(name, 2) for name in ("OfflineMemoryAllocation", "notes")]
    result = rewrite.checked(pack(net.model))

    assert [entry.name for entry in oracle.load(result.path).metadata] == [b"notes"]
    assert "OfflineMemoryAllocation" in result.report.warnings[0]
    assert len(oracle.load(rewrite.unverified(pack(net.model), passes=[]).path).metadata) == 2


@pytest.mark.parametrize("name", [None, "same"])
def test_tensors_without_names_of_their_own(rewrite, name):
    net = Net()
    mean = net.op("DEQUANTIZE", [net.constant(name, [1, 2, 3], "float16")], name, [3], version=3)
    centered = net.op("SUB", [net.input(name, [2, 3]), mean], name, [2, 3])
    model = net.finish(net.op("SUB", [net.input(name, [3]), centered], name, [2, 3]), signature="run")
    result = rewrite.checked(model)

    assert result.report.verification.inner_tensors == 1
    oracle.assert_same_results(model, result.path, X, X[1])


def test_writer_follows_pinned_shapes_new_constants_and_new_outputs(rewrite, tmp_path):
    net = Net()
    x = net.input("x", [-1, 3])
    total = net.op("ADD", [x, net.op("NEG", [net.constant("c", [1, 2, 3])], "folded", [3])], "total", [-1, 3])
    path = rewrite.save(net.finish(net.op("ABS", [total], "y", [-1, 3]), signature="run"))
    model = read_model(ModelFiles(path, path.name))
    neg, add, last = model.main.nodes
    editor = Editor(model)
    editor.apply(neg, Replace([model.builder.constant([-1, -2, -3], np.float32, "new")], ""))
    model.main.sink.set_inputs(add.outputs)
    editor.apply(last, Replace([None], ""))
    model.main.inputs[0].shape = (2, 3)
    written = tmp_path / model.write(tmp_path, "out.tflite", rename_companions=True)[0]

    after = oracle.load(written)
    assert list(oracle.tensors(after)) == ["x", "folded", "total"]
    assert (list(oracle.tensors(after)["x"].shape), oracle.tensors(after)["x"].shapeSignature) == ([2, 3], None)
    assert [(entry.name, entry.tensorIndex) for entry in after.signatureDefs[0].outputs] == [(b"total", 2)]
    np.testing.assert_array_equal(oracle.run(written, X)[0], X - [1, 2, 3])


def test_weights_stay_out_of_memory(rewrite):
    path = rewrite.save(binary("MUL", [1, 8 << 20], np.ones(8 << 20, "float32")))
    tracemalloc.start()
    result = rewrite.unverified(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert result.changes("apply-new-shapes")
    assert peak < path.stat().st_size / 4


def test_truncated_file_is_refused(rewrite):
    whole = rewrite.unverified(pack(centering().model), passes=[]).path.read_bytes()
    for data in (whole, pack(centering().model)):
        for length in range(8, len(data) - 4, 3):  # The last bytes may be padding.
            with pytest.raises(InvalidModelError, match="truncated"):
                rewrite.unverified(data[:length])


@pytest.mark.parametrize(
    ("part", "field", "value", "message"),
    [
        (lambda net: net.graph.operators[0], "inputs", [0, 9], "tensor 9"),
        (lambda net: net.graph.operators[0], "outputs", [-2], "tensor -2"),
        (lambda net: net.graph.operators[0], "outputs", [0], "written twice"),
        (lambda net: net.graph.operators[0], "opcodeIndex", 4, "operator code 4"),
        (lambda net: net.graph, "outputs", [3], "tensor 3"),
        (lambda net: net.graph.tensors[1], "buffer", 7, "buffer 7"),
        (lambda net: net.graph.tensors[1], "shape", [2, 3], "12 bytes"),
        (lambda net: net.graph.tensors[0], "shape", [2, 4], "cannot broadcast"),
        (lambda net: net.model.signatureDefs[0], "subgraphIndex", 1, "subgraph 1"),
        (lambda net: net.operator("CALL_ONCE", [], []).builtinOptions, "initSubgraphIndex", 5, "subgraph 5"),
        (lambda net: net.model.buffers, 1, schema.BufferT(offset=1 << 20, size=12), "truncated"),
        (lambda net: net.model, "subgraphs", [], "no subgraph"),
    ],
)
def test_damaged_file_is_refused(rewrite, part, field, value, message):
    net = centering()
    record = part(net)
    (record if isinstance(record, list) else vars(record))[field] = value
    with pytest.raises(InvalidModelError, match=message):
        rewrite(pack(net.model))


@pytest.mark.parametrize(
    ("part", "field", "value", "message"),
    [
        (lambda net: net.graph.operators[0], "builtinOptionsType", 250, "newer TFLite schema"),
        (lambda net: net.graph.operators[0], "builtinOptions", schema.Conv2DOptionsT(strideH=2), "newer TFLite schema"),
        (lambda net: net.graph.tensors[1], "externalBuffer", 1, "other files"),
        (lambda net: net.model, "metadata", [schema.MetadataT("COMPRESSION_METADATA", 0)], "compressed"),
    ],
)
def test_file_that_could_not_be_written_whole_is_refused(rewrite, part, field, value, message):
    net = centering()
    setattr(part(net), field, value)
    with pytest.raises(UnsupportedFormatError, match=message):
        rewrite(pack(net.model))


def test_changed_bytes_give_a_model_or_a_clear_error(rewrite):
    random, refused = np.random.default_rng(0), 0
    for _ in range(400):
        data = bytearray(pack(centering().model))
        data[random.integers(8, len(data))] = random.choice([0, 1, 4, 127, 255])
        try:
            assert oracle.load(rewrite.unverified(bytes(data)).path).subgraphs
        except InputError:
            refused += 1
    assert 0 < refused < 400
