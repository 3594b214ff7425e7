"""Quality control: the filtered study, and the reason for each removal."""

from dataclasses import replace

import numpy as np

from snpcore.data.study import Study
from snpcore.errors import SnpcoreError
from snpcore.quality.filters import DEFAULT_HWE, DEFAULT_MISSINGNESS, QcThresholds, screen_snps
from snpcore.quality.reasons import SAMPLE_CODES, SNP_CODES
from snpcore.quality.result import QcResult
from snpcore.quality.sample_checks import check_samples, mask_sex_mismatches
from snpcore.structure.allele_counts import GenotypeCounts, find_autosomes, require_genotypes
from snpcore.structure.kinship import compute_kinship
from snpcore.structure.ld_pruning import compute_prune_mask
from snpcore.structure.pedigree import PEDIGREE_KINSHIP, add_pedigree_pairs
from snpcore.structure.sample_structure import SampleStructure
from snpcore.structure.sex import infer_sex
from snpcore.utils.arguments import check_argument_types, check_range
from snpcore.utils.arrays import BoolArray, ByteArray, FloatArray, IntArray

_LD_WINDOW = 50
#: If fewer SNPs than this fraction pass on call rate, samples are at fault, so all SNPs judge them.
_MIN_PASSING_FRACTION = 0.1
DEFAULT_SAMPLE_CALL_RATE, DEFAULT_SNP_CALL_RATE, DEFAULT_MAF, DEFAULT_INFO = 0.9, 0.95, 0.01, 0.3


@check_argument_types
def qc(
    study: Study,
    *,
    sample_call_rate: float | None = DEFAULT_SAMPLE_CALL_RATE,
    check_sex: bool = True,
    check_heterozygosity: bool = True,
    check_duplicates: bool = True,
    snp_call_rate: float | None = DEFAULT_SNP_CALL_RATE,
    maf: float | None = DEFAULT_MAF,
    hwe: float | None = DEFAULT_HWE,
    missingness: float | None = DEFAULT_MISSINGNESS,
    info: float | None = DEFAULT_INFO,
    max_kinship: float | None = None,
    ld_r2: float | None = None,
    threads: int | None = None,
) -> QcResult:
    """Run GWAS quality control (QC): filter samples and SNPs.

    Samples are filtered first, and then SNPs in the remaining samples. The first filter that fails
    is recorded as the reason. None disables a filter, as does a minimum of 0. Ancestry outliers are
    listed and kept.

    Of the SNP filters, `hwe` and `missingness` use status. Disable them before calling `validate`,
    so that held-out status does not influence SNP selection. `run` applies them within each fold.

    Parameters
    ----------
    study : Study
        Genotypes and case-control status.
    sample_call_rate : float or None
        Minimum fraction of autosomal SNPs called in a sample. Failed SNPs are not counted.
    check_sex : bool
        Remove samples whose recorded sex the heterozygosity of X clearly contradicts.
    check_heterozygosity : bool
        Remove samples with far more heterozygous calls than their ancestry explains, which shows
        contamination.
    check_duplicates : bool
        Keep only the most complete copy of a duplicated sample, and none if its copies include a
        case and a control.
    snp_call_rate : float or None
        Minimum fraction of the remaining samples called at a SNP.
    maf : float or None
        Minimum minor allele frequency (MAF).
    hwe : float or None
        Minimum p-value of the exact Hardy-Weinberg equilibrium test in controls, or in all
        samples if none has a status. X is tested in females.
    missingness : float or None
        Minimum p-value of Fisher's exact test of differential missingness between cases and
        controls.
    info : float or None
        Minimum imputation quality: the r² that the file gives, or else that of its dosages.
    max_kinship : float, optional
        Remove samples until no pair reaches this kinship, keeping those with fewer relatives and
        higher call rates. Default: no kinship filter.
    ld_r2 : float, optional
        Remove each SNP that reaches this r² with a SNP of higher MAF fewer than 50 SNPs away.
        Default: no LD pruning.
    threads : int, optional
        Number of threads. Results do not depend on it. Default: all available.

    Returns
    -------
    QcResult
        The filtered study, and the statistics and removal reason of each sample and SNP.

    Examples
    --------
    >>> import snpcore
    >>> result = snpcore.qc(snpcore.simulate(50, 50, 200), maf=0.2)
    >>> result.study.n_snps + len(result.removed_snps)
    200
    """
    thresholds = QcThresholds(snp_call_rate, maf, hwe, missingness)
    for name, value, minimum, maximum in (
        ("sample_call_rate", sample_call_rate, 0, 1),
        ("info", info, 0, 1),
        ("max_kinship", max_kinship, 0.01, 0.5),
        ("ld_r2", ld_r2, 0.001, 1),
    ):
        if value is not None:
            check_range(name, value, minimum, maximum)
    require_genotypes(study)

    sex = infer_sex(study, threads)
    completed_study = study.with_sex(sex.completed_sex)
    min_quality = np.float32(info or 0)
    is_poorly_imputed = study.packed.is_imputed and study.packed.get_qualities() < min_quality
    # The frequency of dosages is not that of their hard calls, so it is tested apart.
    call_thresholds = replace(thresholds, maf=None) if study.has_dosages else thresholds
    snp_codes, missing_counts = screen_snps(completed_study, call_thresholds, threads)
    is_failed = snp_codes == SNP_CODES["call rate"]
    call_rate = _compute_call_rates(study, is_failed, missing_counts, threads)
    is_checked = call_rate >= (sample_call_rate or 0)
    if not is_checked.any():
        raise SnpcoreError(
            f"{study.name}: expected samples with a call rate of {sample_call_rate:g} or more "
            f"(sample_call_rate), found at most {call_rate.max():.3g}"
        )
    checked_study = completed_study.subset(is_checked)
    checks = check_samples(
        SampleStructure(checked_study, threads),
        mask_sex_mismatches(sex)[is_checked] if check_sex else np.zeros(is_checked.sum(), bool),
        call_rate[is_checked],
        check_heterozygosity=check_heterozygosity,
        check_duplicates=check_duplicates,
    )
    sample_codes = np.full(study.n_samples, SAMPLE_CODES["call rate"], np.uint8)
    codes = [SAMPLE_CODES[reason] for reason in checks.failures]
    sample_codes[is_checked] = np.select(list(checks.failures.values()), codes)

    screened_study = completed_study.subset(sample_codes == 0)
    require_genotypes(screened_study)
    if sample_codes.any():
        snp_codes, _ = screen_snps(screened_study, call_thresholds, threads)
    dosage_maf = None
    if study.has_dosages and maf:
        dosage_maf = GenotypeCounts.from_dosages(screened_study, threads).maf
        is_rare = (dosage_maf < maf) & (snp_codes != SNP_CODES["call rate"])
        snp_codes[is_rare] = SNP_CODES["allele frequency"]
    snp_codes[is_poorly_imputed] = SNP_CODES["imputation quality"]
    _require_passing_snps(study, snp_codes)

    def apply_filters() -> Study:
        return completed_study.subset(
            sample_codes == 0, snp_codes == 0 if snp_codes.any() else None
        )

    if max_kinship is not None:
        indices = np.flatnonzero(sample_codes == 0)
        is_kept = _select_unrelated(apply_filters(), max_kinship, call_rate[indices], threads)
        sample_codes[indices[~is_kept]] = SAMPLE_CODES["kinship"]
    if ld_r2 is not None:
        is_kept = compute_prune_mask(apply_filters(), ld_r2, _LD_WINDOW, threads)
        snp_codes[np.flatnonzero(snp_codes == 0)[~is_kept]] = SNP_CODES["LD"]
    structure = SampleStructure(apply_filters(), threads)
    return QcResult(
        structure.study,
        study,
        snp_codes,
        sample_codes,
        call_rate,
        structure,
        sex,
        checks,
        screened_study,
        dosage_maf,
    )


