"""`start_at`, `input_values`, `tensor_types`, `strip-metadata`, and pins as people type them."""

import flatbuffers
import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers.table import Table

from core.base.errors import InvalidOptionsError
from tests.core.test_interface import interface
from tests.support import openvino_oracle
from tests.support.graph_json import binary
from tests.support.harness import EDITS, onnx_model
from tests.support.tflite_models import Net, pack

SKIPS = """g (float[2] x) => (float[2] early, float[2] y) {
    early = Relu(x)  left = Sin(early)  right = Cos(early)  y = Add(left, right) }"""
DESCRIBING_FIELDS = {
    "input_tensor_metadata": 2,
    "output_tensor_metadata": 3,
    "input_process_units": 5,
    "output_process_units": 6,
}
BRANCHES = EDITS / "cut_inside_if.onnxtxt"


def described_chain():
    net = Net()
    x = net.input("serving_default_x:0", [-1, 4], "int8", (0.1, 0))
    middle = net.op("RELU", [x], "model/dense/Relu;model/dense/BiasAdd", [-1, 4], "int8", (0.1, 0))
    model = schema.ModelT.InitFromPackedBuf(net.finish(net.op("TANH", [middle], "y", [-1, 4], "int8", (1 / 128, 0))), 0)
    model.signatureDefs = [schema.SignatureDefT([schema.TensorMapT("x", x)], [schema.TensorMapT("out", 2)], "serve", 0)]
    model.metadata = [schema.MetadataT(name, 0) for name in ("TFLITE_METADATA", "debug_metadata")]
    return pack(model)


def description():
    """`TFLITE_METADATA` for one subgraph, which has a name and an empty list in each of the describing fields."""
    builder = flatbuffers.Builder()

    def table(fields):
        builder.StartObject(10)
        for field, offset in fields.items():
            builder.PrependUOffsetTRelativeSlot(field, offset, 0)
        return builder.EndObject()

    def vector(*tables):
        builder.StartVector(4, len(tables), 4)
        for offset in tables:
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()

    subgraph = table({0: builder.CreateString("net")} | dict.fromkeys(DESCRIBING_FIELDS.values(), vector()))
    builder.Finish(table({3: vector(subgraph)}), b"M001")
    return bytes(builder.Output())


def unpacked(result):
    return schema.ModelT.InitFromPackedBuf(result.path.read_bytes(), 0)


def test_a_start_names_what_it_leaves_out_and_what_goes_past_it(rewrite):
    result = rewrite(SKIPS, start_at=["left"])
    assert interface(result) == [{"x": [2], "left": [2]}, {"y": [2]}]
    assert "'early' come before the start" in result.report.warnings[0]
    assert "start at 'right' too" in result.report.warnings[1]
    both = rewrite(SKIPS, start_at=["left", "r*"])
    assert (interface(both)[0], both.ops, both.verdict) == ({"left": [2], "right": [2]}, {"Add": 1}, "identical")


def test_a_start_after_a_pin_needs_no_old_input_for_its_sizes(rewrite):
    model = "g (float[N,2] x) => (float[N,2] y) { a = Relu(x)  s = Shape(x)  y = Reshape(a, s) }"
    assert interface(rewrite(model, start_at=["a"], dims={"N": 3}))[0] == {"a": [3, 2]}
    assert interface(rewrite(SKIPS.replace("[2]", "[N]"), start_at=["early"], input_shapes={"early": [5]}))[1] == {
        "y": [5]
    }


def test_a_start_at_one_of_several_results(rewrite):
    result = rewrite("g (float[4] x) => (float[2] y) { a, b = Split(x)  y = Mul(a, b) }", start_at=["b"])
    assert (interface(result)[0], result.verdict) == ({"x": [4], "b": [2]}, "identical")


