"""What an IR can do that its results do not show: run in 8 bits, and be resized. OpenVINO is asked in the sandbox."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

from core.base.sandbox import FRESH, RunError
from core.formats.openvino.element_types import is_narrow
from core.formats.openvino.ops import PRELU
from core.formats.openvino.run import StoredNet, import_openvino
from core.graph.graph import Graph, is_op
from core.graph.shapes import Shape, show

_WEIGHTED_KERNELS = ("Convolution", "Deconvolution", "FullyConnected", "MatMul")
_OPERANDS = ("activations", "weights")
_Shapes = Mapping[str, Shape]
_Kernels = Counter[tuple[str, bool]]
"""Counts the plugin's kernels by one of `_OPERANDS`, and whether that has 8 bits or fewer."""


class Abilities:
    def __init__(self, net: StoredNet, main: Graph) -> None:
        self._net, self._main = net, main

    def lost_narrow_kernels(self, result: "Abilities") -> str | None:
        if not self._is_quantized() or (before := self._kernels) is None or (after := result._kernels) is None:
            return None
        for operand in _OPERANDS:
            # Either count alone also changes when layers are merged, or fused in another way.
            lost = min(before[operand, True] - after[operand, True], after[operand, False] - before[operand, False])
            if lost > 0:
                return (
                    f"OpenVINO's CPU plugin ran {lost} convolutions or matrix products on {operand} of 8 bits or "
                    "fewer, and now runs them on floats."
                )
        return None

    def lost_resizing(self, result: "Abilities") -> str | None:
        taken = self._resizings_taken
        for (inputs, before), after in zip(taken, result._resized([inputs for inputs, _ in taken]), strict=False):
            asked = ", ".join(f"{name!r} to {show(shape)}" for name, shape in inputs.items())
            if after is None:
                return f"OpenVINO could reshape the original's input {asked}, and cannot do so with the result."
            for name in (name for name in before if name in after):
                if before[name] != after[name]:
                    return (
                        f"After reshaping the input {asked}, the output {name!r} was {show(before[name])} and is now "
                        f"{show(after[name])}."
                    )
        return None

    def _is_quantized(self) -> bool:
        return any(
            is_op(node, "FakeQuantize") or (is_op(node, "Convert") and any(map(is_narrow, node.operands)))
            for graph in self._main.with_bodies()
            for node in graph.nodes
        )

    @cached_property
    def _kernels(self) -> _Kernels | None:
        with suppress(RunError):
            return FRESH.call(_count_kernels, self._net)
        return None

    @cached_property
    def _resizings_taken(self) -> list[tuple[_Shapes, _Shapes]]:
        """New shapes for the inputs, each with the outputs' shapes."""
        tried = list(_resizings(self._main))
        return [
            (inputs, found) for inputs, found in zip(tried, self._resized(tried), strict=False) if found is not None
        ]

    def _resized(self, resizings: Sequence[_Shapes]) -> list[_Shapes | None]:
        """None for one that is refused. Empty if OpenVINO cannot tell."""
        inputs, outputs = ([value.name for value in values] for values in (self._main.inputs, self._main.outputs))
        with suppress(RunError):
            return FRESH.call(_output_shapes, self._net, inputs, outputs, resizings) if resizings else []
        return []


def _resizings(main: Graph) -> Iterator[_Shapes]:
    """Each doubles some static sizes, in all inputs at once."""
    inputs = {value.name: value.shape for value in main.inputs if value.shape}
    choices = [_batch, _height_and_width]
    # OpenVINO does not check that a slope fits, so it would seem to take any number of channels.
    if not any(is_op(node, *PRELU) for node in main.nodes):
        choices += [_sequence, _last]
    seen = []
    for axes_of in choices:
        doubled = {name: _doubled(shape, axes_of(shape)) for name, shape in inputs.items()}
        changed = {name: shape for name, shape in doubled.items() if shape != inputs[name]}
        if changed and changed not in seen:
            seen.append(changed)
            yield changed


def _batch(shape: Shape) -> Sequence[int]:
    return [0] if len(shape) > 1 else []


def _height_and_width(shape: Shape) -> Sequence[int]:
    """The channels are taken to be the second axis or the last, whichever is shorter."""
    if len(shape) < 4:
        return []
    second, last = shape[1], shape[-1]
    are_channels_last = isinstance(last, int) and (not isinstance(second, int) or last < second)
    return range(1, len(shape) - 1) if are_channels_last else range(2, len(shape))


def _sequence(shape: Shape) -> Sequence[int]:
    return [1] if len(shape) == 3 else []


def _last(shape: Shape) -> Sequence[int]:
    return [len(shape) - 1] if len(shape) < 4 else []


def _doubled(shape: Shape, axes: Sequence[int]) -> Shape:
    return tuple(2 * dim if axis in axes and isinstance(dim, int) else dim for axis, dim in enumerate(shape))


def _output_shapes(
    net: StoredNet, inputs: Sequence[str], outputs: Sequence[str], resizings: Sequence[_Shapes]
) -> list[_Shapes | None]:
    try:
        model = net.read()
    except RuntimeError as error:
        raise RunError(str(error)) from error
    found: list[_Shapes | None] = []
    for resizing in resizings:
        copy, shapes = model.clone(), {}
        for index, name in enumerate(inputs):
            if name in resizing:
                shape = shapes[index] = copy.input(index).get_partial_shape()
                for axis in (axis for axis, dim in enumerate(resizing[name]) if isinstance(dim, int)):
                    shape[axis] = resizing[name][axis]
        try:
            copy.reshape(shapes)
        except RuntimeError:
            found.append(None)
        else:
            ports = zip(outputs, copy.outputs, strict=True)
            found.append({name: tuple(port.shape) for name, port in ports if port.partial_shape.is_static})
    return found


def _count_kernels(net: StoredNet) -> _Kernels:
    try:
        compiled = import_openvino().Core().compile_model(net.read(), "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
        kernels = compiled.get_runtime_model().get_ordered_ops()
    except RuntimeError as error:
        raise RunError(str(error)) from error
    return Counter(
        (operand, port.get_element_type().bitwidth <= 8)
        for kernel in kernels
        if kernel.rt_info["layerType"].astype(str) in _WEIGHTED_KERNELS
        for operand, port in zip(_OPERANDS, kernel.inputs(), strict=False)
    )
