"""Mask the sites that a sample's own variants destroy."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import numpy as np
from anndata import AnnData
from scipy import sparse

from skmeth._blocks.tasks import Block, Task
from skmeth._estimators.base import fitting
from skmeth._estimators.masks.base import CellMask
from skmeth._estimators.masks.footprints import Footprint, cytosine_footprints, destroyed
from skmeth._genome.motifs import read_cut_site
from skmeth._layout import keys
from skmeth._layout.annotations import frame
from skmeth._layout.counts import Counts
from skmeth._layout.masking import without_cells
from skmeth._layout.sites import find_coordinates, require_coordinates
from skmeth.io._files import PathLike
from skmeth.io._variants.changes import read_changes
from skmeth.io._variants.people import match_people

_HPAII = "C^CGG"


class SNPMask(CellMask):
    """Mask each sample's CpGs or cut sites that its variants destroy, on one allele or both.

    A lost CpG reads as unmethylated, and a lost cut site as methylated, so genotypes would pass
    for methylation. Under a shared control, or none, a site is dropped if any sample at fit has
    lost it.

    Parameters
    ----------
    variants : path
        A VCF or BCF. Its SNPs and indels count if they passed their filters; a missing call masks
        nothing. A file without samples, such as a list of common SNPs, applies to everyone.
    people : mapping, optional
        From a sample's name to its name in the VCF. By default that is ``obs["person"]``, or the
        sample's own name.
    motif : str, optional
        For tags, the enzyme's site, as in :func:`skmeth.io.count_tags`, whose positions it
        expects. With an MspI control the default is ``"C^CGG"``. Bisulfite sites take theirs from
        ``var["context"]`` and ``var["strand"]``, and else are CpGs of either strand.
    layer, mc_layer, control, alt_layer, genotype_layer, chrom_key, pos_key : str
        Where the reads (None: ``X``), the assay's other counts and the coordinates are.
    n_jobs : int, default=-1
        Threads; -1 uses all cores.

    Attributes
    ----------
    people_ : Index
        The samples of the VCF.
    destroyed_ : sparse array of shape (n_people, n_sites)
        Which of ``sites_`` each of them has lost.
    support_ : ndarray of shape (n_sites,)
        Which sites are kept: all, unless sites are dropped in place of cells.

    References
    ----------
    Liu, Siegmund, Laird and Berman (2012), Genome Biology 13:R61: SNPs in bisulfite reads.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from skmeth import SNPMask, datasets
    >>> cpgs, _ = datasets.simulate_rrbs(3, n_samples=2, depth=30)
    >>> lines = ["##fileformat=VCFv4.2"]
    >>> lines.append("#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT sample0 sample1")
    >>> lines.append(f"chr1 {cpgs.var['pos'].iloc[0]} . C T . PASS . GT 0/1 0/0")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     vcf = pathlib.Path(folder, "people.vcf")
    ...     _ = vcf.write_text("\\n".join(lines).replace(" ", "\\t"))
    ...     (SNPMask(vcf).fit_transform(cpgs).X > 0).tolist()
    [[False, True, True], [True, True, True]]
    """

    def __init__(
        self,
        variants: PathLike | None = None,
        *,
        people: Mapping[str, str] | None = None,
        motif: str | None = None,
        layer: str | None = None,
        mc_layer: str = keys.MC,
        control: str = keys.MSPI,
        alt_layer: str = keys.ALT,
        genotype_layer: str = keys.GENOTYPE,
        chrom_key: str = keys.CHROM,
        pos_key: str = keys.POS,
        n_jobs: int | None = -1,
    ) -> None:
        self.variants = variants
        self.people = people
        self.motif = motif
        self.layer = layer
        self.mc_layer = mc_layer
        self.control = control
        self.alt_layer = alt_layer
        self.genotype_layer = genotype_layer
        self.chrom_key = chrom_key
        self.pos_key = pos_key
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: AnnData, y: object = None) -> Self:
        """Find the sites that each person of the VCF has lost.

        Parameters
        ----------
        X : AnnData of shape (n_samples, n_sites)
            Bisulfite or tag counts, with coordinates.
        y : None
            Ignored.

        Returns
        -------
        self
        """
        if not isinstance(self.variants, str | os.PathLike) or not Path(self.variants).is_file():
            raise ValueError(f"variants={self.variants!r} is not a file. Give a VCF or BCF.")
        if not isinstance(self.people, Mapping | None):
            raise ValueError(f"people={self.people!r} is not valid. Give {{sample: person}}.")
        counts = self._begin_fit(X)
        footprints = self._footprints(X, counts)
        places = require_coordinates(find_coordinates(X, self.chrom_key, self.pos_key), "SNPMask")
        reach = max(len(each.motif.letters) for each in footprints)
        changes = read_changes(self.variants, places, reach)
        self.people_ = changes.people
        self.destroyed_ = destroyed(places, footprints, changes, str(self.variants))
        lost = self._of_samples(X)
        if not self._by_cell:
            self._drop(lost.sum(axis=0) > 0)
        return self

    def _footprints(self, X: AnnData, counts: Counts) -> list[Footprint]:
        if keys.ALT in counts.matrices:
            raise ValueError("These are counts of alleles, whose SNPs are the point. Drop SNPMask.")
        if keys.MC in counts.matrices:
            if self.motif is not None:
                raise ValueError("motif is for tags, and these are bisulfite counts. Drop it.")
            return cytosine_footprints(X)
        if self.motif is None and keys.MSPI not in counts.matrices:
            raise ValueError(
                "These counts have no methylated reads and no MspI control. If their sites are "
                "cut sites, give the enzyme's as motif=, as in 'C^CGG'."
            )
        motif = read_cut_site(_HPAII if self.motif is None else self.motif)
        return [Footprint(motif, np.arange(X.n_vars))]

    def _of_samples(self, X: AnnData) -> sparse.csc_array:
        # A fold of a cross-validation lacks some of the samples that `people` names.
        told = {str(k): v for k, v in (self.people or {}).items() if str(k) in X.obs_names}
        names = [[name, "A row of the counts"] for name in X.obs_names]
        return self.destroyed_[match_people(names, self.people_, told, frame(X.obs))]

    def _without_cells(self, X: AnnData, counts: Counts) -> AnnData:
        lost = self._of_samples(X)
        tasks = [Task(task.columns, task.width, lost[:, task.columns]) for task in counts.tasks()]
        return without_cells(X, counts, self._layers(), _as_dense, tasks)


def _as_dense(_: Block, lost: sparse.csc_array) -> np.ndarray:
    return lost.toarray()