@pytest.mark.parametrize("option", ["start_at", "cut_at"])
def test_tflite_is_cut_at_either_end_by_a_glob_and_loses_unreadable_metadata(rewrite, option):
    result = rewrite(described_chain(), **{option: ["*/Relu;*"]})
    assert (result.verdict, result.ops.total()) == ("identical", 1)
    assert any("TFLITE_METADATA was left out" in warning for warning in result.report.warnings)
    assert [entry.name for entry in unpacked(result).metadata] == [b"debug_metadata"]


@pytest.mark.parametrize(
    ("options", "left", "keys"),
    [
        ({"cut_at": ["sum"]}, {"input_tensor_metadata", "input_process_units"}, ["in0", "in1", "sum"]),
        ({"start_at": ["sum"]}, {"output_tensor_metadata", "output_process_units"}, ["sum", "out0"]),
        ({"input_values": {"b": 1}}, {"output_tensor_metadata", "output_process_units"}, ["in0", "out0"]),
        ({"start_at": ["sum"], "cut_at": ["relu"]}, set(), ["sum", "relu"]),
        ({"batch": 2}, set(DESCRIBING_FIELDS), ["in0", "in1", "out0"]),
    ],
)
def test_tflite_describes_only_the_inputs_and_outputs_that_it_still_has(rewrite, options, left, keys):
    net = Net()
    total = net.op("ADD", [net.input("a", [1, 2]), net.input("b", [1, 2])], "sum", [1, 2])
    net.model.buffers.append(schema.BufferT(data=np.frombuffer(description(), np.uint8)))
    net.model.metadata = [schema.MetadataT("TFLITE_METADATA", 1)]
    last = net.op("TANH", [net.op("RELU", [total], "relu", [1, 2])], "y", [1, 2])
    result = rewrite(net.finish(last, signature="serve"), **options)

    model = unpacked(result)
    data = model.buffers[model.metadata[0].buffer].data.tobytes()
    root = Table(data, int.from_bytes(data[:4], "little"))
    subgraph = Table(data, root.Indirect(root.Vector(root.Offset(4 + 2 * 3))))
    assert {name for name, field in DESCRIBING_FIELDS.items() if subgraph.Offset(4 + 2 * field)} == left
    assert subgraph.String(subgraph.Pos + subgraph.Offset(4)) == b"net"
    assert any("TFLITE_METADATA said" in warning for warning in result.report.warnings) == ("batch" not in options)
    [signature] = model.signatureDefs
    assert [entry.name.decode() for entry in signature.inputs + signature.outputs] == keys


@pytest.mark.parametrize(
    "options",
    [{"start_at": ["b"]}, {"cut_at": ["r"]}, {"cut_at": ["r"], "batch": 2}, {"input_values": {"flag": False}}],
)
def test_an_edit_whose_original_never_ran_is_inconclusive(rewrite, options):
    model = """<ir_version: 8, opset_import: ["" : 13, "mine" : 1]> g (float[1,2] x, bool flag) => (float[1,2] y) {
        r = Relu(x)
        b = If(flag) <then_branch = a () => (float[1,2] t) { t = mine.Warp(r) },
                      else_branch = c () => (float[1,2] e) { e = Sin(r) }>
        y = Neg(b) }"""
    options = options | {"tensor_types": {"b": "float32[1,2]"}} if "input_values" not in options else options
    result = rewrite(model, **options)
    assert result.verdict == "inconclusive" and "the edit was not checked" in result.report.verification.reason
    assert rewrite(model, strict=True, **options).failure.kind == "strict-not-met"


def test_a_tflite_start_is_dynamic_where_the_file_states_a_stale_size(rewrite):
    net = Net()
    middle = net.op("RELU", [net.input("x", [-1, 2])], "middle", [1, 2])
    [graph] = unpacked(rewrite(net.finish(net.op("TANH", [middle], "y", [1, 2])), start_at=["middle"])).subgraphs
    assert graph.tensors[graph.inputs[0]].shapeSignature.tolist() == [-1, 2]


