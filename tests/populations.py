"""Genotypes with known ancestry and relatives."""

import numpy as np
import pandas as pd

import snpcore


def draw_unrelated(rng, n_samples, frequencies):
    return rng.binomial(2, frequencies, (n_samples, len(frequencies))).astype(np.int8)


def draw_populations(rng, sizes, n_snps, fst):
    """Return genotypes from the Balding-Nichols model, and each sample's population."""
    ancestral_frequencies, scale = rng.uniform(0.1, 0.9, n_snps), (1 - fst) / fst
    blocks = [
        draw_unrelated(
            rng, n, rng.beta(ancestral_frequencies * scale, (1 - ancestral_frequencies) * scale)
        )
        for n in sizes
    ]
    return np.vstack(blocks), np.repeat(np.arange(len(sizes)), sizes)


def draw_children(rng, mothers, fathers):
    return (rng.binomial(1, mothers / 2) + rng.binomial(1, fathers / 2)).astype(np.int8)


def draw_sibships(rng, n_families, size, n_snps):
    frequencies = rng.uniform(0.1, 0.9, n_snps)
    parents = (draw_unrelated(rng, n_families, frequencies).repeat(size, axis=0) for _ in range(2))
    return draw_children(rng, *parents)


def draw_polygenic_status(rng, calls, heritability=0.8):
    """Return a status whose causal SNPs are all the columns of `calls`."""
    values = (calls - calls.mean(axis=0)) @ rng.normal(size=calls.shape[1])
    noise = rng.normal(0, np.sqrt(1 - heritability), len(calls))
    return values / values.std() * np.sqrt(heritability) + noise > 0


def create_mapped_study(genotypes, status=None, n_chromosomes=10):
    """Return a study whose SNPs fill `n_chromosomes` chromosomes in order, 100 kb apart."""
    indices = np.arange(genotypes.shape[1])
    chromosomes = (1 + indices * n_chromosomes // len(indices)).astype(str)
    columns = {
        "chrom": chromosomes,
        "pos": 100_000 * (indices + 1),
        "id": [f"rs{i}" for i in indices],
    }
    return create_study(genotypes, status, snps=pd.DataFrame(columns).assign(a1="A", a2="G"))


def add_missing_calls(rng, genotypes, rate):
    return np.where(rng.random(genotypes.shape) < rate, np.int8(-1), genotypes)


def swap_calls(genotypes, snps=slice(None, None, 2)):
    """Return the calls recoded to count the other allele at `snps`."""
    result = genotypes.copy()
    result[:, snps] = np.where(result[:, snps] < 0, -1, 2 - result[:, snps])
    return result


def create_study(genotypes, status=None, **metadata):
    return snpcore.Study.from_arrays(genotypes, status, **metadata)
