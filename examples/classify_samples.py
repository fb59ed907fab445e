"""Tell two groups apart by methylation. Sites are chosen inside each fold, so no label leaks."""

from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from skmeth import DifferentialMethylation, MethylationPCA, datasets

cpgs, _ = datasets.simulate_groups(
    n_sites=2000, n_samples=(12, 12), differing=0.02, difference=0.25
)
classifier = make_pipeline(DifferentialMethylation(), MethylationPCA(2), LogisticRegression())
accuracy = cross_val_score(classifier, cpgs, cpgs.obs["group"], cv=4, error_score="raise")
print(f"Accuracy on held-out samples: {accuracy.mean():.0%}")
