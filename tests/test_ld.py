import numpy as np
import pandas as pd
import pytest

import snpcore
from snpcore import SnpcoreError, ld


def test_r2_equals_squared_correlation_in_requested_order(signal_study, cpu_level):
    subset = signal_study.subset(samples=np.arange(3, 700))
    actual = ld(subset, ["snp9", "snp2", "snp3"])
    calls = pd.DataFrame(subset.to_numpy()[:, [8, 1, 2]]).replace(-1, np.nan)
    assert list(actual) == list(actual.index) == ["snp9", "snp2", "snp3"]
    np.testing.assert_allclose(actual, calls.corr() ** 2)


def test_d_prime_agrees_with_plink(exercise_study, run_tool, tmp_path):
    subset, prefix = exercise_study.subset(snps=np.arange(150)), tmp_path / "part"
    snpcore.write_plink(subset, prefix)
    options = ("--r2", "dprime", "inter-chr", "--ld-window-r2", 0, "--out", prefix)
    run_tool("plink1.9", "--bfile", prefix, *options)
    expected = pd.read_csv(f"{prefix}.ld", sep=r"\s+")
    actual = ld(subset, measure="d_prime").stack()
    assert len(expected) > 10_000
    pairs = pd.MultiIndex.from_frame(expected[["SNP_A", "SNP_B"]])
    np.testing.assert_allclose(actual[pairs], expected["DP"], atol=1e-5)


def test_ld_is_nan_for_monomorphic_snp_and_needs_no_status():
    study = snpcore.Study.from_arrays([[0, 2, 1], [1, 1, 1], [2, 0, 1], [0, 2, 1]])
    assert ld(study).iloc[0].tolist() == pytest.approx([1, 1, np.nan], nan_ok=True)
    assert ld(study, measure="d_prime").iloc[0, 1] == pytest.approx(1)


def test_snp_count_above_limit_is_rejected():
    with pytest.raises(SnpcoreError, match="at most 10,000, found 10,001"):
        ld(snpcore.simulate(2, 2, 10_001))
