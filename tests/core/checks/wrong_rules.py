"""Rules that are wrong on purpose, each in its own way, and the small model on which each fires at the node `t`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from core.formats.openvino.layers import layer, typed_like
from core.graph.accuracy import EXACT, LAST_BITS, REGROUPED, Bound
from core.graph.operations import Operation
from core.graph.quantization import Quantization
from tests.support.graph_json import binary as json_binary
from tests.support.harness import WRONG
from tests.support.tflite_models import Net, binary


@dataclass(frozen=True)
class WrongRule:
    model: object
    build: Callable
    """Takes the node and the rule's context, and gives what replaces the node."""
    bound: Bound = EXACT
    node: str = "t"


def op(name, *operands, **attrs):
    """An ONNX expression. An operand is another one, a number or array, or a function of the node."""

    def build(node, ctx):
        values = [
            given(node, ctx) if callable(given) else ctx.build.constant(given, _type_for(given, node), "wrong/constant")
            for given in operands
        ]
        return ctx.build.op(name, values, f"wrong/{name}", **attrs)

    return build


def _type_for(given, node):
    return given.dtype if isinstance(given, np.ndarray) else node.operands[0].dtype


def operand(*path):
    """The node's operand at a port, that one's producer's operand at the next port, and so on."""

    def find(node, ctx):
        for port in path:
            value = node.inputs[port]
            node = value.producer
        return value

    return find


def constant(data, dtype=np.float32):
    return lambda node, ctx: ctx.build.constant(data, dtype, "wrong/constant")


def ints(*numbers):
    return np.int64(numbers)


def graph(signature, body, constants=""):
    return f"g {signature} {f'<{constants}>' if constants else ''} {{ {body} }}"


def on_floats(body, constants="", shape="16"):
    return graph(f"(float[{shape}] x) => (float[{shape}] y)", f"{body} y = Identity(t)", constants)


A, B, FIRST = operand(0), operand(1), operand(0, 0)
TWO = "(float[4,4] x, float[4,4] z) => (float[4,4] y)"
WEIGHTS = np.random.default_rng(0).standard_normal((8, 4, 1)).astype(np.float32)
CONV = f"float[8,4,1] w = {{{', '.join(map(str, WEIGHTS.flat))}}}"
UNEVEN = "float[8,1] k = {1e4, 1, 1, 1, 1, 1, 1, 1e-4}"
LOOP = """t = Loop(n, go, x) <body = b (int64 i, bool c, float[4] v) => (bool c2, float[4] w) {
    c2 = Identity(c) w = Add(v, x) }> y = Identity(t)"""
RARE_BRANCH = """s = ReduceSum<keepdims = 0>(x) c = Equal(s, seven) y = If(c) <
    then_branch = a () => (float[4] p) { n = Shape(x) t = ReduceProd(n) f = Cast<to = 1>(t) p = Mul(x, f) },
    else_branch = e () => (float[4] q) { q = Neg(x) }>"""

