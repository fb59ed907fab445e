"""Random reads that use all that SAM allows, and slow, plain counts of them through pysam."""

import re
from array import array
from collections import Counter, defaultdict

import numpy as np
import pysam

LENGTHS = {"chr1": 400, "chr2": 150}
COMPLEMENT = dict(zip("ACGTN", "TGCAN", strict=True))
STRAND_TAGS = [
    (("XG", "CT", "Z"), ("XG", "GA", "Z")),
    (("YD", "f", "Z"), ("YD", "r", "Z")),
    (("YD", "f", "A"), ("YD", "r", "A")),
    (("ZS", "+-", "Z"), ("ZS", "-+", "Z")),
]
OTHER_TAGS = [
    ("AS", -3), ("XS", 70_000), ("de", 0.5), ("RG", ""), ("XM", "..z.." * 5), ("ZS", 12),
    ("fi", array("h", [-1, 2])), ("sn", array("f", [1.5])), ("HP", 2), ("PS", 2_000_000_000),
]  # fmt: skip


def reference(rng):
    pieces = ["A", "C", "G", "T", "A", "T", "CG"]
    return {name: "".join(rng.choice(pieces, n))[:n] for name, n in LENGTHS.items()}


def write_fasta(path, genome):
    path.write_text("".join(f">{name}\n{bases}\n" for name, bases in genome.items()))
    return path


def write(path, reads, mode="wb", **options):
    with pysam.AlignmentFile(str(path), mode, header=reads[0].header, **options) as out:
        for read in reads:
            out.write(read)
    return path


def by_place(reads):
    return sorted(reads, key=lambda read: (read.reference_id, read.reference_start))


def reads(genome, rng, n_fragments, kind):
    """In the aligner's order. ``kind`` is "bisulfite" or "tags"."""
    header = pysam.AlignmentHeader.from_references(list(LENGTHS), list(LENGTHS.values()))
    made = []
    for number in range(n_fragments):
        contig, top = rng.choice(list(LENGTHS)), rng.random() < 0.5
        paired = kind == "bisulfite" and rng.random() < 0.8
        starts = rng.integers(0, LENGTHS[contig] - 100) + rng.integers(0, 40, 1 + paired)
        for mate, start in enumerate(starts):
            read = _aligned(
                header, genome[contig], start, rng, top if kind == "bisulfite" else None
            )
            read.query_name, read.reference_name = "r" * (number % 20) + str(number), contig
            read.flag = 16 * int(rng.integers(2)) + paired * (
                1 + 2 * (rng.random() < 0.95) + (64 << mate)
            )
            read.flag |= int(rng.choice([0x100, 0x200, 0x400, 0x800])) * (rng.random() < 0.1)
            read.mapping_quality = 60 if rng.random() < 0.95 else 3
            if paired:
                read.next_reference_name, read.next_reference_start = contig, starts[1 - mate]
            for i in rng.permutation(len(OTHER_TAGS))[:3]:
                read.set_tag(*OTHER_TAGS[i])
            if rng.random() < 0.97:
                if kind == "bisulfite":
                    read.set_tag(*STRAND_TAGS[number % 4][not top])
                else:
                    _tag(read, rng)
            made.append(read)
    return made


def _aligned(header, genome, start, rng, top):
    cigar, bases, at = [], "", start
    inner = "M" + "".join(rng.choice(["IM", "DM", "N=", "X", "DIM", "PM"], rng.integers(3)))
    for kind in rng.choice(["", "S", "HS"], p=[0.7, 0.2, 0.1]) + inner + rng.choice(["", "S"]):
        n = int(rng.integers(5, 18) if kind in "M=" else rng.integers(1, 4))
        cigar.append(f"{n}{kind}")
        bases += (
            genome[at : at + n]
            if kind in "M=X"
            else "".join(rng.choice(list("ACGT"), n * (kind in "IS")))
        )
        at += n * (kind in "M=XDN")
    if top is not None:
        base, converted, kept = ("C", "T", "CG") if top else ("G", "A", "GC")
        beside = bases[1:] + "N" if top else "N" + bases
        pairs = zip(bases, beside, strict=False)
        bases = "".join(
            converted if b == base and rng.random() > (0.6 if b + c == kept else 0.01) else b
            for b, c in pairs
        )
    read = pysam.AlignedSegment(header)
    read.reference_start, read.cigarstring = start, "".join(cigar)
    read.query_sequence = "".join(
        rng.choice(list("ACGTN")) if rng.random() < 0.04 else b for b in bases
    )
    read.query_qualities = array("B", rng.choice([2, 11, 25, 37, 37], len(bases)).tolist())
    return read


def _tag(read, rng):
    sequenced, groups, chances = read.get_forward_sequence(), [], []
    layouts = [
        ["C+m"],
        ["C+hm"],
        ["C+h", "C+m"],
        ["A+a", "C+m", "N+n"],
        ["C+m", "G-m"],
        ["C+27551", "C+21839"],
    ]
    for head in layouts[rng.integers(len(layouts))]:
        n = len(sequenced) if head[0] == "N" else sequenced.count(head[0])
        ranks = np.flatnonzero(rng.random(n) < 0.6)
        groups.append(
            head
            + rng.choice(["", ".", "?"])
            + "".join(f",{s}" for s in np.diff(ranks, prepend=-1) - 1)
        )
        most = 256 if head[2:] in ("m", "a") and len(groups) < 3 else 128
        chances += rng.integers(most, size=len(ranks) * (2 if head == "C+hm" else 1)).tolist()
    old = rng.random() < 0.2
    read.set_tag("Mm" if old else "MM", ";".join(groups) + ";")
    if chances:
        read.set_tag("Ml" if old else "ML", array("B", chances))
    if rng.random() < 0.5:
        read.set_tag("MN", len(sequenced) + (rng.random() < 0.1))


