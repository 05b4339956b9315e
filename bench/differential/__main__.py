"""`python -m bench.differential FORMAT [--count N] [--first SEED] [--verify] [--edits] [--show SEED]`"""

import argparse
import sys
from dataclasses import replace

from bench.differential.edits.runner import drawn_edit, edit_case, fuzz_edits
from bench.differential.runner import Tally, fuzz, rewritten, subject_for


def show(format_name: str, seed: int, with_edit: bool) -> None:
    subject = subject_for(format_name)
    case = edit_case(format_name, seed) if with_edit else subject.generate(seed)
    if with_edit and (edit := drawn_edit(subject, f"seed {seed}", case)):
        case = replace(case, options=edit.options)
    print(case.options, subject.show(case.model), sep="\n")
    model, report = rewritten(case, format_name, verify=False)
    print(*(f"{c.pass_name} at {c.node}: {c.description}" for c in report.changes), subject.show(model), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description="Compares generated models with what the passes make of them.")
    parser.add_argument("format")
    parser.add_argument("--count", type=int, default=5000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--verify", action="store_true", help="also count the verifier's false alarms and misses")
    parser.add_argument("--edits", action="store_true", help="set a batch, cut, start, pin or fix an input instead")
    parser.add_argument("--show", type=int, metavar="SEED", help="print one case and its result")
    given = parser.parse_args()
    if given.show is not None:
        return show(given.format, given.show, given.edits)
    seeds = range(given.first, given.first + given.count)
    tally = Tally.of(fuzz_edits(given.format, seeds) if given.edits else fuzz(given.format, seeds, given.verify))
    print(tally)
    if not given.edits:
        print(f"Never fired: {tally.never_fired(given.format)}")
    sys.exit(bool(tally.faults))


if __name__ == "__main__":
    main()
