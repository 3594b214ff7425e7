"""Simulated studies have the requested properties."""

import numpy as np
import pytest
from bed_reader import open_bed

import snpcore


def test_written_files_match_study(tmp_path):
    study = snpcore.simulate(101, 150, 700, missing=0.05, out=tmp_path / "study")
    with open_bed(tmp_path / "study.bed") as bed:
        np.testing.assert_array_equal(bed.read(dtype="int8").clip(-1), study.to_numpy())
        assert (bed.pheno == "2").tolist() == (study.status == 1).tolist()
    assert np.mean(study.to_numpy() < 0) == pytest.approx(0.05, abs=0.003)


def test_output_depends_only_on_seed(cpu_level, monkeypatch):
    actual = snpcore.simulate(60, 71, 5000, causal=3, threads=3)
    monkeypatch.delenv("SNPCORE_CPU")
    same_seed_study, other_seed_study = (
        snpcore.simulate(60, 71, 5000, causal=3, seed=seed, threads=1) for seed in (0, 1)
    )
    assert np.array_equal(actual.to_numpy(), same_seed_study.to_numpy())
    assert np.array_equal(actual.status, same_seed_study.status)
    assert not np.array_equal(actual.to_numpy(), other_seed_study.to_numpy())


@pytest.mark.parametrize(("ld", "min_r2", "max_r2"), [(0, 0, 0.002), (0.8, 0.4, 0.8)])
def test_adjacent_snps_are_in_ld_and_null_scan_is_not_inflated(ld, min_r2, max_r2):
    study = snpcore.simulate(500, 500, 20_000, ld=ld, missing=0)
    r2 = np.corrcoef(study.to_numpy()[:, :500].T) ** 2
    assert min_r2 <= np.diagonal(r2, 1).mean() <= max_r2
    assert np.diagonal(r2, 200).mean() < 0.002
    assert snpcore.scan(study).attrs["lambda"] == pytest.approx(1, abs=0.08)


def test_locus_explains_its_heritability():
    study = snpcore.simulate(5000, 5000, 50, causal=1, heritability=0.1, ld=0, min_frequency=0.3)
    top_hit = snpcore.scan(study).nlargest(1, "chi2_trend").iloc[0]
    assert top_hit["id"] == study.effects["id1"][0]
    # Dichotomizing a normal liability at its median retains 2 / pi of the variance explained.
    assert top_hit["chi2_trend"] / top_hit["called"] == pytest.approx(0.1 * 2 / np.pi, rel=0.2)


def test_pair_has_no_marginal_effect():
    study = snpcore.simulate(1000, 1000, 100, pairs=1, ld=0)
    top_pair, causal_pair = snpcore.scan_pairs(study, top=1).iloc[0], study.effects.iloc[0]
    assert {top_pair["id1"], top_pair["id2"]} == {causal_pair["id1"], causal_pair["id2"]}
    assert snpcore.scan(study)["p_trend"].min() > 1e-4


def test_polygenic_effect_inflates_every_test():
    study = snpcore.simulate(2000, 2000, 1000, polygenic=0.5, ld=0)
    expected = 1 + 4000 * 0.5 * 2 / np.pi / 1000
    assert snpcore.scan(study)["chi2_trend"].mean() == pytest.approx(expected, rel=0.15)
