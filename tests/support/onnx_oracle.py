"""Looks at ONNX files with `onnx` and onnxruntime alone, so that the product does not mark its own work."""

import numpy as np
import onnx
import onnxruntime

ELEMENTWISE = {
    *("Add", "Sub", "Mul", "Div", "Pow", "Mod", "PRelu", "Where", "Max", "Min", "Sum", "Mean", "And", "Or", "Xor"),
    *("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "BitShift", "BitwiseAnd", "BitwiseOr", "BitwiseXor"),
}


def all_nodes(model):
    pending = [model.graph, *model.functions]
    while pending:
        for node in pending.pop().node:
            yield node
            pending += [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def constants(model):
    found = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    for node in all_nodes(model):
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            found[node.output[0]] = onnx.numpy_helper.to_array(node.attribute[0].t)
    return found


def random_feeds(model, **sizes):
    random = np.random.default_rng(1)
    stored = {tensor.name for tensor in model.graph.initializer}
    feeds = {}
    for info in (info for info in model.graph.input if info.name not in stored):
        tensor = info.type.tensor_type
        shape = [
            dim.dim_value if dim.HasField("dim_value") else sizes.get(dim.dim_param, 3) for dim in tensor.shape.dim
        ]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        drawn = random.standard_normal(shape) if dtype.kind == "f" else random.integers(-9, 10, shape)
        feeds[info.name] = np.asarray(drawn > 0 if dtype.kind == "b" else drawn).astype(dtype)
    return feeds


def run(model, feeds, also=()):
    """The outputs by name, and the inner tensors in `also`."""
    probed = onnx.ModelProto()
    probed.CopyFrom(model)
    for name in sorted(set(also) - {output.name for output in model.graph.output}):
        probed.graph.output.add(name=name)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(probed.SerializeToString(), options)
    return dict(zip((output.name for output in session.get_outputs()), session.run(None, feeds), strict=True))


def assert_same_results(before, after, feeds=None, rtol=0):
    feeds = random_feeds(before) if feeds is None else feeds
    expected, actual = run(before, feeds), run(after, feeds)
    assert list(actual) == list(expected)
    for name, array in expected.items():
        if rtol and array.dtype.kind == "f":
            scale = np.abs(array[np.isfinite(array)]).max(initial=0)
            np.testing.assert_allclose(actual[name], array, rtol=0, atol=rtol * scale, strict=True)
        else:
            np.testing.assert_array_equal(actual[name], array, strict=True)


def operand_shapes(model, feeds):
    """For each elementwise node of the main graph, the shapes that its operands really have."""
    nodes = [node for node in model.graph.node if node.op_type in ELEMENTWISE]
    known = {name: tuple(tensor.dims) for tensor in model.graph.initializer for name in [tensor.name]}
    known |= {name: array.shape for name, array in feeds.items()}
    probes = onnx.ModelProto()
    probes.CopyFrom(model)
    wanted = sorted({name for node in nodes for name in node.input} - set(known))
    probes.graph.node.extend(onnx.helper.make_node("Shape", [name], [f"shape of {name}"]) for name in wanted)
    found = run(probes, feeds, [f"shape of {name}" for name in wanted])
    known |= {name: tuple(found[f"shape of {name}"]) for name in wanted}
    return {node.name or node.output[0]: [known[name] for name in node.input] for node in nodes}


def rank_mismatches(model, feeds):
    return [name for name, shapes in operand_shapes(model, feeds).items() if len(set(map(len, shapes))) > 1]


def implicit_broadcasts(model, feeds):
    return [name for name, shapes in operand_shapes(model, feeds).items() if len(set(shapes)) > 1]


def assert_report_is_complete(before, after, report):
    """Each node that is not the same in both models is named in some change."""

    def by_name(model):
        nodes = (node for node in all_nodes(model) if node.op_type != "Constant")
        return {
            node.name or node.output[0]: (node.op_type, list(node.input), list(node.output), *plain_attributes(node))
            for node in nodes
        }

    def plain_attributes(node):
        return [attribute for attribute in node.attribute if not attribute.HasField("g")]

    old, new = by_name(before), by_name(after)
    named = {name for change in report.changes for name in (*change.removed, *change.added, *change.modified)}
    assert {name for name in old.keys() | new.keys() if old.get(name) != new.get(name)} <= named
