"""Runs one suite and prints its tables. Leave the machine otherwise idle."""

import argparse
import json
from importlib import import_module
from pathlib import Path

from bench import regression, report

SUITES = {
    "speed": "against the peer, plain PyTorch and the FMA limit, with peak memory",
    "phases": "where the time goes",
    "sweep": "awkward shapes, and the choice of conv strategy",
    "threads": "on an idle and on a busy machine",
    "scaling": "more rows, larger cubes and long runs",
    "features": "image preparation, fit and isotropic convs",
    "regression": "the working tree against a base commit",
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    suites = parser.add_subparsers(dest="suite", required=True)
    for name, purpose in SUITES.items():
        suite = suites.add_parser(name, help=purpose)
        suite.add_argument("--json", type=Path, help="also write the figures to this file")
        if name == "regression":
            suite.add_argument("--base", default="HEAD", help="the commit to compare with")
            suite.add_argument("--short", action="store_true", help="smaller batches and shorter readings")
        else:
            suite.add_argument("--rounds", type=int, default=7, choices=range(2, 1000), metavar="N")
        if name == "speed":
            suite.add_argument("--chart", type=Path, help="draw a chart to this image file")
    return parser.parse_args()


def main() -> None:
    arguments, passed = parse_arguments(), True
    if arguments.suite == "regression":
        tables, passed = regression.run(arguments.base, arguments.short)
    else:
        # Imported late: the regression job must work where the checkout itself is not built.
        tables = {"Machine": [import_module("bench.machine").describe()]}
        tables |= import_module(f"bench.{arguments.suite}").run(arguments.rounds)
    for title, rows in tables.items():
        print(f"\n{title}\n\n{report.markdown(rows)}")
    if arguments.json:
        arguments.json.write_text(json.dumps(report.jsonable(tables), indent=1) + "\n")
    if getattr(arguments, "chart", None):
        import_module("bench.chart").draw(tables["Batches"], arguments.chart)
    if not passed:
        raise SystemExit(f"\nslower than {arguments.base} by more than {regression.LIMIT - 1:.0%}, twice")


if __name__ == "__main__":
    main()
