"""Encodes a table of covariates as a design matrix, identically in training and in scoring."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from snpcore.data.cells import normalize_cell, normalize_label
from snpcore.errors import SnpcoreError, format_examples
from snpcore.utils.arrays import BoolArray, FloatArray
from snpcore.utils.logging import log

if TYPE_CHECKING:
    import pandas as pd

MAX_LEVELS = 200
#: A model or report contains no label, mean or frequency of fewer samples than this.
MIN_GROUP_SIZE = 3
#: A label absent from training is an error if it exceeds both this sample count and this fraction.
_MAX_RARE_COUNT, _MAX_RARE_FRACTION = 10, 0.1


@dataclass(frozen=True)
class CovariateTerm:
    """A numeric covariate, or one level of a categorical one."""

    column: str
    level: str | None = None
    #: In a model, the term adds `coefficient * (value - mean)` to the log-odds.
    mean: float = 0.0
    coefficient: float = 0.0


def list_terms(table: "pd.DataFrame") -> tuple[CovariateTerm, ...]:
    """Return a term for each column of floats, and for each level of the other columns."""
    terms: list[CovariateTerm] = []
    for name in table.columns:
        if table[name].dtype.kind == "f":
            terms.append(CovariateTerm(name))
            continue
        values = table[name].dropna()
        levels = sorted(values.unique())
        if len(levels) > min(MAX_LEVELS, len(values) / 2):
            raise SnpcoreError(
                f"covariate '{name}': expected numbers or a few categories, "
                f"found {len(levels):,} different values ({format_examples(levels)})"
            )
        terms += [CovariateTerm(name, level) for level in levels]
    return tuple(terms)


def build_design_matrix(
    table: "pd.DataFrame", terms: tuple[CovariateTerm, ...], rare_columns: Collection[str] = ()
) -> FloatArray:
    """Return a column for each term, with NaN where the value is missing.

    In `rare_columns`, a label that no term has is missing, and not an error.
    """
    design = np.empty((len(table), len(terms)))
    for name in dict.fromkeys(term.column for term in terms):
        values = table[name]
        indices = [index for index, term in enumerate(terms) if term.column == name]
        levels = [normalize_cell(x) for i in indices if (x := terms[i].level) is not None]
        if not levels:
            design[:, indices] = values.to_numpy(np.float64)[:, None]
            continue
        indicators = values.to_numpy(object)[:, None] == np.array(levels, object)
        is_known = indicators.any(axis=1)
        if len(counts := values[values.notna() & ~is_known].value_counts()):
            is_common = counts.max() > max(_MAX_RARE_COUNT, _MAX_RARE_FRACTION * len(values))
            is_misspelled = {*map(normalize_label, levels)} & {*map(normalize_label, counts.index)}
            if name not in rare_columns or is_common or is_misspelled:
                raise SnpcoreError(
                    f"covariate '{name}': expected one of {format_examples(levels, 10)}, "
                    f"found {format_examples(counts.index)}"
                )
            log.warning(f"covariate '{name}': {counts.sum():,} samples have a rare level.")
        design[:, indices] = np.where(is_known[:, None], indicators, np.nan)
    return design


def flag_rare_terms(design: FloatArray, terms: tuple[CovariateTerm, ...]) -> BoolArray:
    """Flag each term whose label, mean or coefficient would describe too few samples."""

    def is_rare(term: CovariateTerm, values: FloatArray) -> bool:
        if term.level is not None:
            return bool(values.sum() < MIN_GROUP_SIZE)
        return 0 < int(np.count_nonzero(values != np.median(values))) < MIN_GROUP_SIZE

    return np.array([is_rare(*pair) for pair in zip(terms, design.T, strict=True)], dtype=bool)
