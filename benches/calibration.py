"""Measure the calibration and the power of the default association tests in confounded studies.

Usage: python benches/calibration.py DIRECTORY MOUSE_PREFIX [N_TRAITS [DESIGN ...]]
Every trait is additive, with all its causal SNPs on odd chromosomes. A finding on an even
chromosome is therefore false, and so is any significant pair.
"""

import logging
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

import snpcore
from exact_mixed_model import compute_loco_chi2
from snpcore.association.probsnp import run_probsnp
from snpcore.association.probsnp_options import ProbSnpOptions
from snpcore.association.scan import scan_snps
from snpcore.regression.null_model import NullModel
from structured_studies import Design, draw_trait, write_genotypes

N_SNPS = 6600
Trait = tuple[NDArray[np.int8], NDArray[np.int64]]


@dataclass(frozen=True)
class Scenario:
    design: Design | None
    #: The environmental shift in liability for each population. The liability's SD is 1.4.
    shifts: tuple[float, ...] = (0.0,)
    case_fraction: float = 0.5


SCENARIOS = {
    "mice": Scenario(None),
    "sibships": Scenario(Design((2000,), N_SNPS, sibling_fraction=1)),
    "200 siblings": Scenario(Design((200,), N_SNPS, sibling_fraction=1)),
    "two populations": Scenario(Design((1000, 1000), N_SNPS, fst=0.1), (0, 2.4)),
    "two close populations": Scenario(Design((1000, 1000), N_SNPS, fst=0.002), (0, 2.4)),
    "three populations": Scenario(Design((1000, 600, 400), N_SNPS), (0, 1.5, -2), 0.3),
    "admixture": Scenario(Design((1000, 1000), N_SNPS, fst=0.1, is_admixed=True), (0, 3)),
    "25 outliers": Scenario(Design((925, 25), N_SNPS, fst=0.15), (0, 100)),
    "1:50, rare alleles": Scenario(
        Design((2040, 2040), N_SNPS, sibling_fraction=0.5, rare_fraction=0.4), (0, 1), 1 / 51
    ),
}


def create_study(
    directory: Path, mice: str, name: str
) -> tuple[snpcore.Study, NDArray[np.float64], Callable[[], Trait]]:
    """Return a scenario's genotypes and ancestry, and a function that draws a new trait."""
    scenario, seed = SCENARIOS[name], crc32(name.encode())
    prefix, fractions = directory / f"calibration{seed}", np.ones((1, 1))
    if scenario.design:
        fractions = write_genotypes(prefix, scenario.design, seed)
    study = snpcore.read(prefix if scenario.design else mice)
    # The traits' stream is independent of the genotypes'.
    [rng] = np.random.default_rng(seed).spawn(1)
    return (
        study,
        fractions,
        lambda: draw_trait(rng, study, fractions @ scenario.shifts, scenario.case_fraction),
    )


def measure_trait(study: snpcore.Study, causal_snps: NDArray[np.int64]) -> Iterator[float]:
    # These are the steps of `scan` and `probsnp`, which thus share one fit of the mixed model.
    null_model = NullModel.from_study(study).with_structure("auto", None, screen=True)
    scan = scan_snps(null_model)
    table = scan.to_frame()
    is_null = table["chrom"].astype(int) % 2 == 0
    is_common = (table["a1_frequency"] - 0.5).abs() <= 0.45
    p_values = table["p_trend"][is_null].dropna()
    yield table["chi2_trend"][is_null & is_common].median() / 0.4549364
    yield (p_values < 1e-4).mean() / 1e-4
    yield p_values.min() * table["p_trend"].count() <= 0.05
    models = run_probsnp(null_model, ProbSnpOptions(subsamples=0), None, scan).models
    yield (models["id1"].isin(table["id"][is_null]) | (models["id2"] != "")).any()
    yield snpcore.scan_pairs(study, top=1)["p_adjusted"].min() <= 0.05
    yield table["chi2_trend"].iloc[causal_snps].mean()


def main(directory: str, mice: str, n_traits: str = "40", *names: str) -> None:
    logging.disable(logging.WARNING)
    Path(directory).mkdir(parents=True, exist_ok=True)
    header = "Design | Lambda | p < 1e-4, over expected | `scan` | `probsnp` | `scan_pairs` | Power"
    print(f"| {header} |\n" + "|---" * 7 + "|")
    for name in names or SCENARIOS:
        study, ancestry, draw_status = create_study(Path(directory), mice, name)
        traits = [draw_status() for _ in range(int(n_traits))]
        rows = np.array([list(measure_trait(study.with_status(y), snps)) for y, snps in traits])
        exact_chi2 = compute_loco_chi2(study, traits, ancestry)
        means, errors = rows.mean(axis=0), rows.std(axis=0, ddof=1) / np.sqrt(len(rows))
        cells = [f"{means[0]:.3f} ± {errors[0]:.3f}", f"{means[1]:.2f} ± {errors[1]:.2f}"]
        cells += [f"{count:.0f} of {n_traits}" for count in rows[:, 2:5].sum(axis=0)]
        print("|", " | ".join([name, *cells, f"{means[5] / exact_chi2:.1%}"]), "|", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
