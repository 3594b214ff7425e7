"""Runs the core's single-SNP tests on a study's hard calls or dosages."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np

from snpcore import _core
from snpcore.data.dosages import iter_dosage_sources
from snpcore.regression.null_fit import NullFit
from snpcore.regression.null_model import NullModel
from snpcore.selection.snp2bin import CodingRule
from snpcore.utils.arrays import FloatArray, IntArray
from snpcore.utils.runner import Runner, create_runner

#: The core's statistics by name, each with a row for each SNP.
ScanColumns: TypeAlias = dict[str, Any]


def run_snp_tests(
    null_model: NullModel,
    rule: CodingRule,
    threads: int | None,
    fit: NullFit | None = None,
    variance_ratios: FloatArray | None = None,
) -> ScanColumns:
    """Test every SNP of `null_model`. A mixed model passes its own `fit` and `variance_ratios`."""
    study, labels = null_model.study, null_model.labels
    if fit is None and null_model.offset is not None and not null_model.has_only_strata:
        fit = null_model.fit
    if not (study.has_dosages and study.n_snps):
        with create_runner(threads, "Scanning") as runner:
            return _core.association.scan_snps(
                runner, study.packed, labels, fit, variance_ratios, rule
            )
    dosage_fit = fit or null_model.fit, fit is not None

    def iter_blocks() -> Iterator[tuple[IntArray, ScanColumns]]:
        for snps, source in iter_dosage_sources(study.packed, threads, "Scanning"):
            ratios = None if variance_ratios is None else variance_ratios[snps]
            columns, dosage_columns = _core.association.scan_dosages(
                Runner(threads), source, labels, dosage_fit, ratios, rule
            )
            yield snps, columns | dosage_columns

    return merge_columns(iter_blocks(), study.n_snps)


def merge_columns(parts: Iterable[tuple[IntArray | None, ScanColumns]], n_snps: int) -> ScanColumns:
    """Join the columns of disjoint sets of SNP indices. None stands for all the SNPs."""
    columns: ScanColumns = {}
    for snps, part in parts:
        if snps is None:
            return part
        for name, values in part.items():
            if name not in columns:
                columns[name] = np.empty((n_snps, *values.shape[1:]), values.dtype)
            columns[name][snps] = values
    return columns
