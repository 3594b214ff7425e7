"""Guarantees of every method: determinism, GIL release, fork safety and interruptibility."""

import multiprocessing
import os
import pty
import subprocess
import sys
import termios
import threading
import time
from signal import SIGINT

import numpy as np
import pandas as pd
import pytest

import snpcore
from populations import create_study, swap_calls

METHODS = ["nbc", "published", "bayes"]


@pytest.fixture(scope="module")
def models(signal_study):
    return {method: snpcore.fit(signal_study, method, threads=1) for method in METHODS}


@pytest.mark.parametrize("method", METHODS)
def test_thread_count_does_not_affect_result(signal_study, models, method):
    model = snpcore.fit(signal_study, method, threads=5)
    pd.testing.assert_frame_equal(model.snps, models[method].snps, check_exact=True)


def test_thread_count_does_not_affect_result_with_many_tasks():
    study = snpcore.simulate(300, 300, 40_000, causal=5)
    serial_table, parallel_table = (
        snpcore.fit(study, "published", threads=n).all_snps for n in (1, 7)
    )
    pd.testing.assert_frame_equal(serial_table, parallel_table)
    serial_table, parallel_table = (snpcore.scan(study, permutations=50, threads=n) for n in (1, 7))
    pd.testing.assert_frame_equal(serial_table, parallel_table, check_exact=True)


@pytest.mark.parametrize("method", ["nbc", "published"])
def test_cpu_levels_agree(signal_study, models, method, cpu_level):
    pd.testing.assert_frame_equal(
        snpcore.fit(signal_study, method).snps, models[method].snps, rtol=1e-9
    )


@pytest.mark.parametrize("method", METHODS)
def test_allele_order_does_not_affect_result(signal_study, models, method):
    snps = signal_study.snps.copy()
    snps.loc[::2, ["a1", "a2"]] = snps.loc[::2, ["a2", "a1"]].to_numpy()
    swapped_study = create_study(
        swap_calls(signal_study.to_numpy()), signal_study.status, snps=snps
    )
    model = snpcore.fit(swapped_study, method)
    assert model.snps["id"].tolist() == models[method].snps["id"].tolist()
    scores = [
        fitted_model.predict(signal_study)["log_odds"] for fitted_model in (model, models[method])
    ]
    np.testing.assert_allclose(*scores, atol=1e-9)


@pytest.mark.parametrize("options", [{}, {"strata": np.arange(800) % 3}, {"components": 2}])
def test_allele_swap_only_negates_log_odds_ratio(signal_study, options):
    calls = signal_study.to_numpy()
    original_scan, recoded_scan = (
        snpcore.scan(create_study(genotypes, signal_study.status), **options)
        for genotypes in (calls, swap_calls(calls, slice(None)))
    )
    invariant_columns = ["chi2", "log10_p_trend", "log10_p_genotypic", "standard_error"]
    np.testing.assert_allclose(
        original_scan[invariant_columns], recoded_scan[invariant_columns], atol=1e-5
    )
    np.testing.assert_allclose(
        original_scan["log_odds_ratio"], -recoded_scan["log_odds_ratio"], atol=1e-5
    )


@pytest.mark.parametrize("method", METHODS)
def test_score_is_independent_of_other_samples(signal_study, models, method):
    single_sample = create_study(signal_study.to_numpy()[[77]], snps=signal_study.snps)
    scores = [models[method].predict(study)["log_odds"] for study in (single_sample, signal_study)]
    assert scores[0][0] == scores[1][77]


def test_p_values_are_ranked_below_float64_underflow():
    status, rng = np.arange(20_000) % 2, np.random.default_rng(0)
    calls = status[:, None] ^ (rng.random((20_000, 3)) < [0.2, 0.1, 0.3])
    table = snpcore.scan(create_study(calls, status))
    assert (table["log10_p_trend"] < -400).all()
    assert table["log10_p_trend"].argsort().tolist() == [1, 0, 2]


def count_model_snps(study):
    return len(snpcore.fit(study, "published").snps)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fit_works_after_fork(signal_study):
    expected = count_model_snps(signal_study)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(count_model_snps, [signal_study]).get(timeout=120) == expected


def test_long_call_releases_gil():
    study, timestamps = snpcore.simulate(1000, 1000, 20_000), [time.monotonic()]
    worker = threading.Thread(target=snpcore.scan, args=[study], kwargs={"permutations": 20_000})
    worker.start()
    while worker.is_alive():
        time.sleep(0.001)
        timestamps.append(time.monotonic())
    assert np.diff(timestamps).max() < np.ptp(timestamps) / 2


@pytest.mark.parametrize(
    "invocation", ["scan(study, permutations=10**6)", "validate(study, permutations=500)"]
)
def test_progress_is_shown_on_terminal_and_sigint_interrupts(invocation):
    script = f"""
import os, signal, snpcore
# A background job inherits an ignored SIGINT.
signal.signal(signal.SIGINT, signal.default_int_handler)
study = snpcore.simulate(1000, 1000, 30_000)
try:
    snpcore.{invocation}
except KeyboardInterrupt:
    os._exit(42)
"""
    master_fd, slave_fd = pty.openpty()
    termios.tcsetwinsize(slave_fd, (24, 80))
    with subprocess.Popen([sys.executable, "-c", script], stderr=slave_fd) as child:
        os.close(slave_fd)
        try:
            output = b""
            while not (b"Permuting:" in output or b"Validating:" in output):
                output += os.read(master_fd, 1024)
            child.send_signal(SIGINT)
            assert child.wait(timeout=60) == 42
        finally:
            child.kill()
            os.close(master_fd)
