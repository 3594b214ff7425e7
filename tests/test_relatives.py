import numpy as np
import pandas as pd
import pytest

import snpcore
from populations import (
    add_missing_calls,
    create_study,
    draw_children,
    draw_populations,
    draw_unrelated,
    swap_calls,
)
from snpcore import SnpcoreError
from snpcore.structure.families import group_families
from snpcore.structure.sample_structure import SampleStructure


def group_study(study, n_folds, threads=None):
    return group_families(SampleStructure(study, threads), n_folds)


@pytest.fixture(scope="module")
def family_calls():
    """Ten families of four (rows f, f + 10, f + 20, f + 30), 255 unrelated and 5 duplicates."""
    rng = np.random.default_rng(0)
    founders = draw_unrelated(rng, 275, rng.uniform(0.05, 0.95, 5000))
    offspring = [draw_children(rng, founders[:10], founders[10:20]) for _ in range(2)]
    return add_missing_calls(
        rng, np.vstack([founders[:20], *offspring, founders[20:], founders[-5:]]), 0.02
    )


FAMILY_GROUPS = np.r_[np.tile(np.arange(10), 4), np.arange(10, 265), np.arange(260, 265)]


def compute_kinship(first, second):
    is_called = (first >= 0) & (second >= 0)
    first, second = first[is_called].astype(int), second[is_called].astype(int)
    return 0.5 - ((first - second) ** 2).sum() / (4 * min((first == 1).sum(), (second == 1).sum()))


def test_kinship_matches_king_formula(family_calls, cpu_level):
    sample_indices = [30, 0, 299, 20, 294, 100]
    table = snpcore.kinship(create_study(family_calls).subset(sample_indices))
    pairs = [(a, b) for index, a in enumerate(sample_indices) for b in sample_indices[index + 1 :]]
    assert table["kinship"].tolist() == [
        compute_kinship(family_calls[a], family_calls[b]) for a, b in pairs
    ]
    counts = table["relation"].value_counts()
    assert (counts["duplicate"], counts["first degree"], counts["unrelated"]) == (1, 3, 11)


def test_threshold_only_filters_rows(family_calls):
    study = create_study(family_calls)
    all_pairs = snpcore.kinship(study, threads=1)
    expected = all_pairs[all_pairs["kinship"] >= 0.02].reset_index(drop=True)
    actual = snpcore.kinship(create_study(swap_calls(family_calls)), 0.02, threads=3)
    pd.testing.assert_frame_equal(actual, expected)


def test_kinship_agrees_with_plink(exercise_study, run_tool, tmp_path):
    snpcore.write_plink(exercise_study, tmp_path / "k")
    run_tool("plink2", "--bfile", tmp_path / "k", "--make-king-table", "--out", tmp_path / "k")
    expected = pd.read_table(
        tmp_path / "k.kin0", dtype={"IID1": str, "IID2": str}, na_values="-inf"
    )
    merged_pairs = snpcore.kinship(exercise_study).merge(
        expected, left_on=["iid1", "iid2"], right_on=["IID2", "IID1"]
    )
    assert len(merged_pairs) == len(expected) == 499_500
    np.testing.assert_allclose(
        merged_pairs["kinship"], merged_pairs["KINSHIP"], rtol=1e-5, atol=1e-9
    )
    for name in "hethet", "ibs0":
        counts = (
            merged_pairs[name] * merged_pairs["n_snps"],
            merged_pairs[name.upper()] * merged_pairs["NSNP"],
        )
        np.testing.assert_allclose(*counts, rtol=1e-5)
    # PLINK 2.00a3.5 overcounts NSNP by one rare SNP for a few pairs.
    differing_pairs = merged_pairs[merged_pairs["n_snps"] != merged_pairs["NSNP"]]
    is_called = pd.DataFrame(exercise_study.to_numpy() >= 0, exercise_study.samples["iid"])
    is_first_called, is_second_called = (
        is_called.loc[differing_pairs[column]].to_numpy() for column in ("iid1", "iid2")
    )
    assert np.array_equal(differing_pairs["n_snps"], (is_first_called & is_second_called).sum(1))


