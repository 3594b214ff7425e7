"""The samples whose ancestry is far from that of the others."""

from typing import TYPE_CHECKING

import numpy as np

from snpcore.structure.genotype_matrix import StandardizedMatrix
from snpcore.structure.pca import get_pc_scores
from snpcore.structure.sample_structure import MIN_INDEPENDENT_SNPS, SampleStructure
from snpcore.utils.arrays import FloatArray
from snpcore.utils.robust import estimate_robust_sd

if TYPE_CHECKING:
    import pandas as pd

#: The `component` of an outlier that no principal component shows.
MINOR_ALLELES = "minor alleles"
#: An outlier is this many robust SDs from the median.
_OUTLIER_Z = 6
#: A larger fraction of distant samples is a population.
_MAX_OUTLIER_FRACTION = 0.1


def list_ancestry_outliers(structure: SampleStructure) -> "pd.DataFrame":
    """Return the IDs of the outliers, and the `component` on which each is at the largest `z`."""
    components = structure.ancestry
    names = [*components.columns[2:], MINOR_ALLELES]
    z_scores = np.column_stack(
        [
            *(np.abs(_compute_robust_z(scores)) for scores in get_pc_scores(components).T),
            compute_minor_allele_z(structure),
        ]
    )
    z_scores *= np.mean(z_scores > _OUTLIER_Z, axis=0) <= _MAX_OUTLIER_FRACTION
    table = components[["fid", "iid"]].assign(
        component=np.array(names)[z_scores.argmax(axis=1)], z=z_scores.max(axis=1)
    )
    return table[table["z"] > _OUTLIER_Z]


def compute_minor_allele_z(structure: SampleStructure) -> FloatArray:
    """Return each sample's excess of the study's minor alleles, beyond its ancestry components.

    One or two samples of another ancestry form no component, but they carry more of those alleles.
    The sum is linear in the genotypes, so inbreeding does not shift it.
    """
    panel = structure.panel
    if structure.n_independent_snps < MIN_INDEPENDENT_SNPS:
        return np.zeros(panel.n_samples)
    matrix, scores = StandardizedMatrix(panel, structure.threads), get_pc_scores(structure.ancestry)
    sums = matrix.matmul(-matrix.means[:, None] * matrix.weights, panel.sample_indices)[:, 0]
    return _compute_robust_z(sums - scores @ (sums @ scores) / panel.n_samples)


def _compute_robust_z(values: FloatArray) -> FloatArray:
    return np.asarray((values - np.median(values)) / max(estimate_robust_sd(values), 1e-9))
