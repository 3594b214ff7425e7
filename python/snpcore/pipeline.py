"""The full analysis pipeline. Relatives and ancestry are computed once for all its steps."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from inspect import signature
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from snpcore.association.lead_snps import find_lead_snps
from snpcore.association.probsnp import run_probsnp
from snpcore.association.probsnp_options import ProbSnpOptions
from snpcore.association.scan import scan_snps
from snpcore.data.study import Study
from snpcore.errors import SnpcoreError, format_examples
from snpcore.io.read import read
from snpcore.io.text_files import PathLike, list_table_paths
from snpcore.prediction.fold_qc import apply_status_blind_filters, learn_filtered_model
from snpcore.prediction.learners import DEFAULT_METHOD, create_learner
from snpcore.prediction.learners.published import Published
from snpcore.quality.filters import DEFAULT_HWE, DEFAULT_MISSINGNESS, QcThresholds
from snpcore.quality.qc import (
    DEFAULT_INFO,
    DEFAULT_MAF,
    DEFAULT_SAMPLE_CALL_RATE,
    DEFAULT_SNP_CALL_RATE,
    qc,
)
from snpcore.regression.null_model import (
    DEFAULT_STRUCTURE,
    RELATIVES,
    NullModel,
    check_structure_options,
)
from snpcore.report import directory
from snpcore.report.record import RunRecord
from snpcore.report.results import StepResults
from snpcore.report.verdict import Verdict, summarize_findings
from snpcore.utils.arrays import TableLike
from snpcore.utils.logging import log, suppress_logging
from snpcore.utils.runner import limit_blas_threads
from snpcore.validation.cross_validation import ValidationConfig, cross_validate
from snpcore.validation.reproduction import run_protocol

if TYPE_CHECKING:
    from concurrent.futures import Executor


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Analysis(StepResults):
    """Results of each step of `run`.

    Attributes
    ----------
    qc : QcResult
        Quality control filters, and the samples and SNPs that they removed.
    null_model : NullModel
        The analyzed samples, with the covariates, strata and groups that every step used.
    relatives : DataFrame
        First-degree relatives, with the columns of `kinship`.
    components : DataFrame
        Principal components that the steps were adjusted for.
    scan : DataFrame
        Adjusted GWAS results, with the columns of `scan`. `attrs["lambda"]` is the genomic
        inflation factor.
    unadjusted_lambda : float
        Genomic inflation factor without adjustment.
    lead_snps : LeadSnps
        The table of `loci`, with the number of tests.
    probsnp : ProbSnpResult
        SNPs and disease models that ProbSNP selected.
    model : Model
        Risk model trained on all analysed samples.
    validation : Validation
        Nested cross-validation of the learner.
    reproduction : Reproduction or None
        The published protocol compared with nested validation, or None unless `reproduce=True`.
    record : RunRecord
        Start time, versions, options, duration of each step, and warnings.
    input_paths : tuple of Path
        Files that the analysis read, which `save` never replaces.

    Examples
    --------
    >>> import snpcore
    >>> study = snpcore.simulate(100, 100, 50, causal=2, heritability=0.8)
    >>> analysis = snpcore.run(study, folds=2)
    >>> analysis.scan.shape[0], analysis.model.n_training
    (50, 200)
    """

    @cached_property
    def verdict(self) -> Verdict:
        """Summary of the findings: `signal`, `headline`, `findings`, `cautions` and `figures`."""
        return summarize_findings(self)

    def save(self, out: PathLike, *, overwrite: bool = False) -> None:
        """Write the HTML report, the model, the tables and the run record to a directory.

        No file is replaced until all new files are complete.

        Parameters
        ----------
        out : path
            Output directory. It is created if it does not exist.
        overwrite : bool
            Replace earlier results in the output directory.

        Examples
        --------
        >>> import snpcore
        >>> study = snpcore.simulate(100, 100, 50, causal=2, heritability=0.8)
        >>> snpcore.run(study, folds=2).save("saved_results")
        >>> snpcore.load_model("saved_results/model.json").n_training
        200
        """
        directory.write_results(self, self.verdict, out, overwrite)

    def __repr__(self) -> str:
        return repr(self.verdict)

    def _repr_html_(self) -> str:
        return self.verdict._repr_html_()


@limit_blas_threads()
def run(
    data: Study | PathLike | Iterable[PathLike] | pd.DataFrame,
    out: PathLike | None = None,
    *,
    overwrite: bool = False,
    method: str = DEFAULT_METHOD,
    folds: int = ValidationConfig.folds,
    repeats: int = ValidationConfig.repeats,
    permutations: int = ValidationConfig.permutations,
    reproduce: bool = False,
    covariates: TableLike = None,
    strata: TableLike = None,
    components: int | None = None,
    structure: str = DEFAULT_STRUCTURE,
    groups: TableLike = RELATIVES,
    sample_call_rate: float | None = DEFAULT_SAMPLE_CALL_RATE,
    check_sex: bool = True,
    check_heterozygosity: bool = True,
    check_duplicates: bool = True,
    snp_call_rate: float | None = DEFAULT_SNP_CALL_RATE,
    maf: float | None = DEFAULT_MAF,
    hwe: float | None = DEFAULT_HWE,
    missingness: float | None = DEFAULT_MISSINGNESS,
    info: float | None = DEFAULT_INFO,
    seed: int = 0,
    threads: int | None = None,
    executor: "Executor | None" = None,
    **options: object,
) -> Analysis:
    """Run the full analysis of a case-control study, and optionally write an HTML report.

    The steps are quality control, detection of relatives and population structure, an adjusted
    genome-wide association study (GWAS), ProbSNP, a polygenic risk model, and its nested
    cross-validation. Filters that use status are applied again within each training fold. None
    disables a filter, as does a minimum of 0.

    Parameters
    ----------
    data : Study, path, iterable of paths or DataFrame
        A study, or genotypes in any format that `read` accepts.
    out : path, optional
        Directory for the report, the model and the tables.

        None writes no files.
    overwrite : bool
        Replace earlier results in the output directory.
    method : {"nbc", "published", "bayes"}
        Learner: "nbc" is naive Bayes, stopped and calibrated on held-out samples; "published" is
        Liu et al.'s pipeline; "bayes" is Bayesian probit regression on all SNPs.
    folds : int
        Number of cross-validation folds.
    repeats : int
        Number of repeats of cross-validation, each with a new fold assignment.
    permutations : int
        Number of cross-validations on permuted status, which give a p-value for the AUC.
    reproduce : bool
        Add the published protocol of Liu et al. to the report.
    covariates : path, DataFrame or array_like, optional
        Table of covariates by sample to adjust for, such as age and sex.
    strata : path, DataFrame or array_like, optional
        One-column table of each sample's stratum. Cases are compared with controls within strata.
    components : int, optional
        Number of principal components of ancestry to adjust for. Default: those that show
        ancestry, or 0 if `structure` is "none".
    structure : {"auto", "none"}
        "auto" looks for ancestry and relatedness, and adjusts for them with a mixed model. "none"
        adjusts only for `covariates`, `strata` and `components`.
    groups : "relatives", path, DataFrame, array_like or None
        One-column table of samples that must share a fold. "relatives" groups duplicates and
        first-degree relatives.

        None groups no samples.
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
    seed : int
        Seed of the random number generator.
    threads : int, optional
        Number of threads. Results do not depend on it. Default: all available.
    executor : concurrent.futures.Executor, optional
        Executor that runs the tasks, such as a Dask client's. Default: this process.
    **options
        Options of `read`, such as `pheno`, and of the learner, as for `fit`.

    Returns
    -------
    Analysis
        The result of each step, and the verdict.

    Examples
    --------
    >>> import snpcore
    >>> study = snpcore.simulate(100, 100, 50, causal=2, heritability=0.8)
    >>> analysis = snpcore.run(study, folds=2)
    >>> analysis.verdict.signal
    'prediction'
    >>> list(analysis.verdict.findings)
    ['Prediction', 'Loci', 'Ancestry']
    """
    record = RunRecord.from_arguments(locals())
    qc_options = {key: value for key, value in locals().items() if key in signature(qc).parameters}
    read_options = {key: options.pop(key) for key in signature(read).parameters if key in options}
    config = ValidationConfig(folds, repeats, permutations, seed)
    base_learner = create_learner(method, options).learn
    check_structure_options(structure, components)
    if out is not None:
        directory.check_directory(out, (), overwrite)

    with record.track_step("Reading"):
        study = _load_study(data, read_options, threads)
    input_paths = (*study.input_paths, *list_table_paths(covariates, strata, groups))
    if out is not None:
        directory.check_directory(out, input_paths, overwrite)
    with record.track_step("Quality control"):
        qc_result = qc(study, **qc_options)
    with record.track_step("Relatives and ancestry"):
        study = apply_status_blind_filters(qc_result)
        null_model = NullModel.from_study(
            study, covariates, strata, groups, folds, threads, for_scan=True
        )
        relatives = null_model.structure.list_relatives()
        null_model = null_model.with_structure(structure, components)
    with record.track_step("Scan"):
        qc_model = _select_passing_snps(null_model, qc_result.study)
        scan = scan_snps(qc_model, threads=threads)
        gwas = scan.to_frame()
        unadjusted_lambda = gwas.attrs["lambda"]
        if qc_model.is_adjusted:
            unadjusted_lambda = scan_snps(qc_model.remove_adjustment(), threads=threads).inflation
        lead_snps = find_lead_snps(qc_model.study, gwas, threads)
    with record.track_step("ProbSNP"):
        probsnp_result = run_probsnp(qc_model, ProbSnpOptions(seed=seed), threads, scan)
    with record.track_step("Fitting"):
        null_model = null_model.select_training_snps()
        model = base_learner(
            _select_passing_snps(null_model, qc_result.study), seed=seed, threads=threads
        )
    with record.track_step("Validation"):
        learner = partial(
            learn_filtered_model, base_learner, QcThresholds(hwe=hwe, missingness=missingness)
        )
        validation = cross_validate(null_model, learner, config, method, threads, executor)
    reproduction = None
    if reproduce:
        with record.track_step("The published protocol"), suppress_logging():
            crude_model, config = null_model.remove_adjustment(), ValidationConfig(folds, seed=seed)
            reproduction = run_protocol(crude_model, Published(), config, threads, executor)

    analysis = Analysis(
        qc=qc_result,
        null_model=null_model,
        relatives=relatives,
        components=null_model.list_components(),
        scan=gwas,
        unadjusted_lambda=unadjusted_lambda,
        lead_snps=lead_snps,
        probsnp=probsnp_result,
        model=model,
        validation=validation,
        reproduction=reproduction,
        record=record,
        input_paths=input_paths,
    )
    if out is not None:
        analysis.save(out, overwrite=overwrite)
    return analysis


def _select_passing_snps(null_model: NullModel, passing_study: Study) -> NullModel:
    return null_model.select_snps(np.isin(null_model.study.rows, passing_study.rows))


def _load_study(data: Any, options: dict[str, Any], threads: int | None) -> Study:
    if isinstance(data, Study) and options:
        raise SnpcoreError(f"a Study takes no read options, found {format_examples(options)}")
    study = data if isinstance(data, Study) else read(data, threads=threads, **options)
    log.info("%s", study)
    with suppress_logging():
        study.subset_for_analysis()
    return study
