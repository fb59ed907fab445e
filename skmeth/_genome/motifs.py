"""Runs of bases that make a site: a cytosine's context, or an enzyme's recognition sequence."""

from functools import reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from skmeth._genome.cytosines import COMPLEMENT

IUPAC = {base: base for base in "ACGT"} | {"R": "AG", "Y": "CT", "S": "CG", "W": "AT", "K": "GT"}
IUPAC |= {"M": "AC", "B": "CGT", "D": "AGT", "H": "ACT", "V": "ACG", "N": "ACGT"}


class Motif(NamedTuple):
    letters: str  # IUPAC, on the forward strand
    anchor: int  # which of them is at the site's position

    def reversed(self) -> "Motif":
        """The same, of a site on the other strand."""
        letters = self.letters.translate(COMPLEMENT)[::-1]
        return Motif(letters, len(letters) - 1 - self.anchor)

    def allows(self, index: int, bases: np.ndarray) -> np.ndarray:
        """Whether each of some one-byte bases fits the letter at an index."""
        return np.isin(bases, [base.encode() for base in IUPAC[self.letters[index]]])

    def starts_in(self, letters: np.ndarray) -> np.ndarray:
        """Where it starts among some letters, given as bytes."""
        n_starts = max(len(letters) - len(self.letters) + 1, 0)
        fits = np.ones(n_starts, bool)
        for i, letter in enumerate(self.letters):
            fits &= reduce(or_, (letters[i : i + n_starts] == ord(base) for base in IUPAC[letter]))
        return np.flatnonzero(fits)


def read_cut_site(motif: object) -> Motif:
    """From text such as ``C^CGG``. A cut site's position is the first base of its overhang."""
    text = str(motif).upper()
    letters = text.replace("^", "")
    is_palindrome = set(letters) <= set(IUPAC) and letters == letters.translate(COMPLEMENT)[::-1]
    if text.count("^") != 1 or not letters or not is_palindrome:
        raise ValueError(
            f"motif={motif!r} is not valid. Give a palindrome with its cut, as in C^CGG."
        )
    # Ends are repaired, so tags on both strands hold the overhang, whichever way it points.
    return Motif(letters, min(text.index("^"), len(letters) - text.index("^")))
