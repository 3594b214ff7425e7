"""The checks of samples remove planted faults, and keep sound samples of any ancestry."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import snpcore
from genotype_files import create_snp_table, write_bed
from planted_faults import add_contamination, create_sexed_study, make_haploid, plant_faults
from populations import create_study, draw_children, draw_populations, draw_unrelated
from snpcore import plot

SNPS = create_snp_table(5200).assign(chrom=np.repeat([*"12345", "X"], [1000] * 5 + [200]))


def draw_design(rng, name):
    calls, _ = draw_populations(rng, [600, 1] if name == "homogeneous" else [450, 150], 5200, 0.15)
    if name == "admixed":
        children = draw_children(rng, calls[:100], calls[-100:])
        grandchildren = draw_children(rng, children[:50], calls[100:150])
        return np.vstack([calls[150:-100], children[50:], grandchildren])
    return calls[:600]


def check_removals(study, faults):
    is_removed = snpcore.qc(study).samples["reason"].notna().to_numpy()
    for fault in "sex", "heterozygosity":
        assert is_removed[faults == fault].mean() >= 0.95, fault
    assert is_removed[faults == ""].mean() <= 0.005


@pytest.mark.parametrize("name", ["homogeneous", "two ancestries", "admixed"])
def test_planted_faults_are_removed_with_200_x_snps(name):
    rng = np.random.default_rng(0)
    check_removals(*plant_faults(rng, draw_design(rng, name), SNPS))


def test_planted_faults_are_removed_from_mice(mouse_study):
    result = snpcore.qc(mouse_study)
    assert result.duplicates["kinship"].round(2).tolist() == [0.5] * 9
    assert result.removed_samples["reason"].eq("heterozygosity").sum() <= 0.005 * 1940
    calls = mouse_study.subset(result.samples["reason"].isna()).to_numpy()
    snps = mouse_study.snps.replace({"chrom": {"2": "X"}})
    check_removals(*plant_faults(np.random.default_rng(0), calls, snps, 40))


@pytest.fixture(scope="module")
def faulty_result():
    """Samples 0 to 9 each have a fault or look as if they had, and the last 8 are outliers."""
    rng = np.random.default_rng(0)
    calls, _ = draw_populations(rng, [392, 8], 5200, 0.15)
    sex, status = 1 + np.arange(400) % 2, np.arange(400) // 2 % 2
    calls[sex == 1, 5000:] = make_haploid(rng, calls[sex == 1, 5000:])
    calls[0] = add_contamination(rng, calls[0], calls[11], 0.8)
    calls[1, :5000] = make_haploid(rng, calls[1, :5000])
    calls[2], calls[4], calls[6] = calls[14], calls[18], calls[22]
    calls[2, :50] = calls[22, :50] = -1
    sex[3], sex[8:10], status[6] = 1, 0, -1
    return snpcore.qc(create_sexed_study(calls, SNPS, sex, status))


def test_each_check_has_its_reason_and_its_table(faulty_result):
    conflict = "duplicate with conflicting status"
    expected = {
        0: "heterozygosity",
        2: "duplicate",
        3: "sex",
        4: conflict,
        6: "duplicate",
        18: conflict,
    }
    assert faulty_result.removed_samples["reason"].to_dict() == expected
    assert faulty_result.sex.loc[[3, 8, 9], ["sex", "inferred_sex"]].to_numpy().tolist() == [
        [1, 2],
        [0, 1],
        [0, 2],
    ]
    assert faulty_result.study.samples.set_index("iid")["sex"][["s8", "s9"]].tolist() == [1, 2]
    assert faulty_result.heterozygosity.query("excess > limit").index.tolist() == [0]
    assert faulty_result.heterozygosity["excess"][1] < -0.9
    assert faulty_result.duplicates["iid2"].tolist() == ["s14", "s18", "s22"]
    assert faulty_result.ancestry_outliers["iid"].tolist() == [f"s{i}" for i in range(392, 400)]
    assert faulty_result.relatives.empty


def test_each_plot_marks_its_faults(faulty_result):
    for draw_plot, label in (
        (plot.sex_check, "Mismatch (2)"),
        (plot.heterozygosity, "Removed (1)"),
        (plot.relatedness, "Conflicting status (1)"),
        (plot.ancestry_outliers, "Outliers, kept (8)"),
    ):
        ax = draw_plot(faulty_result, ax=Figure().add_subplot())
        assert label in ax.get_legend_handles_labels()[1]


def test_checks_can_be_disabled(faulty_result):
    options = dict.fromkeys(["check_sex", "check_heterozygosity", "check_duplicates"], False)
    result = snpcore.qc(faulty_result.original, **options)
    assert result.removed_samples.empty
    assert result.heterozygosity.empty
    assert result.duplicates.empty


def test_reversed_sex_coding_removes_nobody(faulty_result, caplog):
    study = faulty_result.study
    assert snpcore.qc(study.with_sex(3 - study.sex)).removed_samples.empty
    assert "too many to be swaps" in caplog.text


@pytest.mark.parametrize("sex", [1, 2])
def test_swaps_are_found_in_a_study_of_one_sex(faulty_result, sex):
    study = faulty_result.study.subset(range(20, 380))
    study = study.subset((study.sex == sex) | (np.arange(360) < 4))
    reasons = snpcore.qc(study.with_sex(np.full(study.n_samples, sex))).samples["reason"]
    assert reasons.eq("sex").tolist() == (study.sex != sex).tolist()


def test_inbred_lines_pass_hardy_weinberg_and_keep_their_sex():
    rng = np.random.default_rng(0)
    calls = make_haploid(rng, draw_unrelated(rng, 300, rng.uniform(0.2, 0.8, 5200)))
    calls[:, 7] = 1
    result = snpcore.qc(create_sexed_study(calls, SNPS, 1 + np.arange(300) % 2))
    assert result.removed_samples.empty
    assert result.removed_snps["reason"].to_dict() == {7: "Hardy-Weinberg"}


def test_differentiated_snps_pass_hardy_weinberg_and_allele_dropout_fails():
    rng = np.random.default_rng(0)
    calls, _ = draw_populations(rng, [400, 400], 3000, 0.05)
    calls[:400, :20], calls[400:, :20] = (draw_unrelated(rng, 400, [x] * 20) for x in (0.1, 0.9))
    calls[:, 20:30] = draw_unrelated(rng, 800, [0.5] * 10)
    is_miscalled = (calls[:, 20:30] == 1) & (rng.random((800, 10)) < 0.35)
    calls[:, 20:30] += is_miscalled * rng.choice([-1, 1], (800, 10)).astype(np.int8)
    result = snpcore.qc(create_study(calls), maf=None)
    assert result.removed_snps["reason"].to_dict() == dict.fromkeys(range(20, 30), "Hardy-Weinberg")


def test_faulty_snps_do_not_relax_hardy_weinberg_in_one_population():
    rng = np.random.default_rng(0)
    calls = draw_unrelated(rng, 800, rng.uniform(0.1, 0.5, 3000))
    is_miscalled = (calls == 1) & (rng.random(calls.shape) < 0.2) & (np.arange(3000) % 10 == 0)
    snps = snpcore.qc(create_study(calls - is_miscalled)).snps
    assert snps["reason"].notna().any()
    assert snps["reason"].notna().equals(snps["p_hwe"] < 1e-6)


@pytest.mark.parametrize("sizes", [[300, 1], [300, 2], [150, 150, 1]])
def test_lone_sample_of_another_ancestry_is_listed_and_inbred_sample_is_not(sizes):
    rng = np.random.default_rng(0)
    calls, populations = draw_populations(rng, sizes, 8000, 0.15)
    calls[0] = make_haploid(rng, calls[0])
    result = snpcore.qc(create_study(calls))
    assert result.removed_samples.empty
    expected = np.flatnonzero(populations == len(sizes) - 1)
    assert result.ancestry_outliers.index.tolist() == expected.tolist()
    ax = plot.ancestry_outliers(result, ax=Figure().add_subplot())
    points, labels = ax.get_legend_handles_labels()
    assert labels[1] == f"Outliers, kept ({sizes[-1]})"
    assert points[1].get_ydata().min() > points[0].get_ydata().max()


def test_failed_snps_do_not_count_against_samples():
    rng = np.random.default_rng(0)
    calls = draw_unrelated(rng, 200, np.full(300, 0.4))
    calls[:, :60][rng.random((200, 60)) < 0.7] = calls[5, 200:] = -1
    result = snpcore.qc(create_study(calls))
    assert result.removed_samples["reason"].to_dict() == {5: "call rate"}
    assert result.study.n_snps == 240


def test_pedigree_counts_as_relatives(tmp_path):
    parents = {2: "s0 s1", 3: "s0 s1", 4: "s0 s1"}
    fam = [f"f s{i} {parents.get(i, '0 0')} 0 {1 + i % 2}" for i in range(50)]
    calls = draw_unrelated(np.random.default_rng(0), 50, np.full(3000, 0.4))
    study = snpcore.read(write_bed(tmp_path / "s", calls, fam=fam))
    assert snpcore.qc(study).relatives["n_snps"].tolist() == [0] * 9
    assert snpcore.qc(study, max_kinship=0.2).removed_samples["iid"].tolist() == ["s2", "s3", "s4"]


def test_autosome_taken_for_x_removes_no_males():
    calls = draw_unrelated(np.random.default_rng(0), 100, np.full(5200, 0.4))
    study = create_sexed_study(calls, SNPS, np.repeat([1, 2], [10, 90]))
    assert snpcore.qc(study).removed_samples.empty
