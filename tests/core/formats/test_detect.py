import pytest

from core.base.errors import UnsupportedFormatError
from tests.support.harness import CASES


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"```json\n{}\n```", "Markdown fence"),
        (b"// mine\n{}", "comment"),
        ((CASES / "sub_self.onnxtxt").read_bytes(), "ONNX as text"),
        (b"<!DOCTYPE html>", "web page"),
        (b"GGUF\x03", "no graph"),
        (b"hello", "no format that Shapewright reads"),
    ],
)
def test_says_what_a_file_is_if_it_is_no_model(rewrite, content, cause):
    with pytest.raises(UnsupportedFormatError, match=cause):
        rewrite(content)
