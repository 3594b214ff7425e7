"""The "bayes" learner: probit regression on all SNPs, with Bayesian model averaging."""

from typing import Any

import numpy as np

from snpcore import _core
from snpcore.errors import SnpcoreError
from snpcore.prediction.learners.method import Method
from snpcore.prediction.model import Model
from snpcore.prediction.model_builder import build_base_rate_model, build_expert, build_model
from snpcore.regression.folds import assign_folds
from snpcore.regression.null_model import NullModel
from snpcore.utils.runner import create_runner

#: Genetic models of allele a1, in the order of the columns of the posterior probabilities.
_CODING_NAMES = np.array(["additive", "dominant", "recessive"], dtype=object)


class Bayes(Method):
    """The "bayes" learner: Bayesian probit regression on all SNPs, by Gibbs sampling.

    Under the mixture prior, a SNP is null, belongs to a polygenic background, or has an additive,
    dominant or recessive effect. The model has the posterior-mean weights. Its `snps` table also
    has each SNP's posterior inclusion probability (`inclusion`) and most probable genetic model
    (`coding`). The learner has no options.

    Examples
    --------
    >>> import snpcore
    >>> study = snpcore.simulate(200, 200, 100, causal=3, heritability=0.6)
    >>> model = snpcore.fit(study, "bayes", groups=None)
    >>> list(model.snps.columns[-2:])
    ['inclusion', 'coding']
    """

    def learn(self, train_set: NullModel, *, seed: int, threads: int | None) -> Model:
        """Fit the posterior-mean model. Each chain starts with one fold held out."""
        study, n_chains = train_set.study, _core.prediction.N_CHAINS
        if min(study.n_cases, study.n_controls) < n_chains:
            raise SnpcoreError(
                f"method 'bayes': expected at least {n_chains} cases and {n_chains} controls, "
                f"found {study.n_cases:,} cases and {study.n_controls:,} controls"
            )
        folds = assign_folds(train_set, n_chains, np.random.default_rng(seed), "held-out folds")
        intercept = train_set.coefficients[0] if train_set.offset is None else 0.0
        offset = intercept if train_set.offset is None else train_set.offset
        offsets = study.scatter_values(offset, np.float64, 0)
        folds = study.scatter_values(folds, np.int64, 0)
        with create_runner(threads, "Sampling") as runner:
            posterior = _core.prediction.sample_posterior(
                runner, study.packed, study.scatter_labels(), offsets, folds, seed
            )
        details = _build_details(posterior)
        if not len(posterior.snps):
            return build_base_rate_model(train_set, "bayes", details)
        coding_probs = posterior.pips.reshape(-1, 3).astype(np.float64)
        inclusion = np.minimum(coding_probs[:, 0] + (coding_probs[:, 1] + coding_probs[:, 2]), 1)
        expert = build_expert(
            train_set,
            posterior.snps.astype(np.int64),
            np.pad(posterior.weights.reshape(-1, 3).astype(np.float64), [(0, 0), (0, 1)]),
            intercept + posterior.intercept,
            columns={"inclusion": inclusion, "coding": _CODING_NAMES[coding_probs.argmax(axis=1)]},
            threads=threads,
        )
        return build_model(train_set, "bayes", expert, details=details)


def _build_details(posterior: "_core.prediction.Posterior") -> dict[str, Any]:
    """Return the signal and convergence diagnostics for `Model.details`."""
    details: dict[str, Any] = {
        "signal": posterior.held_out_z >= _core.prediction.MIN_SIGNAL_Z,
        "held_out_z": posterior.held_out_z,
        "converged": posterior.mc_variance_ratio <= _core.prediction.MAX_MC_VARIANCE_RATIO,
        "monte_carlo_share": posterior.mc_variance_ratio,
        "sweeps": posterior.n_sweeps,
    }
    if not details["signal"]:
        details["note"] = (
            "The SNPs show no signal in held-out samples. Their weights are shrunk to match, "
            "and may be noise."
        )
    elif not details["converged"]:
        details["note"] = (
            f"After {posterior.n_sweeps} sweeps the chains have not converged: "
            f"{posterior.mc_variance_ratio:.0%} of the score's variance is sampling error. Another "
            "seed will give somewhat different weights and inclusion probabilities."
        )
    return details
