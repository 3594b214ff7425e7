"""Resolves SNP selectors: IDs, indices, a mask, or the rows of a table."""

from typing import Any

import numpy as np

from snpcore.data.cells import format_cell
from snpcore.data.study import Study, to_indices
from snpcore.errors import SnpcoreError, format_examples
from snpcore.utils.arrays import IntArray


def select_snps(study: Study, selector: Any, name: str) -> Study:
    """Return the selected SNPs in the order given. A duplicate ID selects all of its SNPs."""
    array = _to_array(study, name, selector).ravel()
    if not array.size:
        raise SnpcoreError(f"{name}: expected at least one SNP, found none")
    if array.dtype == object:
        array = np.concatenate(list(_find_ids(study, name, array).values()))
    return study.subset(snps=array)


def get_snp_indices(study: Study, name: str, selector: Any) -> IntArray:
    """Return the index of each selected SNP, in the shape of `selector`."""
    array = _to_array(study, name, selector)
    if array.dtype != object:
        return np.asarray(array)
    indices_by_id = _find_ids(study, name, array)
    if duplicates := [id_ for id_, indices in indices_by_id.items() if len(indices) > 1]:
        raise SnpcoreError(
            f"{name}: expected IDs of exactly one SNP, found {format_examples(duplicates)}"
        )
    return np.reshape([indices_by_id[id_][0] for id_ in array.ravel().tolist()], array.shape)


def _to_array(study: Study, name: str, selector: Any) -> Any:
    """Convert `selector` to an object array of IDs, or to validated indices."""
    expected = f"{name}: expected IDs, a mask, or indices from 0 to {study.n_snps - 1:,}"
    if hasattr(selector, "columns"):
        selector = _get_table_selector(study, selector)
    try:
        selector = sorted(selector) if isinstance(selector, set | frozenset) else selector
        array = selector if isinstance(selector, np.ndarray) else np.asarray(selector, object)
        if array.dtype.kind in "OSTU":
            values = array.ravel().tolist()
            if any(isinstance(value, str | bytes) for value in values):
                # As fixed-width text, every ID would take the space of the longest.
                return np.array(list(map(format_cell, values)), object).reshape(array.shape)
            array = np.asarray(array.tolist())
    except (TypeError, ValueError) as error:
        raise SnpcoreError(f"{expected}, found mixed types or shapes") from error
    if not array.size:
        return array.astype(np.int64)
    if array.dtype == bool:
        return to_indices(name, array, study.n_snps)
    if array.dtype.kind not in "iu":
        actual = f"{array.dtype} values ({format_examples(array.flat)})"
        raise SnpcoreError(f"{expected}, found {actual}")
    if array.min() < 0 or array.max() >= study.n_snps:
        raise SnpcoreError(f"{expected}, found {array.min()} to {array.max()}")
    return array.astype(np.int64, copy=False)


def _get_table_selector(study: Study, table: Any) -> Any:
    """Return the index of `table` if it holds this study's SNP indices, or else its IDs."""
    index = np.asarray(table.index)
    if "id" not in table.columns:
        return index
    is_in_range = index.dtype.kind in "iu" and ((index >= 0) & (index < study.n_snps)).all()
    if is_in_range and study.get_snps(index)["id"].tolist() == table["id"].tolist():
        return index
    return table["id"]


def _find_ids(study: Study, name: str, ids: Any) -> dict[str, list[int]]:
    """Return the indices of the SNPs with each of `ids`, in the order given."""
    indices_by_id: dict[str, list[int]] = {id_: [] for id_ in ids.ravel().tolist()}
    matches = study.snp_table.find_indices(study.rows, indices_by_id)
    for index, id_ in zip(matches.tolist(), study.get_snps(matches)["id"].tolist(), strict=True):
        indices_by_id[id_].append(index)
    if missing_ids := [id_ for id_, indices in indices_by_id.items() if not indices]:
        raise SnpcoreError(
            f"{name}: expected IDs of SNPs in {study.name}, "
            f"found {len(missing_ids):,} that it lacks ({format_examples(missing_ids)})"
        )
    return indices_by_id