def test_ir_and_graph_json_start(rewrite):
    graph = binary([2, 3], [3])
    graph["layers"].append({"name": "last", "type": "Power", "params": {"scale": 2}})
    graph["edges"][-1]["from_layer"] = "last"
    graph["edges"].append({"from_layer": "op", "to_layer": "last", "to_port": 0})
    result = rewrite(graph, start_at=["op"])
    assert (interface(result)[0], result.ops, result.verdict) == ({"op": [2, 3]}, {"Power": 1}, "identical")
    openvino_oracle.openvino()
    result = rewrite(EDITS / "alias.xml", start_at=["a_alias", "b"], input_shapes={"input": [1, 3, 4]})
    assert (result.verdict, set(interface(result)[0])) == ("identical", {"a", "b"})


def test_a_fixed_input_opens_its_branch_to_a_cut(rewrite):
    with pytest.raises(InvalidOptionsError, match="Fix 'cache' with `input_values`"):
        rewrite(BRANCHES, cut_at=["mid"])
    result = rewrite(BRANCHES, cut_at=["mid"], input_values={"cache": False})
    assert (interface(result), result.verdict) == ([{"x": [1, 4]}, {"mid": [1, 4]}], "identical")
    assert result.changes("fix-input")[0].removed == ["cache"]


@pytest.mark.parametrize(("flag", "op"), [(1, "SIN"), (0, "COS")])
def test_a_fixed_input_inlines_a_tflite_branch(rewrite, flag, op):
    net = Net()
    operands = [net.input("flag", [1], "bool"), net.input("x", [2])]
    for name in ("SIN", "COS"):
        branch = net.subgraph()
        branch.finish(branch.op(name, [branch.input("a", [2])], "b", [2]))
    model = net.finish(net.op("IF", operands, "y", [2], thenSubgraphIndex=1, elseSubgraphIndex=2))
    with pytest.raises(InvalidOptionsError, match="Fix 'flag' with `input_values`"):
        rewrite(model, cut_at=["b"])
    result = rewrite(model, input_values={"flag": flag})
    assert (result.ops, result.verdict, list(interface(result)[0])) == ({op: 1}, "identical", ["x"])


def test_inputs_are_fixed_in_ir_and_graph_json(rewrite):
    assert list(interface(rewrite(binary([2, 3], [3]), input_values={"b": [1, 2, 3]}))[0]) == ["a"]
    ops, (x, rate) = (
        openvino_oracle.openvino().opset13,
        (openvino_oracle.parameter(name, [2]) for name in ("x", "rate")),
    )
    result = rewrite(
        openvino_oracle.save(rewrite.new_folder(), [ops.multiply(x, rate)], [x, rate]), input_values={"rate": 2}
    )
    assert (list(interface(result)[0]), result.verdict) == (["x"], "identical")


def test_samples_may_hold_a_fixed_input_or_not(rewrite):
    x = np.ones((1, 4))
    for sample in ({"x": x}, {"x": x, "cache": np.array(True)}):
        assert rewrite(BRANCHES, input_values={"cache": True}, samples=[sample]).verdict == "identical"


def test_a_stated_type_lets_a_model_be_cut_after_a_custom_op(rewrite):
    path = EDITS / "cut_after_custom_op.onnxtxt"
    for option in ("cut_at", "start_at"):
        with pytest.raises(InvalidOptionsError, match=r"type of 'b' is not known.*`tensor_types`"):
            rewrite(path, **{option: ["b"]})
    types = {"a": "float32[1, 4]"}
    assert interface(rewrite(path, cut_at=["b"], tensor_types=types))[1] == {"b": [1, 4]}
    later = rewrite(path, start_at=["b"], tensor_types=types)
    assert (later.ops, later.verdict) == ({"Neg": 1}, "inconclusive")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input_values": {"cache": 2}}, "bool, which cannot hold 2"),
        ({"input_values": {"x": [1, 2]}}, r"is \[1, 4\], and the value is \[2\]"),
        ({"input_values": {"cash": 1}}, "Did you mean 'cache'"),
        ({"tensor_types": {"y": "int64[1,4]"}}, "and it is float32"),
        ({"tensor_types": {"y": "flaot32"}}, "Did you mean 'float32'"),
        ({"start_at": ["y"]}, "no output is computed from 'y'"),
        ({"input_shapes": {"": [1, 4]}}, "names no input, and the model has 2"),
        ({"input_shapes": {"x": [2, 4]}}, "To change the batch, set `batch`"),
    ],
)
def test_says_what_is_wrong(rewrite, options, message):
    with pytest.raises(InvalidOptionsError, match=message):
        rewrite(BRANCHES, **options)


