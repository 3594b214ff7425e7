"""Finds the header row and the ID columns of a table of samples, from its first rows."""

from collections import Counter
from collections.abc import Sequence, Set
from itertools import dropwhile
from typing import NamedTuple

from snpcore.data.cells import MISSING_TOKENS, NUMBER, normalize_column_name
from snpcore.data.table_options import TableOptions
from snpcore.errors import SnpcoreError, format_examples
from snpcore.io.columns import is_fid_name, is_iid_name, is_index_name
from snpcore.io.delimited import DelimitedFile, TextRow, count_keys


class TableLayout(NamedTuple):
    """A table's column names, and the indices of its ID columns."""

    header: Sequence[str]
    fid: int | None
    iid: int


def find_header(
    file: DelimitedFile, keys: Set[str], options: TableOptions, *, is_list: bool
) -> list[str] | None:
    """Return the column names, if any, and drop the titles. A row that names a sample is data."""
    id_index, match_count = next(iter(count_keys(file.head, keys).most_common(1)), (0, 0))
    distinct_rows = {row.text: row for row in file.head}.values()
    cell_counts = Counter(cell for row in distinct_rows for cell in set(row.cells))
    max_filled = max((x.filled_count for x in file.head if x.width == file.width), default=0)
    # A header without an ID name cannot be below the first row that could be data.
    rows = (x for x in file.head if x.filled_count == max_filled or keys & set(x.cells[:2]))
    last_header_line = next((row.line_number for row in rows), 0)
    id_name = None if (options.id_column or "0").isdecimal() else options.id_column

    def is_name(cell: str) -> bool:
        return cell_counts[cell] == 1 and cell not in keys and not _is_value(cell)

    def rank_row(row: TextRow) -> int:
        """Prefer IID, then other names for IDs, then any unique words that fill the row."""
        # R omits the name of its row names, and a space after # makes a cell of it.
        is_short, has_full_width = row.width == file.width - 1, 0 <= row.width - file.width <= 1
        cells = list(filter(None, row.cells)) or [""]
        names = {normalize_column_name(cell) for cell in cells if cell not in keys}
        if id_name in cells or "iid" in names or {"id1", "id2"} <= names:
            return 4 + has_full_width if has_full_width or not row.is_comment else 0
        has_id_name = any(is_name(x) and _is_id_header(x) for x in cells)
        # If another study's sample is named like a header, a value after it shows that it is data.
        if has_id_name and has_full_width and row.filled_count >= min(2, max_filled):
            is_duplicate = row.line_number > last_header_line and cell_counts[cells[-1]] > 1
            return 0 if is_duplicate or _is_value(cells[-1]) else 3
        is_full = row.width <= file.width and row.filled_count + is_short >= max_filled
        is_full &= row.line_number <= last_header_line
        return 2 - is_short if is_full and all(map(is_name, cells)) and not is_list else 0

    def has_sample(row: TextRow) -> bool:
        ids = [*row.cells[id_index : id_index + 1], "_".join(row.cells[:2])]
        # A column's name may also be a sample's, but then no other cell of the column is.
        return not keys.isdisjoint(ids) and rank_row(row) < (3 if match_count == 1 else 4)

    if is_list and (names := _parse_default_header(file, keys)):
        return names
    header = file.find_header(rank_row, lambda row: row.width == file.width and has_sample(row))
    if not header:
        file.head = [*dropwhile(lambda x: x.width != file.width and not has_sample(x), file.head)]
    return header


def _parse_default_header(file: DelimitedFile, keys: Set[str]) -> list[str] | None:
    """Take a list's first row as FID and IID, if it has the names that R or pandas give columns.

    Otherwise the row names that they write first would be taken for IDs.
    """
    cells = file.head[0].cells if file.head else [""]
    has_index = cells[0] == ""
    names = cells[has_index:]
    defaults = [["x"], [f"V{index + 1}" for index in range(len(names))]]
    if has_index:
        defaults.append(list(map(str, range(len(names)))))
    if not names or names not in defaults or not (has_index or keys.isdisjoint(names)):
        return None
    header = file.find_header(lambda row: row is file.head[0], lambda row: False) or []
    id_names = dict(zip(names, ["FID", "IID"][len(names) == 1 :], strict=False))
    return [id_names.get(name, name) for name in header]


