"""The `inspect` command."""

from app.cli.terminal import say
from core.files import ModelFiles
from core.pipeline import inspect
from core.report.description import Description, TensorInfo


def run_inspect(model: ModelFiles, as_json: bool) -> None:
    description = inspect(model)
    if as_json:
        print(description.model_dump_json(indent=2, ensure_ascii=True))
    else:
        _print(description)


def _print(description: Description) -> None:
    say(f"Format: {description.format}, {description.bytes:,} bytes")
    has_signatures = len({tensor.graph for tensor in (*description.inputs, *description.outputs)}) > 1
    for title, tensors in (("Inputs:", description.inputs), ("Outputs:", description.outputs)):
        say(title, "bold")
        for tensor in tensors:
            say(f"  {f'{tensor.graph}: ' if has_signatures else ''}{tensor.name}  {_type_of(tensor)}")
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


def _type_of(tensor: TensorInfo) -> str:
    if tensor.shape is None:
        return f"{tensor.dtype or 'unknown type'}, unknown rank"
    dims = ", ".join("?" if dim is None else str(dim) for dim in tensor.shape)
    return f"{tensor.dtype or 'unknown type'} [{dims}]"
