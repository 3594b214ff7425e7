"""Benchmark the default scans of studies with two ancestries and sibships, against BOLT-LMM."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

import snpcore
from structured_studies import make_related_study
from timing import THREADS, Benchmark, SpeedRow, time_call


def compare_speed(bench: Benchmark) -> Iterator[SpeedRow]:
    yield compare_scan(bench, "related_small", 2000, 58_000, 20)
    yield compare_scan(bench, "related_large", 20_000, 100_000, 10)
    yield compare_pairs(bench, "related_pairs", 20_000)
    yield compare_pairs(bench, "related_small", 58_000)


def compare_scan(
    bench: Benchmark, name: str, n_samples: int, n_snps: int, target_ratio: float
) -> SpeedRow:
    """BOLT-LMM runs only its infinitesimal model, which is its fastest and matches snpcore's."""
    prefix = make_related_study(bench.directory / name, n_samples, n_snps)
    peer_seconds, reference_path = bench.time_bolt(prefix)
    seconds, table = time_call(lambda: snpcore.scan(snpcore.read(prefix), threads=THREADS))
    reference = pd.read_table(reference_path)
    z_scores = np.sign(table["log_odds_ratio"]) * np.sqrt(table["chi2_trend"])
    assert z_scores.corr(reference["BETA"] / reference["SE"]) > 0.98
    label = f"`scan`, related, {n_samples:,} x {n_snps:,}"
    return SpeedRow(label, seconds, "`bolt --lmmInfOnly`", peer_seconds, target_ratio)


def compare_pairs(bench: Benchmark, name: str, n_snps: int) -> SpeedRow:
    """PLINK's test is unadjusted, so the statistics only correlate."""
    prefix = make_related_study(bench.directory / name, 2000, n_snps)
    peer_seconds = bench.time_plink("plink1.9", prefix, "--fast-epistasis", "boost")
    seconds, table = time_call(lambda: snpcore.scan_pairs(snpcore.read(prefix), threads=THREADS))
    reference = pd.read_csv(f"{bench.output_prefix}.epi.cc", sep=r"\s+")
    assert len(reference.merge(table, left_on=["SNP1", "SNP2"], right_on=["id1", "id2"])) > 100
    peer = "`plink1.9 --fast-epistasis boost`"
    return SpeedRow(f"`scan_pairs`, related, {n_snps:,} SNPs", seconds, peer, peer_seconds, 25)
