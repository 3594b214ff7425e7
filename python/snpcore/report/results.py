"""The results that the report and the results directory are made from."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from snpcore.association.lead_snps import LeadSnps
from snpcore.association.probsnp import ProbSnpResult
from snpcore.prediction.model import Model
from snpcore.quality.result import QcResult
from snpcore.regression.null_model import NullModel
from snpcore.report.record import RunRecord
from snpcore.validation.cross_validation import Validation
from snpcore.validation.reproduction import Reproduction

#: Description of each file. report.html is written last, so its presence implies the others'.
RESULT_FILES = {
    "model.json": "The model, for snpcore predict.",
    "validation.tsv": "Each sample's held-out prediction.",
    "scan.tsv": "Each SNP's tests, odds ratio and counts.",
    "loci.tsv": "The lead SNP of each of the strongest loci.",
    "probsnp.selected.tsv": "The SNPs that ProbSNP selected, with their LD blocks and stability.",
    "probsnp.models.tsv": "ProbSNP's one- and two-locus models.",
    "qc.samples.tsv": "Each sample's call rate, and why it was removed, if it was.",
    "qc.sex.tsv": "Each sample's recorded sex, and the sex that its X shows.",
    "qc.heterozygosity.tsv": "Each sample's heterozygosity, and its excess for that ancestry.",
    "qc.duplicates.tsv": "The pairs of duplicates, and which copies were removed.",
    "qc.ancestry_outliers.tsv": "The samples that are far from the others in ancestry.",
    "qc.removed_snps.tsv": "The SNPs that were removed, and why.",
    "relatives.tsv": "First-degree relatives, by genotypes or by pedigree.",
    "components.tsv": "The principal components that the analysis was adjusted for.",
    "run.json": "The verdict, its figures, versions, options and seed.",
    "report.html": "This page.",
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class StepResults:
    """The result of each step of `run`. `Analysis` documents the attributes."""

    qc: QcResult
    null_model: NullModel
    relatives: pd.DataFrame
    components: pd.DataFrame
    scan: pd.DataFrame
    unadjusted_lambda: float
    lead_snps: LeadSnps
    probsnp: ProbSnpResult
    model: Model
    validation: Validation
    reproduction: Reproduction | None
    record: RunRecord
    input_paths: tuple[Path, ...]

    @property
    def loci(self) -> pd.DataFrame:
        """Lead SNP of each of the strongest loci, with `p_corrected` and `significant`."""
        return self.lead_snps.table
