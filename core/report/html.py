"""The report as one page that opens offline."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from core.change import Change, Sketch, Skipped, Withdrawn
from core.report.comparison import Comparison
from core.report.device_words import cost_in_words, figures, finding
from core.report.layout import lay_out
from core.report.model import Report, Violation


def _with_code(text: str) -> Markup:
    """Messages mark options with backticks."""
    parts = enumerate(text.split("`"))
    return Markup().join(Markup("<code>{}</code>").format(part) if index % 2 else part for index, part in parts)


_TEMPLATES = Environment(loader=PackageLoader("core.report"), autoescape=True, undefined=StrictUndefined)
_TEMPLATES.filters["with_code"] = _with_code
_TEMPLATES.globals.update(figures=figures, cost_in_words=cost_in_words, finding=finding)
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
_PAGE = _TEMPLATES.get_template("report.html")
_COMPARISON = _TEMPLATES.get_template("comparison.html")
_PLOT_LEFT, _PLOT_WIDTH = 70, 910
for _included in ("report.css", "report.js"):
    _TEMPLATES.get_template(_included)  # Compiled once, before jobs are forked.

_MEANINGS = {
    "identical": "Both models ran, and every compared value is equal.",
    "close": "Both models ran, and agree within rounding.",
    "different": "The two models do not agree. No model is returned.",
    "inconclusive": "The comparison could not show that the two models agree.",
    "skipped": "The two models were not compared.",
}


def render_html(report: Report) -> str:
    ops = sorted(report.summary.ops.items(), key=lambda item: (-abs(item[1].after - item[1].before), -item[1].before))
    return _PAGE.render(
        report=report,
        meaning=_MEANINGS[report.verification.verdict],
        ops=ops,
        most=max((max(count.before, count.after) for _, count in ops), default=1),
        constraints=_by_constraint(report),
        skipped=_by_reason(report.skipped),
        withdrawn=_by_reason(report.withdrawn),
        data=_changes(report.changes),
    )


def render_comparison(found: Comparison) -> str:
    step = _PLOT_WIDTH / max(len(found.tensors) - 1, 1)
    points = [
        (pair, round(_PLOT_LEFT + place * step, 1), _height_of(float(pair.relative_error)))
        for place, pair in enumerate(found.tensors)
    ]
    ticks = [(f"{error:g}", _height_of(error)) for error in (0, 1e-8, 1e-6, 1e-4, 1e-2, 1)]
    return _COMPARISON.render(found=found, points=points, ticks=ticks)


def _height_of(error: float) -> float:
    """On a scale of powers of ten, from 1e-9 to 10, with 0 below them."""
    return round(35 - 20 * min(max(math.log10(error), -9), 1), 1) if error else 235


def _by_reason(entries: Sequence[Skipped | Withdrawn]) -> dict[tuple[str, str], list[str]]:
    nodes: dict[tuple[str, str], list[str]] = {}
    for entry in entries:
        nodes.setdefault((entry.pass_name, entry.reason), []).append(entry.node)
    return nodes


def _by_constraint(report: Report) -> dict[str, tuple[list[Violation], list[Violation]]]:
    found: dict[str, tuple[list[Violation], list[Violation]]] = {}
    for side, violations in enumerate((report.violations.before, report.violations.after)):
        for violation in violations:
            found.setdefault(violation.constraint, ([], []))[side].append(violation)
    return found


def _changes(changes: list[Change]) -> dict[str, Any]:
    """For the script: the changes by pass and pattern, and the layouts that their sketches share."""
    layouts: dict[tuple[int, tuple[tuple[int, int], ...]], int] = {}

    def placed(sketch: Sketch) -> dict[str, Any]:
        key = len(sketch.nodes), tuple((edge.source, edge.target) for edge in sketch.edges)
        return {
            "nodes": sketch.nodes,
            "edges": sketch.edges,
            "omitted": sketch.omitted,
            "layout": layouts.setdefault(key, len(layouts)),
        }

    passes: dict[str, dict[str, list[dict[str, Any]]]] = {}
    for change in changes:
        entry = change.model_dump(include={"graph", "node", "description", "removed", "added", "modified"})
        if change.picture:
            entry["sketches"] = [placed(change.picture.before), placed(change.picture.after)]
        passes.setdefault(change.pass_name, {}).setdefault(_pattern(change), []).append(entry)
    return {
        "passes": [
            [name, sorted(patterns.items(), key=lambda item: -len(item[1]))] for name, patterns in passes.items()
        ],
        "layouts": [lay_out(*key) for key in layouts],
    }


def _pattern(change: Change) -> str:
    """Such as "Sub → Mul, Add". Changes with the same one are folded together."""
    if change.picture is None:
        return "Without a picture"
    before, after = _ops_of(change.picture.before, change.node), _ops_of(change.picture.after, change.node)
    return before if before == after else f"{before} → {after or 'nothing'}"


def _ops_of(sketch: Sketch, subject: str) -> str:
    """What goes or comes, and the node that the change is about. Its rewired readers are only context."""
    is_told = [
        node.role in ("removed", "added") or (node.role == "modified" and node.name == subject) for node in sketch.nodes
    ]
    ops = [node.op for node, told in zip(sketch.nodes, is_told, strict=True) if told]
    counts = Counter(sorted(op for op in ops if op != "Constant") or ops)
    return ", ".join(op if count == 1 or sketch.omitted else f"{count} {op}" for op, count in counts.items())
