"""With 500,000 samples, no counter overflows and no precision is lost."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

import snpcore
from genotype_files import compute_log_odds
from populations import add_missing_calls, create_study, draw_unrelated

SAMPLE_COUNT = 500_000


@pytest.fixture(scope="module")
def large_cohort():
    rng = np.random.default_rng(0)
    copies = draw_unrelated(rng, SAMPLE_COUNT, [0.3, 0.5, 0.001, 0.99, 0.2])
    log_odds = copies[:, :2] @ [0.5, -0.2] - 1
    status = (rng.random(SAMPLE_COUNT) < 1 / (1 + np.exp(-log_odds))).astype(int)
    return add_missing_calls(rng, copies, 0.01), status, log_odds


def test_scan_counts_and_trend_statistic_match_numpy(large_cohort, cpu_level):
    copies, status, _ = large_cohort
    actual = snpcore.scan(create_study(copies, status))
    for snp, calls in enumerate(copies.T):
        x, y = calls[calls >= 0], status[calls >= 0]
        for name, label in ("controls", 0), ("cases", 1):
            counts = [actual[f"{name}_{n}"][snp] for n in range(3)]
            assert counts == np.bincount(x[y == label], minlength=3).tolist()
        chi2 = len(x) * np.corrcoef(x, y)[0, 1] ** 2
        assert actual["chi2_trend"][snp] == pytest.approx(chi2, rel=1e-8)


def test_strong_snp_p_value_matches_exact_tail(large_cohort):
    copies, status, _ = large_cohort
    x, y = copies[copies[:, 0] >= 0, 0], status[copies[:, 0] >= 0]
    # More extreme tables and the lower tail contribute a negligible probability.
    homozygote_counts = np.sum(y[x == 2]) + np.arange(-2000, 2000)[:, None]
    heterozygote_counts = x @ y - 2 * homozygote_counts + np.arange(100)
    zero_copy_counts = y.sum() - heterozygote_counts - homozygote_counts
    genotype_counts = np.broadcast_arrays(zero_copy_counts, heterozygote_counts, homozygote_counts)
    case_counts = np.stack(genotype_counts, axis=-1)
    ln_p = logsumexp(stats.multivariate_hypergeom.logpmf(case_counts, np.bincount(x), y.sum()))
    actual = snpcore.scan(create_study(copies, status))["log10_p_trend"][0]
    assert actual == pytest.approx(ln_p / np.log(10), abs=1e-3)


def test_fit_recovers_log_odds_and_predict_matches_weights(large_cohort):
    copies, status, log_odds = large_cohort
    study = create_study(copies, status)
    model = snpcore.fit(study, groups=None)
    actual = model.predict(study)["log_odds"].to_numpy()
    calls = copies[:, study.snps.set_index("id").index.get_indexer(model.snps["id"])]
    np.testing.assert_allclose(actual, compute_log_odds(model, calls), atol=1e-9)
    # A weight's standard error is about 0.01 at this size.
    assert np.abs(actual - log_odds)[(copies >= 0).all(axis=1)].mean() < 0.02
