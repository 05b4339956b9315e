"""The `shapewright` command."""

import atexit
import gc
import os
import sys

from shapewright._own_code import environment, search_path


def main() -> None:
    sys.path[:] = search_path()
    os.environ.update(environment())
    atexit.register(gc.freeze)  # Otherwise Python would free each object of the graph before it exits.
    from app.cli.main import cli

    cli(prog_name="shapewright")


if __name__ == "__main__":
    main()
