"""For each TFLite, IR and graph JSON case in tests/wrong: a function that puts its fault back into the rules."""

from core.formats.graph_json import builder as graph_json_builder
from core.formats.graph_json import dialect as graph_json
from core.formats.graph_json.run import Evaluator
from core.formats.openvino import builder as openvino_builder
from core.formats.openvino import dialect as openvino
from core.formats.openvino.edit_hooks import OpenVinoEditHooks
from core.formats.tflite import infer, nodes, pitfalls, shape_rules
from core.graph.model import Fragment, Model
from core.rules.lowering import split_shrinking_slice


def squeeze_keeps_dynamic_axes(monkeypatch):
    for module in (infer, shape_rules):
        monkeypatch.setattr(module, "rank_depends_on_sizes", lambda node: False)


def offset_counts_from_the_masked_begin(monkeypatch):
    def stop(node, index, start):
        begin, end = (node.operands[port].constant.array()[index] for port in (1, 2))
        return int(begin + end if node.attrs.get("offset") else end)

    monkeypatch.setattr(nodes, "why_malformed", lambda node: None)
    monkeypatch.setattr(split_shrinking_slice, "_stop", stop)
    monkeypatch.setattr(split_shrinking_slice, "_check_runtime_agrees", lambda node, ranges: None)


def quantized_neg_is_minus(monkeypatch):
    monkeypatch.setattr(pitfalls, "_check_means_minus", lambda negation: None)


def dequantization_is_plain_arithmetic(monkeypatch):
    monkeypatch.setattr(openvino_builder, "is_dequantization_step", lambda node, dependences: False)


def dequantization_is_stretched_on_its_data(monkeypatch):
    dequantization_is_plain_arithmetic(monkeypatch)
    monkeypatch.setattr(openvino.OpenVinoDialect, "may_be_resized", lambda self, value: False)
    monkeypatch.setattr(openvino.OpenVinoDialect, "stretch_once_resized", lambda self, node, operands: [])


def every_broadcast_is_one_way(monkeypatch):
    monkeypatch.setattr(openvino_builder, "_mode_for", lambda is_slope: "numpy")


def bodies_share_constants(monkeypatch):
    monkeypatch.setattr(openvino.OpenVinoDialect, "bodies_read_outer_values", True)


def slope_meets_dynamic_data(monkeypatch):
    monkeypatch.setattr(openvino_builder, "check_slope_alone_stretches", lambda node: None)


def new_axes_come_from_a_fixed_reshape(monkeypatch):
    monkeypatch.setattr(openvino_builder, "inserted_axes", lambda shape, padded: None)


def new_layers_have_no_hints(monkeypatch):
    monkeypatch.setattr(OpenVinoEditHooks, "inherit", lambda self, new, origin: None)


def coeff_is_ignored(monkeypatch):
    """By the rules alone: the evaluator judges them."""

    def fold_without_coeff(model, node):
        layer = node.source.layer
        node.source.layer = layer | {"params": {key: v for key, v in layer["params"].items() if key != "coeff"}}
        try:
            return list(Evaluator(Fragment([node], [], node.outputs)).run({}).values())
        finally:
            node.source.layer = layer

    for module in (graph_json, graph_json_builder):
        monkeypatch.setattr(module, "coefficients", lambda node: None)
    monkeypatch.setattr(Model, "evaluate", fold_without_coeff)


# sub_from_const.xml is not here: its fault was a needless decline, and the model that came back was right.
REVERTED = {
    "squeeze_batch1.tflite": squeeze_keeps_dynamic_axes,
    "slice_offset.tflite": offset_counts_from_the_masked_begin,
    "qneg.tflite": quantized_neg_is_minus,
    "u4_wrong.xml": dequantization_is_stretched_on_its_data,
    "qdq_conv.xml": dequantization_is_plain_arithmetic,
    "qdq_chain.xml": dequantization_is_plain_arithmetic,
    "attention_bias.xml": every_broadcast_is_one_way,
    "if_same_const.xml": bodies_share_constants,
    "if_same_const_outer.xml": bodies_share_constants,
    "prelu_dynamic.xml": slope_meets_dynamic_data,
    "static_reshape.xml": new_axes_come_from_a_fixed_reshape,
    "rt_info.xml": new_layers_have_no_hints,
    "coeff_fold.json": coeff_is_ignored,
    "coeff_merge.json": coeff_is_ignored,
}
