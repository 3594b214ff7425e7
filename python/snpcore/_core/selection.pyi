from typing import Any, Protocol, type_check_only

import numpy as np
from numpy.typing import NDArray

from snpcore._core.genotype import PackedLike, RunnerLike
from snpcore.utils.arrays import ByteArray, FloatArray, IndexArray, Int8Array

@type_check_only
class RuleLike(Protocol):
    @property
    def missing_is_state(self) -> bool: ...
    @property
    def is_majority(self) -> bool: ...

@type_check_only
class VariablesLike(Protocol):
    @property
    def snps(self) -> IndexArray: ...
    @property
    def levels(self) -> ByteArray: ...

@type_check_only
class MmpcOptionsLike(Protocol):
    @property
    def alpha(self) -> float: ...
    @property
    def max_k(self) -> int: ...
    @property
    def is_pearson(self) -> bool: ...
    @property
    def group_size(self) -> int | None: ...
    @property
    def tolerance(self) -> float: ...

def code_snps(
    runner: RunnerLike, packed: PackedLike, strata: list[Int8Array], rule: RuleLike
) -> dict[str, Any]: ...
def test_independence(
    runner: RunnerLike,
    packed: PackedLike,
    strata: list[Int8Array],
    variables: VariablesLike,
    tests: NDArray[np.uintp],
    is_pearson: bool,
) -> dict[str, Any]: ...
def select_candidates(
    runner: RunnerLike,
    packed: PackedLike,
    strata_sets: list[list[Int8Array]],
    coding: RuleLike | ByteArray | None,
    options: MmpcOptionsLike,
    seed: int,
) -> list[dict[str, Any]]: ...
def search_features(
    runner: RunnerLike,
    packed: PackedLike,
    partitions: list[Int8Array],
    offset: FloatArray | None,
    variables: VariablesLike,
    initial: list[int],
    options: dict[str, Any],
) -> list[dict[str, Any]]: ...