def test_kinship_excludes_sex_chromosomes(family_calls):
    snps = pd.DataFrame({"chrom": ["1"] * 4000 + ["X"] * 1000, "id": np.arange(5000).astype(str)})
    table = snpcore.kinship(create_study(family_calls[:2], snps=snps))
    assert table["kinship"][0] == compute_kinship(*family_calls[:2, :4000])


def test_kinship_handles_degenerate_and_invalid_input():
    study = create_study(np.array([[0, 2, 0], [1, 1, 0], [-1, -1, -1]]))
    assert snpcore.kinship(study)[["kinship", "relation"]].isna().all(axis=None)
    assert snpcore.kinship(study.subset([0])).empty
    with pytest.raises(SnpcoreError, match="threshold"):
        snpcore.kinship(study, "high")
    with pytest.raises(SnpcoreError, match="expected samples and autosomal SNPs"):
        snpcore.kinship(study.subset(snps=[]))
    with pytest.raises(SnpcoreError, match="50,000,000 pairs"):
        snpcore.kinship(create_study(np.ones((15_000, 1))))


@pytest.mark.parametrize("threads", [1, 3])
def test_groups_match_simulated_families(family_calls, cpu_level, threads):
    for genotypes in family_calls, swap_calls(family_calls):
        result = group_study(create_study(genotypes), 10, threads)
        assert result.groups.tolist() == FAMILY_GROUPS.tolist()
        assert len(result.warnings) == 1
        assert "50 samples" in result.warnings[0]


def test_relative_search_finds_every_pair_in_large_stratified_study():
    rng = np.random.default_rng(1)
    founders, _ = draw_populations(rng, [27_000, 6000], 1500, 0.1)
    offspring = [draw_children(rng, founders[:100], founders[100:200]) for _ in range(2)]
    study = create_study(np.vstack([founders, *offspring, founders[-50:]]))
    expected = snpcore.kinship(study.subset(np.r_[:200, 32_950:33_250]), 0.177)
    actual = SampleStructure(study, None).list_relatives()
    assert len(expected) == 550
    assert actual[["iid1", "iid2"]].equals(expected[["iid1", "iid2"]])


def test_large_family_is_split_without_separating_duplicates(family_calls):
    genotypes = family_calls[[0, 10, 20, 30, 20, 20, 20, 100]]
    result = group_study(create_study(genotypes), 4)
    assert len(set(result.groups[[2, 4, 5, 6]])) == 1
    assert sorted(np.bincount(result.groups))[-2:] == [2, 4]
    assert "lowest-kinship pairs" in result.warnings[1]


def test_mouse_family_groups_do_not_exceed_fold_size(mouse_study):
    result = group_study(mouse_study, 10)
    assert 20 < np.bincount(result.groups).max() <= 194
    assert "lowest-kinship pairs" in result.warnings[1]


@pytest.mark.parametrize("n_snps", [1, 5, 30, 100, 300])
def test_few_snps_give_no_false_positive_groups(n_snps):
    rng = np.random.default_rng(n_snps)
    result = group_study(create_study(draw_unrelated(rng, 1000, rng.uniform(0.1, 0.5, n_snps))), 10)
    assert result.groups.tolist() == list(range(1000))
    assert "too few calls" in result.warnings[0]


def test_samples_with_low_call_rate_are_not_grouped(family_calls):
    genotypes = family_calls.copy()
    genotypes[100:150, 12:] = -1
    genotypes[150] = -1
    result = group_study(create_study(genotypes), 10)
    assert result.groups.tolist() == FAMILY_GROUPS.tolist()
    assert result.warnings[1].startswith("51 of 300 samples")


def test_many_copies_of_one_sample_form_one_group(family_calls):
    study = create_study(np.vstack([family_calls[:290], family_calls[[99] * 700]]))
    groups = group_study(study, 10).groups
    assert np.bincount(groups).max() == 701


