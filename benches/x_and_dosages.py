"""Measure the calibration and power of the tests of X and of dosages, over many traits.

Usage: PYTHONPATH=tests python benches/x_and_dosages.py DIRECTORY
"""

import logging
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import snpcore
from imputed_studies import make_imputed_study
from planted_faults import create_sexed_study, make_haploid
from structured_studies import Design, write_genotypes

N_SAMPLES, N_TRAITS, N_RUNS = 2000, 100, 20


def measure_x(directory: Path, rng: np.random.Generator) -> None:
    """Four in five males and one in five females are cases. The last three chromosomes are X."""
    write_genotypes(directory / "x", Design((N_SAMPLES,), 11_000), 1)
    source, sex = snpcore.read(directory / "x"), 1 + np.arange(N_SAMPLES) % 2
    calls, snps = (
        source.to_numpy(),
        source.snps.replace({"chrom": dict.fromkeys(["20", "21", "22"], "X")}),
    )
    is_x = (snps["chrom"] == "X").to_numpy()
    calls[np.ix_(sex == 1, is_x)] = make_haploid(rng, calls[np.ix_(sex == 1, is_x)])
    study = create_sexed_study(calls, snps.assign(pos=10_000 * (1 + snps.index)), sex)
    causal_snps = np.flatnonzero(is_x & (np.abs(calls.mean(axis=0) - 1) < 0.6))

    def draw_study(effect: float = 0, snp: int = 0) -> snpcore.Study:
        log_odds = 2.8 * (1.5 - sex) + effect * (calls[:, snp] - calls[:, snp].mean())
        return study.with_status(rng.random(N_SAMPLES) < expit(log_odds))

    tables = [snpcore.scan(draw_study())[is_x] for _ in range(N_TRAITS)]
    for test in "trend", "genotypic":
        rate = np.mean([table[f"p_{test}"] < 1e-3 for table in tables])
        print(f"X, {test}: p < 0.001 at {rate * 1e3:.2f} times its rate")
    lead_snps = rng.choice(causal_snps, N_TRAITS)
    p_values = [snpcore.scan(draw_study(np.log(1.5), snp))["p_trend"][snp] for snp in lead_snps]
    print(
        f"X, odds ratio 1.5: significant in {np.mean(np.less(p_values, 0.05 / study.n_snps)):.0%}"
    )
    for option in False, True:
        studies = (replace(draw_study(), sex_chromosomes=option) for _ in range(N_RUNS))
        figures = pd.DataFrame(
            snpcore.run(x, folds=3, inner_folds=3).verdict.figures for x in studies
        )
        print(
            f"run, sex_chromosomes={option}: a locus in "
            f"{(figures['significant_loci'] > 0).sum()} and a gain in "
            f"{(figures['gain_low'] > 0).sum()} of {N_RUNS}; mean gain {figures['gain'].mean():.4f}"
        )


def measure_dosages(directory: Path, rng: np.random.Generator) -> None:
    """Status depends only on a covariate."""
    study = snpcore.read(make_imputed_study(directory / "imputed_null", N_SAMPLES, 10_000))
    covariate = rng.normal(size=N_SAMPLES)
    for label, intercept in ("1:1", 0), ("1:20", -3.4):
        statuses = (rng.random(N_SAMPLES) < expit(intercept + covariate) for _ in range(N_TRAITS))
        table = pd.concat(
            snpcore.scan(study.with_status(x), covariates=covariate) for x in statuses
        )
        rates = [
            f"{(table[f'p_{test}'] < 1e-4).mean() * 1e4:.2f}" for test in ("trend", "genotypic")
        ]
        print(f"Dosages, {label}: p < 1e-4 (trend, genotypic) at {rates} times its rate")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    logging.disable(logging.WARNING)
    for measure in measure_x, measure_dosages:
        measure(Path(sys.argv[1]), np.random.default_rng(0))
