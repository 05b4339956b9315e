"""The report as one page that opens offline."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from core.report.model import Report

_TEMPLATES = Environment(loader=PackageLoader("core.report"), autoescape=True, undefined=StrictUndefined)
_PAGE = _TEMPLATES.get_template("report.html")  # Compiled once, before jobs are forked.


def render_html(report: Report) -> str:
    return _PAGE.render(report=report)
