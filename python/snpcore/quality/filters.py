"""The SNP filters of quality control, and their statistics."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import inf, log

import numpy as np

from snpcore import _core
from snpcore.data import chromosomes
from snpcore.data.study import Study
from snpcore.quality.hardy_weinberg import mask_explained_failures
from snpcore.quality.reasons import SNP_CODES
from snpcore.structure.allele_counts import find_autosomes
from snpcore.structure.sex import FEMALE, MALE
from snpcore.utils.arguments import check_range
from snpcore.utils.arrays import ByteArray, FloatArray, Int8Array, IntArray
from snpcore.utils.runner import create_runner

DEFAULT_HWE, DEFAULT_MISSINGNESS = 1e-6, 1e-5

#: The Rust core's label for a sample that is counted but has no status.
_NO_LABEL = 2
_HWE_CODE = SNP_CODES["Hardy-Weinberg"]


@dataclass(frozen=True)
class QcThresholds:
    """The minimum passing value of each statistic. None or 0 disables a filter."""

    snp_call_rate: float | None = None
    maf: float | None = None
    hwe: float | None = None
    missingness: float | None = None

    def __post_init__(self) -> None:
        for name, threshold in vars(self).items():
            if threshold is not None:
                check_range(name, threshold, 0, 0.5 if name == "maf" else 1)


def screen_snps(
    study: Study, cutoffs: QcThresholds, threads: int | None
) -> tuple[ByteArray, IntArray]:
    """Return each SNP's first failed filter, and each sample's missing calls on the autosomes.

    The filter is one of `SNP_CODES`, or 0 for a SNP that passes.
    """
    snp_codes, missing_counts = np.zeros(study.n_snps, np.uint8), np.zeros(study.n_samples, int)
    other_cutoffs = replace(cutoffs, hwe=None)
    for snps, labels, kind in _partition_snps(study):
        subset = study.subset(snps=snps)
        group_cutoffs = cutoffs if kind == "autosome" else other_cutoffs
        codes, n_missing = _apply_cutoffs(subset, labels, group_cutoffs, threads)
        if kind == "autosome":
            missing_counts = n_missing
        hwe_labels = _select_hwe_samples(study, labels, kind)
        if kind != "autosome" and cutoffs.hwe and np.any(hwe_labels == 0):
            hwe_codes, _ = _apply_cutoffs(
                subset, hwe_labels, QcThresholds(hwe=cutoffs.hwe), threads
            )
            codes[(hwe_codes > 0) & ((codes == 0) | (codes > _HWE_CODE))] = _HWE_CODE
        if cutoffs.hwe and len(failures := np.flatnonzero(codes == _HWE_CODE)):
            hwe_study = subset.subset(hwe_labels == 0)
            exempt_snps = failures[
                mask_explained_failures(hwe_study, failures, cutoffs.hwe, threads)
            ]
            exempt_study = subset.subset(snps=exempt_snps)
            codes[exempt_snps] = _apply_cutoffs(exempt_study, labels, other_cutoffs, threads)[0]
        snp_codes[slice(None) if snps is None else snps] = codes
    return snp_codes, missing_counts


def compute_statistics(study: Study, threads: int | None) -> FloatArray:
    """Return SNPs x (call rate, MAF, ln p of HWE, ln p of differential missingness)."""
    values = np.empty((study.n_snps, 4))
    for snps, labels, kind in _partition_snps(study):
        packed = study.subset(snps=snps).packed
        hwe_labels = _select_hwe_samples(study, labels, kind)
        with create_runner(threads, "Testing") as runner:
            block = _core.quality.compute_statistics(runner, packed, study.scatter_labels(labels))
            if not np.any(hwe_labels == 0):
                block[:, 2] = np.nan
            elif kind == "X":
                hwe_labels = study.scatter_labels(hwe_labels)
                block[:, 2] = _core.quality.compute_statistics(runner, packed, hwe_labels)[:, 2]
        if not (np.any(labels == 0) and np.any(labels == 1)):
            block[:, 3] = np.nan
        values[slice(None) if snps is None else snps] = block
    return values


def _apply_cutoffs(
    study: Study, labels: Int8Array, cutoffs: QcThresholds, threads: int | None
) -> tuple[ByteArray, IntArray]:
    ln_hwe, ln_missingness = (log(p) if p else -inf for p in (cutoffs.hwe, cutoffs.missingness))
    minima = cutoffs.snp_call_rate or 0, cutoffs.maf or 0, ln_hwe, ln_missingness
    with create_runner(threads, "Filtering") as runner:
        codes, n_missing = _core.quality.filter_snps(
            runner, study.packed, study.scatter_labels(labels), minima
        )
    return codes, n_missing[study.sample_indices].astype(int)


def _partition_snps(study: Study) -> Iterator[tuple[IntArray | None, Int8Array, str]]:
    """Yield (SNP indices, sample labels, kind) for each kind of `_classify_chromosome`."""
    status = study.status
    # If no sample has a status, all are treated as controls.
    labels = np.where(status < 0, _NO_LABEL if np.any(status >= 0) else 0, status)
    autosomes = find_autosomes(study)
    yield autosomes, labels, "autosome"
    if autosomes is None:
        return
    codes, names = study.encode_chromosomes()
    kinds = np.array([_classify_chromosome(name) for name in names])
    is_male = study.sex == MALE
    for kind in sorted(set(kinds) - {"autosome"}):
        is_assessed = is_male | (kind != "Y" or not is_male.any())
        yield np.flatnonzero((kinds == kind)[codes]), np.where(is_assessed, labels, -1), kind


def _classify_chromosome(name: str) -> str:
    if chromosomes.is_autosome(name):
        return "autosome"
    return parent if (parent := chromosomes.get_parent(name)) in ("X", "XY", "Y") else "other"


def _select_hwe_samples(study: Study, labels: Int8Array, kind: str) -> Int8Array:
    """Return `labels` with -1 for the samples that are not diploid on a chromosome of `kind`."""
    is_diploid = study.sex == FEMALE if kind == "X" else kind in ("autosome", "XY")
    return np.where(is_diploid, labels, -1)
