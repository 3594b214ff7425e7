"""Reads covariates as numbers or categories, and strata and groups as labels."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import repeat
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from snpcore.data.cells import (
    NUMBER,
    get_missing_tokens,
    normalize_column_name,
    normalize_label,
    to_strings,
)
from snpcore.data.study import Study
from snpcore.errors import SnpcoreError, format_examples
from snpcore.io.columns import ColumnRequest, ColumnType, find_column
from snpcore.io.sample_table import SampleTable, read_sample_table
from snpcore.utils.arrays import IntArray
from snpcore.utils.logging import log

if TYPE_CHECKING:
    import pandas as pd

_GROUPED_NUMBER = r"[-+]?[1-9]\d{0,2}(?:(?:,\d{3})+|(?:\.\d{3})+)"
_PERCENT_OR_DATE = re.compile(r"[-+\d.,]+\s*%|\d{1,4}([-/.])\w{1,3}\1\d{1,4}([ T]\d.*)?")
_QUANTITY_PREFIX = re.compile(r"[-+<>~$€£]?\s*\d")
#: With more distinct numbers, or numbers with units, a column of text is not one of categories.
_MAX_NUMERIC_LEVELS, _MAX_QUANTITY_LEVELS = 3, 10
#: The logistic fit squares each value and its reciprocal.
_MAX_MAGNITUDE = 1e50


def read_covariates(
    study: Study, source: Any, levels: Mapping[str, Collection[str]] | None = None
) -> "pd.DataFrame":
    """Return floats or labels, with a row for each sample in view and NaN where missing.

    `levels` has the labels of each of a model's covariates, and none for a numeric one. Otherwise
    each column's type is the declared one, or else follows from its values.
    """
    import pandas as pd

    all_cells = _ColumnCells.read(study, source, "covariates", levels or {})
    uses_decimal_comma = any(cells.uses_decimal_comma for cells in all_cells)
    columns = {}
    for name, cells in zip(levels or [x.name for x in all_cells], all_cells, strict=True):
        if name in columns:
            raise SnpcoreError(f"{cells.location}: expected one such column, found several")
        has_labels = bool(levels[name]) if levels else cells.infer_is_categorical()
        values = cells.parse_labels() if has_labels else cells.parse_numbers(uses_decimal_comma)
        columns[name] = values.reindex(range(study.n_samples))
        _log_type(cells.location, columns[name], source)
    return pd.DataFrame(columns)


def read_labels(study: Study, source: Any, argument: str) -> IntArray:
    """Return a code for each sample's label in a one-column table, or -1 where it is missing."""
    import pandas as pd

    cells, *extra_columns = all_cells = _ColumnCells.read(study, source, argument, {})
    if extra_columns:
        actual = f"{len(all_cells)} ({format_examples(x.name for x in all_cells)})"
        raise SnpcoreError(f"{argument}: expected one column beside the IDs, found {actual}")
    if cells.values.empty:
        raise SnpcoreError(f"{cells.location}: expected labels, found only missing values")
    cells.check_spelling()
    labels = cells.parse_labels().reindex(range(study.n_samples))
    _log_type(cells.location, labels, source)
    # Numbers sort by value, so that the codes are the same for a file and for an array.
    levels = labels.dropna().drop_duplicates().sort_values()
    levels = levels.sort_values(key=lambda x: pd.to_numeric(x, errors="coerce"), kind="stable")
    return np.asarray(pd.Index(levels).get_indexer(pd.Index(labels)))


def _select_categorical_columns(study: Study, table: SampleTable, argument: str) -> set[str]:
    """Return the names of the columns of `table` that the option `categorical` declares."""
    names, selection = study.get_table_options(argument).categorical, set()
    header = [*(table.header or (column.name for column in table.columns))]
    keys = list(map(normalize_column_name, header))
    if argument != "covariates":
        declared_names = set(map(normalize_column_name, names))
        return {x for x, key in zip(header, keys, strict=True) if declared_names & {key, argument}}
    for text in set(names) - {"strata", "groups"}.difference(header):
        parts = [text] if normalize_column_name(text) in keys else text.split(",")
        selection |= {header[find_column(f"categorical: {table.name}", header, x)] for x in parts}
    return selection


def _log_type(location: str, values: "pd.Series[Any]", source: Any) -> None:
    if not isinstance(source, np.ndarray):
        kind = "numeric" if values.dtype.kind == "f" else f"{values.nunique():,} categories"
        log.info(f"{location}: {kind}, {values.isna().sum():,} missing.")