IN_ONNX = {
    # Plainly wrong
    "swapped operands": WrongRule(graph(TWO, "t = Sub(x, z) y = Identity(t)"), op("Sub", B, A)),
    "a transpose dropped": WrongRule(on_floats("t = Transpose(x)", shape="4,4"), A),
    "another axis": WrongRule(on_floats("t = Softmax<axis = 0>(x)", shape="4,4"), op("Softmax", A, axis=1)),
    "another rank": WrongRule(
        graph("(float[4] x) => (float[4] y)", "t = Abs(x) y = ReduceMax<axes = [0]>(t)").replace("[4] y", "[1] y"),
        op("Unsqueeze", op("Abs", A), ints(0)),
    ),
    "another type": WrongRule(
        graph("(float[4] x) => (double[4] y)", "t = Cast<to = 11>(x) y = Identity(t)"), op("Cast", A, to=1)
    ),
    # Slightly wrong
    "one last bit from a rule that claims to be exact": WrongRule(
        on_floats("t = Div(x, k)", "float k = {3}"), op("Mul", A, 1 / 3)
    ),
    "a constant with five digits": WrongRule(
        on_floats("t = Div(x, k)", "float k = {3}"), op("Mul", A, 0.33333), LAST_BITS
    ),
    "a trip through float16": WrongRule(
        on_floats("t = Abs(x)"), op("Abs", op("Cast", op("Cast", A, to=10), to=1)), REGROUPED
    ),
    "an approximation called rounding": WrongRule(
        on_floats("t = Erf(x)"),
        op("Tanh", op("Mul", A, op("Add", op("Mul", op("Mul", A, A), 0.1009), 1.1284))),
        REGROUPED,
    ),
    "an approximation past its own bound": WrongRule(
        on_floats("t = Sigmoid(x)"), op("HardSigmoid", A), Bound(error=0.01)
    ),
    "a small channel beside a large one": WrongRule(
        graph(
            "(float[1,4,5] x) => (float[1,8,5] y)", "c = Conv(x, w) t = Mul(c, k) y = Identity(t)", f"{CONV}, {UNEVEN}"
        ),
        op("Conv", FIRST, WEIGHTS * np.float32([1e4, 1, 1, 1, 1, 1, 1, 2e-4]).reshape(8, 1, 1)),
        REGROUPED,
    ),
    "slightly wrong in a model too large to run": WrongRule(
        on_floats("t = Div(x, k)", "float k = {3}", shape="50000,50000"), op("Mul", A, 0.33333), LAST_BITS
    ),
    "slightly wrong where a size is known only to the weights": WrongRule(
        graph("(float[N,C,T] x) => (float[N,8,T] y)", "t = Conv(x, w) y = Identity(t)", CONV),
        op("Conv", A, WEIGHTS * np.float32(1.00003)),
        REGROUPED,
    ),
    "a small bias dropped": WrongRule(on_floats("t = Add(x, k)", "float k = {1e-7}"), op("Identity", A), LAST_BITS),
    "an epsilon merged away": WrongRule(
        on_floats("d = Sub(x, one) t = Add(d, k)", "float one = {1}, float k = {1e-8}"), op("Sub", FIRST, 1), REGROUPED
    ),
    "a mask cancelled": WrongRule(
        on_floats("d = Sub(x, k) t = Add(d, k)", "float k = {1e9}"), op("Identity", FIRST), REGROUPED
    ),
    "cancelling that the original lacks": WrongRule(
        on_floats("d = Sub(x, k) t = Mul(d, d)", "float k = {100}"),
        op("Add", op("Mul", op("Sub", FIRST, 200), FIRST), 10000),
        REGROUPED,
    ),
    "float32 precision in a float64 model": WrongRule(
        graph("(double[16] x) => (double[16] y)", "t = Tanh(x) y = Identity(t)"),
        op("Cast", op("Tanh", op("Cast", A, to=1)), to=11),
        REGROUPED,
    ),
    "a folded size off by one": WrongRule(
        graph("(float[10] x) => (int64[1] y)", "r = Resize(x, , k) t = Shape(r) y = Identity(t)", "float[1] k = {0.5}"),
        constant([4], np.int64),
    ),
    # Wrong at some values
    "wrong at zero": WrongRule(on_floats("t = Sign(x)"), op("Div", A, op("Abs", A))),
    "wrong at a tie": WrongRule(
        graph("(float[8] x) => (bool[8] y)", "t = Greater(x, k) y = Identity(t)", "float k = {0.37}"),
        op("GreaterOrEqual", A, B),
    ),
    "wrong at halves": WrongRule(on_floats("t = Round(x)"), op("Floor", op("Add", A, 0.5))),
    "wrong for large values": WrongRule(
        on_floats("t = Clip(x, low, high)", "float low = {0}, float high = {6}"), op("Relu", A)
    ),
    "overflows": WrongRule(on_floats("t = Softplus(x)"), op("Log", op("Add", op("Exp", A), 1)), REGROUPED),
    "underflows": WrongRule(
        on_floats("t = Abs(x)"),
        op("Div", op("Mul", op("Abs", A), 1e-35), 1e-35),
        LAST_BITS,
    ),
    "integers rounded down and not towards zero": WrongRule(
        graph("(int32[8] x) => (int32[8] y)", "t = Div(x, k) y = Identity(t)", "int32 k = {2}"),
        op("Cast", op("Floor", op("Mul", op("Cast", A, to=11), np.array(0.5))), to=6),
    ),
    "integers narrowed": WrongRule(
        graph("(int64[8] x) => (int64[8] y)", "t = Abs(x) y = Identity(t)"),
        op("Cast", op("Abs", op("Cast", A, to=6)), to=7),
    ),
    # Wrong at some sizes
    "wrong at odd sizes": WrongRule(
        graph("(float[N] x) => (int64[1] y)", "s = Shape(x) t = Div(s, k) y = Identity(t)", "int64 k = {2}"),
        op("Div", op("Add", A, 1), B),
    ),
    "wrong at even sizes": WrongRule(
        graph("(float[N] x) => (int64[1] y)", "s = Shape(x) t = Div(s, k) y = Identity(t)", "int64 k = {2}"),
        op("Div", op("Sub", A, 1), B),
    ),
    "wrong at size 1": WrongRule(
        graph("(float[N,1,3] x) => (float[N,3] y)", "t = Squeeze(x, k) y = Identity(t)", "int64[1] k = {1}"),
        op("Squeeze", A),
    ),
    "wrong at size 0": WrongRule(
        graph("(float[N,2,3] x) => (float[N,6] y)", "t = Flatten(x) y = Identity(t)"), op("Reshape", A, ints(0, -1))
    ),
    "two batch sizes mixed up": WrongRule(
        graph(
            "(float[N,3] x, float[M,3] z) => (int64[2] y)", "a = Shape(x) b = Shape(z) t = Max(a, b) y = Identity(t)"
        ),
        A,
    ),
    "a dynamic size taken as fixed": WrongRule(
        graph("(float[N] x) => (int64[1] y)", "t = Shape(x) y = Identity(t)"), constant([7], np.int64)
    ),
    # Wrong on some paths
    "wrong for no trips": WrongRule(
        graph("(float[4] x, int64 n) => (float[4] y)", LOOP, "bool go = {1}"),
        op("Mul", operand(2), op("Cast", op("Add", op("Max", A, 1), 1), to=1)),
    ),
    "a body reads the outer value in place of its own": WrongRule(
        graph("(float[4] x) => (float[4] y)", LOOP, "bool go = {1}, int64 n = {3}"), op("Add", B, B), node="w"
    ),
    "a branch inlined for good": WrongRule(
        graph(
            "(float[4] x, bool c) => (float[4] y)",
            """t = If(c) <then_branch = a () => (float[4] p) { p = Identity(x) },
            else_branch = e () => (float[4] q) { q = Neg(x) }> y = Identity(t)""",
        ),
        lambda node, ctx: node.graph.inputs[0],
    ),
    "sizes wrong in a branch that no input takes": WrongRule(
        graph("(float[N] x) => (float[N] y)", RARE_BRANCH.replace("[4]", "[N]"), "float seven = {7.125e5}"),
        op("Add", A, 1),
    ),
    "a random op made constant": WrongRule(on_floats("t = RandomUniformLike(x)"), constant(np.linspace(0, 1, 16))),
}

