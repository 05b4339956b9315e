"""The `inspect` command."""

from app.cli.terminal import say
from core.base.files import ModelFiles
from core.options import Options
from core.pipeline import inspect
from core.report.description import Description, TensorInfo
from core.report.words import counted


def run_inspect(model: ModelFiles, options: Options, as_json: bool) -> None:
    description = inspect(model, options)
    if as_json:
        print(description.model_dump_json(indent=2, ensure_ascii=True))
    else:
        _print(description)


def _print(description: Description) -> None:
    say(f"Format: {description.format}, {description.bytes:,} bytes")
    for title, fact in (("Opset", description.opset), ("Producer", description.producer)):
        if fact:
            say(f"{title}: {fact}")
    has_signatures = len({tensor.graph for tensor in (*description.inputs, *description.outputs)}) > 1
    for title, tensors in (("Inputs:", description.inputs), ("Outputs:", description.outputs)):
        say(title, "bold")
        for tensor in tensors:
            say(f"  {f'{tensor.graph}: ' if has_signatures else ''}{tensor.name}  {_type_of(tensor)}")
    _print_workload(description)
    say(f"Nodes: {description.nodes}", "bold")
    for op, count in description.ops.items():
        say(f"  {count:>6}  {op}")
    counts = description.broadcasts
    say(f"Elementwise nodes: {counts.elementwise}", "bold")
    say(f"  {counts.implicit:>6}  broadcast implicitly")
    say(f"  {counts.rank_mismatches:>6}  of those have operands of different ranks")
    if counts.undecided:
        say(f"  {counts.undecided:>6}  have an operand of unknown rank")
    for warning in description.warnings:
        say(f"Warning: {warning}", "yellow")


def _print_workload(description: Description) -> None:
    assert description.quantization is not None
    stored, computed = (
        ", ".join(f"{count:,} {dtype}" for dtype, count in counts.items())
        for counts in (description.quantization.weights, description.quantization.activations)
    )
    uncounted = description.uncounted_nodes
    say(f"Parameters: {description.parameters:,}{f' ({stored})' if stored else ''}")
    say(f"Multiply-accumulates: {description.multiply_accumulates:,}")
    if uncounted:
        say(f"  That leaves out {counted(uncounted, 'node')}. Pin dynamic sizes with `input_shapes` or `dims`.")
    scales = ", with scales per channel" if description.quantization.per_channel else ""
    say(f"Quantized activations: {computed or 'none'}{scales if computed else ''}")


def _type_of(tensor: TensorInfo) -> str:
    if tensor.shape is None:
        return f"{tensor.dtype or 'unknown type'}, unknown rank"
    dims = ", ".join("?" if dim is None else str(dim) for dim in tensor.shape)
    return f"{tensor.dtype or 'unknown type'} [{dims}]"
