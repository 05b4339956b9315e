"""For each ONNX model in `tests/wrong`: puts back the fault that it once showed."""

import math

from core.formats.onnx import model, nodes, opset, reshapes
from core.formats.onnx.inference import shape_rules, single_node, window_rules
from core.rules.folding import inline_if
from core.rules.fusion import fuse_gelu, merge_constant_arithmetic


def merge_any_constants(monkeypatch):
    monkeypatch.setattr(merge_constant_arithmetic, "check_same_cancellations", lambda chain, partial, dtype: None)


def count_every_last_window(monkeypatch):
    def pooled_length(size, window, rounds_up, symbols):
        room = symbols.add(window_rules.room_for(size, window, symbols), (window.stride - 1) * rounds_up)
        return symbols.divide(symbols.add(room, window.stride), window.stride)

    monkeypatch.setattr(window_rules, "_pooled_length", pooled_length)


def believe_onnx_about_einsum(monkeypatch):
    monkeypatch.delitem(shape_rules.SHAPE_RULES, "Einsum")
    monkeypatch.setattr(single_node, "believable_part", lambda shape, node: shape)


def keep_shadowing_names(monkeypatch):
    monkeypatch.setattr(model, "without_shadowing", lambda proto: proto)


def leave_any_size_open(monkeypatch):
    monkeypatch.setattr(reshapes, "can_leave_open", lambda axis, shape, like, nodes: True)


def scale_sizes_in_float64(monkeypatch):
    monkeypatch.setattr(window_rules, "_scaled", lambda size, scale, symbols: math.floor(size * scale))


def slice_by_the_specification(monkeypatch):
    monkeypatch.setattr(shape_rules, "slice_range", lambda size, start, end, step: range(size)[start:end:step])


def fuse_gelu_in_any_type(monkeypatch):
    monkeypatch.setattr(fuse_gelu, "check_precision", lambda result: None)


def build_any_node(monkeypatch):
    monkeypatch.setattr(nodes, "schema_fault", lambda node, inference: None)


def pass_sequences_through_identity(monkeypatch):
    build_any_node(monkeypatch)
    monkeypatch.setattr(
        inline_if, "stand_in", lambda old, new, ctx: ctx.build.op("Identity", [new], f"{old.name}/result")
    )


def keep_the_converters_types(monkeypatch):
    build_any_node(monkeypatch)
    monkeypatch.setattr(opset, "retyped", lambda inputs, op, version: inputs)


REVERTED = {
    "eps_lost.onnxtxt": merge_any_constants,
    "ceil_pool.onnxtxt": count_every_last_window,
    "einsum_ellipsis.onnxtxt": believe_onnx_about_einsum,
    "capture_loop_silent.onnxtxt": keep_shadowing_names,
    "empty_flatten.onnxtxt": leave_any_size_open,
    "resize_07.onnxtxt": scale_sizes_in_float64,
    "slice_rev_max.onnxtxt": slice_by_the_specification,
    "gelu_f64.onnxtxt": fuse_gelu_in_any_type,
    "if_sequence.onnxtxt": pass_sequences_through_identity,
    "pad_double_opset.onnxtxt": keep_the_converters_types,
}
