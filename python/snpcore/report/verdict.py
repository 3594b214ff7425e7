"""The verdict: whether there is signal beyond ancestry, its size and its uncertainty."""

import textwrap
from bisect import bisect
from dataclasses import dataclass
from html import escape

import numpy as np

from snpcore.quality.reasons import STATUS_CONFLICT
from snpcore.quality.result import QcResult
from snpcore.report.formatting import format_count, format_interval, format_p_value, format_snp
from snpcore.report.results import StepResults
from snpcore.utils.formatting import truncate_text
from snpcore.validation.cross_validation import Validation

#: Maximum corrected p for a locus to set the headline. At 0.05, 1 null study in 20 would pass.
_HEADLINE_P = 0.01
#: Upper bounds of the AUC gains that are reported as weak and as moderate.
_GAIN_CUTOFFS = 0.1, 0.3
#: Cautions are raised above this genomic inflation factor, this AUC of ancestry alone, and this
#: fraction of samples or SNPs removed by QC.
_MAX_LAMBDA = 1.1
_MAX_BASELINE_AUC = 0.55
_MAX_QC_LOSS = 0.1
_MAX_LISTED_LOCI = 3
#: With fewer SNPs, the median chi-square reflects true effects more than inflation.
_MIN_SNPS_FOR_LAMBDA = 1000


@dataclass(frozen=True, repr=False)
class Verdict:
    """Plain-language summary of an `Analysis`.

    Attributes
    ----------
    signal : {"prediction", "association", "none"}
        Strongest finding. "association" means significant loci without reliable prediction.
    headline : str
        One-sentence summary.
    findings : dict
        A paragraph for each of "Prediction", "Loci" and "Ancestry".
    cautions : list of str
        Caveats, and the warnings of the run.
    figures : dict
        The statistics that the text is based on. An unavailable one is None.
    """

    signal: str
    headline: str
    findings: dict[str, str]
    cautions: list[str]
    figures: dict[str, float | None]

    def _list_items(self) -> list[tuple[str, str]]:
        return [*self.findings.items(), *(("Caution", text) for text in self.cautions)]

    def __repr__(self) -> str:
        lines = (
            textwrap.fill(text, 92, initial_indent=f"{topic:<12}", subsequent_indent=" " * 12)
            for topic, text in self._list_items()
        )
        return "\n".join([self.headline, "", *lines])

    def _repr_html_(self) -> str:
        html = (f"<li><b>{topic}.</b> {escape(text)}</li>" for topic, text in self._list_items())
        return f"<p><b>{escape(self.headline)}</b></p><ul>{''.join(html)}</ul>"


def summarize_findings(analysis: StepResults) -> Verdict:
    validation, loci = analysis.validation, analysis.loci
    gain, (gain_low, gain_high) = _get_gain(validation)
    baseline = _describe_baseline(analysis)
    n_loci = int(loci["significant"].sum())
    # Check both intervals: fold models with no SNPs narrow that of the gain, but not of the AUC.
    is_predictive = gain_low > 0 and validation.auc_interval[0] > 0.5
    if is_predictive:
        adverb = ("weakly", "moderately", "strongly")[bisect(_GAIN_CUTOFFS, gain)]
        signal = "prediction"
        headline = f"Signal: the SNPs predict status {adverb}, beyond {baseline}"
    elif loci["p_corrected"].min() <= _HEADLINE_P:
        clause = f"{format_count(n_loci, 'locus is', 'loci are')} associated beyond {baseline}"
        signal, headline = "association", f"{clause}, but prediction is weak at best"
    else:
        signal, headline = "none", f"No signal found beyond {baseline}"
    statistics = {
        "auc": validation.auc,
        "auc_low": validation.auc_interval[0],
        "auc_high": validation.auc_interval[1],
        "baseline_auc": validation.baseline_auc,
        "gain": gain,
        "gain_low": gain_low,
        "gain_high": gain_high,
        "permutation_p": validation.p_value,
        "significant_loci": n_loci,
        "components": _count_ancestry_pcs(analysis),
        "lambda": analysis.scan.attrs["lambda"],
        "unadjusted_lambda": analysis.unadjusted_lambda,
    }
    findings = {
        "Prediction": _describe_prediction(analysis, is_predictive),
        "Loci": _describe_loci(analysis),
        "Ancestry": _describe_ancestry(analysis),
    }
    figures = {name: None if x is None or np.isnan(x) else x for name, x in statistics.items()}
    cautions = _list_cautions(analysis, is_predictive)
    return Verdict(signal, f"{headline}.", findings, cautions, figures)


