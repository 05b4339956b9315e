"""`report.html`, opened from disk."""

import pytest
from playwright.sync_api import expect

from core.report.html import render_html
from tests.support.graph_json import binary, source
from tests.support.harness import CASES
from tests.support.public_models import from_the_hub


@pytest.fixture
def show(page, tmp_path):
    def open_report(result):
        (tmp_path / "report.html").write_text(render_html(getattr(result, "report", result)), encoding="utf-8")
        page.goto((tmp_path / "report.html").as_uri())

    return open_report


def section(page, name):
    return page.locator("section", has=page.get_by_role("heading", name=name))


def test_draws_a_change_before_and_after(page, show, rewrite):
    show(rewrite(CASES / "center.graph.json"))

    expect(page.get_by_role("heading", level=1)).to_have_text("Results are identical")
    before, after = section(page, "decompose-sub").locator("figure").all()
    expect(before.locator(".removed .op")).to_have_text(["\N{MINUS SIGN} Eltwise(sub)"])
    expect(after.locator(".added .op")).to_have_text(["+ Power", "+ Eltwise(sum)"])
    expect(section(page, "mark-new-shapes").locator(".shape.new")).to_have_text("seen as [1, 1, 1, 3]")
    strokes = {
        page.locator(f".node.{role} rect").first.evaluate("e => getComputedStyle(e).stroke")
        for role in ("removed", "added", "modified", "same")
    }
    assert len(strokes) == 4
    boxes = [node.bounding_box() for node in after.locator(".node rect").all()]
    assert not any(
        a is not b and abs(a["x"] - b["x"]) < a["width"] and abs(a["y"] - b["y"]) < a["height"]
        for a in boxes
        for b in boxes
    )


def test_shows_violations_and_skipped_nodes(page, show, rewrite):
    show(rewrite(CASES / "sub_uint8.onnxtxt", "normalize", target="qnn-htp", skip=["compute-in-int32"]))
    expect(page.get_by_text("Arithmetic on 8-bit integers must be quantized")).to_be_visible()
    expect(page.locator("#skipped")).to_contain_text("uint8 has no -1")


def test_markup_in_a_name_stays_text(page, show, rewrite):
    name = '</script><script>alert(1)</script><img src=x onerror="alert(2)">`<b>`'
    show(rewrite(binary([2, 3], source(name, [3])), keep=[name + "!"]))
    expect(page.locator("svg title", has_text=name).first).to_be_attached()
    assert (page.locator("script").count(), page.locator("img, .warning b").count()) == (2, 0)


def test_thousands_of_changes_are_folded_and_can_be_searched(page, show, rewrite):
    result = rewrite.unverified(from_the_hub("piper"), "simplify", "normalize")
    show(result)
    assert page.locator("*").count() < len(result.report.changes)

    wanted = result.changes("decompose-sub")[-1].node
    page.get_by_label("Search by node name").fill(wanted.upper())
    expect(section(page, "decompose-sub").locator(".pattern code").first).to_contain_text(wanted)
    page.get_by_label("Search by node name").fill("no such node")
    expect(page.get_by_role("status")).to_have_text("Found 0 violations and 0 changes.")


NO_SUB_OR_COS = {
    "name": "mine",
    "formats": ["onnx"],
    "constraints": [
        {
            "name": "lacking",
            "test": "no-ops",
            "ops": ["Sub", "Cos"],
            "reason": "It lacks that",
            "cured_by": ["decompose-sub"],
        },
        {"name": "fatal", "test": "no-ops", "ops": ["Sin"], "reason": "It crashes", "effect": "stops"},
    ],
}
MIXED = f"""g (float[a_very_long_name_of_a_batch, a_long_name_of_a_length, 3] x) => (float[A,B,3] y) {{
    [sub66] a = Sub(x, x)  [sub6] b = Sub(a, x)  [{"n" * 200}] c = Cos(b)  [last] y = Tanh(c) }}"""


