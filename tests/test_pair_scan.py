import os
import pickle
import signal
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from itertools import combinations
from multiprocessing import get_context
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy.stats import chi2

import snpcore
from pair_oracles import (
    compute_major_dosage,
    compute_probability,
    count_joint_genotypes,
    create_spaced_study,
    get_count_columns,
    swap_study_alleles,
)
from snpcore import SnpcoreError, merge_pairs, scan_pairs
from snpcore.association.pair_search import PairSearch

MAX_PAIRS = 2_000_000


@pytest.fixture(scope="module")
def study():
    return snpcore.simulate(130, 171, 600, pairs=1, missing=0.03, min_frequency=0.01)


@pytest.fixture(scope="module")
def all_pairs(study):
    return scan_pairs(study, MAX_PAIRS)


def list_id_pairs(table):
    return list(zip(table["id1"], table["id2"], strict=True))


def assert_tables_equal(actual, expected):
    assert_frame_equal(actual, expected.reset_index(drop=True), check_exact=True)


def test_counts_probabilities_and_ld_match_oracle(study, cpu_level):
    subset = study.subset(samples=np.arange(290), snps=np.arange(0, 600, 25))
    copies, ids = subset.to_numpy(), subset.snps["id"]
    is_a1_first = subset.snps["a1"] < subset.snps["a2"]
    actual = scan_pairs(subset, test="probsnp").set_index(["id1", "id2"])
    assert len(actual) == 24 * 23 / 2
    assert actual["probability"].is_monotonic_increasing
    counts = dict(zip(actual.index, get_count_columns(actual), strict=True))
    for a, b in combinations(range(24), 2):
        row, pair = actual.loc[ids[a], ids[b]], copies[:, [a, b]]
        assert (counts[row.name] == count_joint_genotypes(subset.status, *pair.T)).all()
        dosages = [compute_major_dosage(copies[:, snp], is_a1_first[snp]) for snp in (a, b)]
        assert row["probability"] == pytest.approx(
            compute_probability(subset.status, *dosages), rel=1e-9
        )
        complete_calls = pair[(pair >= 0).all(axis=1)]
        assert row["r2"] == pytest.approx(np.corrcoef(complete_calls.T)[0, 1] ** 2, abs=1e-12)


def test_counts_accumulate_across_sample_and_row_blocks(cpu_level):
    study = snpcore.simulate(2000, 2100, 70, missing=0.02)
    actual, copies = scan_pairs(study, MAX_PAIRS).iloc[::20], study.to_numpy()
    for pair, counts in zip(list_id_pairs(actual), get_count_columns(actual), strict=True):
        calls = [copies[:, int(name[3:]) - 1] for name in pair]
        assert (counts == count_joint_genotypes(study.status, *calls)).all()


def test_degrees_of_freedom_count_nonempty_rows_and_columns(all_pairs):
    is_nonempty = get_count_columns(all_pairs).reshape(-1, 2, 3, 3).sum(axis=1) > 0
    df = (is_nonempty.any(axis=1).sum(axis=1) - 1) * (is_nonempty.any(axis=2).sum(axis=1) - 1)
    assert set(df) == {1, 2, 4}
    assert (all_pairs["df"] == df).all()
    np.testing.assert_allclose(all_pairs["p_value"], chi2.sf(all_pairs["chi2"], df), rtol=1e-9)
    adjusted_p_values = np.minimum(all_pairs["p_value"] * all_pairs.attrs["n_pairs"], 1)
    np.testing.assert_allclose(all_pairs["p_adjusted"], adjusted_p_values)


def test_screening_matches_exhaustive_scan(study, all_pairs, cpu_level):
    assert_tables_equal(scan_pairs(study, 300), all_pairs.head(300))
    assert_tables_equal(scan_pairs(study, threshold=0.01), all_pairs.query("p_value <= 0.01"))
    assert_tables_equal(scan_pairs(study, 5, threshold=0.01, threads=1), all_pairs.head(5))


def test_allele_order_changes_no_statistic(study):
    columns = ["id1", "id2", "chi2", "p_value", "probability", "r2"]
    for test in ("boost", "probsnp"):
        swapped_table = scan_pairs(swap_study_alleles(study), test=test)
        assert_tables_equal(swapped_table[columns], scan_pairs(study, test=test)[columns])


