"""Benchmark the readers of text matrices against other tools, and scoring against PLINK 2.

The baseline decodes every call and stores none. A ratio of 0.67 is 1.5 times the baseline's time.
"""

import shlex
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import snpcore
from snpcore.prediction.scoring import FREQUENCY_COLUMNS, WEIGHT_COLUMNS, Expert
from timing import N_SAMPLES, THREADS, Benchmark, SpeedRow, run_process, time_call

TARGET_RATIO = round(1 / 1.5, 2)
#: These formats are too slow at the full size.
N_SNPS = 20_000
N_SCORED_SAMPLES, N_SCORED_SNPS = 100_000, 10_000


def compare_speed(bench: Benchmark) -> Iterator[SpeedRow]:
    prefix = bench.make_study("readers", N_SNPS, 0.01)
    raw_path = export_study(prefix, ".raw", "--export A")
    yield compare_reader(raw_path, prefix, "`pandas.read_table`", pd.read_table)
    if not (csv := raw_path.with_suffix(".csv")).exists():
        csv.write_text(raw_path.read_text().replace("\t", ","))
    yield compare_reader(csv, prefix, "`pandas.read_csv`", pd.read_csv)

    def convert_ped(ped: Path) -> None:
        run_process(
            "plink1.9", "--file", ped.with_suffix(""), "--make-bed", "--out", bench.output_prefix
        )

    yield compare_reader(
        export_study(prefix, ".ped", "--export ped"), prefix, "`plink1.9 --make-bed`", convert_ped
    )
    yield compare_scoring(bench)


def export_study(prefix: Path, suffix: str, options: str) -> Path:
    path = prefix.with_name(f"{prefix.name}-exported{suffix}")
    if not path.exists():
        run_process("plink2", "--bfile", prefix, *options.split(), "--out", f"{prefix}-exported")
    return path


def compare_reader(
    path: Path, source: Path, peer: str, read_baseline: Callable[[Path], object]
) -> SpeedRow:
    min_seconds = peer_seconds = np.inf
    # The times are similar, so interleave the runs: varying machine load then affects both.
    for _ in range(3):
        peer_seconds = min(peer_seconds, time_call(lambda: read_baseline(path))[0])
        seconds, study = time_call(lambda: snpcore.read(path, threads=THREADS))
        min_seconds = min(min_seconds, seconds)
    original_study = snpcore.read(source)
    counts = study.with_status(original_study.status).counts()
    snps, original_snps = study.snps, original_study.snps
    is_swapped = (snps["a1"] == original_snps["a2"]) | (snps["a2"] == original_snps["a1"])
    counts[is_swapped] = counts[is_swapped][:, [2, 1, 0, 3]]
    np.testing.assert_array_equal(counts, original_study.counts())
    label = f"`read`, {''.join(path.suffixes)}, {study.n_snps:,} SNPs"
    return SpeedRow(label, min_seconds, peer, peer_seconds, TARGET_RATIO)


def compare_scoring(bench: Benchmark) -> SpeedRow:
    prefix = bench.make_study("cohort", N_SCORED_SNPS, 0, N_SCORED_SAMPLES)
    snps = snpcore.read(prefix).snps
    snps[WEIGHT_COLUMNS] = np.random.default_rng(0).normal(0, 0.01, (len(snps), 4))
    snps[FREQUENCY_COLUMNS] = [0.25, 0.5, 0.25, 0]
    model = snpcore.Model("bayes", (Expert(0, snps),), 0.5, 0.5, N_SAMPLES)
    export = snpcore.export(model, bench.directory / "weights.tsv", format="plink2")
    peer_seconds = bench.time_plink("plink2", prefix, *shlex.split(export.command or "")[3:])
    seconds, table = time_call(lambda: model.predict(prefix, threads=THREADS))
    score_sums = pd.read_table(f"{bench.output_prefix}.sscore")["SCORE1_SUM"]
    np.testing.assert_allclose(table["log_odds"], score_sums + export.intercept, atol=1e-4)
    label = f"`predict`, {N_SCORED_SAMPLES:,} samples, {N_SCORED_SNPS:,} SNPs"
    return SpeedRow(label, seconds, "`plink2 --score`", peer_seconds, 1)
