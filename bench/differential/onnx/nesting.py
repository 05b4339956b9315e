"""Chains of patterns, and the bodies and functions that hold further chains."""

import numpy as np
from onnx import AttributeProto, GraphProto, ValueInfoProto, helper

from bench.differential.onnx.draft import Draft, Pattern, Tensor, pattern
from bench.differential.onnx.layers import LAYERS
from bench.differential.onnx.layout import LAYOUT, computed_size, size_of, sizes_as_values, unsqueezed
from bench.differential.onnx.merging import MERGING
from bench.differential.onnx.pointwise import POINTWISE

NESTING: list[Pattern] = []
CONDITION, TRIPS, DOMAIN = "condition", "trips", "local"
_DEEPEST = 2


def chain(d: Draft, x: Tensor, length: int, family: list[Pattern] | None = None) -> Tensor:
    for _ in range(length):
        d.visible.append(x)
        chosen = family or d.pick(
            POINTWISE, POINTWISE, LAYOUT, LAYOUT, LAYERS, LAYERS, MERGING, MERGING, *[NESTING] * (d.depth < _DEEPEST)
        )
        suitable = [candidate for candidate in chosen if candidate.suits(d, x)]
        if suitable:
            x = d.chance.choice(suitable).plant(d, x)
        if family is None and chosen is not POINTWISE and 0 < x.rank < 6 and d.maybe(0.15):
            x = sizes_as_values(d, x)
    return x


def _result(body: Draft, x: Tensor | str, rank: int | None = None) -> ValueInfoProto:
    """A body's output must be made inside it."""
    name = x if isinstance(x, str) else x.name
    if not any(name in node.output for node in body.nodes) or body.maybe(0.2):
        name = body.op("Identity", name)
    return body.declared(name, None if rank is None or body.maybe() else [None] * rank)


def _condition(d: Draft, x: Tensor) -> str:
    if x.rank and d.opset >= 9 and d.maybe():
        return d.op(d.pick("Greater", "Equal"), computed_size(d, x), d.pick(d.ints([d.pick(0, 1)]), size_of(d, x, 0)))
    return d.constant(d.maybe(), bool) if d.in_function or d.maybe() else CONDITION


@pattern(NESTING, first_opset=9, weight=3)
def branch(d: Draft, x: Tensor) -> Tensor:
    condition, bodies = _condition(d, x), [Draft(d.plan, d) for _ in range(2)]
    family = POINTWISE if d.maybe() or d.opset < 11 else None  # Until then, both must give one shape.
    results = [chain(body, x, d.pick(0, 1, 2), family) for body in bodies]
    if results[0].rank != results[1].rank:
        results = [Tensor(b.op("Flatten", r, axis=0), (1, None)) for b, r in zip(bodies, results, strict=True)]
    dims = tuple(a if a == b else None for a, b in zip(results[0].dims, results[1].dims, strict=True))
    if d.opset >= 13 and dims and d.maybe(0.15):
        graphs = [_as_sequence(body, result) for body, result in zip(bodies, results, strict=True)]
        items = d.op("If", condition, then_branch=graphs[0], else_branch=graphs[1])
        return Tensor(d.op("SequenceAt", items, d.ints(0)), dims)
    graphs = [body.graph([], [_result(body, r, r.rank)]) for body, r in zip(bodies, results, strict=True)]
    return Tensor(d.op("If", condition, then_branch=graphs[0], else_branch=graphs[1]), dims)


def _as_sequence(body: Draft, x: Tensor) -> GraphProto:
    element_type = helper.np_dtype_to_tensor_dtype(body.dtype)
    return body.graph([], [helper.make_tensor_sequence_value_info(body.op("SequenceConstruct", x), element_type, None)])


def _carried_name(body: Draft, x: Tensor) -> str:
    """Now and then that of the value outside."""
    if not (body.plan.reuses_names and body.maybe(0.3)):
        return body.name()
    body.visible = [tensor for tensor in body.visible if tensor.name != x.name]
    return x.name


