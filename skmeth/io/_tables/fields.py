"""What the columns of a table may be called."""

import re

# Each field's usual names, best first, in lower case and without punctuation.
_SPELLINGS = {
    "sample": "sample sampleid samplename library",
    "person": "person individual subject patient donor participant personid individualid "
    "subjectid patientid donorid participantid indiv iid",
    "site": "site siteid locus snp snpid snpname rsid variantid id name marker rowname",
    "chrom": "chrom chr chromosome contig seqnames seqname",
    "pos": "pos position",
    "start": "start chromstart",
    "end": "end chromend stop",
    "strand": "strand",
    "context": "context mcclass",
    "region": "region regionid",
    "ref": "ref refallele reference",
    "alt": "alt altallele alternate alternative",
    "allele_a": "allelea aallele",
    "allele_b": "alleleb ballele",
    "genotype": "genotype gt geno gtype",
    "ref_count": "refcount refcounts refreads refdepth nref",
    "alt_count": "altcount altcounts altreads altdepth nalt",
    "total": "total totalcount totalcounts totalreads depth coverage cov",
    "methylated": "methylated meth mc methreads numcs",
    "unmethylated": "unmethylated unmeth unmethreads numts",
    "hpaii": "hpaii hpa2 hpaiicount hpaiitags",
    "mspi": "mspi msp1 mspicount mspitags",
    "size_factor": "sizefactor",
}
FIELDS = {field: tuple(names.split()) for field, names in _SPELLINGS.items()}
AFTER_A_SAMPLE = {"ref_count": ("ref",), "alt_count": ("alt",)}  # as in liver.ref

ROW_NAMES = "rowname"  # what a column without a heading is called

_GEOMETRY = re.compile(
    r"chr(om|omosome)?|contig|seqnames?|(chrom)?(start|end)|stop"
    r"|(frag(ment)?|gene|region|locus)?(width|length|len|size)|unnamed\d+"
)
_ANNOTATION = re.compile(
    r"(row|grand|base)?(sums?|means?|totals?|median|average|avg|max|min|sd)|index|rank|score"
    r"|gc(content|percent|pct|fraction)?|(n|num)?(cpgs?|sites)(count|density)?|mappability"
    r"|dist(ance)?(to)?(tss)?|tss|entrez(id)?|gene(id)?|exons?|copynumber|[pq]value"
)


def plain_name(name: str) -> str:
    return re.sub("[^a-z0-9]", "", name.lower())


def is_geometry(name: str) -> bool:
    """Whether a column is named as a place or a length, which no sample would be."""
    return bool(_GEOMETRY.fullmatch(plain_name(name)))


def may_describe_sites(name: str) -> bool:
    """Whether a column is named as a field or a usual annotation, which a sample might be too."""
    plain = plain_name(name)
    return any(plain in names for names in FIELDS.values()) or bool(_ANNOTATION.fullmatch(plain))
