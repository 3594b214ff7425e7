"""The checks of samples that need their genotypes: sex, heterozygosity and duplicates."""

from dataclasses import dataclass

import numpy as np

from snpcore.quality.duplicates import Duplicates, resolve_duplicates
from snpcore.quality.heterozygosity import Heterozygosity, compute_heterozygosity
from snpcore.quality.reasons import STATUS_CONFLICT
from snpcore.structure.sample_structure import MIN_INDEPENDENT_SNPS, SampleStructure
from snpcore.structure.sex import SexInference
from snpcore.utils.arrays import BoolArray, FloatArray
from snpcore.utils.logging import log
from snpcore.utils.runner import limit_blas_threads

#: Fewer samples give no usable allele frequencies or spread.
_MIN_SAMPLES = 10


@dataclass(frozen=True, eq=False)
class SampleChecks:
    """Results for the samples that passed on call rate. A check that did not run is None."""

    structure: SampleStructure
    heterozygosity: Heterozygosity | None
    duplicates: Duplicates | None
    #: The samples that each check removes, by reason, in order of precedence.
    failures: dict[str, BoolArray]


@limit_blas_threads()
def check_samples(
    structure: SampleStructure,
    is_sex_mismatch: BoolArray,
    call_rate: FloatArray,
    *,
    check_heterozygosity: bool,
    check_duplicates: bool,
) -> SampleChecks:
    study, failures = structure.study, {"sex": is_sex_mismatch}
    heterozygosity = duplicates = None
    is_requested = check_heterozygosity or check_duplicates
    if is_requested and (
        study.n_samples < _MIN_SAMPLES or structure.n_independent_snps < MIN_INDEPENDENT_SNPS
    ):
        log.info(
            f"Heterozygosity and duplicates are not checked: that needs {_MIN_SAMPLES} samples "
            f"and {MIN_INDEPENDENT_SNPS} independent common SNPs."
        )
        return SampleChecks(structure, None, None, failures)
    if check_heterozygosity:
        heterozygosity = compute_heterozygosity(structure)
        is_excessive = heterozygosity.excess > heterozygosity.limit
        # Contamination by a female also makes a male's X heterozygous, so it is the cause.
        failures = {"heterozygosity": is_excessive} | failures
    if check_duplicates:
        # A contaminated sample resembles its contaminant, which must not be removed as its copy.
        is_eligible = ~np.any(list(failures.values()), axis=0)
        pairs = structure.relatives.pairs
        duplicates = resolve_duplicates(pairs, is_eligible, study.status, call_rate)
        failures[STATUS_CONFLICT] = duplicates.has_conflict
        failures["duplicate"] = duplicates.is_redundant
    return SampleChecks(structure, heterozygosity, duplicates, failures)


def mask_sex_mismatches(inference: SexInference) -> BoolArray:
    """Mask the samples whose X contradicts their recorded sex, unless the coding is at fault."""
    if inference.is_miscoded:
        log.warning(
            f"X contradicts the recorded sex of {inference.is_mismatch.sum():,} samples. That is "
            "too many to be swaps, so none is removed. Check that 1 is male, that males have "
            "0 or 2 copies on X, and for another species autosomes= (--autosomes)."
        )
    elif inference.inferred_sex.any() and not inference.recorded_sex.any():
        log.info("No sex is recorded, so it is inferred and not checked; sex= (--sex) gives it.")
    return inference.is_mismatch & (not inference.is_miscoded)
