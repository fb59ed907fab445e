import re

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.pipeline import make_pipeline

import skmeth
from skmeth import ContigFilter, DepthMask, SNPMask, datasets


@pytest.mark.parametrize("quantile", [0.5, 0.9, 0.999, 1])
def test_each_sample_has_its_own_quantile(counts, quantile):
    rng = np.random.default_rng(0)
    total = rng.poisson(np.outer([1, 20, 800, 1e5, 0], rng.lognormal(0, 1, 3000)))
    cpgs = counts(total, mc=total // 2)
    mask = DepthMask(2, max_quantile=quantile).fit(cpgs[:2])
    most = [np.quantile(row[row > 0], quantile, method="higher") for row in total[:4]]
    kept = (total >= 2) & (total <= np.r_[most, 0][:, None])
    found = mask.transform(cpgs)
    np.testing.assert_array_equal(found.X, total * kept)
    np.testing.assert_array_equal(found.layers["mc"], total // 2 * kept)


def test_sparse_counts_stay_as_they_were_stored(counts):
    cpgs = counts([[1, 5, 0], [7, 0, 2]], mc=[[1, 2, 0], [0, 0, 1]])
    cpgs.X = sparse.csr_matrix(cpgs.X, dtype=np.int32)
    found = DepthMask(3).fit_transform(cpgs)
    assert (type(found.X), found.X.dtype, found.X.nnz) == (sparse.csr_matrix, np.int32, 2)
    assert found.layers["mc"].tolist() == [[0, 2, 0], [0, 0, 0]]


def test_a_masked_cell_is_never_left_as_evidence(counts):
    mask = DepthMask(3, 50)
    own = mask.fit_transform(counts([[0, 9, 9]], mspi=[[9, 2, 99]]))
    assert (own.X.tolist(), own.layers["mspi"].tolist()) == ([[0, 0, 0]], [[9, 0, 0]])
    snps = mask.fit_transform(counts([[5, 2]], alt=[[2, 1]], genotype=np.uint8([[1, 1]])))
    assert snps.layers["genotype"].tolist() == [[1, -1]]
    with pytest.raises(ValueError, match="another assay"):
        mask.transform(counts([[5, 2]]))
    shared = counts([[0, 9, 9]], var={"mspi": [9, 2, 99]})
    assert list(mask.fit_transform(shared).var_names) == ["site0"]
    assert skmeth.annotate(mask, shared).var["kept"].tolist() == [True, False, False]
    assert mask.fit(counts([[0, 1, 9], [8, 1, 99]])).get_support().tolist() == [True, False, False]
    with pytest.raises(ValueError, match="No sites are left"):
        DepthMask(100).fit(shared)


def test_the_layers_of_alleles_are_masked_together():
    loci, _ = datasets.simulate_allelic_methylation(200, 2)
    found = DepthMask(int(np.median(loci.X))).fit_transform(loci)
    gone = (found.X == 0) & (loci.X > 0)
    assert gone.any()
    for key in set(loci.layers) - {None}:
        np.testing.assert_array_equal(found.layers[key][gone], -1 if key == "genotype" else 0)


@pytest.mark.parametrize(
    ("contigs", "parameters", "kept"),
    [
        ("chr1 chr2L chrX chrM chrUn_1 lambda", {"keep": "chromosomes"}, "chr1 chr2L chrX"),
        ("1 X Y Z W MT", {"keep": "autosomes"}, "1"),
        ("I IX X XI Mito", {"keep": "autosomes"}, "I IX X XI"),
        ("I V X", {"keep": "autosomes"}, "I V"),
        ("chr1 chr2 chrM", {"drop": ["MT", "Y"]}, "chr1 chr2"),
        ("chr1 chr2 chr3", {"keep": [1, 2], "drop": "2"}, "chr1"),
    ],
)
def test_contigs(counts, contigs, parameters, kept):
    windows = counts([[1] * len(contigs.split())], var={"chrom": contigs.split()})
    assert list(ContigFilter(**parameters).fit_transform(windows).var["chrom"]) == kept.split()


def test_contigs_that_match_nothing_are_refused(counts):
    windows = counts([[1]], var={"chrom": ["NC_000023.11"]})
    with pytest.raises(ValueError, match="drop='chrX' names none"):
        ContigFilter(drop="chrX").fit(windows)
    with pytest.raises(ValueError, match=r"No sites are left.*NC_000023"):
        ContigFilter("autosomes").fit(windows)


PATTERNS = {
    ("CG", "+"): ("(?=CG)", 0),
    ("CG", "-"): ("(?=CG)", 1),
    ("CHG", "+"): ("(?=C[ACT]G)", 0),
    ("CHG", "-"): ("(?=C[AGT]G)", 2),
    ("CHH", "+"): ("(?=C[ACT][ACT])", 0),
    ("CHH", "-"): ("(?=[AGT][AGT]G)", 2),
}


def search(genome, pattern, anchor):
    return {hit.start() + anchor + 1 for hit in re.finditer(pattern, genome)}


@pytest.fixture
def mutants(tmp_path, write_vcf):
    """A genome, a VCF of two alleles at every seventh base, and the genomes of their carriers."""
    rng = np.random.default_rng(0)
    genome = rng.choice(list("ACGT"), 20_000)
    first, second, records = genome.copy(), genome.copy(), []
    for at in range(3, len(genome), 7):
        first[at], second[at] = rng.choice(sorted(set("ACGT") - {genome[at]}), 2, replace=False)
        records.append(f"1 {at + 1} {genome[at]} {first[at]},{second[at]} 0|1 2/2 ./.")
    vcf = write_vcf(tmp_path, ["sample0", "sample1", "sample2"], records)
    return "".join(genome), vcf, ["".join(each) for each in (first, second, genome)]


def test_cytosines_are_lost_as_in_the_carriers_genomes(counts, mutants):
    genome, vcf, own = mutants
    rows = [(*kind, pos) for kind, how in PATTERNS.items() for pos in sorted(search(genome, *how))]
    var = pd.DataFrame(rows, columns=["context", "strand", "pos"]).assign(chrom="chr1")
    cpgs = counts(np.ones((3, len(var)), int), var.to_dict("list"), mc=np.ones((3, len(var)), int))
    found = SNPMask(vcf).fit(cpgs[2:]).transform(cpgs)
    for j, bases in enumerate(own):
        left = {kind: search(bases, *how) for kind, how in PATTERNS.items()}
        expected = [pos in left[context, strand] for context, strand, pos in rows]
        assert found.X[j].tolist() == found.layers["mc"][j].tolist() == expected

    # Without strands, all of those are still found, and few others.
    cpgs, known = cpgs[:, var["context"] == "CG"].copy(), found.X[:, var["context"] == "CG"]
    cpgs.var = cpgs.var[["chrom", "pos"]]
    blind = SNPMask(vcf).fit_transform(cpgs).X
    assert (blind <= known).all()
    assert (blind != known).mean() < 0.03
    cpgs.var["pos"] += 1000
    with pytest.raises(ValueError, match="same genome build"):
        SNPMask(vcf).fit(cpgs)


@pytest.mark.parametrize(("motif", "pattern"), [(None, "(?=CCGG)"), ("G^CWGC", "(?=GC[AT]GC)")])
def test_cut_sites_are_lost_as_in_the_carriers_genomes(counts, mutants, motif, pattern):
    genome, vcf, own = mutants
    var = {"chrom": "1", "pos": sorted(search(genome, pattern, 1))}
    left = np.array([np.isin(var["pos"], list(search(bases, pattern, 1))) for bases in own])
    ones = np.ones(left.shape, int)
    mask = SNPMask(vcf, motif=motif)
    np.testing.assert_array_equal(
        mask.fit_transform(counts(ones, var, mspi=ones)).layers["mspi"], left
    )
    shared = counts(ones, var | {"mspi": 5})
    np.testing.assert_array_equal(mask.fit(shared[1:]).get_support(), left[1])
    with pytest.raises(ValueError, match="give the enzyme's as motif="):
        SNPMask(vcf).fit(counts(ones, var))


@pytest.fixture
def cpg(counts):
    """The CpG of ACGT, at 10 to 13."""
    return counts([[4], [4]], {"chrom": "chr1", "pos": [11], "strand": "."}, mc=[[2], [2]])


@pytest.mark.parametrize(
    ("record", "options", "lost"),
    [
        ("10 AC A 0/1", {}, True),
        ("11 C CTT 0/1", {}, True),
        ("11 CGT CTTGT 1", {}, True),
        ("10 A ATT 0/1", {}, False),
        ("12 G GTT 0/1", {}, False),
        ("12 GT G 0/1", {}, False),
        ("1 TTTTTTTTTACGT T ./1", {}, True),
        ("10 ACGT GCGA 1/1", {}, False),
        ("11 C <NON_REF> 0/1", {}, False),
        ("11 C T 0/1", {"status": "LowQual"}, False),
        ("11 C T 0/1:LowDP", {"tags": "GT:FT"}, False),
    ],
)
def test_indels_and_filters(cpg, tmp_path, write_vcf, record, options, lost):
    vcf = write_vcf(tmp_path, cpg.obs_names, [f"chr1 {record} 0/0"], **options)
    assert (SNPMask(vcf).fit_transform(cpg).X == 0).ravel().tolist() == [lost, False]


def test_whose_variants_they_are(cpg, tmp_path, write_vcf):
    vcf = write_vcf(tmp_path, ["anna", "ben"], ["chr1 12 G A 0/0 0/1"])
    with pytest.raises(ValueError, match=r"sample 'sample0'.*people="):
        SNPMask(vcf).fit(cpg)
    told = SNPMask(vcf, people={"sample0": "ben", "sample1": "anna"}).fit(cpg[1:])
    assert told.transform(cpg).X.tolist() == [[0], [4]]
    cpg.obs["person"] = ["anna", "ben"]
    assert SNPMask(vcf).fit_transform(cpg).X.tolist() == [[4], [0]]
    assert not SNPMask(write_vcf(tmp_path, [], ["chr1 12 G A"])).fit_transform(cpg).X.any()
    with pytest.raises(ValueError, match="No variant of"):
        SNPMask(write_vcf(tmp_path, [], ["NC_1 12 G A"])).fit(cpg)


def test_annotate_follows_a_pipeline_of_masks(counts):
    cpgs = counts([[1, 9, 9]], {"chrom": ["1", "1", "X"]}, mc=[[1, 2, 3]])
    masks = make_pipeline(ContigFilter("autosomes"), DepthMask(2)).fit(cpgs)
    assert skmeth.annotate(masks, cpgs).X.tolist() == [[0, 9]]


def test_real_calls_are_masked_as_when_they_are_counted(data):
    """The reader of alignments has the reference, and the mask only the VCF."""
    folder = data / "reads/snrpn"
    bam, vcf, fasta = (next(folder.glob(pattern)) for pattern in ("*.bam", "*.vcf*", "*.fa.gz"))
    plain = skmeth.io.count_methylation(bam, fasta, mask_snps=False)
    people = {plain.obs_names[0]: skmeth.io.read_genotypes(vcf).obs_names[0]}
    counted = skmeth.io.count_methylation(bam, fasta, variants=vcf, people=people)
    masked = SNPMask(vcf, people=people).fit_transform(plain)
    lost = plain.var_names[masked.X[0] == 0]
    assert len(lost)
    assert not lost.isin(counted.var_names).any()
