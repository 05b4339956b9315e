"""For each rule of `simplify`: ONNX text in which it has work, from a tensor X of shape [N, 4, 6] to a Y like it."""

import re

import numpy as np
from onnx import numpy_helper

from tests.support.harness import onnx_model

CONSTANTS = """float zero = {0}, float one = {1}, float two = {2}, float three = {3}, float six = {6},
    float half = {0.5}, float root = {1.4142135}, float tiny = {0.01},
    bool yes = {1}, int64 i0 = {0}, int64[1] a0 = {0}, int64[1] a1 = {1},
    int64[1] a2 = {2}, int64[1] a3 = {3}, int64[1] a4 = {4}, int64[1] a6 = {6}, int64[1] last = {-1},
    int64[2] rows = {-1, 6}, int64[3] whole = {-1, 4, 6}, int64[6] edges = {0, 0, 1, 0, 0, 1},
    int64[4] halves = {-1, 2, 3, 4}, int64[2,2] in_order = {0, 1, 2, 3}"""
WEIGHTS = {"kernel": (4, 4, 3), "grouped": (4, 2, 1), "square": (6, 6), "row": (6,), "channel": (4,), "column": (4, 1)}
WEIGHTS |= {"point": (4, 4, 1), "recurrent": (1, 6, 6)}

_CENTRED = """$m = ReduceMean(X, AXES) $c = Sub(X, $m) $s = Pow($c, two) $v = ReduceMean($s, AXES)
    $e = Add($v, tiny) $d = Sqrt($e) $n = Div($c, $d)"""
