"""The search for ancestry and relatedness behind `structure="auto"`."""

import numpy as np
import pandas as pd
import pytest

import snpcore
from populations import (
    create_mapped_study,
    create_study,
    draw_populations,
    draw_sibships,
    draw_unrelated,
)
from snpcore import SnpcoreError
from snpcore.regression.null_model import NullModel
from snpcore.structure.sample_structure import SampleStructure
from snpcore.structure.screening import needs_structure_search
from snpcore.structure.segments import Segments


def draw_region(rng, n_samples):
    """Return the calls of unrelated samples at one region with 20 haplotypes."""
    haplotypes = (rng.random((20, 500)) < 0.3).astype(np.int8)
    return haplotypes[rng.integers(0, 20, (n_samples, 2))].sum(axis=1)


def test_study_without_structure_has_the_unadjusted_results(signal_study):
    for run_analysis in (
        snpcore.scan,
        lambda study, **options: snpcore.probsnp(study, **options).selected,
        lambda study, **options: snpcore.fit(study, **options).snps,
    ):
        expected = run_analysis(signal_study, structure="none")
        pd.testing.assert_frame_equal(run_analysis(signal_study), expected, check_exact=True)
    assert snpcore.scan(signal_study).attrs["model"] == "fixed"


@pytest.mark.parametrize("n_samples", [30, 200, 1000])
def test_unequal_call_rates_and_inbreeding_are_not_structure(n_samples):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        frequencies = rng.uniform(0.1, 0.9, 1500)
        calls = draw_unrelated(rng, n_samples, frequencies)
        calls[: n_samples // 4] = 2 * (rng.random((n_samples // 4, 1500)) < frequencies)
        calls[rng.random(calls.shape) < rng.uniform(0, 0.4, (n_samples, 1))] = -1
        assert SampleStructure(create_mapped_study(calls), None).finding == "none"


def test_few_sibling_pairs_are_found_and_are_not_ancestry():
    rng = np.random.default_rng(0)
    calls = draw_sibships(rng, 500, 2, 1500)
    calls = calls[(np.arange(1000) < 300) | (np.arange(1000) % 2 == 0)]
    study = create_mapped_study(calls, rng.random(len(calls)) < 0.5)
    structure = SampleStructure(study, None)
    assert needs_structure_search(study, None)
    assert structure.has_relatedness
    assert structure.ancestry.shape[1] == 2


def test_slight_ancestry_is_found_where_it_inflates_the_tests():
    rng = np.random.default_rng(0)
    calls, population = draw_populations(rng, [500, 500], 6000, 0.002)
    study = create_mapped_study(calls, rng.random(1000) < 0.2 + 0.6 * population)
    assert snpcore.scan(study, structure="none")["chi2_trend"].mean() > 1.5
    assert snpcore.scan(study)["chi2_trend"].mean() == pytest.approx(1, abs=0.06)
    assert not SampleStructure(study, None).has_relatedness
    assert not needs_structure_search(study.with_status(rng.permutation(study.status)), None)


def test_one_region_has_too_few_snps_for_structure_or_kinship(caplog):
    rng = np.random.default_rng(0)
    status = np.arange(600) % 2
    block = np.repeat(rng.binomial(2, 0.25 + 0.2 * status)[:, None], 2000, axis=1)
    block = np.where(rng.random(block.shape) < 0.02, rng.integers(0, 3, block.shape), block)
    for calls in block, draw_region(rng, 600):
        study = create_mapped_study(calls, status, n_chromosomes=1)
        caplog.clear()
        pd.testing.assert_frame_equal(snpcore.scan(study), snpcore.scan(study, structure="none"))
        assert "ancestry and relatedness cannot be estimated" in caplog.text
        assert NullModel.from_study(study, groups="relatives", n_folds=5).groups is None


def test_pedigree_groups_relatives_without_genotypes(tmp_path):
    snpcore.write_plink(snpcore.simulate(10, 10, 20), tmp_path / "study")
    parents = {2: "s0 s1", 3: "s0 s1", 4: "x y", 5: "x y", 6: "x 0", 7: "x 0", 8: "x y"}
    lines = (
        f"{'b' if i == 8 else 'a'} s{i} {parents.get(i, '0 0')} 0 {1 + i % 2}\n" for i in range(20)
    )
    (tmp_path / "study.fam").write_text("".join(lines))
    null_model = NullModel.from_study(
        snpcore.read(tmp_path / "study"), groups="relatives", n_folds=2
    )
    assert null_model.groups[:10].tolist() == [0, 0, 0, 0, 1, 1, 2, 3, 4, 5]
    assert "by pedigree" in null_model.group_warning


@pytest.mark.parametrize(("n_chromosomes", "n_segments"), [(1, 16), (2, 2), (22, 22), (1000, 100)])
def test_each_marker_is_left_out_of_its_segment(n_chromosomes, n_segments):
    study = create_mapped_study(np.zeros((2, 2000), np.int8), n_chromosomes=n_chromosomes)
    segments = Segments.from_markers(study.subset(snps=np.random.default_rng(0).permutation(2000)))
    starts, stops = segments.marker_ranges[segments.assign_snps(study)].T
    assert len(segments) == n_segments
    assert np.all((starts <= np.arange(2000)) & (np.arange(2000) < stops))
    assert np.max(stops - starts) <= 1000


def test_ancestry_outliers_get_their_own_stratum():
    rng = np.random.default_rng(0)
    calls, population = draw_populations(rng, [925, 25], 3000, 0.3)
    study = create_mapped_study(calls, (rng.random(950) < 0.45) | (population == 1))
    null_model = NullModel.from_study(study).with_structure("auto", None)
    assert not set(null_model.strata[:925]) & set(null_model.strata[925:])
    assert (snpcore.scan(study, structure="none")["chi2"] > 16).sum() > 10
    assert (snpcore.scan(study)["chi2"] > 16).sum() <= 3
    assert snpcore.fit(study).snps.empty


def test_components_override_only_the_number_of_components():
    rng = np.random.default_rng(0)
    calls, population = draw_populations(rng, [150, 150], 400, 0.1)
    base_model = NullModel.from_study(create_study(calls, rng.random(300) < 0.2 + 0.6 * population))
    for arguments, expected in [
        (("auto", None), (1, True)),
        (("auto", 0), (0, True)),
        (("auto", 3), (3, True)),
        (("none", None), (0, False)),
        (("none", 2), (2, False)),
    ]:
        model = base_model.with_structure(*arguments)
        assert (model.n_components, model.has_random_effect) == expected
        assert model.list_components().shape[1] == 2 + expected[0]


@pytest.mark.parametrize(
    "name", ["scan", "probsnp", "scan_pairs", "fit", "validate", "compare", "run"]
)
def test_invalid_structure_is_rejected(signal_study, name):
    with pytest.raises(SnpcoreError, match="structure: expected"):
        getattr(snpcore, name)(signal_study, structure="mixed")
