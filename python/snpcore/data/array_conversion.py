"""Packs arrays of genotypes, and converts the arguments of `Study.from_arrays`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from snpcore import _core
from snpcore.data.cells import format_cell, to_pandas, to_strings
from snpcore.data.dosages import log_threshold
from snpcore.data.row_buffer import GenotypeRows
from snpcore.data.samples import SampleMetadata, generate_names
from snpcore.data.transposition import check_minus_one_is_missing, create_transposer
from snpcore.data.variants import UNNAMED_ALLELES, VARIANT_COLUMNS, VariantRecord, VariantTable
from snpcore.errors import SnpcoreError, format_examples
from snpcore.utils.arrays import Int8Array

if TYPE_CHECKING:
    import pandas as pd

_SNPS_PER_BLOCK = 128
_CALLS_PER_BLOCK = 1 << 20
_NUMERIC_KINDS = "biuf"


def convert_arrays(
    genotypes: Any, status: ArrayLike | None, samples: Any, snps: Any
) -> tuple[SampleMetadata, GenotypeRows]:
    """Convert the arguments of `Study.from_arrays`. `status` only detects transposition."""
    genotypes, samples, snps = map(to_pandas, (genotypes, samples, snps))
    matrix = _to_matrix(genotypes)
    sample_count, snp_count = matrix.shape
    if hasattr(genotypes, "columns"):
        snps = _get_axis_ids(genotypes.columns) if snps is None else snps
        samples = _get_axis_ids(genotypes.index) if samples is None else samples
    for name, values in ("status", status), ("samples", samples):
        if values is not None and np.shape(values)[:1] == (snp_count,) != (sample_count,):
            raise SnpcoreError(
                f"genotypes: expected a row for each of the {snp_count:,} values of {name}, found "
                f"{sample_count:,} rows of {snp_count:,}. The matrix is transposed"
            )
    columns = _to_columns("samples", samples, "iid", generate_names("sample", sample_count))
    fid, sex, sid = (columns.get(name) for name in ("fid", "sex", "sid"))
    metadata = SampleMetadata.from_columns("samples", columns["iid"], fid, sex, sid=sid)
    defaults = dict(zip(VARIANT_COLUMNS, ("0", "0", ".", *UNNAMED_ALLELES), strict=True))
    columns = _to_columns("snps", snps, "id", generate_names("snp", snp_count))
    fields: list[Any] = [
        [cell or default for cell in columns[name]] if name in columns else [default] * snp_count
        for name, default in defaults.items()
    ]
    fields[1] = [_parse_position(text, row) for row, text in enumerate(fields[1], 1)]
    return metadata, pack_matrix("genotypes", matrix, list(zip(*fields, strict=True)), metadata)


def _parse_position(text: str, snp_number: int) -> int:
    if (position := _core.io.parse_position(text.encode(errors="replace"))) is None:
        raise SnpcoreError(f"snps, SNP {snp_number}, pos: expected an integer, found {text!r}")
    return position


def convert_status(status: ArrayLike, sample_count: int) -> Int8Array:
    expected = f"status: expected 1, 0, or -1 or NaN, for each of {sample_count:,} samples"
    values = np.asarray(status)
    if values.shape != (sample_count,):
        raise SnpcoreError(f"{expected}, found shape {values.shape}")
    if values.dtype.kind not in _NUMERIC_KINDS:
        import pandas as pd

        numbers = pd.to_numeric(values, errors="coerce").astype(np.float64)
        if len(bad_values := values[np.isnan(numbers) & pd.notna(values)]):
            raise SnpcoreError(f"{expected}, found {format_examples(dict.fromkeys(bad_values))}")
        values = numbers
    values = np.nan_to_num(values, nan=-1)
    if len(bad_values := values[~np.isin(values, (-1, 0, 1))]):
        raise SnpcoreError(f"{expected}, found {format_examples(np.unique(bad_values))}")
    return np.asarray(values, np.int8)


def pack_matrix(
    name: str,
    matrix: NDArray[Any],
    snps: Sequence[VariantRecord],
    metadata: SampleMetadata,
    threshold: float | None = None,
) -> GenotypeRows:
    """Pack a samples x SNPs matrix of numbers or letters."""
    if matrix.dtype.kind not in _NUMERIC_KINDS:
        with create_transposer(name, snps, threshold) as transposer:
            for iid, row in zip(metadata.iid, matrix, strict=True):
                cells = (row.astype(str) if row.dtype.kind == "S" else row).tolist()
                transposer.add_sample(f"sample '{iid}'", transposer.parser.read_list, cells)
            return transposer.finish()
    packer, row_bytes = _core.io.GenotypePacker(), -(-len(matrix) // 4)
    packed, has_minus_one = np.empty(matrix.shape[1] * row_bytes, np.uint8), False
    # Blocks of columns that fit in the cache.
    block_width = max(_CALLS_PER_BLOCK // len(matrix), _SNPS_PER_BLOCK)
    for start in range(0, matrix.shape[1], block_width):
        block = matrix[:, start : start + block_width]
        if threshold is None:
            with np.errstate(invalid="ignore"):
                calls = block.astype(np.int8)
            if block.dtype.kind == "f":
                calls[np.isnan(block)] = -1
            is_invalid = (calls != block) & (block == block)
            is_invalid |= ((calls < -1) & (calls != -9)) | (calls > 2)
        else:
            is_invalid = ((block < -0.01) & (block != -1) & (block != -9)) | (block > 2.01)
        if is_invalid.any():
            sample, snp = np.argwhere(is_invalid)[0]
            value = block[sample, snp]
            hint = " (`read` takes dosages, given hard_call_threshold=)" if 0 < value < 2 else ""
            raise SnpcoreError(
                f"{name}, sample '{metadata.iid[sample]}', column '{snps[start + snp][2]}': "
                f"expected 0, 1, 2, or NaN or -1 for missing, found {value}{hint}"
            )
        has_minus_one = has_minus_one or bool((block == -1).any())
        if threshold is None:
            rows = packer.pack_calls(np.ascontiguousarray(calls.T))
        else:
            rows = packer.pack_dosages(np.ascontiguousarray(block.T, np.float32), threshold)
        packed[start * row_bytes :][: len(rows)] = np.frombuffer(rows, np.uint8)
    if has_minus_one:
        check_minus_one_is_missing(name, packed, len(matrix))
    if threshold is not None:
        log_threshold(name, threshold)
    return GenotypeRows(VariantTable.from_records("snps", snps), packed)


def _to_matrix(genotypes: ArrayLike) -> NDArray[Any]:
    expected = "genotypes: expected a matrix of samples x SNPs"
    try:
        matrix = np.asarray(genotypes)
    except ValueError as error:
        raise SnpcoreError(f"{expected}, found rows of different lengths") from error
    if matrix.ndim != 2 or not matrix.size:
        raise SnpcoreError(f"{expected}, found {type(genotypes).__name__} of shape {matrix.shape}")
    if np.ma.is_masked(genotypes):
        missing_code = np.int8(-9) if matrix.dtype.kind in _NUMERIC_KINDS else ""
        return np.where(np.ma.getmask(genotypes), missing_code, matrix)
    return matrix


def _get_axis_ids(axis: "pd.Index[Any]") -> list[str] | None:
    """Return a DataFrame's row or column labels if they are unique strings."""
    return axis.tolist() if axis.inferred_type == "string" and axis.is_unique else None


def _to_columns(name: str, source: Any, key: str, default_ids: list[str]) -> dict[str, list[str]]:
    """Convert a table, or a list of IDs for the column `key`, to columns of text."""
    if source is None:
        return {key: default_ids}
    if hasattr(source, "columns"):
        columns = {str(label).lower(): to_strings(values) for label, values in source.items()}
        if key not in columns:
            actual = format_examples(columns)
            raise SnpcoreError(f"{name}: expected a column '{key}', found {actual}")
    else:
        columns = {key: list(map(format_cell, np.atleast_1d(np.asarray(source, object))))}
    if (value_count := len(columns[key])) != len(default_ids):
        raise SnpcoreError(f"{name}: expected {len(default_ids):,} IDs, found {value_count:,}")
    return columns
