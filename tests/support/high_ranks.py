"""Seeded chains of ops on tensors of 5 or 6 dimensions, between reshapes, in the notation of the rules' examples."""

import math
import random


class Chain:
    def __init__(self, seed, is_onnx):
        self._random, self._is_onnx = random.Random(seed), is_onnx
        self._inputs = 0
        # LiteRT's kernels for most ops stop at 5.
        self.shape = [self._random.choice([1, 2, 2, 3, 4]) for _ in range(self._random.randint(5, 5 + 2 * is_onnx))]

    def text(self, steps=None):
        lines = [f"t = {self._input(self.shape)}"]
        for step in steps or self._random.choices(STEPS, k=self._random.randint(1, 3)):
            lines.append(f"t = {getattr(self, step)()}")
        return "; ".join([*lines, f"reshape(t, [{math.prod(self.shape)}])"])

    def _input(self, shape):
        self._inputs += 1
        return f"reshape(x{self._inputs}[{math.prod(shape)}], {shape})"

    def _axis(self):
        return self._random.randrange(-len(self.shape), len(self.shape))

    def _some_ones(self, shape):
        return [self._random.choice([1, size]) for size in shape]

    def _spelt(self, onnx, tflite):
        return onnx if self._is_onnx else tflite

    def transpose(self):
        order = self._random.sample(range(len(self.shape)), len(self.shape))
        self.shape = [self.shape[axis] for axis in order]
        return f"transpose(t, {order})"

    def slice(self):
        starts = [self._random.randrange(size) * self._random.randrange(2) for size in self.shape]
        stops, steps = self.shape, [self._random.choice([1, 1, 2]) for _ in starts]
        self.shape = [len(range(*bounds)) for bounds in zip(starts, stops, steps, strict=True)]
        axes = list(range(len(starts)))
        return self._spelt(
            f"Slice(t, {starts}, {stops}, {axes}, {steps})", f"STRIDED_SLICE(t, {starts}, {stops}, {steps})"
        )

    def gather(self):
        axis = self._axis()
        indices = self._random.choices(range(self.shape[axis]), k=self._random.randint(1, 3))
        self.shape[axis] = len(indices)
        return f"gather(t, {indices}, {axis})"

    def concat(self):
        axis, other = self._axis(), list(self.shape)
        other[axis] = 2
        self.shape[axis] += 2
        return f"concat(t, {self._input(other)}, axis={axis})"

    def tile(self):
        multiples = [self._random.choice([1, 1, 2]) for _ in self.shape]
        self.shape = [size * times for size, times in zip(self.shape, multiples, strict=True)]
        return f"{self._spelt('Tile', 'TILE')}(t, {multiples})"

    def pad(self):
        mode = self._random.choice(["constant", "reflect"])
        pairs = [[self._random.randrange(min(size, 2)) for _ in range(2)] for size in self.shape]
        self.shape = [size + sum(pair) for size, pair in zip(self.shape, pairs, strict=True)]
        by_side = [pair[side] for side in (0, 1) for pair in pairs]
        return self._spelt(f"Pad(t, {by_side}, mode={mode!r})", f"{'MIRROR_' * (mode == 'reflect')}PAD(t, {pairs})")

    def mean(self):
        axes = sorted(self._random.sample(range(len(self.shape)), self._random.randint(1, 3)))
        self.shape = [1 if axis in axes else size for axis, size in enumerate(self.shape)]
        return f"mean(t, {axes})"

    def softmax(self):
        return self._spelt(f"Softmax(t, axis={self._axis()})", "SOFTMAX(t, beta=1.0)")

    def multiply(self):
        other = [size if size > 1 else 2 for size in self.shape]
        other = self._some_ones(other)
        self.shape = list(map(max, self.shape, other))
        return f"{self._input(other)} * t"

    def matmul(self):
        other = [*self._some_ones([max(size, 2) for size in self.shape[:-2]]), self.shape[-1], 3]
        self.shape = [*map(max, self.shape[:-2], other), self.shape[-2], 3]
        return f"{self._spelt('MatMul', 'BATCH_MATMUL')}(t, {self._input(other)})"

    def dense(self):
        depth, self.shape[-1] = self.shape[-1], 3
        return self._spelt(f"MatMul(t, w[{depth}, 3])", f"FULLY_CONNECTED(t, w[3, {depth}], keepNumDims=True)")


STEPS = ("transpose", "slice", "gather", "concat", "tile", "pad", "mean", "softmax", "multiply", "matmul", "dense")
