"""Whether trained models run whole and right on the vendors' emulators: `python -m bench.trained RESULTS.json FOLDER`.

`python -m bench.trained.export` fills FOLDER. Rows that RESULTS.json already has are not measured again, so a long
run can be made in parts. `rknn` needs SHAPEWRIGHT_RKNN_PYTHON.
"""

import argparse
from itertools import product
from pathlib import Path

from pydantic import TypeAdapter

from bench.trained.measure import measure
from bench.trained.models import read_models
from bench.trained.rows import COLUMN_TITLES, Row
from bench.trained.table import cell, table

TARGETS = ["qnn-htp", "rknn"]
ROWS = TypeAdapter(list[Row])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", action="append", help="only this one")
    parser.add_argument("--target", action="append", choices=TARGETS, help="only this one")
    parser.add_argument("--column", action="append", choices=COLUMN_TITLES, help="only this one")
    parser.add_argument(
        "--timeout", type=float, default=300, help="seconds for each tool, and for each compile and run"
    )
    parser.add_argument("--table", action="store_true", help="measure nothing, and print what is recorded")
    given = parser.parse_args()
    models = {model.path.stem: model for model in read_models(given.folder.resolve())}
    if unknown := set(given.model or []) - set(models):
        parser.error(f"{given.folder} has no model named {', '.join(sorted(unknown))}")
    rows = ROWS.validate_json(given.results.read_bytes()) if given.results.exists() else []
    wanted = product(given.target or TARGETS, given.model or models, given.column or COLUMN_TITLES)
    for target, name, column in [] if given.table else wanted:
        is_known = any((row.target, row.model, row.column) == (target, name, column) for row in rows)
        if target in models[name].targets and not is_known:
            rows.append(measure(models[name], target, column, given.timeout))
            given.results.write_bytes(ROWS.dump_json(rows, indent=1))
            print(f"{name} on {target}, {column}: {cell(rows[-1])}", flush=True)
    for target in TARGETS:
        if found := [row for row in rows if row.target == target]:
            print(f"\n{table(target, found)}")


if __name__ == "__main__":
    main()