GRID = (0.05, 3)


def requantized(dtype="int8", shape=(1, 4)):
    net = Net()
    real = net.op(
        "DEQUANTIZE", [net.input("x", list(shape), dtype, (0.05, 3 * (dtype == "int8")))], "real", list(shape)
    )
    return net.finish(net.op("QUANTIZE", [real], "t", list(shape), dtype, (0.08, -10 * (dtype == "int8"))))


def requantize_as(scale, zero_point):
    """Takes the integers to have this grid."""

    def build(node, ctx):
        source = FIRST(node, ctx)
        seen = ctx.build.on_grid(source, Quantization(source.dtype, (scale,), (zero_point,)), "wrong/seen")
        return ctx.build.op("QUANTIZE", [seen], "wrong", like=node)

    return build


def subtract_through(scale, zero_point):
    """Negates the second operand into this grid."""

    def build(node, ctx):
        a, b = node.operands
        grid = Quantization(b.dtype, (scale,), (zero_point,))
        negated = ctx.build.binary_on_grid(
            Operation.MUL, b, ctx.build.scalar(-1, b, "wrong/minus"), grid, "wrong/negated"
        )
        return ctx.build.binary(Operation.ADD, a, negated, node, "wrong")

    return build


def without_activation(node, ctx):
    return ctx.build.op(node.op, node.operands, "wrong", like=node)


