"""Measure the claims of docs/validation.md on simulated and public studies.

Usage: python benches/claims.py [NAME ...]
Each NAME selects the function `measure_NAME`. The mouse and exercise studies are in ../shared/data.
"""

import logging
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import snpcore
from snpcore import Study
from snpcore.validation.metrics import Auc, compute_auc_interval

SEEDS = range(1001, 1006)
DATA_DIRECTORY = (
    Path(os.environ.get("SNPCORE_SHARED", Path(__file__).parents[2] / "shared")) / "data"
)
MetricRows = Iterator[dict[str, float]]


def split_study(study: Study, n_training: int) -> tuple[Study, Study]:
    is_training = np.arange(study.n_samples) < n_training
    return study.subset(is_training), study.subset(~is_training)


def measure_paper_on_noise() -> MetricRows:
    for seed in SEEDS:
        null_study = snpcore.simulate(946, 1052, 656_891, ld=0, seed=seed)
        reproduction = snpcore.reproduce(null_study, repeats=1, ablations=False, seed=seed)
        yield {
            "candidates": reproduction.n_candidates,
            "features": reproduction.n_features,
            "apparent_accuracy": reproduction.apparent_accuracy,
            "nested_accuracy": reproduction.nested.accuracy,
            "nested_auc": reproduction.nested.auc,
        }


def measure_default_on_noise() -> MetricRows:
    """Fit null studies. In `faulty`, 200 SNPs have 20% missing calls in cases only."""
    for seed in SEEDS:
        clean_study = snpcore.simulate(2000, 2000, 50_000, ld=0, seed=seed)
        calls, rng = clean_study.to_numpy(), np.random.default_rng(seed)
        calls[:, :200][(rng.random((4000, 200)) < 0.2) & (clean_study.status[:, None] == 1)] = -1
        row = {}
        for name, study in (
            ("clean", clean_study),
            ("faulty", Study.from_arrays(calls, clean_study.status)),
        ):
            training, test = split_study(study, 2000)
            evaluation = snpcore.evaluate(snpcore.fit(training, seed=seed), test)
            row[f"{name}_excess_log_loss"] = evaluation.log_loss - evaluation.base_rate_log_loss
            row[f"{name}_nested_auc"] = snpcore.validate(training, seed=seed).auc
        yield row | {"faulty_published_auc": snpcore.validate(training, "published", 3).auc}


def measure_signal() -> MetricRows:
    for seed in range(1001, 1011):
        training, test = split_study(
            snpcore.simulate(3000, 3000, 50_000, causal=15, seed=seed), 2000
        )
        default_result, published_result = (
            snpcore.evaluate(snpcore.fit(training, method), test) for method in ("nbc", "published")
        )
        yield {
            "auc": default_result.auc,
            "published_auc": published_result.auc,
            "excess_log_loss": default_result.log_loss - default_result.base_rate_log_loss,
            "published_log_loss": published_result.log_loss,
            "slope": default_result.calibration_slope,
        }


def measure_null_coverage() -> MetricRows:
    for seed in range(1001, 1101):
        null_study, row = snpcore.simulate(100, 100, 1000, seed=seed), {}
        for method in "nbc", "published":
            validation = snpcore.validate(null_study, method, baseline=False)
            row[method] = validation.auc_interval[0] <= 0.5 <= validation.auc_interval[1]
            auc = Auc.from_scores(
                null_study.status,
                *(validation.predictions[column].to_numpy() for column in ("log_odds", "fold")),
            )
            low, high = compute_auc_interval([auc], null_study.status, None, se_multiplier=1)
            row[f"{method}_not_widened"] = low <= 0.5 <= high
        yield row


def measure_signal_coverage() -> MetricRows:
    """Measure coverage of the AUC, on 5,000 test samples, of a model fitted on 90% of training."""
    for seed in range(1001, 1101):
        study = snpcore.simulate(2750, 2750, 1000, causal=8, heritability=0.3, seed=seed)
        (training, test), row = split_study(study, 500), {}
        for method in "nbc", "published":
            low, high = snpcore.validate(training, method, baseline=False).auc_interval
            model = snpcore.fit(split_study(training, 450)[0], method)
            true_auc = snpcore.evaluate(model, test).auc
            row[method] = low <= true_auc <= high
        yield row


def measure_duplicates() -> MetricRows:
    for seed in SEEDS:
        null_study = snpcore.simulate(500, 500, 20_000, seed=seed)
        sample_indices = np.r_[0:1000, 0:200]
        calls, status = null_study.to_numpy()[sample_indices], null_study.status[sample_indices]
        study = Study.from_arrays(calls, status, snps=null_study.snps)
        yield {
            "auc": snpcore.validate(study, seed=seed).auc,
            "auc_ignoring_them": snpcore.validate(study, groups=None, seed=seed).auc,
        }


def measure_ancestry() -> MetricRows:
    """Validate on two populations with Fst 0.05 and case fractions of 30% and 70%."""
    for seed in SEEDS:
        rng, population = np.random.default_rng(seed), np.arange(2000) % 2
        frequencies = rng.uniform(0.1, 0.9, 20_000)
        calls = rng.binomial(
            2, rng.beta(19 * frequencies, 19 * (1 - frequencies), (2, 20_000))[population]
        )
        validation = snpcore.validate(
            Study.from_arrays(calls, rng.random(2000) < 0.3 + 0.4 * population), structure="none"
        )
        yield {
            "auc": validation.auc,
            "baseline_auc": validation.baseline_auc,
            "gain": validation.gain,
        }


def measure_mice() -> MetricRows:
    pheno = DATA_DIRECTORY / "mouse_hs1940.pheno.tsv"
    study = snpcore.read(DATA_DIRECTORY / "mouse_hs1940", pheno=pheno, column="cd8", case="high")
    yield {
        "random_folds": snpcore.validate(study, groups=None, structure="none").auc,
        "family_folds": snpcore.validate(study, structure="none").auc,
        "default": snpcore.validate(study).auc,
    }


def measure_inflation() -> MetricRows:
    study = snpcore.read(DATA_DIRECTORY / "exercise")
    adjustments = {
        "plain": {},
        "strata": {"strata": DATA_DIRECTORY / "exercise.strata.tsv"},
        "pcs": {"components": 2},
    }
    yield {
        name: snpcore.scan(study, structure="none", **options).attrs["lambda"]
        for name, options in adjustments.items()
    } | {"default": snpcore.scan(study).attrs["lambda"]}


CLAIMS = [
    measure_paper_on_noise,
    measure_default_on_noise,
    measure_signal,
    measure_null_coverage,
    measure_signal_coverage,
    measure_duplicates,
    measure_ancestry,
    measure_mice,
    measure_inflation,
]

if __name__ == "__main__":
    logging.disable(logging.WARNING)
    claims_by_name = {claim.__name__.removeprefix("measure_"): claim for claim in CLAIMS}
    for name in sys.argv[1:] or claims_by_name:
        table = pd.DataFrame(claims_by_name[name]()).astype(float)
        print(
            f"\n{name}, {len(table)} runs\n{table.agg(['mean', 'min', 'max']).T.round(4)}",
            flush=True,
        )