@pytest.mark.parametrize(
    ("first", "second"),
    [(range(5), None), (range(40), range(30, 50)), (range(9), range(9)), (None, [77])],
)
def test_snps_and_against_restrict_pairs(study, all_pairs, first, second):
    ids, copies = study.snps["id"], study.to_numpy()
    first_ids, second_ids = (
        set(ids if indices is None else ids[list(indices)]) for indices in (first, second)
    )
    actual = scan_pairs(study, MAX_PAIRS, snps=first and sorted(first_ids), against=second, parts=3)
    expected = {
        frozenset(pair): value
        for pair, value in zip(list_id_pairs(all_pairs), all_pairs["chi2"], strict=True)
        if (pair[0] in first_ids and pair[1] in second_ids)
        or (pair[1] in first_ids and pair[0] in second_ids)
    }
    assert len(actual) == len(expected)
    assert dict(zip(map(frozenset, list_id_pairs(actual)), actual["chi2"], strict=True)) == expected
    assert set(actual["id1"]) <= first_ids
    assert set(actual["id2"]) <= second_ids
    for pair, counts in zip(
        list_id_pairs(actual.head(20)), get_count_columns(actual), strict=False
    ):
        calls = [copies[:, ids.tolist().index(name)] for name in pair]
        assert (counts == count_joint_genotypes(study.status, *calls)).all()


def test_local_pairs_are_flagged_or_excluded(study):
    copies = study.to_numpy()[:, :40]
    spaced_study = create_spaced_study(copies, study.status, 250_000)
    actual = scan_pairs(spaced_study, MAX_PAIRS)
    assert (actual["distance"] == actual["pos2"] - actual["pos1"]).all()
    assert actual.query("local")["distance"].max() == 1_000_000
    assert_tables_equal(
        scan_pairs(spaced_study, 50, local=False), actual.query("distance > 1e6").head(50)
    )
    table_without_positions = scan_pairs(
        snpcore.Study.from_arrays(copies, study.status), MAX_PAIRS, local=False
    )
    assert len(table_without_positions) == len(actual)
    assert table_without_positions["distance"].isna().all()


def test_interaction_without_marginal_effect_ranks_first():
    rng = np.random.default_rng(0)
    null_study = snpcore.simulate(1000, 1000, 20_000, missing=0)
    causal_ids = null_study.subset(snps=[4321, 17_000]).snps["id"].tolist()
    pair = rng.binomial(2, 0.5, (2000, 2))
    packed_bytes = snpcore.Study.from_arrays(pair).packed.storage[0][0]
    null_study.packed.storage[0][0].reshape(20_000, -1)[[4321, 17_000]] = packed_bytes.reshape(
        2, -1
    )
    status = rng.random(2000) < np.where(pair.sum(axis=1) % 2, 0.62, 0.38)
    actual = scan_pairs(null_study.with_status(status.astype(int)), 2)
    assert list_id_pairs(actual)[0] == tuple(causal_ids)
    assert (get_count_columns(actual)[0] == count_joint_genotypes(status, *pair.T)).all()
    assert actual["p_adjusted"][0] < 0.05 < actual["p_adjusted"][1]


def test_counts_do_not_overflow_at_500_000_samples():
    rng = np.random.default_rng(0)
    copies = rng.binomial(2, [0.5, 0.5, 0.3, 0.001], (500_000, 4))
    status = rng.random(500_000) < np.where(copies[:, :2].sum(axis=1) % 2, 0.9, 0.7)
    copies[rng.random(copies.shape) < 0.01] = -1
    study = snpcore.Study.from_arrays(copies, status.astype(int))
    actual = scan_pairs(study)
    for pair, counts in zip(list_id_pairs(actual), get_count_columns(actual), strict=True):
        calls = [copies[:, int(name[3:])] for name in pair]
        assert (counts == count_joint_genotypes(status, *calls)).all()
    assert actual["p_value"][0] == 0
    assert -1e4 < actual["log10_p"][0] < -5e3
    assert_tables_equal(scan_pairs(study, threshold=actual["p_value"][3] * 1.0001), actual.head(4))


@pytest.fixture(scope="module")
def exercise_top_pairs(exercise_study):
    subset = exercise_study.subset(snps=np.arange(3000))
    return subset, scan_pairs(subset, 100, structure="none")


