from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self, TypeAlias, final

from snpcore._core.genotype import RunnerLike
from snpcore._core.io import VariantTable
from snpcore.utils.arrays import ByteArray, Float32Array, IndexArray

@final
class RecordFile:
    def __new__(cls, path: Path, name: str, header: object, threshold: float | None) -> Self: ...
    def read_sites(
        self,
        runner: RunnerLike,
        header: object,
        query: object,
        table: VariantTable,
        descriptor: int | None,
    ) -> dict[str, Any]: ...

@final
class RegionIndex:
    def __new__(cls, contents: bytes, file: RecordFile) -> Self: ...
    def list_names(self) -> list[str]: ...
    def find_ranges(self, regions: Sequence[tuple[int, int, int]]) -> list[tuple[int, int]]: ...

_Dosages: TypeAlias = tuple[RecordFile, IndexArray] | tuple[Float32Array, IndexArray, float | None]

def pack_calls(runner: RunnerLike, dosages: _Dosages) -> tuple[ByteArray, Float32Array]: ...
def unpack_dosages(runner: RunnerLike, dosages: _Dosages) -> Float32Array: ...
def list_allele_pairs(alleles: list[str]) -> list[list[int]]: ...
