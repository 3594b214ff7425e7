"""The markers of the mixed model's relationship matrix `K`, and their ancestry components."""

from dataclasses import replace

import numpy as np

from snpcore.data.study import Study
from snpcore.structure.genotype_matrix import StandardizedMatrix
from snpcore.structure.imputation import impute_markers
from snpcore.structure.marker_panel import PANEL_SIZE, select_common_snps
from snpcore.structure.pca import get_pc_scores
from snpcore.structure.sample_structure import SampleStructure
from snpcore.structure.segments import Segments
from snpcore.utils.arrays import Float32Array, FloatArray

#: In a large study the sampling error of `K` would dilute the heritability, and so undercorrect for
#: relatives, unless the markers outnumber the samples.
_MARKERS_PER_SAMPLE, _MAX_MARKERS = 4, 131_072
#: Missing calls are imputed if the call rate is associated with status at this z.
_MAX_MISSINGNESS_Z = 4


def select_markers(structure: SampleStructure, study: Study) -> tuple[Study, Segments]:
    """Return evenly spaced common SNPs with the status of `study`, and their segments.

    They are not pruned by LD, since `K` would then tag less of the causal variation.
    """
    threads, all_snps = structure.threads, replace(study, packed=structure.study.packed)
    n_markers = int(np.clip(_MARKERS_PER_SAMPLE * study.n_samples, PANEL_SIZE, _MAX_MARKERS))
    common_snps = select_common_snps(all_snps, threads, n_markers)
    segments = Segments.from_markers(common_snps)
    scores = get_pc_scores(structure.ancestry)
    # With the mean for a missing call, `K` would then encode status, and inflate every test.
    if _is_missingness_informative(segments.markers, scores, threads):
        segments = replace(segments, markers=impute_markers(segments.markers, scores, threads))
    return common_snps, segments


def project_components(
    segments: Segments, scores: FloatArray, threads: int | None
) -> tuple[Float32Array, FloatArray]:
    """Return the components `scores` without each segment's markers, and their reliability.

    The reliability is the correlation between the contributions of two halves of the genome.
    """
    markers = segments.markers
    matrix = StandardizedMatrix(markers, threads)
    loadings = matrix.transpose_matmul(scores.astype(np.float32)) * matrix.weights

    def project_range(start: int, stop: int) -> Float32Array:
        subset = StandardizedMatrix(markers.subset(snps=np.arange(start, stop)), threads)
        return subset.matmul(loadings[start:stop], markers.sample_indices)

    midpoint = markers.n_snps // 2
    first_half, second_half = project_range(0, midpoint), project_range(midpoint, markers.n_snps)
    norms = np.linalg.norm(first_half, axis=0) * np.linalg.norm(second_half, axis=0)
    reliability = (first_half * second_half).sum(axis=0) / norms
    totals = first_half + second_half
    loco_scores = np.array([totals - project_range(*x) for x in segments.marker_ranges])
    # As for `scores`, undo the shrinkage by missing calls.
    loco_scores /= matrix.compute_sample_moments(markers.sample_indices)[1][:, None]
    return loco_scores, reliability


def _is_missingness_informative(markers: Study, scores: FloatArray, threads: int | None) -> bool:
    """Test status against the call rate, and against its product with each of `scores`."""
    call_rates = StandardizedMatrix(markers, threads).compute_sample_moments(
        markers.sample_indices
    )[1]
    design = np.column_stack([np.ones(len(scores)), scores])
    columns = np.column_stack(
        [markers.status, design * (call_rates - np.median(call_rates))[:, None]]
    )
    residuals = columns - design @ np.linalg.lstsq(design, columns)[0]
    terms = residuals[:, :1] * residuals[:, 1:]
    return bool(np.any(terms.sum(axis=0) ** 2 > _MAX_MISSINGNESS_Z**2 * (terms**2).sum(axis=0)))
