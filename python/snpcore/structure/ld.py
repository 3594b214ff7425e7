"""Linkage disequilibrium (LD): matrices, clumping and proxy search."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from snpcore import _core
from snpcore.data.snp_selectors import select_snps
from snpcore.data.study import Study
from snpcore.errors import SnpcoreError
from snpcore.utils.arguments import check_argument_types, check_choice
from snpcore.utils.arrays import BoolArray, FloatArray, IndexArray, IntArray
from snpcore.utils.runner import create_runner

if TYPE_CHECKING:
    import pandas as pd

LD_MEASURES = ("r2", "d_prime")
#: Maximum distance, in base pairs, of a local pair of SNPs.
LOCAL_DISTANCE = 1_000_000
#: Upper bound on any chromosome length or window, in base pairs.
_MAX_POSITION = 1 << 38
#: The difference between the genome-wide coordinates of consecutive chromosomes.
CHROMOSOME_STRIDE = 2 * _MAX_POSITION
_MAX_MATRIX_SNPS = 10_000
#: Window of a SNP without a position, in SNPs on each side. Without this limit, clumping would take
#: quadratic time.
_UNMAPPED_WINDOW = 1000


@check_argument_types
def ld(
    study: Study, snps: ArrayLike | None = None, *, measure: str = "r2", threads: int | None = None
) -> "pd.DataFrame":
    """Compute the matrix of pairwise linkage disequilibrium (LD), as r² or D'.

    Each pair uses the samples that are called at both SNPs.

    Parameters
    ----------
    study : Study
        Genotypes and case-control status.
    snps : array_like, optional
        SNPs to include, at most 10,000. Default: all SNPs.

        IDs, indices or a boolean mask.
    measure : {"r2", "d_prime"}
        LD measure. "r2" is the squared correlation of dosages, and "d_prime" is the absolute D' at
        the maximum-likelihood haplotype frequencies.
    threads : int, optional
        Number of threads. Results do not depend on it. Default: all available.

    Returns
    -------
    DataFrame
        Square matrix with SNP IDs as index and columns. NaN where either SNP is monomorphic.

    Examples
    --------
    >>> import snpcore
    >>> study = snpcore.simulate(50, 50, 20)
    >>> snpcore.ld(study, ["snp1", "snp2", "snp3"]).shape
    (3, 3)
    """
    import pandas as pd

    check_choice("measure", measure, LD_MEASURES)
    study = study if snps is None else select_snps(study, snps, "snps")
    if study.n_snps > _MAX_MATRIX_SNPS:
        raise SnpcoreError(f"snps: expected at most {_MAX_MATRIX_SNPS:,}, found {study.n_snps:,}")
    with create_runner(threads, "Measuring LD") as runner:
        values = _core.structure.compute_ld_matrix(
            runner, study.packed, study.sample_indices, measure == "d_prime"
        )
    ids = pd.Index(study.snps["id"])
    return pd.DataFrame(values.reshape(len(ids), len(ids)), index=ids, columns=ids, copy=False)


def compute_pair_ld(study: Study, pairs: IntArray, threads: int | None) -> FloatArray:
    """Return r² and D' for each row of `pairs`, which holds two SNP indices."""
    with create_runner(threads, "Measuring LD") as runner:
        indices = pairs.astype(np.uint32).ravel()
        return _core.structure.compute_pair_ld(runner, study.packed, study.sample_indices, indices)


def clump_snps(
    study: Study, measure: str, min_ld: float, window: int, threads: int | None
) -> IntArray:
    """Clump SNPs by LD, and return the index of each SNP's lead SNP.

    In study order, each unassigned SNP becomes the lead of the unassigned SNPs within `window` base
    pairs whose LD with it is at least `min_ld`.
    """
    order, ends = _compute_windows(study, window)
    criterion = order, ends, measure == "d_prime", min_ld
    with create_runner(threads, "Finding LD blocks") as runner:
        leads = _core.structure.clump_snps(
            runner, study.packed, study.sample_indices, criterion, order
        )
    return order[leads][np.argsort(order)]


def extend_by_ld(
    study: Study, seeds: BoolArray, measure: str, min_ld: float, window: int, threads: int | None
) -> BoolArray:
    """Return a mask of `seeds` and the SNPs within `window` bp of a seed at LD >= `min_ld`."""
    order, ends = _compute_windows(study, window)
    criterion = order, ends, measure == "d_prime", min_ld
    is_selected = np.empty_like(seeds)
    with create_runner(threads, "Extending by LD") as runner:
        is_selected[order] = _core.structure.extend_by_ld(
            runner, study.packed, study.sample_indices, criterion, seeds[order]
        )
    return is_selected


def compute_coordinates(study: Study) -> tuple[IntArray, BoolArray]:
    """Return each SNP's genome-wide coordinate, and whether the SNP has a position.

    Chromosomes are offset so that no window spans two of them.
    """
    positions = study.snp_table.get_positions(study.rows)
    starts = study.encode_chromosomes()[0].astype(np.int64) * CHROMOSOME_STRIDE
    return starts + positions.clip(0, _MAX_POSITION), positions > 0


def _compute_windows(study: Study, window: int) -> tuple[IndexArray, IndexArray]:
    """Return the SNP indices in genome order, and each one's exclusive window end in that order.

    The window of a SNP without a position holds the next such SNPs in file order.
    """
    coords, has_position = compute_coordinates(study)
    order = np.lexsort((study.rows, coords))
    ends = np.searchsorted(coords[order], coords[order] + window, side="right")
    unmapped_rows = np.flatnonzero(~has_position[order])
    ends[unmapped_rows] = np.minimum(ends[unmapped_rows], unmapped_rows + 1 + _UNMAPPED_WINDOW)
    return order.astype(np.uint32), ends.astype(np.uint32)
