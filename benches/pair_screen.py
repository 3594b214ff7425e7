"""Measure what the screen of the adjusted pair scan loses, in the studies of calibration.py.

Usage: python benches/pair_screen.py DIRECTORY MOUSE_PREFIX [N_TRAITS [DESIGN ...]]
Each trait has pairs of common SNPs that interact with no marginal effect. The scan covers the whole
study. The references test, with no screen, every pair among the planted SNPs and their neighbors.
"""

import logging
import sys
from itertools import combinations
from pathlib import Path
from zlib import crc32

import numpy as np
from numpy.typing import NDArray
from scipy.stats import chi2

import snpcore
from calibration import SCENARIOS, create_study
from exact_mixed_model import compute_interaction_chi2
from snpcore.association.pair_adjustment import PairAdjustment
from snpcore.regression.null_model import NullModel
from structured_studies import draw_trait

N_PLANTED_PAIRS, N_NEIGHBORS = 10, 4


def plant_pairs(
    rng: np.random.Generator, study: snpcore.Study, n_pairs: int, scale: float
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Return random pairs, and a liability that is orthogonal to their main effects."""
    frequencies = study.to_numpy().mean(axis=0) / 2
    candidates = np.flatnonzero(np.abs(frequencies - 0.5) < 0.3)[N_NEIGHBORS:-N_NEIGHBORS]
    pairs, liability = rng.choice(candidates, (n_pairs, 2), replace=False), 0.0
    for pair in pairs:
        first, second = study.subset(snps=pair).to_numpy().T
        main_effects = np.hstack([np.eye(3)[first], np.eye(3)[second]])
        values = rng.normal(size=(3, 3))[first, second]
        values -= main_effects @ np.linalg.lstsq(main_effects, values)[0]
        liability += scale * values / values.std()
    return pairs, liability


def count_retained(study: snpcore.Study, planted_pairs: NDArray[np.int64]) -> list[int]:
    """Return the significant and the retained pairs, by the final test and by the exact model."""
    max_p = 0.05 / (study.n_snps * (study.n_snps - 1) / 2)
    snps = np.unique(planted_pairs[..., None] + np.arange(-N_NEIGHBORS, N_NEIGHBORS + 1))
    pairs = np.array(list(combinations(snps, 2)))
    null_model = NullModel.from_study(study).with_structure("auto", None)
    adjustment = PairAdjustment.from_null_model(null_model, None)
    statistics = adjustment.test_pairs(null_model.study, pairs, np.zeros(len(pairs)), None)
    # The dense model is slow, so it tests only the pairs with any sign of interaction.
    pairs, statistics = pairs[statistics > 15], statistics[statistics > 15]
    ids, counts = study.snps["id"].to_numpy()[pairs], []
    # The two tests disagree near the threshold, so the exact model's pairs get a looser scan.
    exact_statistics = compute_interaction_chi2(study, null_model.design, pairs)
    for reference, threshold in (statistics, max_p), (exact_statistics, 100 * max_p):
        table = snpcore.scan_pairs(study, threshold=threshold)
        reported = set(map(frozenset, zip(table["id1"], table["id2"], strict=True)))
        significant_pairs = ids[reference > chi2.isf(max_p, 4)]
        counts += [len(significant_pairs), sum(frozenset(x) in reported for x in significant_pairs)]
    return counts


def main(directory: str, mice: str, n_traits: str = "10", *names: str) -> None:
    logging.disable(logging.WARNING)
    print("| Design | Kept, by the final test | Kept, by the exact model | Lone pair first |")
    print("|---" * 4 + "|")
    for name in names or SCENARIOS:
        scenario, rng = SCENARIOS[name], np.random.default_rng(crc32(name.encode()))
        study, ancestry, _ = create_study(Path(directory), mice, name)
        ids, totals, n_first = study.snps["id"].to_numpy(), np.zeros(4, int), 0
        # These effects put the planted pairs near the threshold, or a lone pair above it.
        balance = 1.0 if scenario.case_fraction > 0.1 else 2.2
        for _ in range(int(n_traits)):
            for n_pairs, scale in (N_PLANTED_PAIRS, 0.5 * balance), (1, 0.7 * balance):
                pairs, liability = plant_pairs(rng, study, n_pairs, scale)
                shift = ancestry @ scenario.shifts + liability
                trait = study.with_status(draw_trait(rng, study, shift, scenario.case_fraction)[0])
                if n_pairs > 1:
                    totals += count_retained(trait, pairs)
                    continue
                top_pair = snpcore.scan_pairs(trait, top=1)[["id1", "id2"]].iloc[0].tolist()
                r2 = snpcore.ld(study, list(dict.fromkeys([*ids[pairs[0]], *top_pair])))
                n_first += bool(r2.loc[ids[pairs[0]], top_pair].max(axis=1).min() > 0.8)
        cells = [f"{totals[i + 1]:,} of {totals[i]:,}" for i in (0, 2)]
        print("|", " | ".join([name, *cells, f"{n_first} of {n_traits}"]), "|", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
