from snpcore._core.genotype import RunnerLike
from snpcore.utils.arrays import ByteArray, FloatArray

def draw_genotypes(
    runner: RunnerLike, n_samples: int, frequencies: FloatArray, ld: float, seed: int
) -> ByteArray: ...
def drop_calls(
    runner: RunnerLike, rows: ByteArray, n_samples: int, rate: float, seed: int
) -> None: ...
