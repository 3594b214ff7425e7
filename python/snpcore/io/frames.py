"""Converts a table of samples in memory to a DataFrame whose IDs, if any, are columns."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from snpcore.data.cells import to_pandas, to_strings
from snpcore.data.samples import SampleIds
from snpcore.data.table_options import TableOptions
from snpcore.errors import SnpcoreError
from snpcore.io.columns import is_iid_name
from snpcore.io.header_detection import TableLayout, find_id_columns

if TYPE_CHECKING:
    import pandas as pd


def convert_frame(
    source: Any, samples: SampleIds, options: TableOptions, *, is_list: bool
) -> tuple["pd.DataFrame", list[str], TableLayout | None]:
    """Return the frame with numbered columns, their names, and which hold IDs, if any do."""
    name, keys = options.argument, samples.names
    frame = _to_frame(to_pandas(source), name, is_list)
    header = [str(label).strip() for label in frame.columns]
    # A lone column holds values, and so does an unnamed column of numbers.
    may_hold_ids = is_list or len(header) > 1
    columns = [
        to_strings(values)
        if may_hold_ids and (is_list or is_iid_name(label) or values.dtype.kind not in "biuf")
        else []
        for label, (_, values) in zip(header, frame.items(), strict=True)
    ]
    has_id_columns = options.id_column in header or any(
        column and (is_iid_name(label) or not keys.isdisjoint(column))
        for label, column in zip(header, columns, strict=True)
    )
    if index_names := _get_index_names(frame.index, samples, name, has_id_columns):
        frame = frame.rename_axis(index_names).reset_index(allow_duplicates=True)
        levels = [to_strings(frame.iloc[:, level]) for level in range(len(index_names))]
        header, columns = index_names + header, levels + columns
    frame = frame.set_axis(range(len(header)), axis=1)
    if index_names or has_id_columns or (is_list and header):
        options = options if options.id_column in header else TableOptions(name)
        return frame, header, find_id_columns(name, header, columns, keys, options)
    for index, label in enumerate(header if may_hold_ids else ()):
        is_unique = frame[index].dtype.kind in "iu" and frame[index].is_unique
        if is_unique and keys.issuperset(to_strings(frame[index])):
            raise SnpcoreError(
                f"{name}: expected named sample IDs, found that '{label}' could be IDs or values; "
                f"name the IDs IID, or use {options.describe_option('id_column', label)}"
            )
    return frame, header, None


def _to_frame(source: Any, argument: str, is_list: bool) -> "pd.DataFrame":
    import pandas as pd

    try:
        if is_list and not isinstance(source, pd.DataFrame):
            rows = [[*x][:2] if isinstance(x, tuple | list | np.ndarray) else [x] for x in source]
            ids = [["0", *row][-2:] for row in rows]
            return pd.DataFrame(ids, columns=["FID", "IID"], dtype=object)
        if isinstance(source, Mapping) and all(np.ndim(x) == 0 for x in source.values()):
            source = pd.Series(source)
            source.index.names = ["ID"] * source.index.nlevels
        frame = pd.DataFrame(source)
        if frame.columns.empty and not is_list:
            raise ValueError("no columns")
    except (ValueError, TypeError) as error:
        raise SnpcoreError(
            f"{argument}: expected a file, a table or an array, found {type(source).__name__}"
        ) from error
    return frame


def _get_index_names(
    index: "pd.Index[Any]", samples: SampleIds, argument: str, has_id_columns: bool
) -> list[str]:
    """Return a column name for each level of an index of sample IDs, or none for row numbers."""
    is_numbered = index.dtype.kind in "iu" and index.name is None
    if is_numbered and (has_id_columns or np.array_equal(index, np.arange(len(index)))):
        return []
    labels = to_strings(index.get_level_values(-1))
    if (is_numbered or has_id_columns) and samples.names.isdisjoint(labels):
        return []
    if is_numbered and ("0" in labels or not set(labels).issuperset(samples.iid)):
        raise SnpcoreError(
            f"{argument}: expected an index of sample IDs or of 0, 1, 2..., found numbers that "
            "could be either; name it with rename_axis('IID'), or drop it with "
            "reset_index(drop=True)"
        )
    return ["ID"] if index.nlevels == 1 else [""] * (index.nlevels - 2) + ["FID", "IID"]
