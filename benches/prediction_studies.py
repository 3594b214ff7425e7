"""The studies of the prediction benchmark: msprime genotypes, liability traits and real mice."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from zlib import crc32

import msprime
import numpy as np
import pandas as pd
from bed_reader import open_bed, to_bed
from scipy.stats import norm

N_REGIONS = 40
REGION_LENGTH = 1_000_000
SNPS_PER_REGION = 500
N_TEST_SAMPLES = 4_000
HERITABILITY = 0.4
# The coded values of 0, 1 and 2 allele copies: additive, dominant, recessive.
CODINGS = np.array([[0, 1, 2], [0, 1, 1], [0, 0, 1]])


@dataclass(frozen=True)
class Scenario:
    """The parameters of a simulated study."""

    n_causal: int
    codings: str = "additive"
    n_samples: int = 2_000
    case_fraction: float = 0.5

    @property
    def name(self) -> str:
        trait = f"{self.n_causal} {self.codings}" if self.n_causal else "noise"
        return f"{trait}, n={self.n_samples}" + ("" if self.case_fraction == 0.5 else ", 1:9")


SCENARIOS = [
    *(
        Scenario(n_causal, codings)
        for codings in ("additive", "mixed")
        for n_causal in (15, 60, 400, 5000)
    ),
    Scenario(15, "mixed", 4_000, 0.1),
    Scenario(60, "additive", 4_000, 0.1),
    Scenario(400, "mixed", 4_000, 0.1),
    Scenario(5000, "additive", 4_000, 0.1),
    Scenario(15, "additive", 500),
    Scenario(400, "mixed", 500),
    Scenario(60, "mixed", 20_000),
    Scenario(400, "additive", 20_000),
    Scenario(0, n_samples=500),
    Scenario(0),
    Scenario(0, case_fraction=0.1),
]


@dataclass(frozen=True)
class StudySplit:
    """One study: a .bed file, and a table of samples with `row`, `status` and `training`."""

    scenario: str
    seed: int
    bed: Path
    table_path: Path


def write_panel(bed: Path, n_samples: int, seed: int) -> None:
    """Write coalescent genotypes of one population at common SNPs, as on a genotyping array."""
    rng = np.random.default_rng(seed)
    calls = np.empty((n_samples, N_REGIONS * SNPS_PER_REGION), np.int8, order="F")
    positions = []
    for region in range(N_REGIONS):
        ancestry_seed, mutation_seed = rng.integers(1, 2**31, 2)
        trees = msprime.sim_ancestry(
            n_samples,
            sequence_length=REGION_LENGTH,
            recombination_rate=1e-8,
            population_size=10_000,
            random_seed=ancestry_seed,
        )
        trees = msprime.sim_mutations(
            trees, rate=1e-8, model="binary", discrete_genome=False, random_seed=mutation_seed
        )
        allele_counts = [
            tree.num_samples(m.node) for tree in trees.trees() for m in tree.mutations()
        ]
        common_sites = np.flatnonzero(
            np.abs(np.array(allele_counts) / (2 * n_samples) - 0.5) < 0.48
        )
        genotyped_sites = rng.choice(common_sites, SNPS_PER_REGION, replace=False)
        trees = trees.delete_sites(np.setdiff1d(np.arange(trees.num_sites), genotyped_sites))
        for column, variant in enumerate(trees.variants(copy=False), region * SNPS_PER_REGION):
            calls[:, column] = variant.genotypes[::2] + variant.genotypes[1::2]
        positions.append(trees.sites_position.astype(int) + 1 + region % 2 * 10 * REGION_LENGTH)
    chromosomes = np.arange(calls.shape[1]) // (2 * SNPS_PER_REGION) + 1
    properties = {"chromosome": chromosomes, "bp_position": np.concatenate(positions)}
    to_bed(bed, calls, properties=properties, num_threads=1)


def simulate_trait(bed: Path, scenario: Scenario, seed: int) -> pd.DataFrame:
    """Simulate status by a liability threshold, with normal effects on standardised codings."""
    rng = np.random.default_rng([seed, crc32(scenario.name.encode())])
    panel = open_bed(bed, num_threads=1)
    row_indices = np.arange(scenario.n_samples + N_TEST_SAMPLES)
    liability = rng.normal(size=len(row_indices))
    if scenario.n_causal:
        causal_indices = np.sort(rng.choice(panel.sid_count, scenario.n_causal, replace=False))
        genetic_values = np.zeros(len(row_indices))
        for calls in panel.read(np.s_[row_indices, causal_indices], dtype="int8").T:
            values = CODINGS[rng.integers(3) if scenario.codings == "mixed" else 0][calls]
            # Standardising a coding with variance <= 0.01 gives an implausibly large effect.
            values = values if values.var() > 0.01 else calls
            genetic_values += rng.normal() * (values - values.mean()) / values.std()
        liability *= np.sqrt(1 - HERITABILITY)
        liability += np.sqrt(HERITABILITY) * genetic_values / genetic_values.std()
    status = (liability > norm.isf(scenario.case_fraction)).astype(int)
    return pd.DataFrame(
        {"row": row_indices, "status": status, "training": row_indices < scenario.n_samples}
    )


def copy_mouse_study(source: Path, bed: Path) -> None:
    """Copy the study at `source` to `bed`, with the six-column .fam that bigsnpr requires."""
    for suffix in (".bed", ".bim", ".pheno.tsv"):
        shutil.copyfile(source.with_suffix(suffix), bed.with_suffix(suffix))
    fam = pd.read_csv(source.with_suffix(".fam"), sep="\t", header=None, usecols=range(5))
    fam.assign(status=-9).to_csv(bed.with_suffix(".fam"), sep="\t", header=False, index=False)


def split_mouse_study(bed: Path, seed: int) -> pd.DataFrame:
    """Label high CD8 counts as cases, and hold out a random 25% of the samples."""
    trait = pd.read_csv(bed.with_suffix(".pheno.tsv"), sep="\t")["cd8"].dropna()
    is_training = np.random.default_rng(seed).permutation(len(trait)) >= len(trait) // 4
    status = (trait == "high").astype(int)
    return pd.DataFrame({"row": trait.index, "status": status, "training": is_training})


def prepare_splits(
    directory: Path, seeds: list[int], max_samples: int, mouse_bed: Path | None
) -> list[StudySplit]:
    """Return the splits, caching their files in `directory`. `seeds[0]` seeds the genotypes."""
    directory.mkdir(parents=True, exist_ok=True)
    panel = directory / "panel.bed"
    if not panel.exists():
        write_panel(panel, max_samples + N_TEST_SAMPLES, seeds[0])
    if mouse_bed:
        copy_mouse_study(mouse_bed, directory / "mice.bed")
    splits = []
    for index, seed in enumerate(seeds):
        # Studies of 20,000 samples dominate the run time and vary least, so they use one seed.
        scenarios = [
            scenario
            for scenario in SCENARIOS
            if scenario.n_samples <= max_samples and (scenario.n_samples < 20_000 or index == 0)
        ]
        for scenario in [*scenarios, *([None] if mouse_bed else [])]:
            name, bed = (scenario.name, panel) if scenario else ("mice", directory / "mice.bed")
            table_path = directory / f"{name} seed {seed}.tsv".replace(":", " to ")
            if not table_path.exists():
                samples = (
                    simulate_trait(bed, scenario, seed)
                    if scenario
                    else split_mouse_study(bed, seed)
                )
                samples.to_csv(table_path, sep="\t", index=False)
            splits.append(StudySplit(name, seed, bed, table_path))
    return splits
