import subprocess
import sys

import pytest

from tests.needs import missing


@pytest.fixture(scope="session")
def package_index(tmp_path_factory):
    """Building the project downloads its build backend."""
    folder = tmp_path_factory.mktemp("download")
    command = [sys.executable, "-m", "pip", "download", "--retries=0", "--no-deps", f"--dest={folder}", "hatchling"]
    if subprocess.run(command, capture_output=True).returncode:
        missing("pip cannot reach a package index.")
