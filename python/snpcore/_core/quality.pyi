from collections.abc import Sequence

from snpcore._core.genotype import PackedLike, RunnerLike
from snpcore.utils.arrays import ByteArray, FloatArray, IndexArray, Int8Array

def filter_snps(
    runner: RunnerLike, packed: PackedLike, labels: Int8Array, minima: Sequence[float]
) -> tuple[ByteArray, IndexArray]: ...
def compute_statistics(runner: RunnerLike, packed: PackedLike, labels: Int8Array) -> FloatArray: ...
