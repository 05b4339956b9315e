"""A command or a Python call that is stopped leaves no copy of the model, and no process."""

import signal
import sys
from contextlib import contextmanager, suppress

import psutil
import pytest

from tests.app.models import ENDLESS
from tests.app.server import SHAPEWRIGHT, environment, eventually, is_gone, started
from tests.support.harness import CASES

CURABLE = CASES / "npu_broadcast_to.tflite"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in.onnx").write_bytes(ENDLESS)
    return tmp_path


@contextmanager
def busy(command, folder, descendants=1):
    """The process, once it has scratch files and so many descendants. They must all end soon after the block."""
    with started(command, cwd=folder, env=environment() | {"TMPDIR": str(folder)}) as process:
        eventually(lambda: list(folder.rglob(".shapewright-*")) and len(process.children(True)) >= descendants)
        children = process.children(recursive=True)
        try:
            yield process
            process.wait(20)
            psutil.wait_procs([child for child in children if not is_gone(child)], 10)
            assert [child for child in children if not is_gone(child)] == []
        finally:
            for child in children:
                with suppress(psutil.NoSuchProcess):
                    child.kill()


def leftovers(folder):
    return list(folder.glob("*shapewright-*"))


@pytest.mark.parametrize(
    ("words", "number"),
    [
        (["optimize", "in.onnx", "-o", "out.onnx"], signal.SIGTERM),
        (["compare", "in.onnx", "in.onnx"], signal.SIGHUP),
        (["check", CURABLE, "--target", "ethos-u55"], signal.SIGTERM),
    ],
)
def test_a_signal_to_the_command(folder, words, number):
    with busy([SHAPEWRIGHT, *words], folder) as process:
        process.send_signal(number)
    assert (process.returncode, leftovers(folder)) == (-number, [])


def test_nohup_is_honoured(folder):
    with busy(["nohup", SHAPEWRIGHT, "optimize", "in.onnx", "-o", "out.onnx"], folder) as process:
        process.send_signal(signal.SIGHUP)
        process.terminate()
    assert process.returncode == -signal.SIGTERM


@pytest.mark.parametrize(
    ("call", "number"),
    [
        ("optimize('in.onnx')", signal.SIGKILL),
        ("compare('in.onnx', 'in.onnx')", signal.SIGINT),
        (f"check({str(CURABLE)!r}, target='ethos-u55')", signal.SIGTERM),
    ],
    ids=["optimize", "compare", "check"],
)
def test_a_signal_to_the_caller_of_the_package(folder, call, number):
    script = f"import signal, shapewright; signal.signal(signal.SIGINT, signal.default_int_handler); shapewright.{call}"
    with busy([sys.executable, "-c", script], folder, descendants=2) as process:
        process.send_signal(number)
    assert leftovers(folder) == []