@pytest.mark.parametrize("name", ["x", "serving_default_x:0", ""])
def test_a_tflite_input_is_pinned_by_any_name(rewrite, name):
    assert interface(rewrite(described_chain(), input_shapes={name: [3, 4]}))[1] == {"y": [3, 4]}


@pytest.mark.parametrize("open_size", [-1, "T", "frames"])
def test_a_size_may_stay_dynamic(rewrite, open_size):
    result = rewrite("g (float[N,T] x) => (float[N,T] y) { y = Relu(x) }", input_shapes={"x": [2, open_size]})
    assert interface(result) == [{"x": [2, "T"]}, {"y": [2, "T"]}]


def test_pins_that_contradict_each_other_or_a_bound(rewrite):
    model = """g (float[total] mask, float[past] cache) => (float[past] y) <int64 zero = {0}, int64 one = {1}> {
        n = Size(cache)  places = Range(zero, n, one)  seen = Gather(mask, places)  y = Mul(seen, cache) }"""
    assert rewrite(model, dims={"total": 6, "past": 6}).verdict == "identical"
    with pytest.raises(InvalidOptionsError, match=r"contradict each other.*at least 6 .*'mask', and that has 4"):
        rewrite(model, dims={"total": 4, "past": 6})
    openvino_oracle.openvino()
    with pytest.raises(InvalidOptionsError, match=r"bounded to 1\.\.8"):
        rewrite(EDITS / "bounded.xml", input_shapes={"x": [9, 4]})


def test_onnx_loses_its_exporters_notes_and_keeps_its_own(rewrite):
    model = onnx_model(SKIPS)
    model.doc_string = model.graph.input[0].doc_string = model.graph.node[0].doc_string = "words"
    for record in (model, model.graph.node[0]):
        onnx.helper.set_metadata_props(
            record,
            {"author": "someone"} if record is model else {"pkg.torch.onnx.stack_trace": "File", "placement": "npu"},
        )
    lean = rewrite.checked(model, "strip-metadata").onnx
    node = lean.graph.node[0]
    assert (node.doc_string, [entry.key for entry in node.metadata_props]) == ("", ["placement"])
    assert (lean.doc_string, lean.graph.input[0].doc_string, lean.metadata_props[0].key) == ("words", "words", "author")


def test_tflite_loses_its_debug_names(rewrite):
    lean = schema.ModelT.InitFromPackedBuf(rewrite.checked(described_chain(), "strip-metadata").path.read_bytes(), 0)
    assert [tensor.name for tensor in lean.subgraphs[0].tensors] == [b"serving_default_x:0", b"t1", b"y"]
    assert [entry.name for entry in lean.metadata] == [b"TFLITE_METADATA"]


def test_ir_loses_its_fused_names(rewrite):
    folder, traced = rewrite.new_folder(), '<rt_info><attribute name="fused_names" version="0" value="a, b"/></rt_info>'
    (folder / "m.bin").write_bytes((EDITS / "bounded.bin").read_bytes())
    (folder / "m.xml").write_text((EDITS / "bounded.xml").read_text().replace("<input>", f"{traced}<input>", 1))
    result = rewrite(folder / "m.xml", "strip-metadata")
    assert result.changes("strip-metadata") and "fused_names" not in result.path.read_text()
    assert "OpenVINO Runtime" in result.path.read_text()
