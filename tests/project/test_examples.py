"""The files under examples/ work, and agree with their sources."""

import subprocess
import sys
from zipfile import ZipFile

from tests.app.models import EXAMPLES
from tests.app.server import serving


def test_job_client(tmp_path):
    with serving(tmp_path) as server:
        arguments = [server.url, EXAMPLES / "standardize.onnx", tmp_path / "result.zip"]
        printed = subprocess.check_output([sys.executable, EXAMPLES / "submit_job.py", *arguments], text=True)
    assert "Verdict: identical" in printed
    with ZipFile(tmp_path / "result.zip") as bundle:
        assert "standardize.onnx" in bundle.namelist()
