"""Executors give the same results as a single process, also after a worker is killed."""

import os
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from signal import SIGKILL
from types import SimpleNamespace

import dask
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import snpcore

VALIDATION_OPTIONS = {"folds": 3, "permutations": 1, "inner_folds": 3}


@pytest.fixture(scope="module")
def prefix(signal_study, tmp_path_factory):
    prefix = tmp_path_factory.mktemp("cluster") / "study"
    snpcore.write_plink(signal_study, prefix)
    return prefix


@pytest.fixture(scope="module")
def local_validation(prefix):
    return snpcore.validate(snpcore.read(prefix), **VALIDATION_OPTIONS)


def create_cluster(directory, worker_count):
    """Start workers as docs/scale.md says: one thread each, and no memory limit."""
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": directory}
    return LocalCluster(n_workers=worker_count, threads_per_worker=1, memory_limit=0, **options)


def assert_validations_equal(actual, expected):
    pd.testing.assert_frame_equal(actual.predictions, expected.predictions, check_exact=True)
    assert actual.permutation_aucs.tolist() == expected.permutation_aucs.tolist()


def test_dask_cluster_recovers_from_killed_worker(prefix, local_validation, tmp_path, run_cli):
    def kill_worker_once(function, task):
        if task.content[1] == 1 and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), SIGKILL)
        return function(task)

    with (
        create_cluster(tmp_path, worker_count=2) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        executor = SimpleNamespace(submit=partial(client.get_executor().submit, kill_worker_once))
        assert_validations_equal(
            snpcore.validate(snpcore.read(prefix), executor=executor, **VALIDATION_OPTIONS),
            local_validation,
        )
        for command, *options in ["fit"], ["scan", "--permutations", 100]:
            scheduler_option = "--scheduler", cluster.scheduler_address
            remote_path, local_path = tmp_path / f"{command}-remote", tmp_path / f"{command}-local"
            run_cli(command, prefix, *options, "--out", remote_path, *scheduler_option)
            run_cli(command, prefix, *options, "--out", local_path)
            assert remote_path.read_bytes() == local_path.read_bytes()
    assert (tmp_path / "killed").exists()


def test_repeated_worker_failure_error_mentions_memory_limit(prefix, tmp_path):
    def kill_worker(function, task):
        os.kill(os.getpid(), SIGKILL)

    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        create_cluster(tmp_path, worker_count=1) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        executor = SimpleNamespace(submit=partial(client.get_executor().submit, kill_worker))
        with pytest.raises(snpcore.SnpcoreError, match="--memory-limit 0"):
            snpcore.fit(snpcore.read(prefix), "published", executor=executor)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("executor_type", [ThreadPoolExecutor, ProcessPoolExecutor])
def test_standard_executors_match_local_results(prefix, local_validation, executor_type):
    study = snpcore.read(prefix)
    with executor_type(2) as executor:
        assert_validations_equal(
            snpcore.validate(study, executor=executor, **VALIDATION_OPTIONS), local_validation
        )
        model = snpcore.fit(study, "published", executor=executor)
    pd.testing.assert_frame_equal(model.snps, snpcore.fit(study, "published").snps)


def test_pickled_study_stores_path_instead_of_genotypes(tmp_path):
    snpcore.simulate(100, 100, 20_000, out=tmp_path / "wide")
    study = snpcore.read(tmp_path / "wide")
    assert len(pickle.dumps(study)) < (tmp_path / "wide.bed").stat().st_size / 50
    assert (pickle.loads(pickle.dumps(study)).counts() == study.counts()).all()


def test_malformed_address_is_rejected(prefix, run_cli):
    output = run_cli("validate", prefix, "--scheduler", "127.0.0.1:port", should_fail=True)
    assert "--scheduler 127.0.0.1:port" in output
