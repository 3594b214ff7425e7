"""Reproduce the ProbSNP paper's simulation: power of ProbSNP, chi-square and MDR at five loci.

Usage: python benches/probsnp_paper.py FIGURE.png [REPLICATES]
docs/probsnp.md states the design and the result.
"""

import sys
from collections import Counter, defaultdict

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from mdr import MDR
from scipy.stats import chi2, norm

import snpcore
from snpcore.regression.glm import fit_logistic

N_CASES, N_CONTROLS, N_SNPS = 1276, 724, 1000
#: The paper's 1-based SNP numbers and their minor allele frequencies.
LOCUS_MAFS = {49: 0.222, 50: 0.222, 373: 0.202, 413: 0.294, 438: 0.399}
CAUSAL_INDICES = np.array(list(LOCUS_MAFS)) - 1
BLOCK_SIZE, AUTOCORRELATION, SNP_SPACING = 10, 0.98, 50_000
PROXY_R2 = 0.8
CUTOFFS = (5, 10, 25, 50)


def compute_odds(genotypes):
    """Return disease odds that give 63.8% cases and a marginal odds ratio of 1.6 per allele."""
    calls = dict(zip(LOCUS_MAFS, genotypes[:, CAUSAL_INDICES].T, strict=True))
    return (
        0.706
        * 1.89 ** (calls[49] * calls[50] > 0)
        * 3.19 ** (calls[373] * calls[413])
        * 1.176 ** calls[413]
        * 1.658 ** calls[438]
    )


