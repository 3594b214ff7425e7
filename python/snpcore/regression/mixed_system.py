"""The linear systems of the mixed model, and the estimate of its heritability.

Pearson residuals have the correlation matrix `A = (1 - h) I + h K`, where `K` is the genetic
relationship matrix (GRM) of the markers. The core applies the inverse of `A` by conjugate
gradients, within the space that is orthogonal to the covariates.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from snpcore import _core
from snpcore.data.packed import PackedGenotypes
from snpcore.data.study import Study
from snpcore.structure.genotype_matrix import StandardizedMatrix
from snpcore.utils.arrays import Float32Array, FloatArray, IndexArray
from snpcore.utils.runner import Runner

#: The index of the segment that leaves out no marker.
WHOLE_GENOME = 0
_HERITABILITY_GRID = np.linspace(0, 0.9, 901)
#: The quadrature is computed at this heritability, and is most accurate below it.
_QUADRATURE_HERITABILITY, _QUADRATURE_TOLERANCE = 0.6, 1e-4
#: With the residuals, the probes fill whole blocks of eight vectors.
_MIN_PROBES, _MAX_PROBES = 7, 31
#: Up to this many marker calls, a study uses `_MAX_PROBES`.
_MAX_SMALL_CALLS = 10**7


class Solutions(NamedTuple):
    #: A row for each right-hand side `b`.
    values: Float32Array
    #: `b' b` and `b' inverse(A) b`, after the covariates are projected out of `b`.
    norms: FloatArray
    quadratic_forms: FloatArray
    #: The step lengths (alpha, beta) of each solution's iterations.
    steps: list[FloatArray]


@dataclass(frozen=True, eq=False)
class MixedSystem:
    """A basis has an orthonormal row for each covariate, and a column for each sample."""

    markers: PackedGenotypes
    sample_indices: IndexArray
    centers: Float32Array
    weights: Float32Array
    #: The covariates that all segments share.
    basis: Float32Array
    #: The start and stop index of the markers that a segment leaves out, and its own basis.
    segments: list[tuple[int, int, Float32Array]]
    heritability: float = 0.0
    #: The mean eigenvalue of `inverse(A)`: a residual's precision given all the others.
    mean_precision: float = 1.0

    @classmethod
    def from_residuals(
        cls,
        runner: Runner,
        matrix: StandardizedMatrix,
        basis: Float32Array,
        segment_basis: Float32Array,
        residuals: FloatArray,
    ) -> Self:
        """Create the whole-genome system, with the heritability that maximizes REML's likelihood.

        The likelihood is a sum over the eigenvalues of `K`. One solve for `residuals` and for
        random probes gives a Gauss quadrature of that sum at every heritability.
        """
        study, weights = matrix.study, matrix.weights[:, 0]
        arrays = study.sample_indices, matrix.means, weights, basis
        system = cls(study.packed, *arrays, [(0, 0, segment_basis)], _QUADRATURE_HERITABILITY)
        vectors = np.vstack([residuals, draw_probes(study)])
        solutions = system.solve(runner, vectors, WHOLE_GENOME, _QUADRATURE_TOLERANCE)
        (nodes, masses), *probe_rules = map(_compute_quadrature, solutions.steps)
        probe_nodes, probe_masses = np.hstack(probe_rules)
        probe_masses /= probe_masses.sum()

        # The exact mean eigenvalue is a control variate, which removes most of the probes' error.
        full_basis = np.vstack([basis, segment_basis])
        explained_squares = (matrix.transpose_matmul(full_basis.T.copy()) ** 2).sum(axis=1)
        trace = weights @ (matrix.counts.sum_of_squares - explained_squares)
        deviations = probe_nodes - probe_masses @ probe_nodes
        error = trace / (study.n_samples - len(full_basis)) - probe_masses @ probe_nodes
        probe_masses *= 1 + error * deviations / max(probe_masses @ deviations**2, 1e-12)

        grid = _HERITABILITY_GRID[:, None]
        probe_variances = 1 - grid + grid * probe_nodes
        deviances = np.log(probe_variances) @ probe_masses + np.log(
            1 / (1 - grid + grid * nodes) @ masses
        )
        best = int(np.argmin(deviances))
        mean_precision = float(1 / probe_variances[best] @ probe_masses)
        return replace(system, heritability=float(grid[best, 0]), mean_precision=mean_precision)

    def solve(
        self, runner: Runner, vectors: ArrayLike, segment_indices: ArrayLike, tolerance: float
    ) -> Solutions:
        """Apply `inverse(A)` to each row of `vectors`, with its segment's markers left out.

        `tolerance` bounds the relative change of the quadratic form in the last iteration.
        """
        vectors = np.asarray(vectors, np.float32)
        indices = np.broadcast_to(segment_indices, len(vectors)).tolist()
        values, norms, steps = _core.association.solve_mixed_system(
            runner, self, vectors, indices, tolerance
        )
        return Solutions(values, norms[:, 0], norms[:, 1], steps)


def draw_probes(markers: Study) -> Float32Array:
    """Return rows of random signs, one for each sample, with which a trace is estimated."""
    is_small = markers.n_samples * markers.n_snps <= _MAX_SMALL_CALLS
    shape = _MAX_PROBES if is_small else _MIN_PROBES, markers.n_samples
    return np.random.default_rng(0).choice(np.array([-1, 1], np.float32), shape)


def _compute_quadrature(steps: FloatArray) -> FloatArray:
    """Return the nodes, as eigenvalues of `K`, and the masses of a vector's spectral measure."""
    alphas, betas = steps.T
    # The Lanczos matrix is L L', for this bidiagonal L.
    factor = np.diag(alphas**-0.5) + np.diag(np.sqrt(betas / alphas)[:-1], -1)
    values, vectors = np.linalg.eigh(factor @ factor.T)
    nodes = np.maximum((values - 1) / _QUADRATURE_HERITABILITY + 1, 0)
    return np.array([nodes, vectors[0] ** 2])
