"""Levels from bisulfite counts: python quantify_bisulfite.py [file ...]. Without any, simulate.

Give one file of calls for each sample, or one table with chrom, pos, <sample>.meth and
<sample>.total, as the R packages export them.
"""

import sys

import pandas as pd

import skmeth

if len(sys.argv) > 2:
    cpgs = skmeth.io.read_bisulfite(sys.argv[1:])
elif len(sys.argv) == 2:
    cpgs = skmeth.io.read_bisulfite_table(sys.argv[1])
else:
    cpgs, _ = skmeth.datasets.simulate_rrbs()

quantifier = skmeth.RRBSQuantifier().fit(cpgs)
level, std = quantifier.predict(cpgs, return_std=True)
by_sample = {"sites": level.count(axis=1), "mean level": level.mean(axis=1), "SD": std.mean(axis=1)}
print(pd.DataFrame(by_sample).round(3))
print(f"\nCorrelation of samples:\n{level.T.corr().round(2)}")
print(f"\nCorrelation of neighbours, by distance:\n{quantifier.correlation_.round(2).to_string()}")
