"""Measure each learner's false-positive rate and excess log loss on null studies.

Usage: python benches/false_signal.py
"""

import numpy as np
from scipy.special import logit

import snpcore
from snpcore.utils.logging import suppress_logging
from snpcore.validation import metrics

N_TEST_SAMPLES = 2000
#: The numbers of cases, controls and SNPs, and the number of studies for each learner.
STUDY_DESIGNS = [
    ((100, 100, 1000), {"nbc": 100, "bayes": 60}),
    ((50, 450, 5000), {"nbc": 100, "bayes": 40}),
    ((500, 500, 30_000), {"nbc": 60, "bayes": 10}),
]


def measure_false_signal(
    n_cases: int, n_controls: int, n_snps: int, method: str, n_studies: int
) -> tuple[int, float]:
    """Return the number of false signals, and the mean log loss minus the base rate's."""
    n_samples, case_fraction = n_cases + n_controls, n_cases / (n_cases + n_controls)
    panel = snpcore.simulate(n_samples, N_TEST_SAMPLES, n_snps, seed=1000)
    is_training = np.arange(panel.n_samples) < n_samples
    training, test = panel.subset(is_training), panel.subset(~is_training)
    n_false_signals, excess_losses = 0, []
    for seed in range(1000, 1000 + n_studies):
        status = np.random.default_rng(seed).permutation(n_samples) < n_cases
        with suppress_logging():
            model = snpcore.fit(training.with_status(status), method, groups=None, seed=seed)
        n_false_signals += model.details["signal"]
        log_odds = model.score_held_out(test, np.empty((N_TEST_SAMPLES, 0)), None)
        # Status is independent of genotype, so the expected loss needs no sampled status.
        losses = [
            np.dot(
                [1 - case_fraction, case_fraction],
                [metrics.compute_log_loss(np.array(y), prediction) for y in (0, 1)],
            )
            for prediction in (log_odds, logit(case_fraction))
        ]
        excess_losses.append(losses[0] - losses[1])
    return n_false_signals, float(np.mean(excess_losses))


if __name__ == "__main__":
    print("| Cases | Controls | SNPs | Learner | False signals | Excess log loss |")
    print("|---" * 6 + "|")
    for shape, study_counts in STUDY_DESIGNS:
        for method, n_studies in study_counts.items():
            n_false_signals, excess_loss = measure_false_signal(*shape, method, n_studies)
            cells = *(f"{n:,}" for n in shape), f"`{method}`", f"{n_false_signals} of {n_studies}"
            print("|", " | ".join(cells), f"| {excess_loss:.4f} |", flush=True)
