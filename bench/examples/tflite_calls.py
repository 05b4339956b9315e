"""An example's WHILE, IF and composite, whose subgraphs are examples themselves."""

from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from bench.sweep.tflite.program import Program, Step, Tensor
from core.formats.tflite.pack import Buffer, pack


def loop_subgraphs(rounds: int, body: Program) -> list[Program]:
    """The condition and the body of a WHILE, whose operands are a counter and the body's one input."""
    counter, more = Tensor(np.array(0, np.int32)), Tensor(np.array(1, np.int32))
    goes_on, state = Tensor(np.array(True)), Tensor(body.inputs[0].data)
    count = Step("ADD", [counter, Tensor(np.array(1, np.int32), is_constant=True)], [more])
    test = Step("LESS", [counter, Tensor(np.array(rounds, np.int32), is_constant=True)], [goes_on])
    read = Step("ABS", [state], [Tensor(state.data)])  # A program's inputs are what its steps read.
    return [Program([test, read], [goes_on]), Program([count, *body.steps], [more, *body.outputs])]


def with_subgraphs(main: Program, others: list[Program]) -> bytes:
    model, *parts = (schema.ModelT.InitFromPackedBuf(program.packed(), 0) for program in (main, *others))
    for part in parts:
        _append(model, part)
    model.buffers = [buffer if buffer.data is None else Buffer(bytes(buffer.data)) for buffer in model.buffers]
    return b"".join(chunk for chunk in pack(model, ()) if isinstance(chunk, bytes))


def _append(model: Any, part: Any) -> None:
    (graph,) = part.subgraphs
    for tensor in graph.tensors:
        tensor.buffer += len(model.buffers) if tensor.buffer else 0
    for operator in graph.operators:
        operator.opcodeIndex += len(model.operatorCodes)
    model.buffers += part.buffers
    model.operatorCodes += part.operatorCodes
    model.subgraphs.append(graph)
