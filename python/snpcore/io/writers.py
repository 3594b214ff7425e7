"""Writes tables as delimited text."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from snpcore import _core
from snpcore.data.cells import to_pandas
from snpcore.data.study import Study
from snpcore.data.variants import VARIANT_COLUMNS
from snpcore.errors import SnpcoreError, escape_surrogates
from snpcore.io.output_paths import Output, get_content_extension
from snpcore.io.text_files import PathLike, to_path
from snpcore.io.transaction import stage_output
from snpcore.utils.arguments import check_argument_types
from snpcore.utils.arrays import ByteArray
from snpcore.utils.runner import Runner

if TYPE_CHECKING:
    import pandas as pd

#: Category codes, and the labels that they index.
CategoricalColumn: TypeAlias = tuple[ByteArray, list[str]]


@check_argument_types
def write_table(
    table: "pd.DataFrame | Mapping[str, ArrayLike | CategoricalColumn]",
    path: PathLike,
    *,
    snps_of: Study | None = None,
    rounded: bool = False,
    overwrite: bool = False,
    threads: int | None = None,
) -> None:
    """Write a table as tab- or comma-separated text.

    The file is written atomically. Missing values are written as NA, and text that a spreadsheet
    would evaluate as a formula is prefixed with an apostrophe.

    Parameters
    ----------
    table : DataFrame or dict of array_like
        Columns of equal length. The index is not written.
    path : path
        Output file, or "-" for standard output. Cells are separated by commas for .csv, and
        otherwise by tabs. A further extension .gz, .bz2 or .xz compresses the file.
    snps_of : Study, optional
        Study with one SNP per row of `table`, whose chrom, pos, id, a1 and a2 are written first.
        Default: only the columns of `table` are written.
    rounded : bool
        Round columns of a float dtype to six significant digits.
    overwrite : bool
        Allow `path` to be a table that this process has read as an input.
    threads : int, optional
        Number of threads. Results do not depend on it. Default: all available.

    Examples
    --------
    >>> import snpcore
    >>> snps = snpcore.simulate(20, 30, 2).snps
    >>> snpcore.write_table(snps[["id", "pos"]], "snps.csv")
    >>> from pathlib import Path
    >>> Path("snps.csv").read_text().split()
    ['id,pos', 'snp1,4000', 'snp2,8000']
    """
    if not isinstance(table := to_pandas(table), Mapping) and not hasattr(table, "columns"):
        raise SnpcoreError(f"table: expected a DataFrame or a dict, found {type(table).__name__}")
    output = create_table_output(path)
    header = [escape_surrogates(name) for name in table]
    columns = [_convert_column(name, values) for name, values in table.items()]
    if snps_of is not None:
        header, columns = VARIANT_COLUMNS + header, [(snps_of.snp_table, snps_of.rows), *columns]
    separator = ord("," if get_content_extension(path) == ".csv" else "\t")
    input_paths = () if snps_of is None else snps_of.input_paths
    with stage_output(output, input_paths, overwrite=overwrite) as temporary_path:
        _core.io.write_table(Runner(threads), temporary_path, header, columns, separator, rounded)


def create_table_output(path: PathLike) -> Output:
    """Describe a table's output, and reject an extension that other outputs use."""
    if (extension := get_content_extension(to_path("path", path))) in (".json", ".html"):
        raise SnpcoreError(f"{path}: expected a table's extension such as .tsv, found {extension}")
    return Output(path)


def _convert_column(name: object, values: Any) -> Any:
    """Convert a column to a type that the core takes."""
    if isinstance(values, tuple) and len(values) == 2 and isinstance(values[0], np.ndarray):
        return values
    if not hasattr(values, "dtype"):
        values = np.asarray(values, dtype=object)
    if values.ndim != 1:
        raise SnpcoreError(f"table: expected one dimension in '{name}', found {values.ndim}")
    dtype = values.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "iuf" and dtype != np.uint64:
        wide_type = np.float64 if dtype.kind == "f" else np.int64
        return np.ascontiguousarray(values, dtype=dtype if dtype == np.uint32 else wide_type)
    import pandas as pd

    cells = np.asarray(values.astype(object))
    texts = list(map(str, np.where(pd.isna(cells), "NA", cells)))
    return texts if all(map(str.isascii, texts)) else list(map(escape_surrogates, texts))
