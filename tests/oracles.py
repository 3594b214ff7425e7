"""Reference implementations of Snp2Bin, MMPC and OptNBC, written from their definitions."""

from itertools import combinations, product

import numpy as np
from hypothesis import strategies as st
from scipy import stats

#: Sample counts at and next to byte, word and block boundaries, and arbitrary ones.
BOUNDARY_SIZES = st.sampled_from(
    [edge + step for edge in (4, 32, 64, 256, 512, 1024) for step in (-1, 0, 1)]
) | st.integers(2, 1300)
SEEDS = st.integers(0, 2**32 - 1)


def draw_calls_and_status(seed, n_samples, n_snps):
    """Draw SNPs of any frequency, half with missing calls, and a status with both classes."""
    rng = np.random.default_rng(seed)
    calls = rng.binomial(2, rng.uniform(-0.05, 1.05, n_snps).clip(0, 1), (n_samples, n_snps))
    calls[rng.random(calls.shape) < rng.uniform(-0.3, 0.3, n_snps)] = -1
    status = rng.choice([-1, 0, 1], n_samples, p=[0.1, 0.5, 0.4])
    status[:2] = 0, 1
    return calls.astype(np.int8), status


def compute_pearson_chi2(table):
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / max(table.sum(), 1)
    return ((table - expected) ** 2 / expected).sum() if expected.all() else 0.0


def build_contingency_table(indicator, status):
    return np.array([[np.sum((indicator == x) & (status == y)) for y in (0, 1)] for x in (0, 1)])


def compute_max_chi2(calls, status, missing_mode):
    states = [0, 1, 2, -1] if missing_mode == "state" else [0, 1, 2]
    state_sets = [state_set for size in (1, 2) for state_set in combinations(states, size)]
    is_included = np.isin(calls, states)
    return max(
        compute_pearson_chi2(
            build_contingency_table(np.isin(calls, state_set)[is_included], status[is_included])
        )
        for state_set in state_sets
    )


def run_conditional_test(codes, status, tested_snp, conditioning_snps, test="g2"):
    """Return the statistic, its df, the sample count and whether the test is skipped."""
    statistic, df, sample_count = 0.0, 0, 0
    for cell in product((0, 1), repeat=len(conditioning_snps)):
        is_in_cell = (codes[:, list(conditioning_snps)] == cell).all(axis=1)
        table = build_contingency_table(codes[is_in_cell, tested_snp], status[is_in_cell])
        sample_count += table.sum()
        if table.sum(axis=0).all() and table.sum(axis=1).all():
            expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
            g2 = 2 * np.sum(table * np.log(np.maximum(table, 1) / expected))
            statistic += g2 if test == "g2" else compute_pearson_chi2(table)
            df += 1
    min_sample_count = 5 * 2 ** (len(conditioning_snps) + 2)
    is_skipped = len(conditioning_snps) > 0 and sample_count < min_sample_count
    return statistic, df, sample_count, is_skipped


def run_mmpc(codes, status, alpha, max_k, test):
    p_value_cache = {}

    def compute_p_value(tested_snp, conditioning_set):
        if (tested_snp, conditioning_set) not in p_value_cache:
            statistic, df, _, is_skipped = run_conditional_test(
                codes, status, tested_snp, conditioning_set, test
            )
            p_value_cache[tested_snp, conditioning_set] = (
                0 if is_skipped else stats.chi2.sf(statistic, df) if df else 1
            )
        return p_value_cache[tested_snp, conditioning_set]

    def compute_max_p_value(tested_snp, conditioning_snps):
        subsets = (
            subset for size in range(max_k + 1) for subset in combinations(conditioning_snps, size)
        )
        return max(compute_p_value(tested_snp, conditioning_set) for conditioning_set in subsets)

    selected_snps, remaining_snps = [], range(codes.shape[1])
    while remaining_snps := [
        snp
        for snp in remaining_snps
        if snp not in selected_snps and compute_max_p_value(snp, selected_snps) <= alpha
    ]:
        selected_snps.append(
            min(remaining_snps, key=lambda snp: compute_max_p_value(snp, selected_snps))
        )
    for snp in list(selected_snps):
        other_snps = [other_snp for other_snp in selected_snps if other_snp != snp]
        if compute_max_p_value(snp, other_snps) > alpha:
            selected_snps.remove(snp)
    return selected_snps


def predict_naive_bayes(codes, status, query):
    """Return the log-odds of `query` with add-one smoothing. A missing value contributes 0."""
    log_odds = np.full(len(query), np.log((np.sum(status == 1) + 1) / (np.sum(status == 0) + 1)))
    for values, query_values in zip(codes.T, query.T, strict=True):
        table = build_contingency_table(values, status) + 1
        frequencies = table / table.sum(axis=0)
        log_odds += np.append(np.log(frequencies[:, 1] / frequencies[:, 0]), 0)[query_values]
    return log_odds


def compute_loo_accuracy(codes, status):
    def is_correct(sample):
        is_training = np.arange(len(status)) != sample
        log_odds = predict_naive_bayes(codes[is_training], status[is_training], codes[[sample]])[0]
        return log_odds * (2 * status[sample] - 1) > 1e-9

    return np.mean([is_correct(sample) for sample in range(len(status))])


def run_opt_nbc(codes, status, rank, stop_accuracy, backward_accuracy, folds=None):
    """Run both phases, refitting per candidate. With `folds`, the score is cross-validated."""

    def compute_score(features):
        columns = codes[:, features]
        log_odds = predict_naive_bayes(columns, status, columns)
        for fold in () if folds is None else np.unique(folds):
            is_held_out = folds == fold
            log_odds[is_held_out] = predict_naive_bayes(
                columns[~is_held_out], status[~is_held_out], columns[is_held_out]
            )
        return -np.logaddexp(0, log_odds * (1 - 2 * status)).sum()

    selected_snps, remaining_snps = [], list(range(codes.shape[1]))
    while remaining_snps and (
        stop_accuracy is None
        or compute_loo_accuracy(codes[:, selected_snps], status) < stop_accuracy
    ):
        ranked_snps = sorted(remaining_snps, key=lambda snp: -compute_score([*selected_snps, snp]))
        candidate = ranked_snps[: rank + 1][-1]
        if compute_score([*selected_snps, candidate]) <= compute_score(selected_snps) + 1e-6:
            break
        selected_snps.append(candidate)
        remaining_snps.remove(candidate)
    while (
        len(selected_snps) > 1
        and compute_loo_accuracy(codes[:, selected_snps], status) > backward_accuracy
    ):
        subsets = (
            [snp for snp in selected_snps if snp != removed_snp]
            for removed_snp in sorted(selected_snps)
        )
        reduced_snps = max(subsets, key=compute_score)
        if compute_score(reduced_snps) < compute_score(selected_snps) - 1e-6:
            break
        selected_snps = reduced_snps
    return selected_snps
