"""Plants sample faults in any genotypes. benches/sample_qc.py also uses it."""

import numpy as np
import pandas as pd

import snpcore


def make_haploid(rng, calls, error_rate=0.005):
    """Return X calls of males: each heterozygote keeps one allele, and a few calls are wrong."""
    calls = np.where(calls == 1, 2 * rng.integers(0, 2, calls.shape), calls)
    return np.where((calls >= 0) & (rng.random(calls.shape) < error_rate), 1, calls)


def add_contamination(rng, calls, contaminant_calls, fraction):
    """Make a `fraction` of the calls heterozygous, of those where the contaminant's differs."""
    is_mixed = (calls != contaminant_calls) & (np.minimum(calls, contaminant_calls) >= 0)
    return np.where(is_mixed & (rng.random(calls.shape) < fraction), 1, calls)


def create_sexed_study(calls, snps, sex, status=None):
    samples = pd.DataFrame({"iid": [f"s{index}" for index in range(len(calls))], "sex": sex})
    return snpcore.Study.from_arrays(calls, status, samples=samples, snps=snps)


def plant_faults(rng, calls, snps, n_faults=20, contamination=0.3):
    """Return a study whose SNPs on "X" are made sex-linked, and each sample's fault or ""."""
    calls, n_samples, is_x = calls.copy(), len(calls), (snps["chrom"] == "X").to_numpy()
    sex = rng.integers(1, 3, n_samples)
    calls[np.ix_(sex == 1, is_x)] = make_haploid(rng, calls[np.ix_(sex == 1, is_x)])
    swapped, mixed, sources = rng.permutation(n_samples)[: 3 * n_faults].reshape(3, -1)
    calls[mixed] = add_contamination(rng, calls[mixed], calls[sources], contamination)
    sex[swapped] = 3 - sex[swapped]
    faults = np.full(n_samples, "", object)
    faults[swapped], faults[mixed] = "sex", "heterozygosity"
    return create_sexed_study(calls, snps, sex, rng.integers(0, 2, n_samples)), faults
