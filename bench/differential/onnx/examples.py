"""The lowerings' own examples, for the ops that the generated models lack."""

from collections.abc import Iterator

import numpy as np
import onnx

from bench.differential.subject import Case, Feeds
from bench.examples.models import content_of
from core.engine.catalog import RULES
from core.engine.rule import Stage

_DYNAMIC_SIZE = 2


def example_cases() -> Iterator[tuple[str, Case]]:
    for rule in RULES:
        if rule.stage is not Stage.LOWER or "onnx" not in (rule.formats or ["onnx"]):
            continue
        for example in rule.examples:
            if content := content_of(example, "onnx"):
                feeds = [_feeds(onnx.load_from_string(content).graph, spread) for spread in (0, 1, 3)]
                options = {"passes": [rule.name, *example.beside], "accuracy": "approximate"}
                yield example.text, Case(content, options, feeds)


def _feeds(graph: onnx.GraphProto, spread: int) -> Feeds:
    draw, weights = np.random.default_rng(spread), {tensor.name for tensor in graph.initializer}
    feeds = {}
    for name, given in ((info.name, info.type.tensor_type) for info in graph.input if info.name not in weights):
        values = spread * draw.standard_normal([dim.dim_value or _DYNAMIC_SIZE for dim in given.shape.dim])
        feeds[name] = np.asarray(values).astype(onnx.helper.tensor_dtype_to_np_dtype(given.elem_type))
    return feeds
