"""Cells and column names as text, the same for files and for tables in memory."""

import re
import unicodedata
from collections.abc import Container
from typing import Any

#: Compared in lower case. PLINK's -9 is missing only in files, where a cell has no type.
MISSING_TOKENS = frozenset(("", "na", "nan", "n/a", "#n/a", "<na>", "null", ".", "-", "?", "-9"))
#: A number with a decimal point or a decimal comma.
NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?(\d+[.,]?\d*|[.,]\d+)([eE][-+\N{MINUS SIGN}]?\d+)?")


def get_missing_tokens(cells: Container[str]) -> frozenset[str]:
    """Return the tokens that are missing in a column. Beside `+`, `-` is a label."""
    return MISSING_TOKENS - {"-"} if "+" in cells else MISSING_TOKENS


def format_cell(value: object) -> str:
    """Format a value as a text file would hold it: 7.0 is "7", and None is empty."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return "" if value is None else str(value)


def normalize_cell(cell: str) -> str:
    """Normalize whitespace and Unicode (NFC), and remove the apostrophe that escapes a formula."""
    cell = unicodedata.normalize("NFC", cell.strip().replace("\xa0", " "))
    if cell.startswith("'") and cell[1:].lstrip().startswith(("=", "+", "-", "@")):
        return cell[1:].lstrip()
    return cell


def normalize_cells(cells: list[str]) -> list[str]:
    """Apply `normalize_cell`, which in plain ASCII only has spaces to remove."""
    text = "".join(cells)
    return list(map(str.strip if text.isascii() and "'" not in text else normalize_cell, cells))


def normalize_label(label: str) -> str:
    """Return one key for labels that differ in case, spaces, Unicode form or a trailing period."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".")


def normalize_column_name(name: object) -> str:
    """Return a key that is equal for `#IID` and `iid`, or `Sample ID` and `sample_id`."""
    return re.sub(r"[\W_]", "", normalize_label(str(name)))


def to_strings(column: Any) -> list[str]:
    """Convert a pandas Series or Index to normalized text, which is empty where it is missing."""
    cells = column.astype(object).where(column.notna(), "").tolist()
    return normalize_cells([cell if type(cell) is str else format_cell(cell) for cell in cells])


def to_pandas(value: Any) -> Any:
    """Convert a polars or pyarrow table to a DataFrame, and return any other value unchanged.

    Their own `to_pandas` needs pyarrow, and `pandas.DataFrame` drops their names and types.
    """
    if type(value).__module__.partition(".")[0] not in ("polars", "pyarrow"):
        return value
    import pandas as pd

    if not hasattr(value, "columns"):
        cells = value.to_list() if hasattr(value, "to_list") else value.to_pylist()
        type_name = str(value.dtype if hasattr(value, "dtype") else value.type)
        is_categorical = type_name.startswith(("Categorical", "Enum", "dictionary"))
        name = getattr(value, "name", None) or None
        return pd.Series(cells, dtype="category" if is_categorical else None, name=name)
    names = getattr(value, "column_names", value.columns)
    return pd.DataFrame({name: to_pandas(value[name]) for name in names})
