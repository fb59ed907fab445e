"""Benchmarks: python tests/benchmarks/run.py [part ...] [--only TEXT]

Without a part, all run. Each prints Markdown tables. Peers that are not installed, and real data
without SKMETH_TEST_DATA, are skipped.
"""

import argparse
import pkgutil
import warnings
from importlib import import_module

import pandas as pd

PARTS = ("methods", "peers", "reads", "scale", "accuracy", "sweeps")


def tables(part):
    """The `TABLES` of a module, or of every module in a folder."""
    module = import_module(part)
    inner = pkgutil.iter_modules(getattr(module, "__path__", []), f"{part}.")
    for each in (module, *(import_module(found.name) for found in inner)):
        yield from getattr(each, "TABLES", ())


def markdown(rows):
    table = pd.DataFrame(rows).map(lambda v: f"{v:.3g}" if isinstance(v, float) and v < 999 else v)
    table = table.map(lambda v: f"{v:,.0f}" if isinstance(v, float) else v).replace("nan", "")
    lines = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
    parser.add_argument("--only", default="", help="run the tables whose name holds this")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for part in arguments.parts or PARTS:
        for table in tables(part):
            if arguments.only in table.__name__:
                rows = list(table())
                print(
                    f"\n## {part}: {table.__name__}\n\n{markdown(rows) if rows else 'Skipped.'}",
                    flush=True,
                )
