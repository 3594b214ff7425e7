"""Benchmark the scan of BGEN dosages with 12 covariates against PLINK 2."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

import snpcore
from imputed_studies import make_imputed_study
from timing import SHAPES, THREADS, Benchmark, SpeedRow, run_process, time_call


def compare_speed(bench: Benchmark) -> Iterator[SpeedRow]:
    for n_samples, n_snps in SHAPES:
        yield compare_scan(bench, n_samples, n_snps)


def compare_scan(bench: Benchmark, n_samples: int, n_snps: int) -> SpeedRow:
    prefix = bench.directory / f"imputed{n_samples}x{n_snps}"
    path = make_imputed_study(prefix, n_samples, n_snps)
    covariates, output = prefix.with_suffix(".covariates.tsv"), bench.directory / "glm"
    # With 100 samples, 12 covariates are more than snpcore accepts.
    columns = pd.read_table(covariates, nrows=0).columns[2 : 2 + min(12, n_samples // 20)]
    command = "plink2", "--bgen", path, "ref-last", "--sample", prefix.with_suffix(".sample")
    options = (
        "--glm",
        "cc-residualize",
        "hide-covar",
        "omit-ref",
        "--threads",
        THREADS,
        "--out",
        output,
    )
    covariate_options = "--covar", covariates, "--covar-name", *columns
    peer_seconds, _ = time_call(lambda: run_process(*command, *options, *covariate_options))
    source = f"{covariates}:{','.join(columns)}"
    seconds, table = time_call(
        lambda: snpcore.scan(
            snpcore.read(path, threads=THREADS), covariates=source, threads=THREADS
        )
    )
    expected = pd.read_table(f"{output}.status.glm.logistic.hybrid")["Z_STAT"]
    z_scores = np.sign(table["log_odds_ratio"]) * np.sqrt(table["chi2_trend"])
    assert z_scores[table["a1_frequency"] > 0.2].corr(expected) > 0.99
    label = f"`scan`, BGEN, {n_samples:,} x {n_snps:,}, {len(columns)} covariates"
    return SpeedRow(label, seconds, "`plink2 --glm cc-residualize`", peer_seconds, 5)
