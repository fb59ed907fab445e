"""Choose a count model and an allele fraction without labels, by leaving out each sample."""

import pandas as pd
from sklearn.model_selection import GridSearchCV, LeaveOneOut

from skmeth import ASMScreener, NBMixture, PoissonMixture, datasets

snps, _ = datasets.simulate_hu2013(n_snps=1500, overdispersed=True)  # the true fraction is 0.9
grid = {"mixture": [PoissonMixture(), NBMixture()], "allele_fraction": [0.7, 0.9]}
search = GridSearchCV(ASMScreener(), grid, cv=LeaveOneOut(), error_score="raise").fit(snps)

print(pd.DataFrame(search.cv_results_).filter(regex="^param_|mean_test_score").to_string())
print("Best:", search.best_params_)
