"""The formats of methylation calls, as rows of one table."""

import re
from functools import cache
from math import inf
from typing import NamedTuple

PLAIN_NUMBER = r"[-+]?\d+([.,]\d+)?(e[-+]?\d+)?"

# The letters of a format's ``row``, each of which stands for one field.
_FIELD_PATTERNS = {
    ".": r"[^\t]*",
    "i": PLAIN_NUMBER,
    "w": r"\d+",  # a whole number that is written as one
    "f": rf"({PLAIN_NUMBER}%?|\.|-?nan?)",  # a level
    "u": r"(0([.,]\d+)?|1([.,]0+)?|\d([.,]\d+)?e-\d+|\.|nan?)",  # a level of at most 1
    "s": r"[-+.*fr]",  # strand
    "b": "[cg]",  # the reference's base
    "c": r"[a-z]{2,}",  # context
    "l": r"[acgtn]{3,}",  # context, as literal bases
    "x": r"(cpg|chh|cxg|ccg)x?",  # context, as DNMTools names it
    "m": r"(?-i:[mhfcCa]|21839|[456]\w{1,2}[ACU]|modC)(,[^\t]*)?",  # modification
    "h": r"(total|hap\d)",  # haplotype
    "k": r"[^\t]*[.,_:\-]\d[^\t]*",  # methylKit's contig and position in one
    "z": "0,0,0",  # modbam2bed's colour
    "d": r"c:[^\t]*",  # the detail that BISCUIT's mergecg adds
}


class Format(NamedTuple):
    """Columns count from 0. Without ``methylated``, the count is recovered from the level."""

    name: str
    row: str  # a pattern of the fields, in the letters of _FIELD_PATTERNS
    total: tuple[int, ...]  # these add up to the coverage
    methylated: int | None = None
    unmethylated: int | None = None  # where it is not needed, but can be checked
    level: int | None = None
    whole: int | None = 1  # what the level is out of; None: 100, unless the file shows it to be 1
    complement: int | None = None  # the unmethylated level, which then says what the whole is
    called: int | None = None  # the share of the coverage that has a call, in thousandths
    exact_up_to: float = inf  # the depth beyond which a count may be off
    chrom: int = 0
    pos: int = 1
    shift: int = 0  # what makes the position 1-based
    widths: tuple[int, ...] = ()  # what column 2 may be beyond the position, if it is an end
    strand: int | None = None
    dot_is_both: bool = False  # the strand "." means that they were merged, not that it is unknown
    merged: bool = False  # every row is both strands of a CpG
    context: int | None = None
    centred: bool = False  # the context is forward-strand bases on both sides
    code: int | None = None  # of the modification, where each has its own row
    haplotype: int | None = None
    insertion: int | None = None  # how far into an insertion the base is
    group: tuple[int, int] | None = None  # how many CpGs the row holds, and their sequence
    last_heading: str = ""  # of the header, if that is needed to recognise the format
    general: bool = False  # it gives way to another that fits as well

    @property
    def columns(self) -> list[int]:
        counts = (*self.total, self.methylated, self.unmethylated, self.called)
        levels = (self.level, self.complement)
        marks = (self.strand, self.context, self.code, self.haplotype, self.insertion)
        used = (self.chrom, self.pos, *counts, *levels, *marks, *(self.group or ()))
        return sorted({column for column in used if column is not None})

    def fits(self, row: list[str]) -> bool:
        return bool(_pattern(self.row).fullmatch("\t".join(row) + "\t"))


@cache
def _pattern(row: str) -> re.Pattern[str]:
    fields = re.sub("[a-z.]", lambda letter: f"(?:{_FIELD_PATTERNS[letter[0]]}\t)", row)
    return re.compile(f"{fields}\t*", re.IGNORECASE)  # a spreadsheet may add empty columns


# fmt: off
_BEDGRAPH = Format("bedgraph", ".iifiid?", (4, 5), methylated=4, level=3, shift=1, widths=(1, 2, 3))
_BEDMETHYL = Format("bedmethyl", ".ii..sii.if", (9,), level=10, whole=None, exact_up_to=49,
                    shift=1, widths=(1, 2), strand=5)
