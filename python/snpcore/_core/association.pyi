from typing import Any, Protocol, type_check_only

from snpcore._core.genotype import PackedLike, RunnerLike
from snpcore._core.records import _Dosages
from snpcore._core.selection import RuleLike
from snpcore.utils.arrays import (
    BoolArray,
    Float32Array,
    FloatArray,
    IndexArray,
    Int8Array,
    IntArray,
)

@type_check_only
class PairOptionsLike(Protocol):
    @property
    def n_rows(self) -> int: ...
    @property
    def a1_is_major(self) -> BoolArray: ...
    @property
    def by_probability(self) -> bool: ...
    @property
    def top(self) -> int: ...
    @property
    def ln_threshold(self) -> float: ...
    @property
    def require_all(self) -> bool: ...
    @property
    def exclusion(self) -> tuple[IntArray, int] | None: ...
    @property
    def levels(self) -> tuple[Int8Array, tuple[float, float]] | None: ...

@type_check_only
class NullFitLike(Protocol):
    @property
    def sample_indices(self) -> IndexArray: ...
    @property
    def status(self) -> Int8Array: ...
    @property
    def log_odds(self) -> FloatArray: ...
    @property
    def residuals(self) -> FloatArray: ...
    @property
    def basis(self) -> FloatArray: ...

@type_check_only
class MixedSystemLike(Protocol):
    @property
    def markers(self) -> PackedLike: ...
    @property
    def sample_indices(self) -> IndexArray: ...
    @property
    def centers(self) -> Float32Array: ...
    @property
    def weights(self) -> Float32Array: ...
    @property
    def basis(self) -> Float32Array: ...
    @property
    def segments(self) -> list[tuple[int, int, Float32Array]]: ...
    @property
    def heritability(self) -> float: ...

MAX_LEVEL_VALUE: int

# Every probability and p-value is a natural logarithm. ProbSNP and `scan_pairs` return flat arrays.

def scan_snps(
    runner: RunnerLike,
    packed: PackedLike,
    strata: list[Int8Array],
    null_fit: NullFitLike | None,
    variance_ratios: FloatArray | None,
    rule: RuleLike,
) -> dict[str, Any]: ...
def scan_dosages(
    runner: RunnerLike,
    dosages: _Dosages,
    strata: list[Int8Array],
    null_fit: tuple[NullFitLike, bool],
    variance_ratios: FloatArray | None,
    rule: RuleLike,
) -> list[dict[str, Any]]: ...
def compute_permutation_maxima(
    runner: RunnerLike, packed: PackedLike, strata: list[Int8Array], n_permutations: int, seed: int
) -> Float32Array: ...
def solve_mixed_system(
    runner: RunnerLike,
    system: MixedSystemLike,
    vectors: Float32Array,
    segment_indices: list[int],
    tolerance: float,
) -> tuple[Float32Array, FloatArray, list[FloatArray]]: ...
def score_single_loci(
    runner: RunnerLike, packed: PackedLike, labels: Int8Array, ln_skip: float
) -> FloatArray: ...
def scan_pairs(
    runner: RunnerLike,
    packed: PackedLike,
    labels: Int8Array,
    options: PairOptionsLike,
    columns: tuple[int, int],
) -> tuple[IndexArray, IndexArray, FloatArray, FloatArray]: ...
def test_pairs(
    runner: RunnerLike,
    packed: PackedLike,
    null_fit: NullFitLike,
    pairs: IndexArray,
    conditions: tuple[IndexArray, IndexArray],
) -> FloatArray: ...
