"""The reasons for removing a SNP or a sample, and their codes. One that is kept has the code 0."""


def _assign_codes(*reasons: str) -> dict[str, int]:
    return {reason: code for code, reason in enumerate(reasons, 1)}


STATUS_CONFLICT = "duplicate with conflicting status"
#: The Rust core returns the first four, which follow the fields of `QcThresholds`.
SNP_CODES = _assign_codes(
    "call rate",
    "allele frequency",
    "Hardy-Weinberg",
    "differential missingness",
    "imputation quality",
    "LD",
)
SAMPLE_CODES = _assign_codes(
    "call rate", "heterozygosity", "sex", STATUS_CONFLICT, "duplicate", "kinship"
)