def find_id_columns(
    name: str,
    header: Sequence[str] | None,
    columns: Sequence[Sequence[str]],
    keys: Set[str],
    options: TableOptions,
) -> TableLayout:
    """Choose the ID columns by name, or else by which of `columns` holds the study's `keys`.

    Without a header, IIDs in the second column follow FIDs, as in PLINK, and the other columns
    are named 1, 2, and so on.
    """
    names = list(map(normalize_column_name, header or ()))
    fid = next((i for i, label in enumerate(header or ()) if is_fid_name(label)), None)
    fid = names.index("fid") if "fid" in names else fid
    id_column = options.id_column or ""
    if (index := match_id_column(header or [""] * len(columns), id_column)) is not None:
        iid = index
    elif id_column and (options.argument == "pheno" or (names and "iid" not in names)):
        raise SnpcoreError(
            f"{name}: expected the column '{id_column}' of id_column, found "
            f"{format_examples(header or (), 12) or 'no header'}; give its name or number with "
            f"{options.describe_option('id_column', 'NAME')}"
        )
    elif names.count("iid") == 1:
        iid = names.index("iid")
    elif {"id1", "id2"} <= set(names):
        fid, iid = names.index("id1"), names.index("id2")
    else:
        iid = _find_iids_by_content(name, header, columns, keys, options)
        # An unnamed column before unnamed IIDs is an ID too, if it holds the study's FIDs.
        if iid == 1 and fid is None and header and not _is_id_header(header[1]):
            pairs = [pair for pair in zip(*columns[:2], strict=True) if pair[1] in keys]
            fid = 0 if pairs and keys >= set(map("_".join, pairs)) else None
    if header is not None:
        return TableLayout(header, None if fid == iid else fid, iid)
    id_names = {0: "FID", 1: "IID"} if iid == 1 else {iid: "IID"}
    numbers = map(str, range(1, len(columns)))
    header = [id_names.get(index) or next(numbers) for index in range(len(columns))]
    return TableLayout(header, 0 if iid == 1 else None, iid)


def match_id_column(header: Sequence[str], id_column: str | None) -> int | None:
    """Return the index of the column that the option `id_column` numbers or names, if any."""
    if not id_column:
        return None
    if id_column.isdecimal() and 1 <= int(id_column) <= len(header):
        return int(id_column) - 1
    key = normalize_column_name(id_column)
    return next((i for i, name in enumerate(header) if normalize_column_name(name) == key), None)


def _find_iids_by_content(
    name: str,
    header: Sequence[str] | None,
    columns: Sequence[Sequence[str]],
    keys: Set[str],
    options: TableOptions,
) -> int:
    matches = [[cell if cell in keys else "" for cell in column] for column in columns]
    id_cols = [i for i, label in enumerate(header or ()) if is_iid_name(label)]
    if not header and len(columns) > 1:
        pairs = [x if x in keys else "" for x in map("_".join, zip(*columns[:2], strict=True))]
        if any(pairs) or columns[0] == columns[1] or set(columns[0]) == {"0"}:
            matches[1], id_cols = [x or y for x, y in zip(pairs, matches[1], strict=True)], [1]
    counts = [len(set(column) - {""}) for column in matches]
    indices = range(len(columns) if header else min(len(columns), 2))
    iid = max(id_cols if header and id_cols else indices, key=lambda i: (counts[i], i in id_cols))
    for index in indices:
        # Ages repeat and row numbers have no name, so neither is preferred to a named column.
        is_distinct = len(set(columns[index])) > 0.9 * len(columns[index])
        is_higher = header and counts[index] > counts[iid] and not is_index_name(header[index])
        is_candidate = is_distinct and (index in id_cols or iid not in id_cols or is_higher)
        if counts[index] and is_candidate and matches[index] != matches[iid]:
            first, other = (f"column {i + 1} ({format_examples(columns[i])})" for i in (iid, index))
            raise SnpcoreError(
                f"{name}: expected one column of sample IDs, found that {first} and {other} both "
                "could be; choose by name or number with "
                f"{options.describe_option('id_column', str(iid + 1))}"
            )
    return iid


def _is_id_header(cell: str) -> bool:
    """Return whether a cell is a name for sample IDs, other than ID1 or ID2, which samples have."""
    return is_iid_name(cell) and cell[-1].isalpha()


def _is_value(cell: str) -> bool:
    """Return whether a cell is missing or a number, other than a year or a biobank's field."""
    is_number = bool(NUMBER.fullmatch(cell)) and not (cell.isdecimal() and len(cell) >= 4)
    return is_number or cell.lower() in MISSING_TOKENS
