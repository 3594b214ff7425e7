from typing import Protocol, type_check_only

import numpy as np
from numpy.typing import NDArray

from snpcore.utils.arrays import ByteArray, Float32Array, FloatArray, IndexArray, Int8Array

@type_check_only
class RunnerLike(Protocol):
    threads: int
    def report_progress(self, n_completed: int, n_total: int, /) -> None: ...

@type_check_only
class PackedLike(Protocol):
    @property
    def storage(self) -> tuple[list[ByteArray], IndexArray | None]: ...
    @property
    def n_samples(self) -> int: ...
    def check_files(self, is_unreadable: bool, /) -> None: ...

def unpack_calls(runner: RunnerLike, packed: PackedLike, samples: IndexArray) -> Int8Array: ...
def repack_samples(runner: RunnerLike, packed: PackedLike, samples: IndexArray) -> ByteArray: ...
def count_genotypes(runner: RunnerLike, packed: PackedLike, labels: Int8Array) -> IndexArray: ...
def sum_weights(
    runner: RunnerLike, packed: PackedLike, weights: FloatArray
) -> tuple[FloatArray, NDArray[np.uint64]]: ...
def add_dosage_weights(
    runner: RunnerLike,
    values: Float32Array,
    weights: FloatArray,
    scores: tuple[FloatArray, NDArray[np.uint64]],
) -> tuple[FloatArray, NDArray[np.uint64]]: ...
def compute_dosage_moments(
    runner: RunnerLike, values: Float32Array, samples: IndexArray
) -> FloatArray: ...
def compute_moments(runner: RunnerLike, packed: PackedLike, samples: IndexArray) -> FloatArray: ...
def matmul(
    runner: RunnerLike,
    packed: PackedLike,
    samples: IndexArray,
    centers: Float32Array,
    weights: Float32Array,
) -> Float32Array: ...
def transpose_matmul(
    runner: RunnerLike,
    packed: PackedLike,
    samples: IndexArray,
    centers: Float32Array,
    weights: Float32Array,
) -> Float32Array: ...
