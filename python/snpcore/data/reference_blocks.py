"""Finds the SNPs that a gVCF covers with a block of reference calls, and not with a record."""

from typing import TYPE_CHECKING

import numpy as np

from snpcore.data.chromosomes import normalize_name
from snpcore.data.study import Study
from snpcore.utils.arrays import IntArray

if TYPE_CHECKING:
    import pandas as pd


def find_covering_blocks(query: "pd.DataFrame", study: Study) -> IntArray:
    """Return the index in `study` of the block that spans each SNP of `query`, or -1."""
    indices = np.full(len(query), -1)
    rows, ends = study.reference_blocks.T
    if not len(rows):
        return indices
    blocks = np.flatnonzero(np.isin(study.rows, rows))
    block_study = study.subset(snps=blocks)
    starts = study.snp_table.get_positions(block_study.rows)
    ends = ends[np.searchsorted(rows, block_study.rows)]
    codes, names = block_study.encode_chromosomes()
    autosomes, positions = study.n_autosomes, query["pos"].to_numpy()
    for name, snps in query.groupby("chrom").indices.items():
        name = normalize_name(str(name), autosomes)
        candidates = np.flatnonzero(codes == (names.index(name) if name in names else -1))
        if len(candidates):
            candidates = candidates[np.argsort(starts[candidates], kind="stable")]
            nearest = candidates[np.searchsorted(starts[candidates], positions[snps], "right") - 1]
            is_covered = (starts[nearest] < positions[snps]) & (positions[snps] <= ends[nearest])
            indices[snps] = np.where(is_covered, blocks[nearest], -1)
    return indices