def squeeze_of_a_dynamic_batch():
    net = Net()
    return net.finish(net.op("SQUEEZE", [net.input("x", [-1, 1, 4])], "t", [-1, 4]))


def with_a_fixed_reshape(node, ctx):
    """Right at the file's own sizes, but OpenVINO can no longer give the model others."""
    a, b = node.operands
    return layer("Subtract", [ctx.build.single_reshape(a, a.shape, "wrong/fixed", node), b], result_like(node), {})


def with_a_broken_dequantization(node, ctx):
    """The same numbers, but no longer the chain that OpenVINO turns into an 8-bit kernel."""
    data, scale = node.operands
    return layer(
        "Multiply", [layer("Maximum", [data, data], result_like(node, "same"), {}), scale], result_like(node), {}
    )


def without_runtime_info(node, ctx):
    result = layer(node.op, node.operands, result_like(node, f"{node.name}/wrong"), node.attrs)
    result.producer.source.element.set("id", "1000")  # A layer with an id inherits nothing.
    return result


def result_like(node, name="wrong"):
    return typed_like(node.output, name, node.output.shape)


QUANTIZED_SUB = binary("SUB", [1, 2], [1, 2], "int8", (GRID, (0.05, 0), (0.02, 0)))
IN_OTHER_FORMATS = {
    "a zero point wrong by 6": WrongRule(requantized(), requantize_as(0.05, 9), LAST_BITS),
    "a scale wrong by 3%": WrongRule(requantized(), requantize_as(0.0515, 3), LAST_BITS),
    "a scale of 16 bits wrong by 0.02%": WrongRule(requantized("int16"), requantize_as(0.05001, 0), LAST_BITS),
    "one step from a rule that claims to be exact": WrongRule(requantized(), requantize_as(0.05, 4)),
    "wrong for a few pairs with the lowest integer": WrongRule(
        QUANTIZED_SUB, subtract_through(0.05, 0), LAST_BITS, "y"
    ),
    "a fused activation dropped": WrongRule(
        binary("ADD", [1, 4], [1, 4], fusedActivationFunction=3), without_activation, node="y"
    ),
    "wrong at a batch of 1": WrongRule(
        squeeze_of_a_dynamic_batch(),
        lambda node, ctx: ctx.build.op("SQUEEZE", node.operands, "wrong", node, squeezeDims=[1]),
    ),
    "sums with other coefficients merged": WrongRule(
        WRONG / "coeff_merge.json", lambda node, ctx: node.output.readers[0].operands[0], node="z"
    ),
    "no negation in graph JSON": WrongRule(
        json_binary([2, 3], [3]), lambda node, ctx: ctx.build.add(*node.inputs, like=node, name="wrong"), node="op"
    ),
}
IN_OPENVINO = {
    "swapped operands in IR": WrongRule(
        WRONG / "sub_from_const.xml",
        lambda node, ctx: layer("Subtract", node.operands[::-1], result_like(node), {}),
        node="y",
    ),
    "no longer resizable": WrongRule(WRONG / "static_reshape.xml", with_a_fixed_reshape, node="y"),
    "8-bit kernels lost": WrongRule(WRONG / "qdq_conv.xml", with_a_broken_dequantization, node="Multiply_20"),
    "a precision hint lost": WrongRule(WRONG / "rt_info.xml", without_runtime_info, node="s"),
}
WRONG_RULES = IN_ONNX | IN_OTHER_FORMATS | IN_OPENVINO
