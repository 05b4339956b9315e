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
        (tmp_path / "report.html").write_text(render_html(result.report), encoding="utf-8")
        page.goto((tmp_path / "report.html").as_uri())

    return open_report


def section(page, name):
    return page.locator("section", has=page.get_by_role("heading", name=name))


def test_draws_a_change_before_and_after(page, show, rewrite):
    show(rewrite(CASES / "center.graph.json"))

    expect(page.get_by_role("heading", level=1)).to_have_text("Verdict: identical")
    before, after = section(page, "decompose-sub").locator("figure").all()
    expect(before.locator(".removed .op")).to_have_text(["\N{MINUS SIGN} Eltwise(sub)"])
    expect(after.locator(".added .op")).to_have_text(["+ Power", "+ Eltwise(sum)"])
    expect(section(page, "mark-new-shapes").locator(".shape.new")).to_have_text("new_shape [1, 1, 1, 3]")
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
    show(rewrite(CASES / "sub_uint8.onnxtxt", "normalize", target="qnn-htp"))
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
    expect(page.get_by_role("status")).to_have_text("Changes that match: 0")
