"""The temporary folder of one call."""

import os
import shutil
import tempfile
import weakref
from pathlib import Path


class Folder:
    """Is removed with this object. Unlike a TemporaryDirectory, it survives a fork that drops its copy or exits."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="shapewright-")).absolute()
        self.remove = weakref.finalize(self, _remove, self.path, os.getpid())


def _remove(path: Path, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(path, ignore_errors=True)
