"""Benchmark Snp2Bin, `ci_test`, `fit` and `validate` against PLINK, bnlearn and bigsnpr."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import snpcore
from timing import LASSO_LABEL, THREADS, Benchmark, SpeedRow, run_process, time_call


def compare_speed(bench: Benchmark) -> Iterator[SpeedRow]:
    yield compare_snp2bin(bench)
    yield compare_ci_test(bench)

    def fit_model(method: str) -> snpcore.Model:
        return snpcore.fit(snpcore.read(bench.study), method, threads=THREADS)

    peer_seconds = bench.time_plink("plink1.9", bench.study, "--model")
    seconds, model = time_call(lambda: fit_model("published"))
    study = snpcore.read(bench.study)
    assert np.mean(model.predict(study)["call"] == study.status) > 0.99, "expected overfitting"
    yield SpeedRow('`fit(method="published")`', seconds, "`plink1.9 --model`", peer_seconds, 2)

    seconds, model = time_call(lambda: fit_model("nbc"))
    assert model.snps.empty, "expected no signal"
    yield SpeedRow("`fit()`", seconds, LASSO_LABEL, bench.lasso_seconds, 25)

    seconds, result = time_call(
        lambda: snpcore.validate(snpcore.read(bench.study), threads=THREADS)
    )
    assert result.auc_interval[0] < 0.5 < result.auc_interval[1], "expected no signal"
    yield SpeedRow("`validate()`, 10 x 10 folds", seconds, LASSO_LABEL, bench.lasso_seconds, 3)


def compare_snp2bin(bench: Benchmark) -> SpeedRow:
    peer_seconds = bench.time_plink("plink2", bench.study, "--geno-counts")
    seconds, coding = time_call(lambda: snpcore.snp2bin(snpcore.read(bench.study), threads=THREADS))
    counts = coding.study.counts().astype(float)
    columns = ["HOM_REF_CT", "HET_REF_ALT_CTS", "TWO_ALT_GENO_CTS", "MISSING_CT"]
    np.testing.assert_array_equal(
        counts.sum(axis=2), pd.read_table(f"{bench.output_prefix}.gcount")[columns]
    )
    state_counts = counts[:, :3]
    other_counts = state_counts.sum(axis=1, keepdims=True) - state_counts
    determinant = (
        state_counts[..., 0] * other_counts[..., 1] - state_counts[..., 1] * other_counts[..., 0]
    )
    margins = (
        state_counts.sum(axis=2)
        * other_counts.sum(axis=2)
        * (state_counts + other_counts).prod(axis=2)
    )
    chi2 = (state_counts + other_counts).sum(axis=2) * determinant**2 / np.maximum(margins, 1)
    np.testing.assert_allclose(coding.chi2, chi2.max(axis=1), atol=1e-9)
    return SpeedRow("`read` + `snp2bin`", seconds, "`plink2 --geno-counts`", peer_seconds, 2)


def compare_ci_test(bench: Benchmark, n_snps: int = 3000, n_tests: int = 2_000_000) -> SpeedRow:
    """Compare the time per test. bnlearn runs only the first 3,000 tests."""
    coding = snpcore.snp2bin(
        snpcore.read(bench.study).subset(snps=np.arange(n_snps)), missing="state"
    )
    common_snps = np.flatnonzero(np.abs(coding.to_numpy().mean(axis=0) - 0.5) < 0.4)
    index_steps = np.random.default_rng(0).integers(1, len(common_snps) // 3, (n_tests, 3))
    triples = common_snps[index_steps.cumsum(axis=1)]
    seconds, result = time_call(
        lambda: snpcore.ci_test(coding, triples[:, 0], triples[:, 1:], threads=THREADS)
    )
    paths = bench.directory / "coded.txt", bench.directory / "triples.txt"
    np.savetxt(paths[0], np.column_stack([coding.to_numpy(), coding.study.status]), fmt="%d")
    np.savetxt(paths[1], triples[:3000] + 1, fmt="%d")
    script = Path(__file__).parents[1] / "time_ci_test.R"
    peer_seconds, *statistics = map(float, run_process("Rscript", script, *paths).split())
    np.testing.assert_allclose(result["statistic"][:3000], statistics, atol=1e-6)
    return SpeedRow(
        "`ci_test`, two given, each", seconds / n_tests, "bnlearn `ci.test`", peer_seconds, 2000
    )
