"""Builds and looks at IR with OpenVINO alone, so that the product does not mark its own work."""

from importlib.util import find_spec

import numpy as np

from core.formats.openvino.run import import_openvino
from tests.needs import missing


def openvino():
    if find_spec("openvino") is None:
        missing("the `openvino` extra is not installed")
    return import_openvino()


def parameter(name, shape, dtype=np.float32):
    return openvino().opset13.parameter(openvino().PartialShape(shape), dtype, name=name)


def constant(shape, dtype=np.float32):
    return openvino().opset13.constant(np.arange(1, 1 + np.prod(shape, dtype=int)).reshape(shape).astype(dtype))


def save(folder, outputs, inputs, sinks=()):
    ov = openvino()
    results = [ov.opset13.result(output) for output in outputs]
    for index, result in enumerate(results):
        result.output(0).set_names({f"y{index}"})
    ov.save_model(ov.Model(results, list(sinks), inputs, "test"), folder / "model.xml", compress_to_fp16=False)
    return folder / "model.xml"


def read(path):
    return openvino().Core().read_model(path)


def run_on_cpu(path, feeds):
    compiled = openvino().Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return list(compiled(feeds).values())


def random_feeds(*shapes):
    random = np.random.default_rng(1)
    return [random.standard_normal(shape).astype(np.float32) for shape in shapes]


def assert_same_results(result, feeds):
    for expected, actual in zip(run_on_cpu(result.source, feeds), run_on_cpu(result.path, feeds), strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)


def interface(path):
    model = read(path)
    return [(port.names, port.element_type, port.partial_shape) for port in (*model.inputs, *model.outputs)]


def operand_shapes(path):
    """For each elementwise layer of the main graph, the shapes that OpenVINO infers for its operands."""
    return {
        op.friendly_name: [port.get_partial_shape() for port in op.inputs()]
        for op in read(path).get_ordered_ops()
        if op.get_type_name() == "PRelu" or ("auto_broadcast" in op.get_attributes() and len(op.inputs()) <= 3)
    }


def rank_mismatches(path):
    return [name for name, shapes in operand_shapes(path).items() if len({len(shape) for shape in shapes}) > 1]


def implicit_broadcasts(path):
    """Among the layers of static shape."""
    static = {name: shapes for name, shapes in operand_shapes(path).items() if all(s.is_static for s in shapes)}
    return [name for name, shapes in static.items() if len(set(map(str, shapes))) > 1]


def weighted_kernels(path):
    """The types of the data and the weights in each convolution and matrix product that the CPU plugin runs."""
    kernels = openvino().Core().compile_model(path, "CPU").get_runtime_model().get_ordered_ops()
    return [
        [port.get_element_type().get_type_name() for port in kernel.inputs()[:2]]
        for kernel in kernels
        if kernel.rt_info["layerType"].astype(str) in ("Convolution", "FullyConnected")
    ]