def has_baseline(analysis: StepResults) -> bool:
    return bool(analysis.null_model.design.shape[1] or _count_ancestry_pcs(analysis))


def _get_gain(validation: Validation) -> tuple[float, tuple[float, float]]:
    assert validation.gain is not None
    assert validation.gain_interval is not None
    return validation.gain, validation.gain_interval


def _count_ancestry_pcs(analysis: StepResults) -> int:
    return analysis.null_model.structure.ancestry.shape[1] - 2


def _describe_baseline(analysis: StepResults) -> str:
    null_model = analysis.null_model
    names = ["covariates"] * bool(null_model.terms)
    names += ["sex"] * null_model.is_sex_adjusted
    names += ["strata"] * (analysis.record.options["strata"] is not None)
    return " and ".join(["ancestry", *names]).replace(" and ", ", ", max(len(names) - 1, 0))


def _describe_prediction(analysis: StepResults, is_predictive: bool) -> str:
    validation = analysis.validation
    gain, gain_interval = _get_gain(validation)
    sentences = [
        f"On held-out samples the AUC is {validation.auc:.3f} (95% interval "
        f"{format_interval(validation.auc_interval)}), where 0.5 is chance and 1 is perfect."
    ]
    if not validation.folds["n_snps"].any():
        sentences.append("No fold's model found SNPs worth using.")
    elif has_baseline(analysis):
        sentences.append(
            f"The SNPs add {gain:z.3f} ({format_interval(gain_interval)}) to the "
            f"{validation.baseline_auc:.3f} of {_describe_baseline(analysis)} alone."
        )
    if validation.p_value is not None:
        n_runs = len(validation.permutation_aucs)
        n_lower = n_runs + 1 - round(validation.p_value * (n_runs + 1))
        ranking = f"{n_lower} of {format_count(n_runs, 'run')}"
        sentences.append(f"It beats {ranking} on shuffled status (p = {validation.p_value:.2g}).")
    if not is_predictive:
        sentences.append("Do not use this model to rank individuals by genetic risk.")
    return " ".join(sentences)


def _describe_loci(analysis: StepResults) -> str:
    loci = analysis.loci
    if not len(loci):
        return "No SNP could be tested."
    top_loci = loci[loci["significant"]].to_dict("records")
    correction = f"after correction for {format_count(analysis.lead_snps.n_tested, 'SNP')}"
    if not top_loci:
        return f"No SNP is significant {correction}. Small effects would need more samples to show."
    lead, *next_loci = top_loci[:_MAX_LISTED_LOCI]
    details = [f"chromosome {lead['chrom']}"] * (lead["chrom"] != "0")
    if np.isfinite(odds_ratio := np.exp(lead["log_odds_ratio"])):
        allele = truncate_text(lead["a1"], 12)
        details.append(f"odds ratio {odds_ratio:.2f} for each {allele} allele")
    details.append(f"corrected p = {format_p_value(lead['log10_p_corrected'])}")
    lead_text = f"{format_snp(lead)} ({', '.join(details)})"
    intro = f"{format_count(len(top_loci), 'locus is', 'loci are')} significant {correction}"
    suffix = f", then {' and '.join(map(format_snp, next_loci))}" if next_loci else ""
    text = f"{intro}. The strongest is {lead_text}{suffix}." if suffix else f"{intro}: {lead_text}."
    if lead["p_corrected"] > _HEADLINE_P:
        return f"{text} That is borderline, and needs another cohort to confirm it."
    if n_borderline := sum(locus["p_corrected"] > _HEADLINE_P for locus in top_loci):
        clause = "is" if n_borderline == 1 else f"{n_borderline} are"
        return f"{text} The weakest {clause} borderline."
    return text


