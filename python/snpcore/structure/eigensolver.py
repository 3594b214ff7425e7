"""Top eigenpairs of a matrix that is available only through matrix products."""

from collections.abc import Callable

import numpy as np

from snpcore.utils.arrays import Float32Array, FloatArray

_LinearOperator = Callable[[Float32Array], Float32Array]

#: Number of vectors that the Rust core multiplies per call.
BLOCK_WIDTH = 8


def compute_top_eigenpairs(
    apply_matrix: _LinearOperator, size: int, n: int, tolerance: float, max_steps: int
) -> tuple[FloatArray, Float32Array]:
    """Compute the top `n` eigenvalues and column eigenvectors by block Lanczos.

    `apply_matrix` applies a positive semidefinite `size` x `size` matrix. Iteration ends when every
    residual norm is at most `tolerance` times its eigenvalue, or after `max_steps` blocks.

    SciPy's `lobpcg` needs twice as many matrix products for the same residuals.
    """
    max_rank = min(size, BLOCK_WIDTH * max_steps)
    basis = np.empty((max_rank, size), np.float32)
    projection = np.zeros((max_rank, max_rank))
    block = np.random.default_rng(0).standard_normal((size, BLOCK_WIDTH), np.float32)
    for start in range(0, max_rank, BLOCK_WIDTH):
        stop = min(start + BLOCK_WIDTH, max_rank)
        # QR normalization amplifies the rounding error along earlier basis vectors, so
        # orthogonalize against them again.
        block = np.linalg.qr(block[:, : stop - start]).Q
        block = np.linalg.qr(block - basis[:start].T @ (basis[:start] @ block)).Q
        basis[start:stop] = block.T
        block = apply_matrix(block)
        projection[:stop, start:stop] = coefficients = basis[:stop] @ block
        block -= basis[:stop].T @ coefficients
        values, vectors = np.linalg.eigh(projection[:stop, :stop], "U")
        values, vectors = values[::-1][:n], vectors[:, ::-1][:, :n].astype(np.float32)
        residuals = np.linalg.norm(block @ vectors[start:], axis=0)
        if stop >= n and np.all(residuals <= tolerance * values + 1e-6 * values[0]):
            break
    return values, basis[:stop].T @ vectors
