"""Reads tables and lists of samples, from a file or from memory."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from snpcore.data.cells import to_strings
from snpcore.data.samples import SampleIds, check_unique_ids, match_ids
from snpcore.data.study import Study
from snpcore.data.table_options import TableOptions
from snpcore.errors import SnpcoreError, format_examples
from snpcore.io import pedigree
from snpcore.io.columns import Column, ColumnRequest, ColumnType, is_index_name, parse_oxford_types
from snpcore.io.delimited import open_delimited_file
from snpcore.io.frames import convert_frame
from snpcore.io.header_detection import TableLayout, find_header, find_id_columns
from snpcore.io.text_files import split_table_path
from snpcore.utils.arrays import IntArray
from snpcore.utils.logging import ConfidentialText, log

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class SampleTable:
    name: str
    #: None if the rows are in the order of the study's samples.
    ids: SampleIds | None
    columns: Sequence[Column] = ()
    #: Each row's line, if the table is a delimited file.
    line_numbers: Sequence[int] | None = None
    is_plink_coded: bool = False
    #: The name of every column, also of those that were not requested.
    header: Sequence[str] = ()


def read_sample_table(
    study: Study, source: Any, argument: str, request: ColumnRequest
) -> tuple[SampleTable, IntArray]:
    """Read the IDs and the requested columns, and return each sample's row index, or -1.

    `source` is a path, `FILE:COL1,COL2`, or a table or array in memory. `argument` is the name of
    the parameter that it was passed as.
    """
    samples = SampleIds.from_metadata(study.sample_metadata, study.sample_indices)
    options = study.get_table_options(argument)
    if isinstance(source, str | os.PathLike):
        path, names = split_table_path(source)
        table = _read_file(path, samples, options, replace(request, names=request.names or names))
    else:
        frame, header, layout = convert_frame(source, samples, options, is_list=request.is_list)
        types: dict[int, ColumnType] = {
            index: "categorical" for index, dtype in enumerate(frame.dtypes) if dtype == "category"
        }
        if layout is None:
            if len(frame) != study.n_samples or request.is_list:
                raise SnpcoreError(
                    f"{argument}: expected sample IDs (an IID column or an index), or a row for "
                    f"each of {study.n_samples:,} samples; found {len(frame):,} rows and no IDs"
                )
            indices = request.select_indices(argument, header, range(len(header)), types)
            columns = [Column.from_series(header[i], frame[i], types.get(i)) for i in indices]
            return SampleTable(argument, None, columns, header=header), np.arange(len(frame))
        table = _load_columns(argument, layout, types, lambda _: frame, samples, request)
        table = replace(table, line_numbers=None)
    return table, _match_rows(study, samples, table, options, request.is_list)


def _read_file(
    path: Path, samples: SampleIds, options: TableOptions, request: ColumnRequest
) -> SampleTable:
    keys = samples.names
    if path.suffix.lower() in pedigree.EXTENSIONS and not request.is_list:
        sample_file = pedigree.read_pedigree(path, options, request)
        ids = SampleIds.from_metadata(sample_file.metadata)
        return SampleTable(str(path), ids, sample_file.columns, None, sample_file.is_plink_coded)
    with open_delimited_file(path, options, keys) as file:
        header, types = find_header(file, keys, options, is_list=request.is_list), {}
        if header and header[0] in ("ID_1", "ID") and file.head and "0" not in keys:
            types = parse_oxford_types(file.head[0].cells)
            del file.head[: bool(types)]
        if not file.head:
            if request.is_list:
                log.warning(f"{options.argument}: {file.name} lists no sample.")
                return SampleTable(file.name, SampleIds([]))
            raise SnpcoreError(f"{file.name}: expected a row for each sample, found none")
        rows = [row.cells for row in file.head if row.width == file.width]
        columns = list(zip(*rows, strict=True)) or [()] * file.width
        # Two columns without a header cannot both be IDs, if one must hold values.
        if not (header or request.is_list) and file.width == 2:
            is_reversed = keys.isdisjoint(columns[0]) and not keys.isdisjoint(columns[1])
            header = ["1", "IID"] if is_reversed else ["IID", "1"]
        layout = find_id_columns(file.name, header, columns, keys, options)
        return _load_columns(file.name, layout, types, file.read_columns, samples, request)


def _load_columns(
    name: str,
    layout: TableLayout,
    types: Mapping[int, ColumnType],
    read_columns: Callable[[list[int]], "pd.DataFrame"],
    samples: SampleIds,
    request: ColumnRequest,
) -> SampleTable:
    header, fid, iid = layout
    # A column named `family`, or the only other one, is an ID only where the IIDs need it.
    is_only = request.purpose == "values" and len(header) == 2
    if fid is not None and (is_only or header[fid].lower() == "family") and samples.has_unique_iids:
        fid = None
    sid = iid + 1 if "SID" in header[iid + 1 : iid + 2] else None
    id_indices = [index for index in (fid, iid, sid) if index is not None]
    value_indices = [i for i, x in enumerate(header) if not (i in id_indices or is_index_name(x))]
    indices = request.select_indices(name, header, value_indices, types)
    if request.purpose == "status" and iid in indices:
        raise SnpcoreError(f"{name}: expected a column of status, found the sample IDs")
    frame = read_columns(sorted({*id_indices, *indices}))
    ids = {index: np.array(to_strings(frame[index]), object) for index in id_indices}
    # A row without an ID is a note or a total, and one that starts with # is commented out.
    is_kept = ids[iid] != ""
    if comment_rows := [row for row, cell in enumerate(ids[id_indices[0]]) if cell[:1] == "#"]:
        study_ids = {*samples.iid, *(samples.fid or ())}
        is_kept[comment_rows] &= [cell in study_ids for cell in ids[id_indices[0]][comment_rows]]
    columns = [Column.from_series(header[i], frame[i][is_kept], types.get(i)) for i in indices]
    if not request.names:
        columns = [column for column in columns if not column.is_identifier(request)] or columns
    id_names = " and ".join(f"'{header[index]}'" for index in id_indices)
    log.info(f"{name}: IDs are in {id_names}.")
    used_names = {"", *(header[index] for index in id_indices), *(x.name for x in columns)}
    unused_names = [label for label in header if label not in used_names]
    if unused_names and request.purpose == "values" and not request.names:
        log.info(f"{name}: {format_examples(unused_names)} is not used: it names or numbers rows.")
    iids, fids, sids = (None if i is None else ids[i][is_kept].tolist() for i in (iid, fid, sid))
    sample_ids, line_numbers = SampleIds(iids or [], fids, sids), frame.index[is_kept].tolist()
    return SampleTable(name, sample_ids, columns, line_numbers, header=header)


def _match_rows(
    study: Study, samples: SampleIds, table: SampleTable, options: TableOptions, is_list: bool
) -> IntArray:
    name, ids = table.name, table.ids or SampleIds([])
    if not is_list:
        # FID_IID distinguishes rows, unless they are matched on the IID alone.
        is_by_iid = not set(samples.iid).isdisjoint(ids.iid)
        check_unique_ids(name, ids.get_keys(samples if is_by_iid else ids))
    rows, n_rows = match_ids(samples, ids), len(ids.iid)
    is_matched, labels = rows >= 0, np.array(samples.format_ids(), object)
    # Samples that differ only in their SID may share a row, but individuals may not.
    row_by_individual = dict(zip(labels[is_matched], rows[is_matched].tolist(), strict=True))
    if len(set(row_by_individual.values())) < len(row_by_individual):
        description = f"{study.name} (matched on IID alone, as {name} has no FIDs)"
        check_unique_ids(description, [ids.iid[row] for row in row_by_individual.values()])
    if not is_matched.any() and (ids.iid or not is_list):
        if not is_list and len(study.snp_table.find_indices(study.rows, ids.iid)) > n_rows / 2:
            raise SnpcoreError(
                f"{study.name}: expected a row for each sample, found the samples of {name} "
                "as its columns. The matrix is transposed"
            )
        raise SnpcoreError(
            f"{name}: expected the study's sample IDs ({format_examples(labels)}), found none in "
            f"common ({format_examples(ids.format_ids()) or 'it has no rows'}). If another column "
            f"holds them, name it with {options.describe_option('id_column', 'NAME')}"
        )
    unmatched_row_count = n_rows - np.count_nonzero(np.bincount(rows[is_matched]))
    if not is_list and not is_matched.all():
        log.warning(
            "%s has no row for %s samples%s; %s of its rows match no sample.",
            name,
            f"{np.count_nonzero(~is_matched):,} of {len(rows):,}",
            ConfidentialText(f" ({format_examples(labels[~is_matched])})"),
            f"{unmatched_row_count:,}",
        )
    elif unmatched_row_count and not is_list:
        log.info(f"{unmatched_row_count:,} rows of {name} match no sample.")
    return rows
