#!/usr/bin/env python3
"""Puts the results of compare.py into the manual: its tables, and charts of the first file.

python bench/publish.py build/comparison.json
"""

import argparse
from pathlib import Path

from comparison import charts, tables
from comparison.results import Results

BEGIN = "<!-- bench/publish.py writes from here -->\n"
END = "<!-- to here -->\n"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("results", type=Path)
    parser.add_argument("--docs", type=Path, default=Path(__file__).resolve().parents[1] / "docs")
    args = parser.parse_args()

    results = Results.load(args.results)
    page = args.docs / "performance.md"
    before, rest = page.read_text().split(BEGIN)
    page.write_text(f"{before}{BEGIN}\n{tables.markdown(results)}\n{rest[rest.index(END) :]}")
    charts.draw(results, next(iter(results.files)), args.docs)


if __name__ == "__main__":
    main()
