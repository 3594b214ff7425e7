"""LD pruning."""

import numpy as np

from snpcore import _core
from snpcore.data.study import Study
from snpcore.structure.allele_counts import GenotypeCounts, require_genotypes
from snpcore.structure.ld import compute_coordinates
from snpcore.utils.arguments import check_argument_types, check_integer, check_range
from snpcore.utils.arrays import BoolArray, IntArray
from snpcore.utils.runner import create_runner


@check_argument_types
def ld_prune(
    study: Study, r2: float = 0.2, *, window: int = 50, threads: int | None = None
) -> Study:
    """Prune SNPs by linkage disequilibrium (LD pruning).

    Of two SNPs that are fewer than `window` SNPs apart on a chromosome and have r² >= `r2`, the one
    with the higher minor allele frequency (MAF) is kept. Status is not used.

    Parameters
    ----------
    study : Study
        Genotypes and case-control status.
    r2 : float
        Squared correlation at which a SNP is pruned, from 0.001 to 1.
    window : int
        Window size, in SNPs.
    threads : int, optional
        Number of threads. Results do not depend on it. Default: all available.

    Returns
    -------
    Study
        A view of `study` with the remaining SNPs.

    Examples
    --------
    >>> import snpcore
    >>> study = snpcore.simulate(50, 50, 200)
    >>> snpcore.ld_prune(study, r2=0.2).n_snps < study.n_snps
    True
    """
    require_genotypes(study)
    return study.subset(snps=compute_prune_mask(study, r2, window, threads))


def compute_prune_mask(
    study: Study, r2: float, window: int, threads: int | None, chunk_size: int | None = None
) -> BoolArray:
    """Return a mask of the SNPs that `ld_prune` keeps.

    Windows do not cross multiples of `chunk_size` SNPs, so that chunks can run in parallel.
    """
    check_range("r2", r2, 0.001, 1)
    check_integer("window", window, 2)
    order = get_genome_order(study)
    indices = np.arange(study.n_snps)
    codes = study.encode_chromosomes()[0][order]
    ends = np.minimum(indices + window, np.searchsorted(codes, codes, side="right"))
    if chunk_size:
        ends = np.minimum(ends, (indices // chunk_size + 1) * chunk_size)
    maf = GenotypeCounts.from_study(study, threads).maf[order]
    ranks = np.empty(study.n_snps, np.uint32)
    ranks[np.argsort(-maf, kind="stable")] = indices
    criterion = order.astype(np.uint32), ends.astype(np.uint32), False, r2
    with create_runner(threads, "Pruning") as runner:
        leads = _core.structure.clump_snps(
            runner, study.packed, study.sample_indices, criterion, ranks
        )
    is_kept = np.zeros(study.n_snps, bool)
    is_kept[order] = leads == indices
    return is_kept


def get_genome_order(study: Study) -> IntArray:
    return np.argsort(compute_coordinates(study)[0], kind="stable")
