from typing import final

from snpcore._core.genotype import PackedLike, RunnerLike
from snpcore.utils.arrays import Float32Array, FloatArray, IndexArray, Int8Array, IntArray

N_CHAINS: int
MIN_SIGNAL_Z: float
MAX_MC_VARIANCE_RATIO: float

@final
class Posterior:
    snps: IndexArray
    weights: Float32Array
    pips: Float32Array
    intercept: float
    held_out_z: float
    mc_variance_ratio: float
    n_sweeps: int

def sample_posterior(
    runner: RunnerLike,
    packed: PackedLike,
    labels: Int8Array,
    offsets: FloatArray,
    folds: IntArray,
    seed: int,
) -> Posterior: ...
