"""VCF and BCF. This module reads the header, and the core reads the records. ALT is a1."""

import gzip
import re
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO

from snpcore.data.samples import SampleMetadata
from snpcore.errors import SnpcoreError, wrap_os_error
from snpcore.io.indexes import query_region_index
from snpcore.io.pedigree import SampleFile
from snpcore.io.records import RecordHeader, read_records
from snpcore.io.request import ReadRequest, ReadResult
from snpcore.utils.runner import Runner

_BGZF_START = re.compile(rb"\x1f\x8b\x08\x04.{6}\x06\x00BC", re.DOTALL)
_BCF_MAGIC = b"BCF\x02\x02"
#: Enough for the names of ten million samples.
_MAX_HEADER_BYTES = 1 << 28
_DEFINITION = re.compile(
    rb"##(contig|FILTER|INFO|FORMAT)=<(?:.*?,)??ID=([^,>]+).*?(?:,IDX=(\d{1,9}))?>"
)
_N_SITE_COLUMNS = 9


@dataclass(frozen=True, kw_only=True)
class BcfHeader(RecordHeader):
    #: The name of each contig's index, and the index of each FILTER, INFO and FORMAT key.
    contigs: dict[int, str]
    dictionary: dict[str, int]


def read_file(request: ReadRequest, runner: Runner) -> ReadResult:
    request.reject_sidecars("a VCF lists its own SNPs and samples, and pheno= gives the status")
    path = request.path
    header, sample_names = _read_header(path)
    sample_file = SampleFile(str(path), SampleMetadata.from_columns(path, sample_names))
    contigs = header.contigs if isinstance(header, BcfHeader) else None
    query_index = partial(query_region_index, request, header, contigs, runner)
    return sample_file, read_records(
        request, header, runner, query_index, allele_source="reference"
    )


def _read_header(path: Path) -> tuple[RecordHeader, list[str]]:
    """Return the header and the sample names. The contents decide the format, not the extension."""
    with wrap_os_error(path), path.open("rb") as file:
        head = file.peek(18)
        compression = "bgzf" if _BGZF_START.match(head) else "gzip" * head.startswith(b"\x1f\x8b")
        try:
            with gzip.open(file) if compression else file as stream:
                header, names = _parse_header(path, stream)  # type: ignore[arg-type]
        except (EOFError, zlib.error, gzip.BadGzipFile, UnicodeDecodeError) as error:
            raise SnpcoreError(f"{path}: expected a complete header, found: {error}") from error
    return replace(header, compression=compression or "none"), names


def _parse_header(path: Path, file: IO[bytes]) -> tuple[RecordHeader, list[str]]:
    if is_bcf := file.read(len(_BCF_MAGIC)) == _BCF_MAGIC:
        length = min(int.from_bytes(file.read(4), "little"), _MAX_HEADER_BYTES)
        lines = file.read(length).rstrip(b"\0").splitlines()
    else:
        file.seek(0)
        lines = [file.readline(_MAX_HEADER_BYTES).removeprefix(b"\xef\xbb\xbf")]
        while lines[-1].startswith((b"##", b"\n", b"\r\n")) and file.tell() < _MAX_HEADER_BYTES:
            lines.append(file.readline(_MAX_HEADER_BYTES))
    columns = lines[-1].rstrip().split(b"\t") if lines else []
    if columns[:2] != [b"#CHROM", b"POS"] or not lines[0].startswith(b"##fileformat=VCF"):
        raise SnpcoreError(
            f"{path}: expected a VCF or BCF whose header starts with ##fileformat, and ends in a "
            "line of #CHROM, POS and the other columns between tabs; found another"
        )
    names = [name.decode() for name in columns[_N_SITE_COLUMNS:]]
    header = RecordHeader(n_samples=len(names), length=file.tell())
    if is_bcf:
        return BcfHeader(**vars(header), **_index_definitions(lines)), names  # type: ignore[arg-type]
    return replace(header, numbering=("line", len(lines) + 1)), names


def _index_definitions(lines: Iterable[bytes]) -> dict[str, object]:
    """Assign the indices of a BCF: by IDX, or else in order of first appearance."""
    contigs: dict[str, int] = {}
    dictionary = {"PASS": 0}
    for match in filter(None, map(_DEFINITION.fullmatch, lines)):
        indices = contigs if match[1] == b"contig" else dictionary
        indices.setdefault(match[2].decode(), int(match[3] or len(indices)))
    return {"contigs": {index: name for name, index in contigs.items()}, "dictionary": dictionary}