def test_top_pairs_agree_with_log_linear_fit(exercise_top_pairs, run_tool, tmp_path):
    actual = exercise_top_pairs[1]
    np.savetxt(tmp_path / "counts", get_count_columns(actual), "%d")
    fit_expression = (
        "loglin(array(n, c(3, 3, 2)), list(1:2, 2:3, c(1, 3)), eps=1e-9, iter=2e5, print=FALSE)"
    )
    script = f"cat(apply(read.table('{tmp_path}/counts'), 1, function(n) {fit_expression}$lrt))"
    expected = np.array(
        run_tool("Rscript", "-e", "options(digits=12)", "-e", script).split(), dtype=float
    )
    np.testing.assert_allclose(actual["chi2"], expected, rtol=0, atol=1e-6)


def test_top_pairs_agree_with_plink(exercise_top_pairs, run_tool, tmp_path):
    subset, actual = exercise_top_pairs
    prefix = tmp_path / "part"
    snpcore.write_plink(subset, prefix)
    options = ("--allow-no-sex", "--fast-epistasis", "boost", "--epi1", 1e-3, "--out", prefix)
    run_tool("plink1.9", "--bfile", prefix, *options)
    expected = pd.read_csv(f"{prefix}.epi.cc", sep=r"\s+").set_index(["SNP1", "SNP2"])
    np.testing.assert_allclose(
        actual["chi2"], expected.loc[list_id_pairs(actual), "STAT"], rtol=0, atol=6e-5
    )
    significant_pairs = expected[expected["P"] < actual["p_value"].max() * 0.95]
    assert set(significant_pairs.index) <= set(list_id_pairs(actual))


@pytest.mark.parametrize("options", [{"top": 40}, {"threshold": 1e-3}, {"threshold": 1e-99}])
def test_merged_parts_equal_single_scan(study, tmp_path, options):
    expected = scan_pairs(study, **options)
    for part in (3, 1):
        scan_pairs(study, **options, checkpoint=tmp_path, parts=3, part=part)
    with pytest.raises(SnpcoreError, match="expected 3 parts, found 2; missing parts: '2'"):
        merge_pairs(tmp_path)
    scan_pairs(study, **options, checkpoint=tmp_path, parts=3, part=2)
    assert_tables_equal(merge_pairs(tmp_path), expected)


def test_part_count_may_exceed_snp_count(study):
    subset = study.subset(snps=np.arange(4))
    assert_tables_equal(scan_pairs(subset, parts=9), scan_pairs(subset))


def test_interrupted_scan_resumes(study, tmp_path, run_cli, monkeypatch):
    snpcore.write_plink(study, tmp_path / "study")
    output_path, original_run, started_parts = tmp_path / "pairs.tsv", PairSearch.run, []

    def interrupt_once(search, runner, part, parts):
        started_parts.append(part)
        if len(started_parts) == 3:
            raise KeyboardInterrupt
        return original_run(search, runner, part, parts)

    monkeypatch.setattr(PairSearch, "run", interrupt_once)
    run_cli("pairs", tmp_path / "study", "--out", output_path, "--parts", 4, should_fail=True)
    assert not output_path.exists()
    assert "Resuming: 2 of 4" in run_cli(
        "pairs", tmp_path / "study", "--out", output_path, "--parts", 4
    )
    assert started_parts == [1, 2, 3, 3, 4]
    assert list_id_pairs(pd.read_csv(output_path, sep="\t")) == list_id_pairs(scan_pairs(study))
    assert not (tmp_path / "pairs.tsv.parts").exists()


def test_mismatched_or_corrupt_checkpoints_are_rejected(study, tmp_path):
    scan_pairs(study, 10, checkpoint=tmp_path, parts=2, part=1)
    for other_study, top_count in (study, 11), (study.with_status(study.status[::-1]), 10):
        with pytest.raises(SnpcoreError, match="other data or options"):
            scan_pairs(other_study, top_count, checkpoint=tmp_path)
    file = tmp_path / "part-1-of-2.npz"
    file.write_bytes(file.read_bytes()[:500])
    with pytest.raises(SnpcoreError, match=r"part-1-of-2\.npz: expected a part"):
        merge_pairs(tmp_path)
    with pytest.raises(SnpcoreError, match="found no part"):
        merge_pairs(tmp_path / "absent")


def test_executor_gives_same_table_without_pickling_genotypes(study, tmp_path):
    snpcore.write_plink(study, tmp_path / "study")
    mapped_study, task_sizes = snpcore.read(tmp_path / "study"), []

    class SizeRecordingExecutor(ThreadPoolExecutor):
        def submit(self, *task):
            task_sizes.append(len(pickle.dumps(task)))
            return super().submit(*task)

    for executor in SizeRecordingExecutor(2), ProcessPoolExecutor(1, get_context("spawn")):
        with executor:
            assert_tables_equal(
                scan_pairs(mapped_study, 50, executor=executor), scan_pairs(study, 50)
            )
    assert len(task_sizes) == 16
    assert max(task_sizes) < (tmp_path / "study.bed").stat().st_size