_BISCUIT = Format("biscuit", ".iiuid?", (4,), level=3, exact_up_to=1000, shift=1, widths=(1, 2))
_MODBAM2BED = Format("modbam2bed", ".iimisiizifiiii?", (11, 12), methylated=12, shift=1,
                     widths=(1, 2), strand=5, dot_is_both=True, code=3)
_MINIMOD = Format("minimod", ".iisiif.", (4,), methylated=5, level=6, shift=1, widths=(0,),
                  strand=3, code=7)

FORMATS = (
    Format("bismark", ".iifii", (4, 5), methylated=4, level=3, widths=(0, 1)),
    _BEDGRAPH,
    Format("cytosine_report", ".isiic.(...)?", (3, 4), methylated=3, strand=2, context=5),
    Format("dss", ".iii", (2,), methylated=3, last_heading="x"),
    Format("methylkit", "k.isiff", (4,), level=5, complement=6, exact_up_to=10_000, chrom=1, pos=2,
           strand=3, general=True),
    Format("methylkit", ".iisiii", (4,), methylated=5, unmethylated=6, widths=(0,), strand=3),
    Format("bsmap", ".iscfiiff", (5,), methylated=6, level=4, strand=2, context=3, centred=True),
    Format("bsmap", ".isc..ii....", (7,), methylated=6, strand=2, context=3, centred=True),
    Format("allc", ".is(lii|cii.|cww...)", (5,), methylated=4, strand=2, context=3),
    Format("cgmap", ".bi..fii", (7,), methylated=6, level=5, pos=2, strand=1, context=3),
    Format("dnmtools", ".isxui", (5,), level=4, exact_up_to=100_000, shift=1, strand=2, context=3),
    Format("wgbs_tools", ".iiwi", (4,), methylated=3, shift=1, widths=(2,)),
    _BISCUIT,
    _BISCUIT._replace(row=".iibc..uid?", total=(8,), level=7, strand=3, context=4),
    Format("biscuit", ".iibc..fiid?", (8, 9), methylated=8, level=7, shift=1, widths=(1, 2),
           strand=3, context=4),
    _BEDMETHYL._replace(general=True),
    _BEDMETHYL._replace(row=".ii..sii.ifc..", context=11),
    # Some versions cap each count at 65,535.
    Format("modkit", ".ii.isii.ifiiiiiii", (11, 12, 13), methylated=11, exact_up_to=65_534,
           shift=1, widths=(1, 2), strand=5, dot_is_both=True, code=3),
    _MODBAM2BED,
    _MODBAM2BED._replace(row=".iimisiizifiiiii", total=(11, 12, 15)),
    _MODBAM2BED._replace(row=".iimisiizif", total=(9,), methylated=None, level=10, whole=100,
                         called=4, exact_up_to=1000),
    _BEDMETHYL._replace(name="minimod", row=".iimisii.if", code=3, dot_is_both=True,
                        exact_up_to=10_000, general=True),
    _MINIMOD,
    _MINIMOD._replace(row=".iisiif.i", insertion=8, last_heading="insoffset"),
    _MINIMOD._replace(row=".iisiif..", haplotype=8, last_heading="haplotype"),
    _MINIMOD._replace(row=".iisiif.i.", insertion=8, haplotype=9, last_heading="haplotype"),
    Format("pb_cpg_tools", ".iifhiii..?", (5,), methylated=6, unmethylated=7, shift=1,
           widths=(1, 2), merged=True, haplotype=4),
    Format("methbat", ".ii.isfhiii....", (8,), methylated=9, unmethylated=10, shift=1, widths=(1,),
           strand=5, dot_is_both=True, code=3, haplotype=7),
    Format("nanopolish", ".iiiiif.", (4,), methylated=5, level=6, shift=1, merged=True,
           group=(3, 7), last_heading="groupsequence"),
)
# fmt: on
NAMES = tuple(dict.fromkeys(each.name for each in FORMATS))
