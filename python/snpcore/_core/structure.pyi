from typing import TypeAlias

from snpcore._core.genotype import PackedLike, RunnerLike
from snpcore.utils.arrays import BoolArray, FloatArray, IndexArray

# The SNP indices in genome order, the index at which each one's window ends, whether the measure
# is D' (otherwise r²), and its minimum value.
_Criterion: TypeAlias = tuple[IndexArray, IndexArray, bool, float]

def clump_snps(
    runner: RunnerLike,
    packed: PackedLike,
    samples: IndexArray,
    criterion: _Criterion,
    ranks: IndexArray,
) -> IndexArray: ...
def extend_by_ld(
    runner: RunnerLike,
    packed: PackedLike,
    samples: IndexArray,
    criterion: _Criterion,
    is_seed: BoolArray,
) -> BoolArray: ...
def compute_ld_matrix(
    runner: RunnerLike, packed: PackedLike, samples: IndexArray, is_d_prime: bool
) -> FloatArray: ...
def compute_pair_ld(
    runner: RunnerLike, packed: PackedLike, samples: IndexArray, pairs: IndexArray
) -> FloatArray: ...
def compute_kinship(
    runner: RunnerLike,
    packed: PackedLike,
    samples: IndexArray,
    other: tuple[PackedLike, IndexArray, BoolArray] | None,
    threshold: float | None,
) -> tuple[IndexArray, FloatArray]: ...
def find_close_relatives(
    runner: RunnerLike, packed: PackedLike, samples: IndexArray, threshold: float
) -> tuple[tuple[IndexArray, FloatArray], FloatArray]: ...
