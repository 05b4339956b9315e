import json

from core.report.html import render_html
from core.report.model import Report, TensorComparison


def test_a_name_stays_text_in_the_page(rewrite):
    page = render_html(rewrite('g (float[3] a) => (float[3] y) { ["<script>x"] y = Sub(a, a) }').report)
    assert "<script>x" not in page
    data = page.partition('<script id="data" type="application/json">')[2].partition("</script>")[0]
    assert "<script>x" in json.dumps(json.loads(data))


def test_a_stored_report_opens_again(rewrite):
    report = rewrite("g (float[N,3] a, float[3] b) => (float[N,3] y) { y = Sub(a, b) }").report
    report.verification.outputs.append(TensorComparison(name="z", max_abs_error=float("inf")))
    text = report.model_dump_json()

    assert json.loads(text)["verification"]["outputs"][-1]["max_abs_error"] == "Infinity"
    assert json.loads(text)["changes"][0]["pass"] == "mark-new-shapes"
    assert Report.model_validate_json(text).model_dump_json() == text
