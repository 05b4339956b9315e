"""What the user should know of a run that went well."""

from collections.abc import Collection, Sequence

from core.graph.editor import matches
from core.graph.model import Model
from core.options import Options
from core.passes.arithmetic.decompose_sub import decompose_sub
from core.passes.broadcast.apply_new_shapes import apply_new_shapes
from core.passes.broadcast.mark_new_shapes import mark_new_shapes
from core.passes.driver import RAISE_OPSET
from core.report.model import Change


def jump_warning(jump: str) -> str:
    return (
        f"Changes that round in another way come before {jump}, with trained weights between. Where values there "
        "nearly tie, it may decide otherwise, as it may on another processor. Set `accuracy` to exact to rule that out."
    )


def warnings_for(model: Model, names: Collection[str], options: Options, changes: Sequence[Change]) -> list[str]:
    """`names` are those of the original's nodes and values."""
    warnings = list(dict.fromkeys(model.warnings))  # A model that a compiler was shown has been written twice.
    if compiler := model.compiled_by():
        warnings.append(
            f"{compiler} has already compiled this file. It is left as it is, since a rewrite would lose its memory "
            f"plan. To change it, give the model that went into {compiler}."
        )
    fired = {change.pass_name for change in changes}
    target = options.profile
    if decompose_sub.name in fired and not target:
        warnings.append(
            "Decomposing Sub helps devices that lack it, and can slow runtimes that have it: they may no longer fuse "
            f"a pattern such as LayerNorm. Skip `{decompose_sub.name}` if yours has Sub."
        )
    if mark_new_shapes.name in fired and apply_new_shapes.name not in fired and not model.dialect.stores_new_shapes:
        warnings.append(
            f"This format cannot hold `new_shape`, so the marks are only reported. Add `{apply_new_shapes.name}`."
        )
    warnings += [
        f"{c.description}."
        for c in changes
        if c.pass_name == RAISE_OPSET and not (c.removed or c.modified) and not options.opset
    ]
    unused = [glob for glob in options.keep if not any(matches(name, glob) for name in names)]
    return warnings + [f"`keep` has {glob!r}, which matches no node." for glob in unused]
