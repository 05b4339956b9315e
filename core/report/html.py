"""The report as one page that opens offline."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from core.report.model import Report

_TEMPLATES = Environment(loader=PackageLoader("core.report"), autoescape=True, undefined=StrictUndefined)


def render_html(report: Report) -> str:
    return _TEMPLATES.get_template("report.html").render(report=report)