def test_dask_cluster_gives_same_table_after_worker_is_killed(study, tmp_path, run_cli):
    distributed = pytest.importorskip("distributed")
    snpcore.write_plink(study, tmp_path / "study")
    output_path, directory = tmp_path / "pairs.tsv", tmp_path / "parts"
    cluster_options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **cluster_options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):

        def kill_worker_once(function, task):
            if task.content == 5 and not (tmp_path / "killed").exists():
                (tmp_path / "killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return function(task)

        executor = SimpleNamespace(submit=partial(client.get_executor().submit, kill_worker_once))
        actual = scan_pairs(
            snpcore.read(tmp_path / "study"), checkpoint=directory, executor=executor
        )
        scheduler_option = "--scheduler", cluster.scheduler_address
        run_cli("pairs", tmp_path / "study", "--out", output_path, *scheduler_option)
    assert (tmp_path / "killed").exists()
    assert_tables_equal(actual, scan_pairs(study))
    assert_tables_equal(merge_pairs(directory), actual)
    assert list_id_pairs(pd.read_csv(output_path, sep="\t")) == list_id_pairs(actual)


def test_pairs_and_merge_pairs_commands_match_single_scan(study, tmp_path, run_cli):
    snpcore.write_plink(study, tmp_path / "study")
    (tmp_path / "ids").write_bytes(b"\xef\xbb\xbfsnp3\r\nsnp9\r\n\r\n")
    arguments = ("pairs", tmp_path / "study", "--snps", tmp_path / "ids", "--top", 20)
    for part in (1, 2):
        run_cli(*arguments, "--checkpoint", tmp_path / "parts", "--parts", 2, "--part", part)
    run_cli("merge-pairs", tmp_path / "parts", "--out", tmp_path / "merged.csv")
    actual = pd.read_csv(tmp_path / "merged.csv")
    assert list_id_pairs(actual) == list_id_pairs(scan_pairs(study, 20, snps=["snp3", "snp9"]))
    assert "snp0" in run_cli("pairs", tmp_path / "study", "--snps", "snp1,snp0", should_fail=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"top": 0}, "top: expected an integer"),
        ({"threshold": 30}, "threshold: expected a number from 0 to 1"),
        ({"test": "mdr"}, "test: expected one of"),
        ({"part": 1}, "part: expected parts and a checkpoint"),
        ({"snps": ["rs1"]}, "1 that it lacks"),
        ({"snps": []}, "at least one SNP"),
        ({"snps": [3], "against": [3]}, "a pair of SNPs that both vary"),
    ],
)
def test_invalid_option_is_named_in_error(study, options, message):
    with pytest.raises(SnpcoreError, match=message):
        scan_pairs(study, **options)


def test_overly_permissive_threshold_is_rejected_before_scan():
    with pytest.raises(SnpcoreError, match="the null hypothesis"):
        scan_pairs(snpcore.simulate(50, 50, 20_000), threshold=0.05)


def test_long_allele_or_id_does_not_inflate_memory_or_checkpoint(tmp_path):
    calls = np.random.default_rng(0).binomial(2, 0.3, (100, 200))
    checkpoint_sizes, peak_bytes = [], []
    for text in "A", "ACGT" * 2500:
        ids = [text, *(f"rs{index}" for index in range(199))]
        snps = pd.DataFrame({"id": ids, "a1": [text] + ["A"] * 199, "a2": "G"})
        study = snpcore.Study.from_arrays(calls, np.arange(100) % 2, snps=snps)
        directory = tmp_path / str(len(text))
        tracemalloc.start()
        table = snpcore.scan_pairs(study, top=5000, snps=ids * 20, checkpoint=directory)
        peak_bytes.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        checkpoint_sizes.append(sum(path.stat().st_size for path in directory.iterdir()))
        assert (table["id1"] == text).any()
        pd.testing.assert_frame_equal(snpcore.merge_pairs(directory), table)
    assert checkpoint_sizes[1] < checkpoint_sizes[0] + 100_000
    assert peak_bytes[1] < peak_bytes[0] + 1_000_000
