"""Lists of samples and SNPs to keep or drop."""

import os
import re
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from snpcore.data.cells import format_cell, normalize_column_name, to_pandas, to_strings
from snpcore.data.study import Study
from snpcore.data.table_options import TableOptions
from snpcore.errors import SnpcoreError, format_examples
from snpcore.io.columns import ColumnRequest
from snpcore.io.delimited import TextRow, open_delimited_file
from snpcore.io.sample_table import read_sample_table
from snpcore.io.text_files import PathLike, to_path
from snpcore.utils.logging import log

#: A file, table or list of sample IDs or SNP IDs.
IdList: TypeAlias = PathLike | Iterable[object] | None

#: In order of preference, since a table with `SNP` may also number its rows in `ID`.
_SNP_COLUMN_KEYS = ("snp", "snpid", "id", "rsid")


def select_samples(study: Study, keep: IdList, remove: IdList) -> Study:
    if keep is None and remove is None:
        return study
    is_kept = np.ones(study.n_samples, dtype=bool)
    for argument, source in ("keep", keep), ("remove", remove):
        if source is None:
            continue
        table, rows = read_sample_table(study, source, argument, ColumnRequest("ids"))
        assert table.ids is not None
        # A line with several IDs, or an ID and a remark, would silently match no sample.
        iids = set(study.sample_metadata.iid)
        for entry in set(table.ids.iid) - iids:
            if not iids.isdisjoint(re.split(r"[\s,;]+", entry)):
                raise SnpcoreError(
                    f"{table.name}: expected one IID, or an FID and an IID, in each row, "
                    f"found '{entry[:80]}' in one cell"
                )
        log_matches(argument, len(set(table.ids.format_ids())), (rows >= 0).sum(), "samples")
        is_kept &= (rows >= 0) == (argument == "keep")
    if not is_kept.any():
        raise SnpcoreError(f"{study.name}: expected samples, found none left after keep and remove")
    return study.subset(samples=is_kept)


def read_snp_ids(source: Any, options: TableOptions) -> list[str]:
    """Return the IDs of a list or of a table's ID column, or else every word of a file."""
    if not isinstance(source, str | os.PathLike):
        if hasattr(source := to_pandas(source), "columns"):
            if "id" not in source.columns:
                actual = format_examples(source.columns)
                raise SnpcoreError(f"{options.argument}: expected a column 'id', found {actual}")
            source = source["id"]
        return list(map(format_cell, to_list(options.argument, source)))

    def rank_row(row: TextRow) -> int:
        keys = map(normalize_column_name, row.cells)
        return row.width >= file.width - 1 and not set(keys).isdisjoint(_SNP_COLUMN_KEYS)

    with open_delimited_file(to_path(options.argument, source), options) as file:
        if file.width > 1 and (header := file.find_header(rank_row, lambda row: False)):
            keys = list(map(normalize_column_name, header))
            index = next(keys.index(key) for key in _SNP_COLUMN_KEYS if key in keys)
            return list(filter(None, to_strings(file.read_columns([index])[index])))
        rows = (row for row in file.iterate_rows(check_width=False) if not row.is_comment)
        words = [word for row in rows for cell in row.cells for word in cell.split()]
    return words[1:] if words and normalize_column_name(words[0]) in _SNP_COLUMN_KEYS else words


def to_list(argument: str, source: object) -> list[object]:
    if not isinstance(source, Iterable):
        raise SnpcoreError(f"{argument}: expected a file or a list, found {source!r}")
    return list(source)


def log_matches(argument: str, listed_count: int, matched_count: int, noun: str) -> None:
    log_message = log.warning if listed_count and not matched_count else log.info
    log_message(f"{argument}: {listed_count:,} IDs are listed, and match {matched_count:,} {noun}.")
