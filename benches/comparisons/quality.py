"""Benchmark kinship, the QC filters and the checks of samples against PLINK 2."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

import snpcore
from timing import THREADS, Benchmark, SpeedRow, time_call


def compare_speed(bench: Benchmark) -> Iterator[SpeedRow]:
    yield compare_kinship(bench)
    yield compare_qc_filters(bench)
    yield compare_sample_checks(bench)


def compare_kinship(bench: Benchmark) -> SpeedRow:
    peer_seconds = bench.time_plink("plink2", bench.study, "--make-king-table")
    seconds, table = time_call(lambda: snpcore.kinship(snpcore.read(bench.study), threads=THREADS))
    reference = pd.read_table(f"{bench.output_prefix}.kin0", dtype={"IID1": str, "IID2": str})
    merged_pairs = table.merge(reference, left_on=["iid1", "iid2"], right_on=["IID2", "IID1"])
    assert len(merged_pairs) == len(table) == len(reference)
    np.testing.assert_allclose(
        merged_pairs["kinship"], merged_pairs["KINSHIP"], rtol=1e-5, atol=1e-9
    )
    return SpeedRow("`kinship`, all pairs", seconds, "`plink2 --make-king-table`", peer_seconds, 4)


def compare_qc_filters(bench: Benchmark) -> SpeedRow:
    """PLINK 2 tests HWE in all samples, so the results are compared with status set to missing."""
    thresholds = "--geno", 0.015, "--maf", 0.05, "--hwe", 1e-3
    peer_seconds = bench.time_plink("plink2", bench.study, *thresholds, "--write-snplist")

    def run_qc(study: snpcore.Study) -> snpcore.QcResult:
        checks = dict.fromkeys(["check_sex", "check_heterozygosity", "check_duplicates"], False)
        return snpcore.qc(study, snp_call_rate=0.985, maf=0.05, hwe=1e-3, threads=THREADS, **checks)

    seconds, result = time_call(lambda: run_qc(snpcore.read(bench.study)))
    unlabeled_result = run_qc(result.original.with_status(np.full(result.original.n_samples, -1)))
    expected_ids = bench.output_prefix.with_suffix(".snplist").read_text().split()
    assert unlabeled_result.study.snps["id"].tolist() == expected_ids
    return SpeedRow("`qc` filters", seconds, "`plink2 --geno --maf --hwe`", peer_seconds, 2)


def compare_sample_checks(bench: Benchmark) -> SpeedRow:
    """PLINK 2 gives the heterozygosity and the duplicates, and no decision on the first."""
    options = "--het", "--make-king-table", "--king-table-filter", 0.44
    peer_seconds = bench.time_plink("plink2", bench.study, *options)
    seconds, _ = time_call(lambda: snpcore.qc(snpcore.read(bench.study), threads=THREADS))
    label, peer = "`qc` with the checks of samples", "`plink2 --het --make-king-table`"
    return SpeedRow(label, seconds, peer, peer_seconds, 2)