@pytest.mark.parametrize("kind", ["inbred", "rare", "miscalled"])
def test_duplicates_are_found_in_unusual_genotypes(kind):
    rng = np.random.default_rng(3)
    frequencies = rng.uniform(0.01, 0.045 if kind == "rare" else 0.5, 5000)
    original_calls = draw_unrelated(rng, 400, frequencies)
    if kind == "inbred":
        original_calls = 2 * rng.binomial(1, frequencies, original_calls.shape)
    duplicates = original_calls[:100]
    if kind == "miscalled":
        is_miscalled = rng.random(duplicates.shape) < 0.02
        duplicates = add_missing_calls(
            rng, np.where(is_miscalled, rng.integers(0, 3, duplicates.shape), duplicates), 0.3
        )
    study = create_study(np.vstack([original_calls, duplicates]))
    assert group_study(study, 10).groups.tolist() == [*range(400), *range(100)]
    assert snpcore.principal_components(study, None).shape[1] == 2


def test_sibling_group_is_split_to_fold_size(family_calls):
    parents = np.maximum(family_calls[[0] * 400], 0), np.maximum(family_calls[[10] * 400], 0)
    siblings = draw_children(np.random.default_rng(4), *parents)
    study = create_study(np.vstack([siblings, siblings[:100], parents[0][:1], parents[1][:1]]))
    groups = group_study(study, 10).groups
    assert np.bincount(groups).max() == 50
    assert np.array_equal(groups[:100], groups[400:500])


def test_monomorphic_snps_give_no_groups():
    result = group_study(create_study(np.zeros((6, 40))), 2)
    assert result.groups.tolist() == list(range(6))


@pytest.fixture
def two_studies(family_calls):
    """The second has other sample IDs, SNP order and allele order, and lacks 500 SNPs."""
    ids = [f"rs{index}" for index in range(5000)]
    snps = pd.DataFrame({"chrom": "1", "pos": np.arange(5000) + 1, "id": ids, "a1": "A", "a2": "G"})
    first = create_study(
        family_calls[[0, 294, 50, 51]], samples=["mother", "twin", "a", "b"], snps=snps
    )
    snps.loc[::2, ["a1", "a2"]] = "G", "A"
    second = create_study(
        swap_calls(family_calls)[[60, 20, 299]], samples=["a", "child", "copy"], snps=snps
    )
    return first, second.subset(snps=np.random.default_rng(0).permutation(4500))


def test_shared_samples_detects_duplicates_and_relatives(family_calls, two_studies):
    table = snpcore.shared_samples(*two_studies)
    assert table[["iid1", "iid2", "relation"]].to_numpy().tolist() == [
        ["twin", "copy", "duplicate"],
        ["mother", "child", "first degree"],
    ]
    assert table["kinship"][1] == compute_kinship(*family_calls[[0, 20], :4500])
    first, second = two_studies
    assert snpcore.shared_samples(first.subset([1]), second)["iid2"].tolist() == ["copy"]


def test_few_shared_snps_warn_and_none_raise(two_studies, caplog):
    first, second = two_studies
    snpcore.shared_samples(first.subset(snps=np.arange(100)), second)
    assert "only 100 SNPs in common" in caplog.text
    with pytest.raises(SnpcoreError, match="SNPs in common"):
        snpcore.shared_samples(first.subset(snps=np.arange(4500, 5000)), second)


def test_overlap_command_writes_related_pairs(two_studies, run_cli, tmp_path):
    paths = [
        snpcore.write_plink(study, tmp_path / name)
        for study, name in zip(two_studies, "ab", strict=True)
    ]
    assert "duplicate: 1" in run_cli("overlap", *paths, "--out", tmp_path / "pairs.tsv")
    assert pd.read_table(tmp_path / "pairs.tsv")["iid2"].tolist() == ["copy", "child"]
