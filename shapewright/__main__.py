"""The `shapewright` command."""

import os
import sys

from shapewright._own_code import environment, search_path


def main() -> None:
    sys.path[:] = search_path()
    os.environ.update(environment())
    from app.cli.main import cli

    cli(prog_name="shapewright")


if __name__ == "__main__":
    main()
