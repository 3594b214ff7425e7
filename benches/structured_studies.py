"""Simulated studies with LD, 22 chromosomes, ancestry and sibships, and confounded traits."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import snpcore

N_CHROMOSOMES = 22
CHROMOSOME_LENGTH = 130_000_000
#: An LD block has this many SNPs, and this many haplotypes.
BLOCK_SNPS, BLOCK_HAPLOTYPES = 10, 12
CROSSOVERS_PER_CHROMOSOME, TRACTS_PER_CHROMOSOME = 1.5, 8


@dataclass(frozen=True)
class Design:
    """The samples and SNPs of a simulated study."""

    #: Number of samples from each population.
    sizes: tuple[int, ...]
    n_snps: int
    fst: float = 0.05
    #: The last `sibling_fraction` of each population is in sibships of `sibship_size`.
    sibling_fraction: float = 0.0
    sibship_size: int = 4
    #: Whether each founder has a random fraction of ancestry from each population.
    is_admixed: bool = False
    #: Fraction of the SNPs with an allele frequency of 0.1% to 1% and no LD.
    rare_fraction: float = 0.0


def write_genotypes(prefix: Path, design: Design, seed: int) -> NDArray[np.float64]:
    """Write a PLINK fileset without status, and return each sample's ancestry fractions."""
    rng = np.random.default_rng(seed)
    parents, populations = _draw_pedigree(design)
    fractions = np.eye(len(design.sizes))[populations]
    if design.is_admixed:
        fractions = rng.dirichlet(np.ones(len(design.sizes)), len(populations))
    n_snps, n_samples = design.n_snps // N_CHROMOSOMES, len(parents)
    with prefix.with_suffix(".bed").open("wb") as file:
        file.write(b"\x6c\x1b\x01")
        for _ in range(N_CHROMOSOMES):
            haplotypes = _draw_haplotypes(rng, design, n_snps, np.repeat(fractions, 2, axis=0))
            calls = sum(_draw_gametes(rng, haplotypes, column) for column in parents.T)
            codes = np.pad(np.array([3, 2, 0], np.uint8)[calls], ((0, 0), (0, -n_samples % 4)))
            file.write(sum(codes[:, i::4] << 2 * i for i in range(4)).tobytes())
    positions = np.linspace(1, CHROMOSOME_LENGTH, n_snps).astype(int)
    variants = [(c, position) for c in range(1, N_CHROMOSOMES + 1) for position in positions]
    lines = (f"{c} rs{i} 0 {position} A G\n" for i, (c, position) in enumerate(variants))
    prefix.with_suffix(".bim").write_text("".join(lines))
    write_status(prefix, np.full(n_samples, -1))
    return fractions[parents].mean(axis=1)


def write_status(prefix: Path, status: NDArray[np.integer]) -> None:
    lines = (f"s{i} s{i} 0 0 0 {value + 1}\n" for i, value in enumerate(status))
    prefix.with_suffix(".fam").write_text("".join(lines))


def draw_trait(
    rng: np.random.Generator,
    study: snpcore.Study,
    shift: NDArray[np.float64] | float = 0.0,
    case_fraction: float = 0.5,
    n_causal: int = 300,
) -> tuple[NDArray[np.int8], NDArray[np.int64]]:
    """Return a status with all its causal SNPs on odd chromosomes, and their indices.

    The liability has heritability 0.5 before `shift`, an environmental effect, is added.
    """
    is_odd = study.snps["chrom"].astype(int).to_numpy() % 2 == 1
    causal_snps = np.sort(rng.choice(np.flatnonzero(is_odd), n_causal, replace=False))
    calls = study.subset(snps=causal_snps).to_numpy()
    dosages = np.where(calls < 0, np.nan, calls)
    dosages = np.nan_to_num(dosages - np.nanmean(dosages, axis=0))
    values = dosages @ (rng.normal(size=n_causal) / np.maximum(dosages.std(axis=0), 0.2))
    liability = values / values.std() + rng.normal(size=len(values)) + shift
    return (liability > np.quantile(liability, 1 - case_fraction)).astype(np.int8), causal_snps


