"""The inner loop of the empirical ASM model: sum out states and site enrichment, SNP by SNP."""

import numpy as np

from skmeth._kernels.asm.states import JOINT, N_STATES
from skmeth._kernels.numerics import compiled

N_NODES = 24  # of site enrichment
N_DOSES = 3  # no allele methylated, one of a heterozygote's, or all

# No single cell may speak against a state with more than these odds. Products of this many
# cells then stay within the range of a float.
_FLOOR = 1e-20
_CELLS_PER_RESCALING = 12


@compiled
def _rescale(groups: np.ndarray, log_scale: np.ndarray) -> None:
    for q in range(len(log_scale)):
        scale = 1.0
        for g in range(3):
            peak = 0.0
            for s in range(N_STATES[g]):
                peak = max(peak, groups[g, s, q])
            for s in range(N_STATES[g]):
                groups[g, s, q] /= peak
            scale *= peak
        log_scale[q] += np.log(scale)


@compiled
def sweep(
    genotype: np.ndarray,
    depth_key: np.ndarray,
    allele_key: np.ndarray,
    copies: np.ndarray,
    depth: np.ndarray,
    allele: np.ndarray,
    prior: np.ndarray,
    differentiate: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Likelihoods and posteriors from look-up tables.

    A cell's likelihood in state s at enrichment node q is the sum over doses d of
    ``allele[allele_key, s, d] * depth[depth_key, d, q]``. Keys are SNPs x samples, each row
    standing for ``copies`` SNPs, and ``prior`` is joint states x nodes.

    Returns each SNP's log-likelihood and posterior over joint states,
    then the derivatives of the summed log-likelihood by ``depth``, ``allele`` and ``log(prior)``.
    """
    n_snps, n_samples = genotype.shape
    n_nodes = prior.shape[1]  # not the constant: a loop of known length is unrolled, not vectorised
    evidence, posterior = np.empty(n_snps), np.empty((n_snps, len(JOINT)))
    d_depth = np.zeros((len(depth) * differentiate, N_DOSES, N_NODES))
    d_allele = np.zeros((len(allele) * differentiate, 4, N_DOSES))
    d_prior = np.zeros((len(JOINT), N_NODES))
    cells, groups = np.empty((n_samples, 4, N_NODES)), np.empty((3, 4, N_NODES))
    joint, log_scale = np.empty((len(JOINT), N_NODES)), np.empty(N_NODES)

    for i in range(n_snps):
        groups.fill(1.0)
        log_scale.fill(0.0)
        seen = 0
        for j in range(n_samples):
            g, t, w = genotype[i, j], depth_key[i, j], allele_key[i, j]
            if g < 0:
                continue
            if seen and seen % _CELLS_PER_RESCALING == 0:
                _rescale(groups, log_scale)
            seen += 1
            for s in range(N_STATES[g]):
                a, b, c = allele[w, s, 0], allele[w, s, 1], allele[w, s, 2]
                for q in range(n_nodes):
                    cell = a * depth[t, 0, q] + b * depth[t, 1, q] + c * depth[t, 2, q] + _FLOOR
                    cells[j, s, q] = cell
                    groups[g, s, q] *= cell

        offset = 0.0
        if seen > _CELLS_PER_RESCALING:
            offset = log_scale.max()
            for q in range(n_nodes):
                scale = np.exp(log_scale[q] - offset)
                groups[0, 0, q] *= scale
                groups[0, 1, q] *= scale
        total = 0.0
        for k in range(len(JOINT)):
            s0, s1, s2 = JOINT[k, 0], JOINT[k, 1], JOINT[k, 2]
            mass = 0.0
            for q in range(n_nodes):
                joint[k, q] = prior[k, q] * groups[0, s0, q] * groups[1, s1, q] * groups[2, s2, q]
                mass += joint[k, q]
            posterior[i, k] = mass
            total += mass
        evidence[i] = np.log(total) + offset
        for k in range(len(JOINT)):
            posterior[i, k] /= total
        if not differentiate:
            continue

        groups.fill(0.0)  # from here on, the posterior of each genotype's state and the node
        for k in range(len(JOINT)):
            if posterior[i, k] < 1e-9:
                continue
            s0, s1, s2 = JOINT[k, 0], JOINT[k, 1], JOINT[k, 2]
            for q in range(n_nodes):
                joint[k, q] *= copies[i] / total
                d_prior[k, q] += joint[k, q]
            for g, s in ((0, s0), (1, s1), (2, s2)):
                for q in range(n_nodes):
                    groups[g, s, q] += joint[k, q]
        for j in range(n_samples):
            g, t, w = genotype[i, j], depth_key[i, j], allele_key[i, j]
            if g < 0:
                continue
            for s in range(N_STATES[g]):
                for q in range(n_nodes):
                    cells[j, s, q] = groups[g, s, q] / cells[j, s, q]
                for d in range(N_DOSES):
                    weight, slope = allele[w, s, d], 0.0
                    for q in range(n_nodes):
                        slope += cells[j, s, q] * depth[t, d, q]
                        d_depth[t, d, q] += cells[j, s, q] * weight
                    d_allele[w, s, d] += slope
    return evidence, posterior, d_depth, d_allele, d_prior