def test_the_device_comes_first_and_each_violation_is_cured_or_left(page, show, rewrite):
    show(rewrite(MIXED, target=NO_SUB_OR_COS))
    expect(page.get_by_role("heading", level=1)).to_have_text(
        "Forecast: mine takes only a part of it (1 node at fault)"
    )
    expect(page.locator("header.bad #second")).to_contain_text("Results are identical")
    expect(page.locator("#about")).to_contain_text("model · onnx · 20")
    left = page.locator("#left .violation")
    expect(left.locator("summary")).to_contain_text("n\N{HORIZONTAL ELLIPSIS}n")
    expect(left.locator("summary")).to_contain_text("Falls back to the CPU")
    expect(left.locator(".node .op")).to_have_text(["Add", "Cos", "Tanh"])
    page.locator("#cured summary").click()
    expect(page.locator("#cured").get_by_text("Cured by decompose-sub. Cost: +1 node,").first).to_be_visible()
    expect(page.locator("#cured .node.removed").first).to_be_visible()


def test_a_check_and_a_strict_failure_are_headed_by_their_answer(page, show, rewrite):
    show(rewrite.check(MIXED.replace("Cos", "Relu"), NO_SUB_OR_COS))
    expect(page.locator("#second")).to_have_text("After rewriting: mine takes it whole.")
    expect(page.locator("#next pre")).to_have_text(
        "shapewright optimize model -o rewritten-model --target profile.json --compiler off"
    )
    show(rewrite(MIXED.replace("Cos", "Sin"), target=NO_SUB_OR_COS, strict=True))
    expect(page.locator("header.bad h1")).to_contain_text("No model is returned")
    expect(page.locator("header")).to_contain_text(
        "--strict is set, and the model still has 1 violation. The first fault, at Sin"
    )
    expect(page.locator("#left summary").last).to_contain_text("Stops compilation")


def test_the_map_stays_small_at_thousands_of_nodes(page, show, rewrite):
    nodes = " ".join(f"[n{i}] t{i + 1} = {'Cos' if i % 1000 == 0 else 'Tanh'}(t{i})" for i in range(5000))
    show(rewrite.unverified(f"g (float[2] t0) => (float[2] t5000) {{ {nodes} }}", target=NO_SUB_OR_COS))
    picture = page.locator("#map-after svg")
    expect(picture).to_have_attribute("aria-label", "4,995 nodes on the device, 5 nodes on the CPU")
    assert (picture.bounding_box()["height"] < 300, page.locator("*").count() < 500) == (True, True)
    picture.click(position={"x": 2, "y": 2})
    expect(page.locator("#picked p")).to_have_text("Cos n0, on the CPU")


def test_an_exact_match_comes_first_and_is_marked(page, show, rewrite):
    show(rewrite(MIXED, target=NO_SUB_OR_COS))
    page.get_by_label("Search by node name").fill("sub6")
    expect(page.get_by_role("status")).to_have_text("Found 2 violations and 2 changes.")
    for first in (page.locator("#changes code").first, page.locator("#cured .violation code").first):
        expect(first).to_have_text("sub6")
        expect(first.locator("mark")).to_be_visible()


def test_no_shape_is_cut_off(page, show, rewrite):
    show(rewrite(MIXED))
    for picture in page.locator("#changes svg").all():
        frame = picture.bounding_box()
        for box in (label.bounding_box() for label in picture.locator(".shape").all()):
            assert frame["x"] <= box["x"] <= box["x"] + box["width"] <= frame["x"] + frame["width"]


def test_a_node_that_is_folded_into_a_layer_says_so(page, show, rewrite):
    model = """g (float[1,1,2] x) => (float[1,1,2] y) <float[1,1,1] w = {3}, float[1] g = {2}, float[1] z = {1}> {
        [conv] c = Conv(x, w)  [norm] n = BatchNormalization(c, g, z, z, g)  y = Tanh(n) }"""
    show(rewrite(model, "fuse-scale-and-bias"))
    expect(page.locator(".pattern summary")).to_have_text("BatchNormalization, Conv → Conv")