def make_related_study(prefix: Path, n_samples: int, n_snps: int, seed: int = 1) -> Path:
    """Write a study of two ancestries, half of it in sibships, unless it exists."""
    if not prefix.with_suffix(".fam").exists():
        design = Design((n_samples // 2,) * 2, n_snps, sibling_fraction=0.5)
        fractions = write_genotypes(prefix, design, seed)
        status, _ = draw_trait(np.random.default_rng(seed), snpcore.read(prefix), fractions[:, 0])
        write_status(prefix, status)
    return prefix


def _draw_pedigree(design: Design) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the two founder indices of each sample, and each founder's population."""
    sizes, populations = [], []
    for population, size in enumerate(design.sizes):
        n_sibships = int(size * design.sibling_fraction) // design.sibship_size
        family_sizes = [1] * (size - n_sibships * design.sibship_size)
        family_sizes += [design.sibship_size] * n_sibships
        sizes += family_sizes
        populations += [population] * 2 * len(family_sizes)
    families = np.repeat(np.arange(len(sizes)), sizes)
    return 2 * families[:, None] + [0, 1], np.array(populations)


def _draw_haplotypes(
    rng: np.random.Generator, design: Design, n_snps: int, fractions: NDArray[np.float64]
) -> NDArray[np.uint8]:
    """Return the alleles of one chromosome, as SNPs x founder haplotypes."""
    n_haplotypes, n_blocks = len(fractions), -(-n_snps // BLOCK_SNPS)
    thresholds = fractions.cumsum(axis=1)[:, :-1]
    alleles = np.empty((n_blocks, BLOCK_SNPS, n_haplotypes), np.uint8)
    populations = np.zeros(n_haplotypes, int)
    for block in range(n_blocks):
        is_new_tract = (rng.random(n_haplotypes) < TRACTS_PER_CHROMOSOME / n_blocks) | (block == 0)
        draws = rng.random((is_new_tract.sum(), 1))
        populations[is_new_tract] = (draws > thresholds[is_new_tract]).sum(axis=1)
        ancestral_frequencies = rng.dirichlet(np.full(BLOCK_HAPLOTYPES, 2.0))
        concentration = ancestral_frequencies * (1 - design.fst) / design.fst
        frequencies = rng.dirichlet(concentration, len(design.sizes))
        bounds = (frequencies.cumsum(axis=1) + np.arange(len(frequencies))[:, None]).ravel()
        indices = np.searchsorted(bounds, populations + rng.random(n_haplotypes))
        # An allele is carried by a run of adjacent haplotypes, like a branch of a genealogy.
        starts, lengths = rng.integers(1, BLOCK_HAPLOTYPES // 2 + 1, (2, BLOCK_SNPS, 1))
        table = ((np.arange(BLOCK_HAPLOTYPES) - starts) % BLOCK_HAPLOTYPES < lengths).view(np.uint8)
        alleles[block] = table[:, indices % BLOCK_HAPLOTYPES]
    alleles = alleles.reshape(-1, n_haplotypes)[:n_snps]
    for snp in np.flatnonzero(rng.random(n_snps) < design.rare_fraction):
        alleles[snp] = rng.random(n_haplotypes) < 10 ** rng.uniform(-3, -2)
    return alleles


def _draw_gametes(
    rng: np.random.Generator, haplotypes: NDArray[np.uint8], founders: NDArray[np.int64]
) -> NDArray[np.uint8]:
    """Return one recombined chromosome from each of `founders`, as SNPs x gametes."""
    gametes = np.empty((len(haplotypes), len(founders)), np.uint8)
    columns = 2 * founders + rng.integers(0, 2, len(founders))
    crossover_rate = CROSSOVERS_PER_CHROMOSOME * BLOCK_SNPS / len(haplotypes)
    for start in range(0, len(haplotypes), BLOCK_SNPS):
        columns ^= rng.random(len(founders)) < crossover_rate
        gametes[start : start + BLOCK_SNPS] = haplotypes[start : start + BLOCK_SNPS, columns]
    return gametes
