import codecs
import subprocess
import sys

import pytest

from core.base.errors import InvalidModelError, MissingFileError, UnsupportedFormatError
from core.base.files import ModelFiles
from core.options import parse_options
from core.pipeline import optimize
from tests.support import openvino_ir as ir
from tests.support.harness import CASES

CASE = CASES / "subtract_pdpd_axis1.xml"
LAST_EDGE = '<edge from-layer="2" from-port="2" to-layer="3" to-port="0" />'


@pytest.fixture
def copy(rewrite):
    return ir.edited(CASE, rewrite.new_folder())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("</net>", "", "not valid XML"),
        ("<net ", '<!DOCTYPE net [<!ENTITY word "x">]><net ', "entities"),
        ('version="11"', "", "`version`"),
        ('from-layer="1"', 'from-layer="9"', "layer 9, which does not exist"),
        (LAST_EDGE, "", "no edge goes to"),
        (LAST_EDGE, LAST_EDGE * 2, "two edges"),
        (LAST_EDGE, LAST_EDGE + LAST_EDGE.replace('"3"', '"7"'), "layer 7, which does not exist"),
        ('from-layer="0" from-port="0"', 'from-layer="2" from-port="2"', "cycle"),
        ('<layer id="1"', '<layer id="0"', "two layers"),
        ('offset="0"', 'offset="-4"', "`offset`"),
        ('offset="0"', "", "`offset`"),
        ('size="12"', 'size="8"', "cannot hold"),
        ("<dim>2</dim>", "<dim>two</dim>", "no dimension"),
        ('"pdpd"', '"paddle"', "broadcast rule"),
        ('axis="1"', 'axis="one"', "broadcast axis"),
        ('axis="1"', 'axis="0"', "cannot broadcast"),
        ('type="Subtract"', 'type="Select"', "3 input ports"),
    ],
)
def test_a_broken_xml_is_refused(rewrite, old, new, message):
    with pytest.raises(InvalidModelError, match=message):
        rewrite(ir.edited(CASE, rewrite.new_folder(), old, new))


@pytest.mark.parametrize(("text", "message"), [(b"<svg/>", "no OpenVINO IR"), (b'<net version="12"/>', "version 12")])
def test_other_xml_is_refused(rewrite, text, message):
    with pytest.raises(UnsupportedFormatError, match=message):
        rewrite(text)


def test_a_missing_bin_is_named(rewrite, copy):
    copy.with_suffix(".bin").unlink()
    with pytest.raises(MissingFileError, match=r"subtract_pdpd_axis1\.bin"):
        rewrite(copy)


def test_a_short_bin_is_refused(rewrite, copy):
    copy.with_suffix(".bin").write_bytes(bytes(8))
    with pytest.raises(InvalidModelError, match=r"has 8 bytes.* needs 12"):
        rewrite(copy)


@pytest.mark.parametrize(("mark", "encoding"), [(codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_LE, "utf-16-le")])
def test_windows_line_ends_and_a_byte_order_mark_change_nothing(rewrite, copy, mark, encoding):
    copy.write_bytes(mark + CASE.read_text().replace("\n", "\r\n").encode(encoding))
    assert rewrite(copy).path.read_bytes() == rewrite.unverified(CASE).path.read_bytes()


def test_a_single_uploaded_bin_may_have_any_name(tmp_path):
    files = ModelFiles(CASE, "net.xml", {"weights (1).bin": CASE.with_suffix(".bin")})
    assert optimize(files, parse_options({}), tmp_path).files == ["net.xml", "net.bin"]


def test_the_bin_is_named_after_the_output(rewrite):
    folder = rewrite(CASE, output_name="new.v2.xml").path.parent
    assert sorted(path.name for path in folder.iterdir()) == ["new.v2.bin", "new.v2.xml"]


def test_without_the_extra_the_verdict_says_what_to_install(rewrite, monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino", None)
    result = rewrite(CASE)
    assert (result.verdict, result.ops) == ("inconclusive", {"Add": 1})
    assert "[openvino]" in result.report.verification.reason


def test_the_runtime_is_imported_late_and_without_telemetry(ops):
    script = """
import sys
from core.formats.openvino import model, run
assert "openvino" not in sys.modules
run.import_openvino().Core()
assert not [name for name, module in sys.modules.items() if module and ("telemetry" in name or ".ovc" in name)]
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=CASES.parents[1], check=False).returncode == 0