BLOCKS = {
    "remove-dead-nodes": "$dead = Exp(X) Y = Tanh(X)",
    "fold-constants": "$a = Abs(@row) $r = Sqrt($a) $t = Mul(X, $r) Y = Tanh($t)",
    "inline-if": """Y = If(yes) <then_branch = t () => (float[N,4,6] $p) { $p = Sub(X, @row) },
        else_branch = e () => (float[N,4,6] $q) { $q = Neg(X) }>""",
    "fold-shapes": """$s = Shape(X) $n = Gather($s, i0) $u = Unsqueeze($n, a0) $t = Concat<axis = 0>($u, a6, a4)
        $r = Reshape(X, $t) Y = Transpose<perm = [0, 2, 1]>($r)""",
    "remove-no-ops": """$a = Identity(X) $b = Cast<to = 1>($a) $c = Dropout($b) $d = Mul(one, $c) $e = Add($d, zero)
        $f = Slice($e, a0, a6, a2) $s = Shape($f) $g = Expand($f, $s) Y = Tanh($g)""",
    "merge-duplicate-nodes": "$a = Tanh(X) $b = Tanh(X) Y = Add($a, $b)",
    "merge-duplicate-constants": """$a = Constant<value = float[6] {1, 2, 3, 4, 5, 6}>() $p = Min(X, $a)
        $b = Constant<value = float[6] {1, 2, 3, 4, 5, 6}>() Y = Div($p, $b)""",
    "merge-reshapes": "$a = Unsqueeze(X, a1) $b = Reshape($a, rows) $c = Tanh($b) Y = Reshape($c, whole)",
    "merge-transposes": """$a = Transpose<perm = [1, 0, 2]>(X) $b = Transpose<perm = [0, 2, 1]>($a) $c = Tanh($b)
        Y = Transpose<perm = [2, 0, 1]>($c)""",
    "merge-slices": """$a = Slice(X, a1, a6, a2, a2) $b = Slice($a, a1, a3, last) $c = Slice($b, a0, a1, a2)
        Y = Sub(X, $c)""",
    "merge-concats": "$a = Concat<axis = 1>(X, X) $b = Concat<axis = -2>(X, $a) Y = Slice($b, a2, a6, a1)",
    "merge-layouts": """$a = Transpose<perm = [0, 2, 1]>(X) $b = Reshape($a, halves)
        $c = Transpose<perm = [0, 3, 2, 1]>($b) $d = Tanh($c) Y = Reshape($d, whole)""",
    "cancel-transposes": """$a = Transpose<perm = [0, 2, 1]>(X) $b = Mul($a, @channel) $c = Tanh($b) $d = Add($c, $a)
        Y = Transpose<perm = [0, 2, 1]>($d)""",
    "slices-to-split": "$a = Slice(X, a2, a6, a2) $b = Slice(X, a0, a2, a2) $c = Tanh($b) Y = Concat<axis = 2>($a, $c)",
    "gather-to-reshape": "$g = Gather<axis = 1>(X, in_order) $r = Reshape($g, whole) Y = Tanh($r)",
    "merge-clips": "$a = Relu(X) $b = Min($a, two) Y = Clip($b, tiny, three)",
    "drop-zero-states": """$s = Shape<start = 1, end = 2>(X) $t = Concat<axis = 0>(a1, $s, a6) $z = ConstantOfShape($t)
        $h, $last = RNN<hidden_size = 6>(X, @recurrent, @recurrent, "", "", $z) Y = Squeeze($h, a1)""",
    "divide-by-root": "$e = Exp(X) $s = Sqrt($e) $r = Reciprocal($s) Y = Mul($r, X)",
    "fuse-scale-into-matmul": "$m = MatMul(X, @square) $a = Add(@row, $m) Y = Mul($a, @row)",
    "fuse-scale-into-norm": "$n = LayerNormalization(X, @row, @row) $a = Mul($n, @row) Y = Sub($a, one)",
    "keep-reduced-axes": "$m = ReduceMax<keepdims = 0>(X, a1) $u = Unsqueeze($m, a1) Y = Sub(X, $u)",
    "merge-parallel-convs": "$a = Conv<pads = [1, 1]>(X, @kernel, @channel) $b = Conv(X, @point) Y = Add($b, $a)",
    "fuse-gelu": "$d = Div(X, root) $e = Erf($d) $g = Add($e, one) $p = Mul(X, $g) Y = Mul($p, half)",
    "fuse-hard-swish": "$a = Add(X, three) $c = Clip($a, zero, six) $p = Mul(X, $c) Y = Div($p, six)",
    "fuse-layer-norm": _CENTRED.replace("AXES", "last") + " $g = Mul($n, @row) Y = Add($g, @row)",
    "fuse-instance-norm": "$t = Transpose(X) $i = Pad($t, edges) "
    + _CENTRED.replace("AXES", "last").replace("X", "$i")
    + " $k = Slice($n, a1, last, a2) Y = Transpose($k)",
    "fuse-pad-into-conv": "$p = Pad(X, edges) Y = Conv($p, @kernel)",
    "fuse-gemm": "$r = Reshape(X, rows) $m = MatMul($r, @square) $a = Add(@row, $m) Y = Reshape($a, whole)",
    "fuse-scale-and-bias": """$c = ConvTranspose<group = 2>(X, @grouped) $v = Abs(@channel)
        $b = BatchNormalization<epsilon = 0.1>($c, @channel, @channel, @channel, $v) Y = Sub(@column, $b)""",
    "merge-constant-arithmetic": """$t = Tanh(X) $a = Mul($t, two) $b = Add($a, @row) $c = Div($b, three)
        Y = Sub($c, one)""",
}


def chain(blocks, also_outputs=(), opset=20):
    """One model of these blocks in a row. Each `@name` is a new weight, and `$name` a tensor of its block."""
    random, weights = np.random.default_rng(0), {}

    def weight(match):
        name = f"{match[1]}{len(weights)}"
        weights[name] = random.standard_normal(WEIGHTS[match[1]]).astype(np.float32) / 2
        return name

    body = ""
    for step, text in enumerate(blocks):
        text = re.sub(r"\bY\b", f"t{step + 1}", re.sub(r"\bX\b", f"t{step}", text.replace("$", f"b{step}_")))
        body += re.sub(r"@(\w+)", weight, text) + "\n"
    outputs = ", ".join(f"float[N,4,6] t{step}" for step in sorted({*also_outputs, len(blocks)}))
    model = onnx_model(f"g (float[N,4,6] t0) => ({outputs}) <{CONSTANTS}> {{ {body} }}", opset, ir_version=9)
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
    return model