def simulate_samples(rng, frequencies, n_samples):
    """Simulate each allele by thresholding a normal variable that is AR(1) within its LD block."""
    latent_values = rng.standard_normal(
        (N_SNPS // BLOCK_SIZE, BLOCK_SIZE, 2, n_samples), dtype=np.float32
    )
    for offset in range(1, BLOCK_SIZE):
        latent_values[:, offset] *= np.sqrt(1 - AUTOCORRELATION**2)
        latent_values[:, offset] += AUTOCORRELATION * latent_values[:, offset - 1]
    thresholds = norm.ppf(frequencies)[:, None, None]
    genotypes = (latent_values.reshape(N_SNPS, 2, n_samples) < thresholds).sum(axis=1).T
    genotypes[:, CAUSAL_INDICES[1]] = genotypes[:, CAUSAL_INDICES[0]]
    return genotypes, rng.random(n_samples) < 1 - 1 / (1 + compute_odds(genotypes))


def simulate_study(rng):
    frequencies = rng.uniform(0.1, 0.45, N_SNPS // BLOCK_SIZE)
    frequencies[CAUSAL_INDICES // BLOCK_SIZE] = list(LOCUS_MAFS.values())
    frequencies = frequencies.repeat(BLOCK_SIZE) + rng.uniform(-0.05, 0.05, N_SNPS)
    frequencies[CAUSAL_INDICES] = list(LOCUS_MAFS.values())
    genotypes, is_case = simulate_samples(rng, frequencies, 2500)
    sample_indices = np.append(
        np.flatnonzero(is_case)[:N_CASES], np.flatnonzero(~is_case)[:N_CONTROLS]
    )
    snp_numbers = np.arange(1, N_SNPS + 1)
    snps = pd.DataFrame(
        {"id": snp_numbers.astype(str), "chrom": "1", "pos": snp_numbers * SNP_SPACING}
    )
    return snpcore.Study.from_arrays(
        genotypes[sample_indices], is_case[sample_indices].astype(int), snps=snps
    )


def compute_genotypic_p_values(study):
    observed_counts = study.counts()[:, :3].astype(float)
    expected = observed_counts.sum(axis=2, keepdims=True) * np.array([N_CONTROLS, N_CASES]) / 2000
    statistic = ((observed_counts - expected) ** 2 / np.maximum(expected, 1e-9)).sum(axis=(1, 2))
    return chi2.sf(statistic, np.count_nonzero(observed_counts.sum(axis=2), axis=1) - 1)


def score_with_scikit_mdr(genotypes, status):
    """Return the balanced accuracy of scikit-mdr's model of the SNPs in `genotypes`."""
    model = MDR().fit(genotypes, status)
    recall_terms = [
        model.class_count_matrix[cell][label] / (N_CONTROLS, N_CASES)[label]
        for cell, label in model.feature_map.items()
    ]
    return sum(recall_terms) / 2


def compute_pair_accuracy(genotypes, status):
    """Return every pair's MDR balanced accuracy. scikit-mdr would take 30 minutes per study."""
    indicators = [(genotypes == state).astype(np.float32) for state in range(3)]
    weights = np.where(status, 1 / N_CASES, -1 / N_CONTROLS).astype(np.float32)[:, None]
    accuracy = np.full((N_SNPS, N_SNPS), 0.25)
    for state1 in range(3):
        for state2 in range(state1, 3):
            excess_weights = np.abs((indicators[state1] * weights).T @ indicators[state2]) / 4
            accuracy += excess_weights if state1 == state2 else excess_weights + excess_weights.T
    return accuracy + 0.25


def run_replicate(seed):
    """Return each method's SNP scores (lower is better), event flags and log odds ratios."""
    study = simulate_study(np.random.default_rng(seed))
    genotypes, status = study.to_numpy(), study.status
    default_result = snpcore.probsnp(study, subsamples=0)
    published_result = snpcore.probsnp(study, 0.48, method="published", subsamples=0)
    pair_accuracy = compute_pair_accuracy(genotypes, status)
    partner_indices = pair_accuracy.argmax(axis=1)
    for snp in [*CAUSAL_INDICES, *range(0, N_SNPS, 200)]:
        expected = score_with_scikit_mdr(genotypes[:, [snp, partner_indices[snp]]], status)
        assert abs(expected - pair_accuracy[snp, partner_indices[snp]]) < 1e-5
    scores = {
        "ProbSNP probability": published_result.snps["probability"],
        "Trend p-value (the default's ranking)": default_result.snps["p_value"],
        "Chi-square, genotypic": compute_genotypic_p_values(study),
        "MDR, one locus": [
            -score_with_scikit_mdr(genotypes[:, [snp]], status) for snp in range(N_SNPS)
        ],
        "MDR, best pair": -pair_accuracy.max(axis=1),
    }

    is_proxy = snpcore.ld(study).to_numpy()[CAUSAL_INDICES] >= PROXY_R2
    events = {}
    for name, result in ("default", default_result), ("published", published_result):
        is_selected = result.snps["selected"].to_numpy()
        pairs = result.models.query("id2 != ''")[["id1", "id2"]].astype(int).to_numpy() - 1
        single_snps = result.models.query("id2 == ''")["id1"].astype(int).to_numpy() - 1
        is_tagged = (is_proxy & is_selected).any(axis=1)
        events |= {
            f"{name}: all five loci or their proxies selected": is_tagged.all(),
            f"{name}: all five loci themselves selected": is_selected[CAUSAL_INDICES].all(),
            f"{name}: 438 or a proxy is a single-locus model": is_proxy[4, single_snps].any(),
            f"{name}: 373 x 413 or proxies are a pair model": any(
                is_proxy[2, min(pair)] and is_proxy[3, max(pair)] for pair in pairs
            ),
            f"{name}: a pair model lies within one LD block": any(
                snp1 // BLOCK_SIZE == snp2 // BLOCK_SIZE for snp1, snp2 in pairs
            ),
        }
    slopes = [fit_logistic(genotypes[:, [snp]].astype(float), status)[1] for snp in CAUSAL_INDICES]
    return scores, events, slopes


def plot_roc_curves(mean_curves, path):
    figure, panels = plt.subplots(1, 2, figsize=(9, 3.8), layout="constrained")
    for name, true_positives in mean_curves.items():
        false_positive_rate = (np.arange(N_SNPS + 1) - true_positives) / (N_SNPS - len(LOCUS_MAFS))
        for axes in panels:
            axes.plot(false_positive_rate, true_positives / len(LOCUS_MAFS), label=name)
    for axes, x_max in zip(panels, (1, 0.04), strict=True):
        axes.set(xlabel="False positive rate", ylabel="True positive rate")
        axes.set_xlim(-0.02 * x_max, x_max)
    panels[0].legend(loc="lower right", frameon=False)
    figure.savefig(path, dpi=110)


def main(figure_path, n_replicates="100"):
    curves, event_counts, slopes = defaultdict(list), Counter(), []
    for seed in range(int(n_replicates)):
        scores, events, replicate_slopes = run_replicate(seed)
        event_counts.update({name: int(event) for name, event in events.items()})
        slopes.append(replicate_slopes)
        for name, score in scores.items():
            # Break ties at random, so that the indices of the loci favour no method.
            ranking = np.lexsort((np.random.default_rng(seed).random(N_SNPS), score))
            curves[name].append(np.append(0, np.isin(ranking, CAUSAL_INDICES).cumsum()))
    mean_curves = {name: np.mean(true_positives, axis=0) for name, true_positives in curves.items()}
    plot_roc_curves(mean_curves, figure_path)
    print("Marginal odds ratios:", np.exp(np.mean(slopes, axis=0)).round(2))
    print(f"\nLoci found of 5 among the first {CUTOFFS} SNPs, with standard errors:")
    for name, true_positives in curves.items():
        cutoff_counts = pd.DataFrame(true_positives)[list(CUTOFFS)]
        estimates = zip(cutoff_counts.mean(), cutoff_counts.sem(), strict=True)
        print(f"  {name:40}", *(f"{mean:.2f} ({se:.2f})" for mean, se in estimates))
    print(f"\nOf {n_replicates} replicates:")
    for name, count in event_counts.items():
        print(f"  {count:4} {name}")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(*sys.argv[1:])
