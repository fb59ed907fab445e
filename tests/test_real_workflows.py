"""What users write, on real counts."""

import numpy as np
import pytest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, LeaveOneOut, cross_val_score
from sklearn.pipeline import make_pipeline

import skmeth
from skmeth import ASMScreener, NBMixture, PoissonMixture, io


def test_alignments_to_calls(data):
    folder = data / "baalchip-chip"
    snps = io.count_alleles(
        sorted(folder.glob("MCF7*.bam")), folder / "MCF7_hetSNP.txt", heterozygous=True
    )
    screener = ASMScreener().fit(snps)
    assert screener.libraries_["person"].nunique() == 1
    assert screener.results_["p_asm"].notna().all()


def test_real_counts_are_overdispersed(data):
    snps = io.read_allele_counts(data / "wasp-h3k27ac/allele_counts.tsv.gz")[:4]
    grid = {"mixture": [PoissonMixture(), NBMixture()], "allele_fraction": [0.8, 0.9]}
    search = GridSearchCV(ASMScreener("published"), grid, cv=LeaveOneOut(), error_score="raise")
    assert isinstance(search.fit(snps).best_params_["mixture"], NBMixture)


@pytest.mark.filterwarnings("ignore:.*(no tags|no size factor|no usable reads)")
def test_a_classifier_on_tags(data):
    tags = io.read_tag_counts(data / "epirad-porites/counts.tsv.gz")
    tags = tags[tags.obs_names.str.contains("-1[56]$")]
    classifier = make_pipeline(skmeth.MethylationPCA(5), SimpleImputer(), LogisticRegression())
    year = list(tags.obs_names.str[-2:])
    assert np.isfinite(cross_val_score(classifier, tags, year, cv=2, error_score="raise")).all()


def test_leukaemia_differs_from_marrow(data):
    cpgs = io.read_bisulfite(sorted(data.glob("errbs-aml-bismark/*report.txt.gz")))
    mutant = cpgs.obs_names.str.startswith("IDH2")
    first = skmeth.MethylationPCA().fit_transform(cpgs)["PC1"]
    assert abs(np.corrcoef(first, mutant)[0, 1]) > 0.8
    results = skmeth.DifferentialMethylation().fit(cpgs, mutant).results_
    assert (
        results.nsmallest(30, "pvalue")["difference"].median() > 0.2
    )  # IDH2 mutants gain methylation
