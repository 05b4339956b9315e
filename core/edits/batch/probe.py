"""Follows the batch through a graph, by running each node on single batches and on several at once.

No table says what each op does with a batch. A node follows the batch if its result on the joined operands is its
single results, joined. If it does not, the likely mends are tried until one makes it so.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from core.edits.batch.layout import BATCHES, Layout, after_reshape, grown_axes, layouts_along
from core.edits.batch.mends import Mend, Repeat, Scale
from core.errors import InvalidOptionsError
from core.graph.graph import Node, Value
from core.graph.model import Feeds, Fragment, Model, RunError
from core.graph.op_roles import READ_SHAPES, spelling
from core.graph.tensor import Array, Tensor
from core.options import VerifyOptions
from core.verify.compare import Agreement, compare
from core.verify.inconclusive import brief

_LONGEST_LIST_OF_SIZES = 8
_ONE_BY_ONE = ("exp", "gelu", "hardswish", "leakyrelu", "log", "logistic", "rsqrt", "sqrt", "square", "tanh")
_ALIKE = VerifyOptions(rtol=0.02)
"""Loose, since this only finds the batch. The verifier has the last word."""


@dataclass(frozen=True)
class _Followed:
    singles: Sequence[Array]
    """For each of the original's batches. Just one if it depends on no input's elements."""
    joined: Array
    layout: Layout | None = None

    @property
    def is_data(self) -> bool:
        return len(self.singles) > 1

    @property
    def is_same(self) -> bool:
        return self.joined is self.singles[0]


@dataclass
class Findings:
    grown: dict[Value, list[int]] = field(default_factory=dict)
    """The axes that grow with the batch."""
    layouts: dict[Value, Layout] = field(default_factory=dict)
    mends: dict[Node, Mend] = field(default_factory=dict)
    reshapes: dict[Node, tuple[int, Array | None]] = field(default_factory=dict)
    """The axis that takes the batch, and the old target."""


class Probe:
    def __init__(self, model: Model, runtime: str, old_batch: int) -> None:
        self._model, self._runtime, self._old = model, runtime, old_batch
        self._known: dict[Value, _Followed] = {}
        self._found = Findings()

    def follow(self, feeds: Sequence[Feeds], batched: Sequence[Value]) -> Findings:
        """`feeds` are for `BATCHES` runs, and differ only in the `batched` inputs."""
        main = self._model.main
        for value in (value for value in main.inputs if value.name in feeds[0]):
            singles = [feed[value.name] for feed in feeds]
            joined = Layout(0).join(singles) if value in batched else singles[0]
            self._note(
                value, _Followed(singles, joined, Layout(0)) if value in batched else _Followed([joined], joined)
            )
        for value in (value for value in main.inputs if value not in self._known):
            if (default := self._model.default_of(value)) is not None:
                self._note(value, _Followed([default], default))
        nodes = main.ordered()
        readers_left = Counter(value for node in nodes for value in node.reads())
        for node in nodes:
            for value, followed in zip(_results(node), self._through(node), strict=True):
                self._note(value, followed)
            for value in node.reads():
                readers_left[value] -= 1
                if not readers_left[value]:
                    self._known.pop(value, None)
        return self._found

    def _note(self, value: Value, followed: _Followed) -> None:
        self._known[value] = followed
        if axes := grown_axes(followed.singles[0].shape, followed.joined.shape):
            self._found.grown[value] = axes
        if followed.layout:
            self._found.layouts[value] = followed.layout

    def _through(self, node: Node) -> list[_Followed]:
        operands = {value: self._operand(value, node) for value in node.reads() if not value.constant}
        is_data = spelling(node) not in READ_SHAPES and any(operand.is_data for operand in operands.values())
        runs = [
            {v: o.singles[run * o.is_data] for v, o in operands.items()} for run in range(BATCHES if is_data else 1)
        ]
        try:
            singles = list(zip(*self._run(node, runs), strict=True))
        except RunError as error:
            if stand_in := self._without_kernel(node, operands):
                return [stand_in]
            raise cannot_follow(node, f"it does not run by itself ({brief(error)})") from error
        if all(operand.is_same for operand in operands.values()):
            return [_Followed(results, results[0]) for results in singles]
        if spelling(node) == "reshape" and (followed := self._through_reshape(node, operands, singles[0])):
            return [followed]
        failure = None
        for mend in self._mends(node):
            try:
                if found := self._try(node, mend, operands, singles):
                    if mend:
                        self._found.mends[node] = mend
                    return found
            except RunError as error:
                failure = failure if mend else f"it fails on a larger batch ({brief(error)})"
        raise cannot_follow(node, failure or "its result mixes the rows of a batch, or leaves some out")

    def _without_kernel(self, node: Node, operands: Mapping[Value, _Followed]) -> _Followed | None:
        """An elementwise node that only a device can run has its batch where an operand of its own shape has."""
        if not (self._model.dialect.elementwise(node) or spelling(node) in _ONE_BY_ONE) or node.output.dtype is None:
            return None
        leading = [
            operand for value, operand in operands.items() if operand.is_data and value.shape == node.output.shape
        ]
        if not leading or any(operand.layout not in (None, leading[0].layout) for operand in operands.values()):
            return None
        like, dtype = leading[0], node.output.dtype
        return _Followed([single.astype(dtype) for single in like.singles], like.joined.astype(dtype), like.layout)

    def _operand(self, value: Value, reader: Node) -> _Followed:
        if value not in self._known:
            raise cannot_follow(
                reader, f"it reads {value.name!r}, which is state, or is stored in a way that cannot be read"
            )
        return self._known[value]

    def _through_reshape(
        self, node: Node, operands: Mapping[Value, _Followed], singles: Sequence[Array]
    ) -> _Followed | None:
        """Several targets may hold the joined elements, and the one that the exporter left is often not meant."""
        data, target = operands.get(node.operands[0]), node.input(1)
        if data is None or data.layout is None:
            return None
        single, stated = singles[0].shape, self._sizes(target)
        if (layout := after_reshape(data.layout, data.singles[0].shape, single, self._old)) is None:
            return None
        wanted = tuple(size * BATCHES if axis == layout.axis else size for axis, size in enumerate(single))
        with suppress(RunError):
            [joined] = self._run_joined(node, node.inputs, operands)
            if joined.shape == wanted:
                return _Followed(singles, joined, layout)
            if target and target in operands and not operands[target].is_same:
                return None  # The model computes with its batch, and so knows best.
        self._found.reshapes[node] = layout.axis, stated
        return _Followed(singles, data.joined.reshape(wanted), layout)

    def _mends(self, node: Node) -> Iterator[Mend]:
        """First of all, none."""
        yield ()
        for port, value in enumerate(node.inputs):
            sizes = self._sizes(value)
            listed = [] if sizes is None else sizes.tolist()
            for entry, size in enumerate(listed):
                if 0 < size < 2**31 // BATCHES and size % self._old == 0:
                    yield (Scale(port, entry, len(listed)),)
        repeats = dict.fromkeys(self._repeats(node))
        yield from dict.fromkeys([tuple(repeats), *((repeat,) for repeat in repeats)] if repeats else [])

    def _repeats(self, node: Node) -> Iterator[Repeat]:
        """Operands without a batch, whose size is just that of the batch's axis in another."""
        followed = [self._known.get(value) if value else None for value in node.inputs]
        for data in (operand for operand in followed if operand and operand.layout):
            assert data.layout is not None
            shape = data.singles[0].shape
            for port, (value, operand) in enumerate(zip(node.inputs, followed, strict=True)):
                if value and (operand is None or operand.is_same):
                    own = operand.joined.shape if operand else value.shape or ()
                    for axis in (data.layout.axis + len(own) - len(shape), *([0] if len(own) == 1 else [])):
                        if axis >= 0 and own[axis] == shape[data.layout.axis]:
                            yield Repeat(port, axis)

    def _sizes(self, value: Value | None) -> Array | None:
        """What it holds in a single batch, if it may be a list of sizes."""
        if value is None or value.dtype not in (np.int32, np.int64):
            return None
        if value.constant:
            is_list = len(value.constant.shape) == 1 and value.constant.size <= _LONGEST_LIST_OF_SIZES
            return value.constant.array() if is_list else None
        known = self._known[value]
        is_list = known.joined.ndim == 1 and known.joined.size <= _LONGEST_LIST_OF_SIZES
        return known.singles[0] if is_list and not (known.is_data or known.layout) else None

    def _try(
        self, node: Node, mend: Mend, operands: Mapping[Value, _Followed], singles: Sequence[Sequence[Array]]
    ) -> list[_Followed] | None:
        inputs = list(node.inputs)
        for part in mend:
            value = inputs[part.port]
            assert value is not None
            array = np.array(value.constant.array() if value.constant else operands[value].joined)
            if isinstance(part, Scale):
                array[part.entry] *= BATCHES
            else:
                row = np.split(array, self._old, part.axis)[0]
                array = np.concatenate([row] * (self._old * BATCHES), part.axis)
            inputs[part.port] = self._model.builder.derive_constant(value, Tensor.of(array), f"port{part.port}")
        joined = self._run_joined(node, inputs, operands)
        likely = [operand.layout.outer for operand in operands.values() if operand.layout]
        found = [self._located(*pair, likely, node) for pair in zip(singles, joined, strict=True)]
        return None if None in found else [followed for followed in found if followed]

    def _located(self, singles: Sequence[Array], joined: Array, likely: Sequence[int], node: Node) -> _Followed | None:
        if (axes := grown_axes(singles[0].shape, joined.shape)) is None:
            return None
        if len(singles) == 1:
            is_same = not axes and np.array_equal(joined, singles[0])
            return _Followed(singles, singles[0] if is_same else joined, Layout(axes[0]) if len(axes) == 1 else None)
        if len(axes) != 1 or len({single.shape for single in singles}) > 1:
            return None
        best, is_coarse = None, self._model.dialect.quantizes(node)
        options = VerifyOptions() if is_coarse or joined.dtype.kind != "f" else _ALIKE
        for layout in layouts_along(axes[0], singles[0].shape[axes[0]] // self._old, likely):
            expected = layout.join(singles)
            found = compare(expected, joined, options, is_coarse)
            if found.agreement is not Agreement.DIFFERENT and (best is None or found.error < best[0]):
                best = found.error, _Followed(singles, expected, layout)
            if not found.error:
                break
        return best and best[1]

    def _run_joined(
        self, node: Node, inputs: Sequence[Value | None], operands: Mapping[Value, _Followed]
    ) -> list[Array]:
        # Some kernels trust the sizes that are stated for their result, so the copy states none.
        outputs = [Value(v.name, v.dtype, v.shape and (None,) * len(v.shape), source=v.source) for v in node.outputs]
        copy = replace(node, inputs=list(inputs), outputs=outputs)
        return self._run(copy, [{v: operands[v].joined for v in copy.reads() if not v.constant}], _results(node))[0]

    def _run(self, node: Node, runs: Sequence[Mapping[Value, Array]], wanted: Sequence[Value] = ()) -> list[list[Any]]:
        names = [value.name for value in wanted or _results(node)]
        feeds = [{value.name: array for value, array in run.items()} for run in runs]
        fragment = Fragment([node], list(runs[0]), [value for value in node.outputs if value.name in names])
        session = self._model.open_fragment(fragment, feeds[0], self._runtime)
        results = [[found[name] for name in names] for found in map(session.run, feeds)]
        if not all(isinstance(result, np.ndarray | np.generic) for result in results[0]):
            raise RunError("its result is no tensor")
        return [list(map(np.asarray, found)) for found in results]


def _results(node: Node) -> list[Value]:
    return [value for value in node.outputs if value.uses] or [value for value in node.outputs if value.name][:1]


def cannot_follow(node: Node, why: str) -> InvalidOptionsError:
    return InvalidOptionsError(
        f"`batch` cannot be followed through {node.op} {node.name!r}: {why}. Cut the model before that node with "
        "`cut_at`, pin its other sizes with `input_shapes`, or export it with the batch that you need."
    )
