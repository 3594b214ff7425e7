"""Benchmark the Bayesian learner against bigsnpr's penalised regression."""

from collections.abc import Iterator

import numpy as np

import snpcore
from snpcore.utils.logging import suppress_logging
from timing import LASSO_LABEL, N_SNPS, THREADS, Benchmark, SpeedRow, time_call


def compare_speed(bench: Benchmark) -> Iterator[SpeedRow]:
    def fit_bayes(status: np.ndarray) -> snpcore.Model:
        with suppress_logging():
            study = snpcore.read(bench.study).with_status(status)
            return snpcore.fit(study, "bayes", threads=THREADS)

    study = snpcore.read(bench.study)
    seconds, model = time_call(lambda: fit_bayes(study.status))
    assert model.experts[0].variances.sum() < 0.01, "expected no signal"
    yield SpeedRow('`fit(method="bayes")`', seconds, LASSO_LABEL, bench.lasso_seconds, 10)

    # Causal SNPs lengthen the MCMC chains. The peer's time is still that on the null study.
    rng = np.random.default_rng(0)
    candidates = study.subset(snps=np.sort(rng.choice(N_SNPS, 200, replace=False)))
    calls = candidates.to_numpy()
    causal_indices = np.flatnonzero(np.abs(calls.mean(axis=0) - 1) < 0.4)[:10]
    liability = 0.35 * calls[:, causal_indices].clip(0).sum(axis=1) + rng.normal(size=len(calls))
    seconds, model = time_call(lambda: fit_bayes(liability > np.median(liability)))
    inclusion_sum = model.snps["inclusion"].sum()
    assert candidates.snps["id"].iloc[causal_indices].isin(model.snps["id"]).all()
    assert 9 < inclusion_sum < 30
    yield SpeedRow(
        '`fit(method="bayes")`, ten loci planted', seconds, LASSO_LABEL, bench.lasso_seconds, 10
    )
