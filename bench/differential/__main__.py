"""`python -m bench.differential FORMAT [--count N] [--first SEED] [--verify] [--show SEED]`"""

import argparse
import sys

from bench.differential.runner import Tally, fuzz, rewritten, subject_for


def show(format_name: str, seed: int) -> None:
    subject = subject_for(format_name)
    case = subject.generate(seed)
    print(case.options, subject.show(case.model), sep="\n")
    model, report = rewritten(case, format_name, verify=False)
    print(*(f"{c.pass_name} at {c.node}: {c.description}" for c in report.changes), subject.show(model), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description="Compares generated models with what the passes make of them.")
    parser.add_argument("format")
    parser.add_argument("--count", type=int, default=5000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--verify", action="store_true", help="also count the verifier's false alarms and misses")
    parser.add_argument("--show", type=int, metavar="SEED", help="print one case and its result")
    given = parser.parse_args()
    if given.show is not None:
        return show(given.format, given.show)
    tally = Tally.of(fuzz(given.format, range(given.first, given.first + given.count), given.verify))
    print(tally, f"Never fired: {tally.never_fired(given.format)}", sep="\n")
    sys.exit(bool(tally.faults))


if __name__ == "__main__":
    main()
