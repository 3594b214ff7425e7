"""Reference implementations of ProbSNP's probabilities and of the pair genotype counts."""

import numpy as np
import pandas as pd

import snpcore


def compute_major_dosage(copies, is_a1_first=True):
    """Return the major allele's dosage, with NaN for a missing call."""
    copies = np.where(copies < 0, np.nan, copies)
    frequency = np.nanmean(copies) / 2
    return copies if frequency > 0.5 or (frequency == 0.5 and is_a1_first) else 2 - copies


def compute_probability(status, *dosages):
    """Return the ProbSNP probability of one SNP or of a pair, from major allele dosages."""
    is_called = ~np.isnan(dosages).any(axis=0)
    frequencies, is_control = np.array(dosages)[:, is_called] / 2, status[is_called] == 0
    mean = frequencies.mean(axis=1).prod() * is_control.mean()
    observed_mean = (frequencies.prod(axis=0) * is_control).mean()
    return np.exp(-((observed_mean - mean) ** 2) / (2 * mean * (1 - mean) / is_called.sum()))


def count_joint_genotypes(status, first, second):
    """Return the 3 x 3 genotype counts of the cases and then of the controls, flattened."""
    return np.array(
        [
            np.sum((status == label) & (first == a) & (second == b))
            for label in (1, 0)
            for a in range(3)
            for b in range(3)
        ]
    )


def get_count_columns(table):
    return table.filter(regex="^(cases|controls)_").to_numpy()


def create_spaced_study(copies, status, spacing=2_000_000):
    """Return a study with SNPs `spacing` base pairs apart on one chromosome."""
    indices = np.arange(copies.shape[1])
    snps = {"id": [f"snp{i}" for i in indices], "chrom": "1", "pos": (indices + 1) * spacing}
    return snpcore.Study.from_arrays(copies, status, snps=pd.DataFrame(snps))


def swap_study_alleles(study):
    """Return `study` with a1 and a2 exchanged at every second SNP."""
    copies, snps = study.to_numpy(), study.snps.copy()
    copies[:, ::2] = np.where(copies[:, ::2] < 0, -1, 2 - copies[:, ::2])
    snps.loc[::2, ["a1", "a2"]] = snps.loc[::2, ["a2", "a1"]].to_numpy()
    return snpcore.Study.from_arrays(copies, study.status, snps=snps)
