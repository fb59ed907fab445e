import gzip

import pysam
import pytest

from skmeth import io
from skmeth.io._variants import records

RECORDS = (
    "10 A G PASS GT:AD 0|1:3,4 1:0,9 0/0",
    "20 A G,<*> . GT:AD ./.:1,1,0 0/0:0,0,0 0/1:.",
    "25 c <*>,t . GT:FT:AD 0/2:PASS:1,7,2 2/2:low:0,0,5 0/1:.:4,4",
    "30 A G,T . GT 0/1 0/2 1/2",
    "40 AT A . GT 0/1 0/0 0/0",
    "40 A C . GT 0/1 0/1 1/1",
    "50 A G low GT 0/1 0/1 0/1",
    "60 A G . GT 0/1 0/0 0/0",
    "60 A T . GT 0/0 0/1 0/0",
    "10 A G . GT 0/1 1/1 0/1",
)


def as_bcf(vcf):
    path = vcf.with_suffix(".bcf")
    with pysam.VariantFile(vcf) as text, pysam.VariantFile(path, "wb", header=text.header) as bcf:
        for record in text:
            bcf.write(record)
    return path


def gzipped_from_windows(vcf):
    path = vcf.with_suffix(".vcf.gz")
    path.write_bytes(gzip.compress(vcf.read_bytes().replace(b"\n", b"\r\n") + b"\r\n"))
    return path


@pytest.mark.parametrize("convert", [str, as_bcf, gzipped_from_windows])
@pytest.mark.parametrize("fields_at_once", [1, 1000])
def test_genotypes_and_depths(write_vcf, monkeypatch, convert, fields_at_once):
    monkeypatch.setattr(records, "_FIELDS_AT_ONCE", fields_at_once)
    snps = io.read_allele_counts(convert(write_vcf("abc", *RECORDS)), absent="zero")
    assert snps.var["pos"].tolist() == [10, 20, 25, 40]
    assert (snps.var["ref"].str[:] + snps.var["alt"].str[:]).tolist() == ["AG", "AG", "CT", "AC"]
    assert snps.X.T.tolist() == [[7, 9, 0], [2, 0, 0], [3, 5, 0], [0, 0, 0]]
    assert snps.layers["genotype"].T.tolist() == [[1, 2, -1], [-1, 0, 1], [1, -1, -1], [-1, 1, 2]]
    left_out = {"multiallelic": 3, "not_a_snp": 1, "filtered": 1, "repeated": 1}
    assert snps.uns["variants_left_out"] == left_out


def test_a_call_without_depths_was_not_counted(write_vcf):
    snps = io.read_allele_counts(write_vcf("abc", *RECORDS[:2]))
    assert snps.layers["genotype"].T.tolist() == [[1, 2, -1], [-1, 0, -1]]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"##fileformat", b"##format", "does not start with ##fileformat"),
        (b"REF\tALT", b"ALT\tREF", "header does not end with"),
        (b"\ta\tb", b"\tb\tb", "distinct names"),
        (b"\t0/0\n", b"\n", "'chr1 10 . A' does not have the columns"),
        (b"\t0/0\n", b"\t0/0\t0/0\n", "'chr1 10 . A' does not have the columns"),
        (b"0|1", b"A|G", r"'chr1 10 . A' has the genotype 'A\|G'"),
        (b"3,4", b"3,4:7", "more fields than its FORMAT"),
        (b"3,4", b"3,x", "field AD, has 'x'"),
        (b"\t10\t", b"\tten\t", "column POS, has 'ten'"),
        (b"PASS\t", b"\xe9\t", "not in UTF-8"),
    ],
)
def test_faults_are_named(write_vcf, old, new, message):
    vcf = write_vcf("abc", *RECORDS[:2])
    vcf.write_bytes(vcf.read_bytes().replace(old, new))
    with pytest.raises(ValueError, match=rf"variants\.vcf.*{message}"):
        io.read_allele_counts(vcf)
