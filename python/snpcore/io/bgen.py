"""BGEN. This module reads the header, and the core reads the records. The first allele is a1."""

import struct
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from snpcore.data.samples import SampleIds, SampleMetadata, generate_names
from snpcore.errors import SnpcoreError, wrap_os_error
from snpcore.io.indexes import query_bgen_index
from snpcore.io.pedigree import SampleFile
from snpcore.io.records import RecordHeader, read_records
from snpcore.io.request import ReadRequest, ReadResult
from snpcore.utils.logging import log
from snpcore.utils.runner import Runner

#: The offset of the first record from byte 4, the header's length, the two counts and the magic.
_HEADER = struct.Struct("<4I4s")
_MAX_SAMPLES = 1 << 24


@dataclass(frozen=True, kw_only=True)
class BgenHeader(RecordHeader):
    n_records: int
    layout: int
    #: The compression of each record: 0 for none, 1 for zlib and 2 for Zstandard.
    codec: int


def read_file(request: ReadRequest, runner: Runner) -> ReadResult:
    request.reject_sidecars("a BGEN lists its own SNPs", fam=False)
    path = request.path
    with wrap_os_error(path), path.open("rb") as file:
        try:
            header, embedded_ids = _parse_header(path, file)
        except (struct.error, UnicodeDecodeError) as error:
            raise SnpcoreError(
                f"{path}: expected a complete BGEN header, found: {error}"
            ) from error
    # Read first, since the records confirm the number of samples that may have to be named.
    genotypes = read_records(
        request,
        header,
        runner,
        lambda _: query_bgen_index(request),
        allele_source="list",
        expected_count=header.n_records,
    )
    return _read_samples(request, header.n_samples, embedded_ids), genotypes


def _parse_header(path: Path, file: IO[bytes]) -> tuple[BgenHeader, list[str]]:
    """Return the header, and the sample IDs if the file has them."""
    offset, length, n_records, n_samples, magic = _HEADER.unpack(file.read(_HEADER.size))
    if magic not in (b"bgen", bytes(4)) or not _HEADER.size <= length <= offset <= file.seek(0, 2):
        raise SnpcoreError(f"{path}: expected a BGEN header, found a corrupt one or another format")
    file.seek(length)
    (flags,) = struct.unpack("<I", file.read(4))
    codec, layout = flags & 3, flags >> 2 & 15
    if layout not in (1, 2) or codec > layout or not (n_records and 0 < n_samples <= _MAX_SAMPLES):
        raise SnpcoreError(
            f"{path}: expected BGEN 1.1 to 1.3 with SNPs and 1 to {_MAX_SAMPLES:,} samples, found "
            f"layout {layout}, compression {codec}, {n_records:,} SNPs and {n_samples:,} samples"
        )
    ids: list[str] = []
    if flags >> 31:
        _, n_ids = struct.unpack("<2I", file.read(8))
        while len(ids) < n_ids and file.tell() < offset + 4:
            ids.append(file.read(*struct.unpack("<H", file.read(2))).decode())
        if len(ids) != n_samples:
            raise SnpcoreError(f"{path}: expected {n_samples:,} sample IDs, found {len(ids):,}")
    fields = {"n_records": n_records, "layout": layout, "codec": codec}
    return BgenHeader(n_samples=n_samples, length=offset + 4, **fields), ids


def _read_samples(request: ReadRequest, sample_count: int, embedded_ids: list[str]) -> SampleFile:
    path, sample_path = request.path, request.sample_path
    if not (request.fam or sample_path.exists()):
        if not embedded_ids:
            log.warning(f"{path} has no sample IDs; fam= (--fam) gives its .sample file.")
        iid = embedded_ids or generate_names("sample", sample_count)
        return SampleFile(str(path), SampleMetadata.from_columns(path, iid))
    sample_file = request.read_samples()
    fid, iid = sample_file.metadata.fid.tolist(), sample_file.metadata.iid.tolist()
    if len(iid) != sample_count:
        raise SnpcoreError(
            f"{sample_path}: expected the {sample_count:,} samples of {path.name}, "
            f"found {len(iid):,}"
        )
    # Other IDs are accepted, since the embedded IDs may be anonymized.
    for ids in iid, SampleIds(iid, fid).format_vcf_names():
        if ids != embedded_ids and sorted(ids) == sorted(embedded_ids):
            raise SnpcoreError(
                f"{sample_path}: expected the samples in the order of {path.name}, found another. "
                "Give the file as pheno= (--pheno), which is matched by ID"
            )
    return sample_file
