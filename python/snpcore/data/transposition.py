"""Transposes sample-major genotypes to packed SNP-major rows, through a temporary file."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

import numpy as np

from snpcore import _core
from snpcore.data.dosages import log_threshold
from snpcore.data.packed import PackedGenotypes
from snpcore.data.row_buffer import GenotypeRows, RowBuffer
from snpcore.data.temporary_files import map_file, open_temporary_file
from snpcore.data.variants import VariantRecord
from snpcore.errors import SnpcoreError
from snpcore.utils.arrays import ByteArray
from snpcore.utils.runner import Runner

_SNPS_PER_BLOCK = 128
#: With this many expected calls of 2, the probability of observing none is below 0.001.
_MIN_EXPECTED_HOMOZYGOTES = 7


class Transposer:
    def __init__(
        self,
        name: object,
        columns: Sequence[VariantRecord | None],
        threshold: float | None,
        file: IO[bytes],
    ) -> None:
        """`columns` has the SNP in each column of the rows, or None to skip the column."""
        self.parser = _core.io.CellParser([snp and snp[2] for snp in columns], threshold)
        self._snps = [snp for snp in columns if snp]
        self._name, self._threshold, self._file, self._sample_count = name, threshold, file, 0

    def add_sample(self, location: str, parse_row: Callable[..., bytes], *row: Any) -> None:
        """Parse a row with one of the methods of `parser`. `location` appears in errors."""
        try:
            self._file.write(parse_row(*row))
        except SnpcoreError as error:
            raise SnpcoreError(f"{self._name}, {location}: {error}") from None
        self._sample_count += 1

    def finish(self) -> GenotypeRows:
        if self.parser.has_dosages and self._threshold is not None:
            log_threshold(self._name, self._threshold)
        matrix = np.asarray(map_file(self._file)).reshape(self._sample_count, len(self._snps))
        packer, has_letters = _core.io.GenotypePacker(), self.parser.has_letters
        with open_temporary_file() as file:
            buffer = RowBuffer(self._name, file)
            for start in range(0, len(self._snps), _SNPS_PER_BLOCK):
                # Copied first, because transposing with a large row stride is slow.
                block = matrix[:, start : start + _SNPS_PER_BLOCK].copy().T.copy()
                for index, calls in enumerate(block, start):
                    snp = self._snps[index]
                    if has_letters:
                        buffer.add_site(*snp[:3], *self.parser.pack_letters(index, calls))
                    else:
                        row = packer.pack_calls(calls.view(np.int8)[None])
                        buffer.add_site(*snp[:3], (*snp[3:], row))
            genotypes = buffer.finish("calls" if has_letters else "list")
        if self.parser.has_minus_one and not has_letters:
            check_minus_one_is_missing(self._name, np.asarray(genotypes.rows), self._sample_count)
        return genotypes


@contextmanager
def create_transposer(
    name: object, columns: Sequence[VariantRecord | None], threshold: float | None = None
) -> Iterator[Transposer]:
    with open_temporary_file() as file:
        yield Transposer(name, columns, threshold, file)


def check_minus_one_is_missing(name: object, rows: ByteArray, sample_count: int) -> None:
    """Reject a matrix that holds -1 if its counts show the -1/0/1 coding of rrBLUP."""
    all_rows, labels = PackedGenotypes((rows,), sample_count), np.zeros(sample_count, np.int8)
    first_rows = all_rows.select(np.arange(min(len(rows) // all_rows.row_bytes, _SNPS_PER_BLOCK)))
    # `first_rows` almost always contain a 2, which avoids a pass over the whole matrix.
    for view in first_rows, all_rows:
        counts = _core.genotype.count_genotypes(Runner(1), view, labels)
        n_zeros, n_ones, n_twos, n_missing = counts[:, :, 0].T
        if n_twos.any():
            return
    # Hardy-Weinberg's expectation, from the pairs of samples that each carry one copy.
    expected_twos = (n_ones * (n_ones - 1.0) / (4.0 * np.maximum(n_zeros + n_ones, 1))).sum()
    is_mostly_missing = n_ones.sum() >= 10 and 2 * n_missing.sum() > n_zeros.sum() + n_ones.sum()
    if expected_twos > _MIN_EXPECTED_HOMOZYGOTES or is_mostly_missing:
        raise SnpcoreError(
            f"{name}: expected 0, 1 or 2 copies, found -1, 0 and 1 but no 2. If -1 is a "
            "homozygote, add 1 to every call; if it is a missing call, write NA or -9 instead"
        )
