"""Reads each sample's recorded sex from a table, for the formats that have no sample file."""

from typing import Any

import numpy as np

from snpcore.data.cells import MISSING_TOKENS
from snpcore.data.samples import SEX_CODES
from snpcore.data.study import Study
from snpcore.errors import SnpcoreError, format_examples
from snpcore.io.columns import ColumnRequest, find_column
from snpcore.io.sample_table import read_sample_table
from snpcore.utils.arrays import Int8Array

_UNKNOWN_LABELS = {"0", "u", "unknown"}


def read_sex(study: Study, source: Any) -> Int8Array:
    """Return 1 for a male, 2 for a female and 0 if unknown, for each sample in view."""
    table, rows = read_sample_table(study, source, "sex", ColumnRequest("values"))
    names = [column.name for column in table.columns]
    column = table.columns[0 if len(names) == 1 else find_column(table.name, names, "sex")]
    labels = [cell.lower().removesuffix(".0") for cell in column.to_strings()]
    actual = set(labels) - MISSING_TOKENS
    # Tables coded 0 and 1 differ on which is male.
    if actual - _UNKNOWN_LABELS - SEX_CODES.keys() or actual == {"0", "1"}:
        raise SnpcoreError(
            f"{table.name}, column '{column.name}': expected 1, M or male, and 2, F or female; "
            f"found {format_examples(sorted(actual), 6)}"
        )
    # A sample without a row has the index -1.
    return np.array([*(SEX_CODES.get(label, 0) for label in labels), 0], np.int8)[rows]
