import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skmeth._genome.contigs import naming_style
from skmeth._genome.coordinates import Coordinates
from skmeth._genome.cytosines import CG, CHG, CHH, OTHER, STRANDS, context_code, from_reference
from skmeth._genome.reference import Reference


@given(st.text("ACGT", min_size=1, max_size=30))
def test_strands_and_contexts_are_those_read_along_each_strand(sequence):
    reverse = sequence.translate(str.maketrans("ACGT", "TGCA"))[::-1]
    expected = {}
    for strand, bases in (("+", sequence), ("-", reverse)):
        for i in (i for i, base in enumerate(bases) if base == "C"):
            context = [CG, CHG, CHH][(bases[i + 1 : i + 3].ljust(2) + "G").index("G")]
            expected[i if strand == "+" else len(bases) - 1 - i] = strand, context
    places = Coordinates.of(pd.Series(["chr1"] * len(sequence)), np.arange(len(sequence)) + 1)

    def read(contig, start, end):
        return np.frombuffer(bytearray(sequence[start.item() : end.item()], "ascii"), np.uint8)

    reference = Reference("a.fa", ["1"], np.array([len(sequence)]), read)
    found = from_reference(reference.around(places, 2))
    cytosines = np.flatnonzero(found.context != OTHER)
    assert {i: (STRANDS[found.strand[i]], found.context[i]) for i in cytosines} == expected


@pytest.mark.parametrize(
    ("code", "texts"),
    [
        (CG, ["CG", "CpG", "CpGx", "CGT", "HCG"]),
        (CHG, ["CHG", "CXG", "CCG", "CWG", "CAGT"]),
        (CHH, ["CHH", "CHHx", "CAT", "HCHH"]),
        (OTHER, ["CNN", "CA", "GCG", "--"]),
    ],
)
def test_names_of_contexts(code, texts):
    assert {context_code(text) for text in texts} == {code}


def test_contigs_of_one_assembly_share_a_style():
    assemblies = [("chr1", "22", "chrX", "2L"), ("NC_000001.11", "NC_000023.9"), ("s_1", "s_907")]
    styles = [{naming_style(name) for name in names} for names in assemblies]
    assert [len(each) for each in styles] == [1, 1, 1]
    assert len(set.union(*styles)) == 3