@pattern(NESTING, range(5), first_opset=11, weight=3)
def loop(d: Draft, x: Tensor) -> Tensor:
    trips, goes = d.ints(d.pick(0, 1, 2)) if d.in_function or d.maybe() else TRIPS, d.constant(True, bool)
    body, grows = Draft(d.plan, d), x.rank > 0 and d.maybe(0.3)
    state = Tensor(_carried_name(body, x), (None, *x.dims[1:]) if grows else x.dims)
    inputs = [body.declared(body.name(), [], np.int64), body.declared(body.name(), [], bool)]
    outer = [tensor for tensor in body.visible if tensor.dims == x.dims and not grows]
    carried = chain(body, body.like("Sub", state, d.chance.choice(outer)) if outer else state, 1, POINTWISE)
    if grows:
        carried = sizes_as_values(body, body.like("Concat", carried, state, axis=0))
    outputs = [body.declared(body.op("Identity", inputs[1].name), [], bool), _result(body, carried)]
    row = chain(body, body.like("Neg", state), 1) if not grows and d.maybe() else None
    outputs += [_result(body, row, row.rank)] if row else []
    graph = body.graph([*inputs, body.declared(state.name, None)], outputs)
    if row:  # No definition gives the shape of no rows, and onnxruntime's depends on how much it infers.
        trips = d.op("Add", trips, d.ints(1))
    names = d.node("Loop", [trips, goes, x], len(outputs) - 1, body=graph)
    return Tensor(names[1], (None, *row.dims)) if row else Tensor(names[0], state.dims)


@pattern(NESTING, range(1, 5), first_opset=11)
def scan(d: Draft, x: Tensor) -> Tensor:
    rows = Tensor(d.op("Concat", unsqueezed(d, x, 0), unsqueezed(d, d.like("Neg", x), 0), axis=0), (2, *x.dims))
    body = Draft(d.plan, d)
    state, row = Tensor(_carried_name(body, x), x.dims), Tensor(body.name(), x.dims)
    carried, made = chain(body, body.like("Sub", state, row), 1, POINTWISE), chain(body, row, 1)
    inputs = [body.declared(tensor.name, None) for tensor in (state, row)]
    graph = body.graph(inputs, [_result(body, carried), _result(body, made)])
    last, stacked = d.node("Scan", [x, rows], 2, body=graph, num_scan_inputs=1)
    return Tensor(stacked, (2, *made.dims)) if d.maybe() else Tensor(last, x.dims)


@pattern(NESTING, range(5), first_opset=13, weight=3)
def call(d: Draft, x: Tensor) -> Tensor:
    body, ranks_differ = Draft(d.plan, d, in_function=True), d.maybe()
    formal = Tensor(body.name(), x.dims)
    result = chain(body, formal, d.pick(1, 2), d.pick(POINTWISE, POINTWISE, [_INNER_CALL]) if ranks_differ else None)
    factor = body.op("Constant")
    body.nodes[-1].attribute.add(name="value_float", ref_attr_name="factor", type=AttributeProto.FLOAT)
    result = body.like(d.pick("Mul", "Sub"), result, body.cast(factor))
    name = f"F{len(d.plan.functions)}"
    imports = [helper.make_opsetid("", d.opset), helper.make_opsetid(DOMAIN, 1)]
    d.plan.functions.append(
        helper.make_function(DOMAIN, name, [formal.name], [result.name], body.nodes, imports, ["factor"])
    )
    first = Tensor(d.op(name, x, domain=DOMAIN, factor=2.0), result.dims)
    if ranks_differ:
        return d.like("Add", d.like(name, unsqueezed(d, x, 0), domain=DOMAIN, factor=3.0), first)
    return d.like("Add", first, d.op(name, d.op("Neg", x), domain=DOMAIN, factor=-1.0)) if d.maybe() else first


def _inner_call(d: Draft, x: Tensor) -> Tensor:
    body = Draft(d.plan, d, in_function=True)
    formal, name = Tensor(body.name(), x.dims), f"F{len(d.plan.functions)}"
    result = body.like("Neg", chain(body, formal, 1, POINTWISE))
    imports = [helper.make_opsetid("", d.opset)]
    d.plan.functions.append(helper.make_function(DOMAIN, name, [formal.name], [result.name], body.nodes, imports))
    return d.like(name, x, domain=DOMAIN)


_INNER_CALL = Pattern(_inner_call, range(7), 13, "efdil")
