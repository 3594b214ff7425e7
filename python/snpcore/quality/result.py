"""The result of quality control, and its tables."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from snpcore.data.study import Study
from snpcore.quality import filters
from snpcore.quality.ancestry_outliers import list_ancestry_outliers
from snpcore.quality.reasons import SAMPLE_CODES, SNP_CODES
from snpcore.quality.sample_checks import SampleChecks
from snpcore.structure.allele_counts import GenotypeCounts
from snpcore.structure.kinship import KinshipPairs
from snpcore.structure.sample_structure import SampleStructure
from snpcore.structure.sex import SexInference
from snpcore.utils.arrays import BoolArray, ByteArray, FloatArray, IntArray

if TYPE_CHECKING:
    import pandas as pd

#: The attribute of `QcResult` that holds the table of each sample check.
CHECK_TABLES = ("sex", "heterozygosity", "duplicates", "ancestry_outliers")


@dataclass(frozen=True, eq=False, repr=False)
class QcResult:
    """The result of `qc`. Each table is computed on first access.

    Attributes
    ----------
    study : Study
        The samples and SNPs that passed. An unknown sex is filled in where X shows it.
    original : Study
        The study before filtering.
    snps, removed_snps : DataFrame
        One row per SNP, or per removed SNP: `chrom`, `pos`, `id`, `a1`, `a2`, `call_rate`, `maf`,
        `p_hwe`, `p_missingness`, `log10_p_hwe`, `log10_p_missingness` and the `reason` for removal.
        Imputed data also has `info`, the imputation quality (r²).
    samples, removed_samples : DataFrame
        One row per sample, or per removed sample: `fid`, `iid`, `sex`, `status`, `call_rate` and
        the `reason` for removal.
    sex : DataFrame
        One row per checked sample: `fid`, `iid`, the recorded `sex`, the `inferred_sex` (0 if it
        is unclear), `x_heterozygosity` relative to a female's expectation, and the `reason`. Empty
        if X has too few SNPs.
    heterozygosity : DataFrame
        One row per checked sample: `fid`, `iid`, its autosomal `heterozygosity`, the relative
        `excess` over samples of its ancestry, the `limit` of that excess, and the `reason`.
    duplicates : DataFrame
        One row per pair of duplicates: the columns of `kinship`, and each sample's status and
        removal reason (`status1`, `reason1`, `status2`, `reason2`).
    ancestry_outliers : DataFrame
        The samples far from the others in ancestry, which are kept: `fid`, `iid`, the `component`
        that shows it (or "minor alleles"), and the distance `z` in robust standard deviations.
    summary : DataFrame
        One row per filter: `kind` ("samples" or "SNPs"), `reason` and the number `removed`.
    relatives : DataFrame
        The remaining first-degree relatives, with the columns of `kinship`. A pair that only the
        pedigree shows has `n_snps` 0.
    components : DataFrame
        The principal components that reflect ancestry, as from `principal_components`.

    Examples
    --------
    >>> import snpcore
    >>> result = snpcore.qc(snpcore.simulate(50, 50, 200))
    >>> result.summary.columns.tolist()
    ['kind', 'reason', 'removed']
    """

    study: Study
    original: Study
    snp_codes: ByteArray
    _sample_codes: ByteArray
    _call_rate: FloatArray
    structure: SampleStructure
    _sex: SexInference
    _checks: SampleChecks
    #: The samples of the SNP filters, with the sex that those used.
    _screened_study: Study
    #: The MAF of their dosages, if a filter needed it. Computing it decodes the whole file.
    _dosage_maf: FloatArray | None

    @cached_property
    def snps(self) -> "pd.DataFrame":
        """The statistics and removal reason of every SNP."""
        return self._build_snp_table(np.arange(self.original.n_snps))

    @cached_property
    def removed_snps(self) -> "pd.DataFrame":
        """The rows of `snps` for the removed SNPs."""
        return self._build_snp_table(np.flatnonzero(self.snp_codes))

    @cached_property
    def samples(self) -> "pd.DataFrame":
        """The call rate and removal reason of every sample."""
        reason = _decode_reasons(self._sample_codes, SAMPLE_CODES)
        return self.original.samples.assign(call_rate=self._call_rate, reason=reason)

    @cached_property
    def removed_samples(self) -> "pd.DataFrame":
        """The rows of `samples` for the removed samples."""
        return self.samples[self._sample_codes > 0]

    @cached_property
    def sex(self) -> "pd.DataFrame":
        """The recorded and the inferred sex of each sample."""
        sex, is_checked = self._sex, self._is_checked
        table = self._build_check_table(
            sex=sex.recorded_sex[is_checked],
            inferred_sex=sex.inferred_sex[is_checked],
            x_heterozygosity=sex.heterozygosity[is_checked],
        )
        return table if table["x_heterozygosity"].notna().any() else table[:0]

    @cached_property
    def heterozygosity(self) -> "pd.DataFrame":
        """The autosomal heterozygosity of each sample, and its excess."""
        if (result := self._checks.heterozygosity) is None:
            return self._build_check_table(heterozygosity=np.nan, excess=np.nan, limit=np.nan)[:0]
        return self._build_check_table(
            heterozygosity=result.rate, excess=result.excess, limit=result.limit
        )

    @cached_property
    def duplicates(self) -> "pd.DataFrame":
        """The pairs of duplicates, and what became of each sample."""
        duplicates, study = self._checks.duplicates, self._checks.structure.study
        pairs = duplicates.pairs if duplicates else KinshipPairs.create_empty()
        samples = self.samples[self._is_checked]
        columns = {
            f"{name}{side + 1}": samples[name].array.take(pairs.counts[:, side])
            for side in (0, 1)
            for name in ("status", "reason")
        }
        return pairs.to_frame(study, study).assign(**columns)

    @cached_property
    def ancestry_outliers(self) -> "pd.DataFrame":
        """The samples that are far from the others in ancestry."""
        return list_ancestry_outliers(self.structure)

    @cached_property
    def summary(self) -> "pd.DataFrame":
        """The number of samples or SNPs that each filter removed."""
        import pandas as pd

        return pd.DataFrame(self._count_removals(), columns=["kind", "reason", "removed"])

    @cached_property
    def relatives(self) -> "pd.DataFrame":
        """The remaining first-degree relatives, with the columns of `kinship`."""
        return self.structure.list_relatives()

    @cached_property
    def components(self) -> "pd.DataFrame":
        """The principal components that reflect ancestry. A homogeneous study has none."""
        return self.structure.ancestry

    @property
    def _is_checked(self) -> BoolArray:
        return np.asarray(self._sample_codes != SAMPLE_CODES["call rate"])

    def _build_check_table(self, **columns: Any) -> "pd.DataFrame":
        samples = self.samples[self._is_checked]
        table: pd.DataFrame = samples[["fid", "iid"]]
        return table.assign(**columns, reason=samples["reason"])

    def _build_snp_table(self, indices: IntArray) -> "pd.DataFrame":
        subset, threads = self._screened_study.subset(snps=indices), self.structure.threads
        call_rate, maf, ln_p_hwe, ln_p_missing = filters.compute_statistics(subset, threads).T
        if self._dosage_maf is not None:
            maf = self._dosage_maf[indices]
        elif subset.has_dosages:
            maf = GenotypeCounts.from_dosages(subset, threads).maf
        return subset.snps.set_axis(indices).assign(
            call_rate=call_rate,
            maf=maf,
            **{"info": subset.packed.get_qualities()} if subset.packed.is_imputed else {},
            p_hwe=np.exp(ln_p_hwe),
            p_missingness=np.exp(ln_p_missing),
            log10_p_hwe=ln_p_hwe / np.log(10),
            log10_p_missingness=ln_p_missing / np.log(10),
            reason=_decode_reasons(self.snp_codes[indices], SNP_CODES),
        )

    def _count_removals(self) -> list[tuple[str, str, int]]:
        kinds = (
            ("samples", self._sample_codes, SAMPLE_CODES),
            ("SNPs", self.snp_codes, SNP_CODES),
        )
        return [
            (kind, reason, int(np.count_nonzero(codes == code)))
            for kind, codes, reasons in kinds
            for reason, code in reasons.items()
        ]

    def __repr__(self) -> str:
        output_study, input_study, counts = self.study, self.original, self._count_removals()
        header = (
            f"Kept {output_study.n_samples:,} of {input_study.n_samples:,} samples "
            f"and {output_study.n_snps:,} of {input_study.n_snps:,} SNPs."
        )
        lines = (f"  {kind} removed for {reason}: {n:,}" for kind, reason, n in counts if n)
        return "\n".join([header, *lines])


def _decode_reasons(codes: ByteArray, reasons: dict[str, int]) -> "pd.Categorical[str]":
    import pandas as pd

    return pd.Categorical.from_codes(codes.astype(np.int8) - 1, pd.Index(list(reasons)))