def objection(read, min_mapq=10):
    reasons = {
        "secondary": read.is_secondary,
        "qc_fail": read.is_qcfail,
        "duplicate": read.is_duplicate,
        "improper_pair": read.is_paired and not read.is_proper_pair,
        "low_mapq": read.mapping_quality < min_mapq,
    }
    return next((reason for reason, applies in reasons.items() if applies), None)


def offsets(read):
    """By position of the reference that the read spans, its offset in SEQ, or None."""
    found = dict.fromkeys(range(read.reference_start, read.reference_end))
    query = 0
    at = read.reference_start
    for length, kind in re.findall(r"(\d+)(.)", read.cigarstring):
        for _ in range(int(length)):
            if kind in "M=X":
                found[at] = query
            query += kind in "MIS=X"
            at += kind in "MDN=X"
    return found


def _is_cpg(bases, at, top):
    return bases[at : at + 2] == "CG" if top else at > 0 and bases[at - 1 : at + 1] == "CG"


def _breaks_context(read, offset, top, is_cpg):
    beside = offset + (1 if top else -1)
    inside = 0 <= beside < read.query_length
    return inside and (read.query_sequence[beside] == ("G" if top else "C")) != is_cpg


def count_bisulfite(made, genome, *, only_cpgs, trim, min_baseq, mask_snps):
    """By (contig, 1-based position), the calls and the methylated; and what was left out."""
    left_out, bases = Counter(), defaultdict(list)
    for read in made:
        tags = {
            tag: str(value)[0] for tag, value in read.get_tags() if isinstance(value, str) and value
        }
        mark = next((tags[tag] for tag in ("XG", "YD", "ZS") if tag in tags), None)
        top, contig = mark is None or mark in "Cf+", genome[read.reference_name]
        reason = objection(read) or (
            "supplementary" if read.is_supplementary else None if mark else "no_tags"
        )
        for at, offset in offsets(read).items():
            is_cpg = _is_cpg(contig, at, top)
            if contig[at] != ("C" if top else "G") or (only_cpgs and not is_cpg):
                continue
            if reason or offset is None:
                left_out[reason or "no_base"] += 1
                continue
            hard = read.cigartuples[0][1] * (read.cigartuples[0][0] == 5)
            ends = (offset + hard, read.query_length - 1 - offset)[:: -1 if read.is_reverse else 1]
            if any(np.less(ends, trim[2:] if read.is_read2 else trim[:2])):
                left_out["read_end"] += 1
            elif mask_snps and _breaks_context(read, offset, top, is_cpg):
                left_out["snp"] += 1
            else:
                call = read.query_qualities[offset], read.query_sequence[offset]
                bases[read.reference_name, at + 1, top, read.query_name].append(call)
    counts = defaultdict(lambda: np.zeros(2, int))
    for (contig, pos, top, _), calls in bases.items():
        (quality, base), *others = sorted(calls, reverse=True)
        for other_quality, other_base in others:
            left_out["same_fragment"] += 1
            if other_base == base:
                quality += other_quality
            else:
                quality, base = (
                    (quality, "N") if quality == other_quality else (int(0.8 * quality), base)
                )
        if quality < min_baseq:
            left_out["low_baseq"] += 1
        elif base in ("CT" if top else "GA"):
            counts[contig, pos] += 1, base in "CG"
        else:
            left_out["other_base"] += 1
    return counts, left_out


def count_tags(made, genome, *, base, wanted, min_probability):
    """The same from htslib's reading of the tags, at every base of one kind."""
    counts = defaultdict(lambda: np.zeros(2, int))
    for read in made:
        tags = {tag.upper(): value for tag, value in read.get_tags()}
        whole = "H" not in read.cigarstring and not read.is_supplementary
        if (
            objection(read)
            or "MM" not in tags
            or tags.get("MN", whole and read.query_length) != read.query_length
        ):
            continue
        listed, implied = defaultdict(dict), set()
        for (counted, strand, code), calls in read.modified_bases.items():
            opposite = bool(strand) != read.is_reverse
            if (COMPLEMENT[counted] if opposite else counted) == base:
                for offset, chance in calls:
                    listed[offset, not strand]["m" if code == 27551 else str(code)] = (
                        chance + 0.5
                    ) / 256
        for counted, sign, codes, mark in re.findall(r"(\w)([-+])(\w+)([.?]?)", tags["MM"]):
            codes = ["m" if codes == "27551" else codes] if codes.isdigit() else codes
            if (
                (counted if sign == "+" else COMPLEMENT[counted]) == base
                and mark != "?"
                and set(codes) & set(wanted)
            ):
                implied.add((sign == "+") != read.is_reverse)
        for at, offset in offsets(read).items():
            for top in (True, False):
                letter = base if top else COMPLEMENT[base]
                if (
                    offset is None
                    or not genome[read.reference_name][at] == read.query_sequence[offset] == letter
                ):
                    continue
                chances = listed[offset, top]
                if set(chances) & set(wanted) or top in implied:
                    states = {"none": 1 - sum(chances.values()), **chances}
                    likeliest = max(states, key=lambda code: (states[code], code not in wanted))
                    if states[likeliest] >= min_probability:
                        counts[read.reference_name, at + 1] += 1, likeliest in wanted
    return counts