def _compute_call_rates(
    study: Study, is_failed: BoolArray, missing_counts: IntArray, threads: int | None
) -> FloatArray:
    """Return each sample's call rate at the autosomal SNPs that have not failed on their own."""
    autosomes = find_autosomes(study)
    study = study.subset(snps=autosomes)
    is_failed, n_snps = is_failed if autosomes is None else is_failed[autosomes], study.n_snps
    if is_failed.any() and is_failed.mean() <= 1 - _MIN_PASSING_FRACTION:
        _, failed_counts = screen_snps(study.subset(snps=is_failed), QcThresholds(), threads)
        missing_counts, n_snps = missing_counts - failed_counts, n_snps - int(is_failed.sum())
    return (n_snps - missing_counts) / n_snps if n_snps else np.ones(study.n_samples)


def _require_passing_snps(study: Study, snp_codes: ByteArray) -> None:
    if snp_codes.all():
        counts = zip(SNP_CODES, np.bincount(snp_codes)[1:], strict=False)
        actual = ", ".join(f"{n:,} failing on {reason}" for reason, n in counts if n)
        raise SnpcoreError(f"{study.name}: expected SNPs that pass the filters, found {actual}")


def _select_unrelated(
    study: Study, max_kinship: float, call_rate: FloatArray, threads: int | None
) -> BoolArray:
    pairs = compute_kinship(study, max_kinship, threads)
    pairs = add_pedigree_pairs(pairs, study) if max_kinship <= PEDIGREE_KINSHIP else pairs
    return pairs.select_unrelated_samples(study.n_samples, call_rate)
