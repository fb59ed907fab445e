"""Benchmarks: python tests/benchmarks/run.py [part ...] [--only TEXT]

Without a part, all run. Each prints Markdown tables, a row at a time. Peers that are not installed,
and real data without SKMETH_TEST_DATA, are skipped.
"""

import argparse
import math
import pkgutil
import warnings
from importlib import import_module

PARTS = ("methods", "readers", "peers", "reads", "scale", "accuracy", "sweeps")


def tables(part):
    """The `TABLES` of a module, or of every module in a folder."""
    module = import_module(part)
    inner = pkgutil.iter_modules(getattr(module, "__path__", []), f"{part}.")
    for each in (module, *(import_module(found.name) for found in inner)):
        yield from getattr(each, "TABLES", ())


def _cell(value):
    if not isinstance(value, float):
        return str(value)
    return "" if math.isnan(value) else f"{value:.3g}" if value < 999 else f"{value:,.0f}"


def markdown(rows):
    """Each row's line as it comes. One with new columns begins a new table."""
    columns = []
    for row in rows:
        if not row.keys() <= set(columns):
            columns = list(row)
            yield f"\n| {' | '.join(map(str, columns))} |\n{'| --- ' * len(columns)}|"
        yield f"| {' | '.join(_cell(row.get(key, '')) for key in columns)} |"
    if not columns:
        yield "\nSkipped."


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
    parser.add_argument("--only", default="", help="run the tables whose name holds this")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for part in arguments.parts or PARTS:
        for table in tables(part):
            if arguments.only in table.__name__:
                print(f"\n## {part}: {table.__name__}", flush=True)
                for line in markdown(table()):
                    print(line, flush=True)
