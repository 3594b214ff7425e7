"""PLINK 1 binary files. The .bed is mapped, never loaded."""

from pathlib import Path
from typing import BinaryIO

from snpcore.data.file_version import FileVersion
from snpcore.data.packed import BED_HEADER, MappedBed
from snpcore.data.row_buffer import GenotypeRows
from snpcore.data.variants import VariantTable
from snpcore.errors import SnpcoreError, wrap_os_error
from snpcore.io.request import ReadRequest, ReadResult
from snpcore.utils.runner import Runner

_SAMPLE_MAJOR_HEADER = BED_HEADER[:2] + b"\x00"
_PADDING_PROBE_COUNT = 128
#: The high bit of each call, which is set for a heterozygote and for a2/a2.
_HIGH_BITS = 0b10101010


def read_file(request: ReadRequest, runner: Runner) -> ReadResult:
    path, bim, fam = request.path, request.variant_path, request.sample_path
    version = FileVersion.from_path(path)
    with wrap_os_error(path), path.open("rb", buffering=0) as bed:
        _check_header(path, bed.read(len(BED_HEADER)))
        sample_file = request.read_samples()
        snp_table = VariantTable.read_bim(FileVersion.from_path(bim), request.threads)
        sample_count, snp_count = len(sample_file.metadata.iid), len(snp_table)
        if not snp_count:
            raise SnpcoreError(f"{bim}: expected SNPs, found none")
        expected = snp_count * -(-sample_count // 4) + len(BED_HEADER)
        if (actual := version.size) != expected:
            raise SnpcoreError(
                f"{path}: expected {expected:,} bytes for the {sample_count:,} samples of "
                f"{fam.name} and the {snp_count:,} SNPs of {bim.name}, found {actual:,}. "
                f"{'It is truncated, or the' if actual < expected else 'The'} files do not belong "
                "together"
            )
        if extra_count := _count_samples_in_padding(bed, sample_count, snp_count):
            raise SnpcoreError(
                f"{path}: expected {sample_count:,} samples, as in {fam.name}, found calls for "
                f"{sample_count + extra_count:,} (the padding holds calls). The .fam lacks a row"
            )
    return sample_file, GenotypeRows(snp_table, MappedBed(version))


def _check_header(path: Path, header: bytes) -> None:
    if header == _SAMPLE_MAJOR_HEADER:
        raise SnpcoreError(
            f"{path}: expected a SNP-major .bed, found a sample-major one. Convert it with: "
            f"plink --bfile {path.with_suffix('')} --make-bed --out converted"
        )
    if header != BED_HEADER:
        raise SnpcoreError(
            f"{path}: expected a PLINK .bed, which starts with the bytes {BED_HEADER.hex(' ')}, "
            f"found {header.hex(' ') or 'an empty file'}"
        )


def _count_samples_in_padding(bed: BinaryIO, sample_count: int, snp_count: int) -> int:
    """Count the samples past the last that have calls, in rows spread through the file.

    PLINK pads with 00, and R's gaston with the missing code 01.
    """
    if not sample_count % 4:
        return 0
    row_bytes, padding = -(-sample_count // 4), 0
    for snp in range(0, snp_count, -(-snp_count // _PADDING_PROBE_COUNT)):
        bed.seek(len(BED_HEADER) + (snp + 1) * row_bytes - 1)
        padding |= (int.from_bytes(bed.read(1)) & _HIGH_BITS) >> sample_count % 4 * 2
    return padding.bit_length() // 2
