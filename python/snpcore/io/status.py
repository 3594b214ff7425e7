"""Converts a column of labels to case-control status."""

import re
from collections.abc import Iterable
from typing import TypeAlias

import numpy as np

from snpcore.data.cells import format_cell, get_missing_tokens, normalize_label
from snpcore.data.study import Study
from snpcore.errors import SnpcoreError, format_examples
from snpcore.io.sample_table import SampleTable
from snpcore.utils.arrays import IntArray
from snpcore.utils.logging import log

#: The argument `case` or `control`.
StatusLabels: TypeAlias = str | float | Iterable[str | float] | None

_CASE_WORDS = {"case", "cases", "yes", "y", "true", "affected"}
_CONTROL_WORDS = {"control", "controls", "no", "n", "false", "unaffected"}
_MISSING_WORDS = {"unknown", "missing"}
_INTEGER_PATTERN = re.compile(r"\+?(-?\d+)(?:[.,]0*)?(?:e[-+]?0+)?")
_PHENO_HINT = "give a table with pheno= and column= (--pheno, --column)"
_COLUMN_HINT = "choose with column= (--column)"
_LABEL_HINT = "name the labels with case= and control= (--case, --control)"


def assign_status(
    study: Study, table: SampleTable, rows: IntArray, case: StatusLabels, control: StatusLabels
) -> Study:
    """Assign each stored sample the status at its index in `rows` into `table`, or none for -1.

    If the table has no binary status, the study still loads, and analyses raise an error.
    """
    if len(table.columns) != 1:
        return study.with_status_error(describe_columns(table))
    column = table.columns[0]
    cells = column.to_strings()
    label_by_cell = {cell: _normalize_status(cell) for cell in set(cells)}
    table_labels = [label_by_cell[cell] for cell in cells]
    labels = [table_labels[row] if row >= 0 else "" for row in rows.tolist()]
    # Rows of other samples still show which numeric coding the table uses.
    observed_labels = (set(labels) | set(table_labels) & {"0", "1", "2"}) - _MISSING_WORDS
    observed_labels -= get_missing_tokens(label_by_cell)
    location = f"{table.name}, column '{column.name}'"
    cases = _parse_labels("case", case, observed_labels, location)
    controls = _parse_labels("control", control, observed_labels, location)
    cases, controls = _infer_classes(observed_labels, cases, controls, table.is_plink_coded)
    if not (cases or controls):
        return study.with_status_error(_describe_labels(location, observed_labels))
    if table.ids is not None:
        names = [format_examples(sorted(x)) or "none" for x in (cases, controls)]
        log.info(f"{location} is the status: cases are {names[0]}, controls {names[1]}.")
    codes = dict.fromkeys(controls, 0) | dict.fromkeys(cases, 1)
    return study.with_status(np.array([codes.get(label, -1) for label in labels], dtype=np.int8))


def describe_columns(table: SampleTable) -> str:
    """Explain why a table with no column of status, or with several, gives none."""
    if not table.columns:
        return _describe_labels(table.name, set())
    names = format_examples((column.name for column in table.columns), 12)
    return f"{table.name}: expected one column of status, found {names}; {_COLUMN_HINT}"


def _normalize_status(value: object) -> str:
    text = normalize_label(format_cell(value))
    return match[1] if (match := _INTEGER_PATTERN.fullmatch(text)) else text


def _parse_labels(name: str, values: object, observed_labels: set[str], location: str) -> set[str]:
    """Normalize the argument `name`, which is None, a label or several."""
    if values is None:
        return set()
    values = values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    labels = set(map(_normalize_status, values))
    if bad_labels := sorted(labels - observed_labels):
        actual = format_examples(sorted(observed_labels), 8) or "no status"
        raise SnpcoreError(
            f"{location}: expected the {name} label '{bad_labels[0]}', found {actual}"
        )
    return labels


def _infer_classes(
    observed_labels: set[str], cases: set[str], controls: set[str], is_plink_coded: bool
) -> tuple[set[str], set[str]]:
    """Complete the labels of cases and of controls. Both are empty if the coding is ambiguous."""
    if shared_labels := cases & controls:
        actual = format_examples(shared_labels)
        raise SnpcoreError(f"case and control: expected different labels, found {actual}")
    if cases and controls:
        return cases, controls
    if cases or controls:
        other_labels = observed_labels - cases - controls
        if is_plink_coded and observed_labels == {"0", "1", "2"}:
            other_labels -= {"0"}
        if len(other_labels) <= 1 or other_labels <= (_CONTROL_WORDS if cases else _CASE_WORDS):
            return cases or other_labels, controls or other_labels
    elif observed_labels <= _CASE_WORDS | _CONTROL_WORDS:
        return observed_labels & _CASE_WORDS, observed_labels & _CONTROL_WORDS
    elif is_plink_coded:
        if observed_labels <= {"0", "1", "2"} and observed_labels != {"0", "1"}:
            return observed_labels & {"2"}, observed_labels & {"1"}
    elif observed_labels in ({"0", "1"}, {"0"}):
        return {"1"}, {"0"}
    elif observed_labels in ({"1", "2"}, {"2"}):
        return {"2"}, {"1"}
    return set(), set()


def _describe_labels(location: str, observed_labels: set[str]) -> str:
    labels, prefix = sorted(observed_labels), f"{location}: an analysis needs a binary status"
    if observed_labels <= {"0"}:
        return f"{prefix}, found none; {_PHENO_HINT}"
    if len(labels) <= 3:
        return f"{prefix}, and the labels {format_examples(labels)} are ambiguous; {_LABEL_HINT}"
    actual = f"{len(labels):,} different values ({format_examples(labels, 6)})"
    return f"{prefix}, found {actual}; {_PHENO_HINT}, or {_LABEL_HINT}"
