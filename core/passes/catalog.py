"""Every pass and group, and the order in which they run."""

from collections.abc import Iterable

from pydantic import BaseModel, Field

from core.errors import unknown_name
from core.passes.arithmetic.decompose_sub import decompose_sub
from core.passes.arithmetic.replace_div_by_constant import replace_div_by_constant
from core.passes.arithmetic.replace_neg import replace_neg
from core.passes.arithmetic.replace_reciprocal import replace_reciprocal
from core.passes.arithmetic.replace_square import replace_square
from core.passes.arithmetic.replace_squared_difference import replace_squared_difference
from core.passes.broadcast.apply_new_shapes import apply_new_shapes
from core.passes.broadcast.explicit_broadcast import explicit_broadcast
from core.passes.broadcast.mark_new_shapes import mark_new_shapes
from core.passes.broadcast.one_sided_broadcast import one_sided_broadcast
from core.passes.cleanup.merge_concats import merge_concats
from core.passes.cleanup.merge_duplicate_constants import merge_duplicate_constants
from core.passes.cleanup.merge_duplicate_nodes import merge_duplicate_nodes
from core.passes.cleanup.merge_reshapes import merge_reshapes
from core.passes.cleanup.merge_slices import merge_slices
from core.passes.cleanup.merge_transposes import merge_transposes
from core.passes.cleanup.remove_dead_nodes import remove_dead_nodes
from core.passes.cleanup.remove_no_ops import remove_no_ops
from core.passes.folding.fold_constants import fold_constants
from core.passes.folding.fold_shapes import fold_shapes
from core.passes.folding.inline_if import inline_if
from core.passes.fusion.fuse_gelu import erf_to_gelu, fuse_gelu
from core.passes.fusion.fuse_gemm import fuse_gemm
from core.passes.fusion.fuse_hard_swish import fuse_hard_swish
from core.passes.fusion.fuse_normalization import fuse_instance_norm, fuse_layer_norm
from core.passes.fusion.fuse_pad_into_conv import fuse_pad_into_conv
from core.passes.fusion.fuse_scale_and_bias import fuse_scale_and_bias
from core.passes.fusion.merge_constant_arithmetic import merge_constant_arithmetic
from core.passes.lowering.broadcast_to_tile import broadcast_to_tile
from core.passes.lowering.chain_variadic import chain_variadic
from core.passes.lowering.gather_to_slice import gather_to_slice
from core.passes.lowering.lower_rank import lower_rank
from core.passes.lowering.requantize_directly import requantize_directly
from core.passes.lowering.reshape_mean import reshape_mean
from core.passes.lowering.split_shrinking_slice import split_shrinking_slice
from core.passes.rule import Rule
from core.report.model import FormatName

_FOLDING = (fold_constants, inline_if, fold_shapes)
_CLEANING = (
    *(remove_no_ops, merge_duplicate_nodes, merge_duplicate_constants),
    *(merge_reshapes, merge_transposes, merge_slices, merge_concats),
)
_FUSING = (
    *(fuse_gelu, fuse_hard_swish, fuse_layer_norm, fuse_instance_norm, fuse_pad_into_conv, fuse_gemm),
    *(fuse_scale_and_bias, merge_constant_arithmetic),
)
_SIMPLIFYING = (remove_dead_nodes, *_FOLDING, *_CLEANING, *_FUSING)
_LOWERING = (
    *(erf_to_gelu, lower_rank, chain_variadic, gather_to_slice, broadcast_to_tile, split_shrinking_slice),
    *(reshape_mean, requantize_directly),
    *(replace_neg, replace_reciprocal, replace_square, replace_squared_difference, replace_div_by_constant),
)
# Subtraction goes before stretching, so that the smaller tensor is negated.
_NORMALIZING = (mark_new_shapes, apply_new_shapes, decompose_sub, explicit_broadcast, one_sided_broadcast)
RULES = (*_SIMPLIFYING, *_LOWERING, *_NORMALIZING)
"""A node meets the rules in this order."""

GROUPS: dict[str, tuple[str, tuple[str, ...]]] = {
    "align-ranks": (
        "Gives all operands of an elementwise node the same rank.",
        (mark_new_shapes.name, apply_new_shapes.name),
    ),
    "normalize": ("Aligns ranks and decomposes Sub. The default.", ("align-ranks", decompose_sub.name)),
    "fold": ("Computes what is known beforehand.", tuple(rule.name for rule in _FOLDING)),
    "clean-up": (
        "Removes what is dead, repeated or idle.",
        tuple(rule.name for rule in (remove_dead_nodes, *_CLEANING)),
    ),
    "fuse": ("Joins nodes, which may change the last bits of results.", tuple(rule.name for rule in _FUSING)),
    "simplify": ("Makes the graph smaller.", ("fold", "clean-up", "fuse")),
}
DEFAULT_PASSES = ("normalize",)
AFTER_PINNING = (fold_constants.name, inline_if.name, remove_dead_nodes.name)
SIMPLIFYING = frozenset(rule.name for rule in _SIMPLIFYING)


class PassInfo(BaseModel):
    """A pass, or a group of passes."""

    name: str
    description: str
    members: list[str] = Field(default=[], description="What a group holds. Empty for a pass.")
    formats: list[FormatName] | None = Field(default=None, description="The formats it rewrites. Null for all.")


def describe_passes() -> list[PassInfo]:
    passes = [
        PassInfo(name=rule.name, description=rule.description, formats=list(rule.formats) if rule.formats else None)
        for rule in RULES
    ]
    groups = [PassInfo(name=name, description=text, members=list(members)) for name, (text, members) in GROUPS.items()]
    return passes + groups


def check_pass_names(names: list[str] | None) -> list[str] | None:
    known = [rule.name for rule in RULES] + list(GROUPS)
    for name in names or ():
        if name not in known:
            raise ValueError(unknown_name("pass", name, known))
    return names


def expand(names: Iterable[str]) -> set[str]:
    """The passes that these passes and groups stand for."""
    return {member for name in names for member in (expand(GROUPS[name][1]) if name in GROUPS else [name])}


def select_rules(passes: Iterable[str], skip: Iterable[str], format_name: FormatName) -> list[Rule]:
    chosen = expand(passes) - expand(skip)
    return [rule for rule in RULES if rule.name in chosen and (rule.formats is None or format_name in rule.formats)]