@dataclass(frozen=True)
class _ColumnCells:
    """The cells of one column that the samples in view have. Other rows do not affect its type."""

    name: str
    location: str
    #: The value of the option `categorical` that declares this column.
    option_value: str
    declared_type: ColumnType | None
    #: Text or numbers, indexed by sample, without the missing ones.
    values: "pd.Series[Any]"
    #: The cells that are text but not numbers.
    non_numbers: "pd.Series[Any]"
    minus_nine_count: int
    #: Each sample's line in the file, or else its row.
    line_numbers: IntArray

    @classmethod
    def read(
        cls, study: Study, source: Any, argument: str, levels: Mapping[str, Collection[str]]
    ) -> list[Self]:
        import pandas as pd

        request = ColumnRequest("values", tuple(levels))
        table, rows = read_sample_table(study, source, argument, request)
        if not table.columns:
            raise SnpcoreError(f"{table.name}: expected a column beside the IDs, found none")
        line_numbers = np.asarray(table.line_numbers)[rows] if table.line_numbers else rows + 1
        factor_names = set() if levels else _select_categorical_columns(study, table, argument)
        all_cells = []
        for column, labels in zip(table.columns, levels.values() or repeat(()), strict=False):
            is_text = isinstance(column.values, list)
            values = pd.Series(column.values, dtype=object if is_text else None)
            values = values.iloc[rows[rows >= 0]].set_axis(np.flatnonzero(rows >= 0)).dropna()
            non_numbers, minus_nine_count = values[:0].astype(object), 0
            if is_text:
                uniques = values.unique()
                is_declared = column.declared_type == "categorical"
                tokens = {"", "na"} if is_declared else get_missing_tokens(set(uniques))
                tokens -= {label.lower() for label in labels}
                minus_nine_count = int((values == "-9").sum())
                values = values[~values.isin([x for x in uniques if x.lower() in tokens])]
                non_numbers = values[values.isin([x for x in uniques if not NUMBER.fullmatch(x)])]
            kind = "categorical" if column.name in factor_names else column.declared_type
            location = f"{table.name}, column '{column.name}'"
            option_value = column.name if argument == "covariates" else argument
            fields = kind, values, non_numbers, minus_nine_count, line_numbers
            all_cells.append(cls(column.name, location, option_value, *fields))
        return all_cells

    @property
    def is_text(self) -> bool:
        return self.values.dtype.kind == "O"

    @property
    def uses_decimal_comma(self) -> bool:
        return self.is_text and self.non_numbers.empty and "," in "".join(self.values)

    def infer_is_categorical(self) -> bool:
        """Return whether the values are labels, and reject malformed numbers."""
        if not self.is_text or self.declared_type in ("categorical", "numeric", "phenotype"):
            return self.declared_type == "categorical"
        numbers = self.values.drop(self.non_numbers.index).unique()
        # A leading zero marks a code, such as a site's, but ages may be padded too.
        codes = [x for x in numbers if x[0] == "0" and x[1:].isdecimal()]
        if codes and len(numbers) > _MAX_QUANTITY_LEVELS:
            cells = self.values[self.values.isin(codes)]
            raise self._create_error("numbers without leading zeros, or a few codes", cells)
        if self.non_numbers.empty:
            return bool(codes)
        is_text_rare = 10 * len(self.non_numbers) < len(self.values)
        if (len(numbers) > _MAX_NUMERIC_LEVELS or is_text_rare) and not codes:
            raise self._create_error("numbers throughout, or NA", self.non_numbers)
        quantities = list(filter(_QUANTITY_PREFIX.match, self.non_numbers.unique()))
        has_dates = any(map(_PERCENT_OR_DATE.fullmatch, quantities))
        if has_dates or len(quantities) > _MAX_QUANTITY_LEVELS:
            cells = self.non_numbers[self.non_numbers.isin(quantities)]
            raise self._create_error("plain numbers, without units or dates", cells)
        self.check_spelling()
        return True

    def check_spelling(self) -> None:
        labels = self.non_numbers.drop_duplicates()
        keys = labels.map(normalize_label)
        if self.declared_type != "categorical" and len(respellings := labels[keys.duplicated()]):
            first_label = labels[keys == keys[respellings.index[0]]].iloc[0]
            raise self._create_error(f"one spelling of the label '{first_label}'", respellings)

    def parse_labels(self) -> "pd.Series[Any]":
        import pandas as pd

        return pd.Series(to_strings(self.values), self.values.index, object)

    def parse_numbers(self, uses_decimal_comma: bool) -> "pd.Series[Any]":
        if len(self.non_numbers):
            raise self._create_error("numbers throughout, or NA", self.non_numbers)
        values = self._normalize_marks(uses_decimal_comma) if self.is_text else self.values
        numbers = values.astype(float)
        has_other_negatives = ((numbers < 0) & (numbers != -9)).any()
        if self.is_text and self.minus_nine_count and has_other_negatives:
            log.warning(f"{self.location}: -9 is read as missing, beside other negative values.")
        elif not self.is_text and (numbers == -9).any() and not has_other_negatives:
            log.warning(f"{self.location}: -9 is read as a number. If it means missing, use NaN.")
        magnitude = numbers.abs().max()
        if magnitude > _MAX_MAGNITUDE or 0 < magnitude < 1 / _MAX_MAGNITUDE:
            raise SnpcoreError(
                f"{self.location}: expected finite numbers, the largest from "
                f"{1 / _MAX_MAGNITUDE:g} to {_MAX_MAGNITUDE:g} in magnitude; found {magnitude:g}"
            )
        return numbers.mask(numbers == -9) if self.is_text else numbers

    def _normalize_marks(self, uses_decimal_comma: bool) -> "pd.Series[Any]":
        text = "".join(self.values)
        for mark in ",." if uses_decimal_comma else "":
            matches = self.values[self.values.str.contains(mark, regex=False)]
            is_mixed = "," in text and "." in text
            if len(matches) and (is_mixed or matches.str.fullmatch(_GROUPED_NUMBER).all()):
                raise SnpcoreError(
                    f"{self.location}: expected plain numbers, found '{matches.iloc[0]}', whose "
                    f"'{mark}' could mark decimals or thousands; save it with a decimal point and "
                    "no thousands separator"
                )
        if "," in text or "\N{MINUS SIGN}" in text:
            return self.values.str.translate(str.maketrans(",\N{MINUS SIGN}", ".-"))
        return self.values

    def _create_error(self, expected: str, cells: "pd.Series[Any]") -> SnpcoreError:
        return SnpcoreError(
            f"{self.location}, line {self.line_numbers[cells.index[0]]}: expected {expected}, "
            f"found '{cells.iloc[0]}'. If the values are categories as they stand, say so with "
            f"read's categorical='{self.option_value}' (--categorical {self.option_value})"
        )
