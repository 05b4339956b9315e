"""`python -m bench.sweep TARGET [--seed N] [--count N] [--kind PATTERN] [--all] [--save FOLDER]`"""

import argparse
import re
from pathlib import Path

from bench.sweep.case import distinct_cases
from bench.sweep.runner import sweep
from bench.sweep.summary import by_kind, summary
from bench.sweep.verdicts import CACHE
from core.targets.catalog import built_in_targets


def main() -> None:
    targets = {name: target for name, target in built_in_targets().items() if target.chip}
    parser = argparse.ArgumentParser(description="Compares a profile's forecasts with its compiler's answers.")
    parser.add_argument("target", choices=targets)
    parser.add_argument("--seed", type=int, default=0, help="each gives other models")
    parser.add_argument("--count", type=int, default=1000, help="of distinct models")
    parser.add_argument("--kind", default="", metavar="PATTERN", help="of these, only the kinds that match")
    parser.add_argument("--all", action="store_true", help="also list the models on which both agree")
    parser.add_argument("--save", type=Path, metavar="FOLDER", help="write the listed models here")
    parser.add_argument("--cache", type=Path, default=CACHE, metavar="FOLDER", help="keeps the compiler's answers")
    given = parser.parse_args()
    target = targets[given.target]
    cases = distinct_cases(target, given.seed, given.count)
    chosen = {seed: case for seed, case in cases.items() if re.search(given.kind, case.kind)}
    results = list(sweep(target, chosen, given.cache))
    if given.all:
        print(*by_kind("Agreed", [result for result in results if result.agrees]), sep="\n")
    print(summary(results))
    if given.save:
        given.save.mkdir(parents=True, exist_ok=True)
        for result in results:
            if given.all or not result.agrees:
                (given.save / f"{result.seed}.{target.formats[0]}").write_bytes(result.case.model)


if __name__ == "__main__":
    main()