def _describe_ancestry(analysis: StepResults) -> str:
    unadjusted_lambda, inflation = analysis.unadjusted_lambda, analysis.scan.attrs["lambda"]
    n_detected, n_adjusted = _count_ancestry_pcs(analysis), analysis.components.shape[1] - 2
    null_model = analysis.null_model
    clause = format_count(n_detected, "principal component shows", "principal components show")
    text = f"{clause} population structure." if n_detected else "No population structure was found."
    if null_model.finding == "too few SNPs":
        text = "Population structure could not be estimated."
    if n_adjusted:
        text += f" The analysis is adjusted for {format_count(n_adjusted, 'component')}."
    if null_model.has_random_effect:
        prefix = (
            "The samples are related, so the" if null_model.structure.has_relatedness else "The"
        )
        text += f" {prefix} association tests use a mixed model."
    if analysis.lead_snps.n_tested < _MIN_SNPS_FOR_LAMBDA or np.isnan(inflation):
        return f"{text} So few SNPs cannot rule out confounding by ancestry."
    if null_model.is_adjusted:
        text += f" Lambda is {unadjusted_lambda:.2f} before adjustment"
        return f"{text} and {inflation:.2f} after (1 is ideal)."
    return f"{text} Lambda, the inflation of the tests, is {inflation:.2f} (1 is ideal)."


def _list_cautions(analysis: StepResults, is_predictive: bool) -> list[str]:
    result, cautions = analysis.validation, []
    inflation, unadjusted_lambda = analysis.scan.attrs["lambda"], analysis.unadjusted_lambda
    is_lambda_reduced = unadjusted_lambda > _MAX_LAMBDA * max(1, inflation)
    is_confounded = not analysis.null_model.terms and (result.baseline_auc or 0) > _MAX_BASELINE_AUC
    if _count_ancestry_pcs(analysis) and (is_lambda_reduced or is_confounded):
        cautions.append(
            "Cases and controls differ in ancestry, so an analysis that ignores it will find "
            "false associations. The model's score may follow ancestry too: its gain is the "
            "figure to trust."
        )
    if inflation > _MAX_LAMBDA and analysis.lead_snps.n_tested >= _MIN_SNPS_FOR_LAMBDA:
        causes = "many small effects or by genotyping batches"
        if analysis.null_model.finding in (None, "too few SNPs"):
            causes = f"ancestry or relatives, by {causes}"
        cautions.append(f"Lambda is {inflation:.2f}, which can be caused by {causes}.")
    if is_predictive and not len(analysis.model.snps):
        cautions.append(
            "The model trained on all samples kept no SNPs, so the signal is at the edge of what "
            "this learner can find."
        )
    elif is_predictive and result.log_loss > result.base_rate_log_loss:
        cautions.append(
            "The model's probabilities are worse than giving everyone the share of cases. "
            "Use them only to rank."
        )
    return cautions + _list_qc_cautions(analysis.qc) + analysis.record.warnings


def _list_qc_cautions(qc: QcResult) -> list[str]:
    """Return cautions on large QC losses. Good data has many rare and poorly imputed SNPs."""
    failures = qc.summary[~qc.summary["reason"].isin(["allele frequency", "imputation quality"])]
    n_removed = failures.groupby("kind")["removed"].sum()
    input_counts = {"samples": qc.original.n_samples, "SNPs": qc.original.n_snps}
    n_conflicts = (qc.samples["reason"] == STATUS_CONFLICT).sum()
    conflict_text = (
        f"{n_conflicts:,} samples are duplicates that are recorded as both a case and a control, "
        "so all were removed. Check the labels of the other samples too."
    )
    return [conflict_text] * bool(n_conflicts) + [
        f"Quality control removed {n_removed[kind]:,} of {n_input:,} {kind} as faulty. See why "
        "before you trust the rest."
        for kind, n_input in input_counts.items()
        if n_removed[kind] > _MAX_QC_LOSS * n_input
    ]
