"""Utilities for the modules in comparisons/, whose `compare_speed(bench)` yields `SpeedRow`s."""

import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

THREADS = 2
#: The label of the peer that `Benchmark.lasso_seconds` times.
LASSO_LABEL = "one `big_spLogReg` fit"
N_SAMPLES, N_SNPS = 1998, 656_891
#: The numbers of samples and SNPs at which the decoders are timed.
SHAPES = (100, N_SNPS), (N_SAMPLES, N_SNPS), (50_000, 20_000)


@dataclass
class SpeedRow:
    """One row of the speed table: snpcore's time, a peer's time and the target speedup."""

    label: str
    seconds: float
    peer: str
    peer_seconds: float
    target_ratio: float

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds

    def __str__(self) -> str:
        speedup = f"{self.ratio:,.1f}x" + ("" if self.ratio >= self.target_ratio else " (missed)")
        times = f"{self.seconds:.3g} s | {self.peer} | {self.peer_seconds:.3g} s"
        return f"| {self.label} | {times} | {speedup} | {self.target_ratio:,.4g}x |"


def time_call(function: Callable[[], T]) -> tuple[float, T]:
    """Return the minimum time of up to five calls, stopping after 4 s, and the last result."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < 4:
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def run_process(*command: object) -> str:
    return subprocess.run(
        list(map(str, command)), check=True, capture_output=True, text=True
    ).stdout


class Benchmark:
    """The working directory, studies and cached peer timings of one benchmark run."""

    def __init__(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.directory = directory
        #: The output prefix of the last `time_plink` call.
        self.output_prefix = directory / "peer"
        self._peer_cache: dict[tuple[object, ...], tuple[Path, float]] = {}

    def make_study(
        self, name: str, n_snps: int, missing_rate: float, n_samples: int = N_SAMPLES
    ) -> Path:
        """Return the path prefix of a random study, generating it if it does not exist."""
        prefix = self.directory / name
        if not prefix.with_suffix(".fam").exists():
            options = "--dummy", n_samples, n_snps, missing_rate, "acgt"
            run_process("plink2", *options, "--seed", 1, "--make-bed", "--out", prefix)
        return prefix

    @cached_property
    def study(self) -> Path:
        """The prefix of a study of the first paper's size, with 1% missing calls."""
        return self.make_study("big", N_SNPS, 0.01)

    def time_plink(self, program: str, prefix: Path, *arguments: object) -> float:
        """Return the cached run time of a PLINK process, and set `output_prefix` to its output."""
        command = (program, "--bfile", prefix, "--allow-no-sex", "--threads", THREADS, *arguments)
        if command not in self._peer_cache:
            output_prefix = self.directory / f"peer{len(self._peer_cache)}"
            seconds, _ = time_call(lambda: run_process(*command, "--out", output_prefix))
            self._peer_cache[command] = output_prefix, seconds
        self.output_prefix, seconds = self._peer_cache[command]
        return seconds

    def time_bolt(self, prefix: Path) -> tuple[float, Path]:
        """Return the cached run time of a BOLT-LMM process, and the path of its statistics."""
        path = prefix.with_suffix(".bolt.tsv")
        options = "--phenoUseFam", "--lmmInfOnly", "--numThreads", THREADS, "--statsFile", path
        command = "bolt", "--bfile", prefix, *options
        if command not in self._peer_cache:
            self._peer_cache[command] = path, time_call(lambda: run_process(*command))[0]
        return self._peer_cache[command][1], path

    @cached_property
    def lasso_seconds(self) -> float:
        """The time of one `big_spLogReg` fit at the size of `study`, with no missing calls."""
        script = Path(__file__).with_name("time_lasso.R")
        prefix = self.make_study("complete", N_SNPS, 0)
        return float(run_process("Rscript", script, prefix, THREADS))
