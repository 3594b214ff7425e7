"""Benchmark `snpcore run` against one penalised regression, and startup and Ctrl-C latency."""

import json
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial

from timing import LASSO_LABEL, THREADS, Benchmark, SpeedRow, run_process, time_call

SNPCORE_COMMAND = sys.executable, "-m", "snpcore"


def compare_speed(bench: Benchmark) -> Iterator[SpeedRow]:
    output_directory = bench.directory / "run"
    options = "--out", output_directory, "--overwrite", "--threads", THREADS
    seconds, _ = time_call(lambda: run_process(*SNPCORE_COMMAND, "run", bench.study, *options))
    verdict = json.loads((output_directory / "run.json").read_text())["verdict"]
    assert verdict["signal"] == "none", "expected no signal"
    yield SpeedRow("`snpcore run`, whole process", seconds, LASSO_LABEL, bench.lasso_seconds, 1)

    seconds, help_text = time_call(lambda: run_process(*SNPCORE_COMMAND, "--help"))
    assert "demo" in help_text
    yield SpeedRow("`snpcore --help`", seconds, "its limit", 0.2, 1)

    yield SpeedRow(
        "`snpcore validate`, from Ctrl-C to exit", time_interrupt(bench), "its limit", 1, 1
    )


def time_interrupt(bench: Benchmark) -> float:
    """Return the longest time from SIGINT to exit, over signals sent at several stages."""
    options = "--permutations", 1000, "--threads", THREADS
    command = list(map(str, [*SNPCORE_COMMAND, "validate", bench.study, *options]))
    # A background job inherits an ignored SIGINT.
    restore_handler = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    latencies = []
    for delay in 1, 2, 3, 5, 8:
        with subprocess.Popen(command, stderr=subprocess.PIPE, preexec_fn=restore_handler) as child:
            time.sleep(delay)
            start = time.perf_counter()
            child.send_signal(signal.SIGINT)
            assert b"Aborted" in child.communicate()[1]
            latencies.append(time.perf_counter() - start)
    return max(latencies)
