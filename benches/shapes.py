"""Measure run time and peak private memory of each function and command by study shape.

Usage: python benches/shapes.py DIRECTORY [SHAPE ...] [JOB ...] [crowded]

The studies are simulated into DIRECTORY. By default, `DEFAULT_SHAPES` run with every job in
shape_jobs.py. Each run is a separate process, timed after `import`, with a warm page cache. A cell
is the minimum time of three runs, or of those that start within 8 s. Memory is read from Linux's
/proc. `crowded` first allocates all but 4 GB of the available memory, so swap must be disabled.
"""

import logging
import re
import signal
import subprocess
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from multiprocessing import Event, Process, Value
from pathlib import Path
from typing import Any

import numpy as np

import snpcore as s
from shape_jobs import JOBS


def make_shape(
    n_samples: int, n_snps: int, case_fraction: float = 0.5, **options: float
) -> dict[str, Any]:
    n_cases = round(n_samples * case_fraction)
    sizes = {"n_cases": n_cases, "n_controls": n_samples - n_cases, "n_snps": n_snps}
    return sizes | {"causal": 15} | options


DEFAULT_SHAPES = {
    "200x5k": make_shape(200, 5000),
    "427x360k": make_shape(427, 360_000),
    "2855x1200k": make_shape(2855, 1_200_000),
    "5kx100k": make_shape(5000, 100_000),
    "50kx100k": make_shape(50_000, 100_000),
    "5kx1000k": make_shape(5000, 1_000_000),
    "1:20": make_shape(5000, 100_000, case_fraction=1 / 21),
    "missing": make_shape(5000, 100_000, missing=0.05),
    "ld": make_shape(5000, 100_000, ld=0.99),
    "signals": make_shape(5000, 100_000, causal=3000, heritability=0.8),
}
ALL_SHAPES = DEFAULT_SHAPES | {
    "8gb": make_shape(100_000, 330_000),
    "500kx10k": make_shape(500_000, 10_000),
}


def time_job(prefix: Path, job: str, seconds: Any) -> None:
    for name in s.__all__:
        getattr(s, name)
    with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        start = time.perf_counter()
        JOBS[job](prefix)
        seconds.value = time.perf_counter() - start


def time_in_subprocess(prefix: Path, job: str) -> tuple[float, int]:
    """Return the run time in seconds (NaN if `job` fails) and the peak private memory in KiB."""
    seconds, peak_kib = Value("d", np.nan), 0
    child = Process(target=time_job, args=(prefix, job, seconds))
    child.start()
    while child.is_alive():
        match = re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{child.pid}/status").read_text())
        peak_kib = max(peak_kib, int(match[1]) if match else 0)
        time.sleep(0.01)
    return seconds.value, peak_kib


def measure_job(prefix: Path, job: str) -> str:
    subprocess.run(["cat", prefix.with_suffix(".bed")], stdout=subprocess.DEVNULL, check=True)
    runs = [time_in_subprocess(prefix, job)]
    while len(runs) < 3 and sum(seconds for seconds, _ in runs) < 8:
        runs.append(time_in_subprocess(prefix, job))
    times, peak_sizes = zip(*runs, strict=True)
    return f"{min(times):.3g} s, {max(peak_sizes) * 1024 / 1e6:,.0f} MB"


def allocate_memory(allocation_event: Any) -> None:
    """Allocate all but 4 GB of the available memory, set `allocation_event`, and block."""
    available_match = re.search(r"MemAvailable:\s+(\d+)", Path("/proc/meminfo").read_text())
    buffer = np.ones(int(available_match[1]) * 1024 - 4 * 10**9, np.uint8)  # noqa: F841
    allocation_event.set()
    signal.pause()


def main(directory: str, *names: str) -> None:
    if unknown_names := set(names) - set(ALL_SHAPES) - set(JOBS) - {"crowded"}:
        choices = ", ".join([*ALL_SHAPES, *JOBS])
        sys.exit(f"Unknown: {', '.join(unknown_names)}. Choose among {choices}")
    logging.disable(logging.WARNING)
    Path(directory).mkdir(parents=True, exist_ok=True)
    shape_names = [name for name in names if name in ALL_SHAPES] or list(DEFAULT_SHAPES)
    prefixes = [Path(directory, name.replace(":", "to")) for name in shape_names]
    for name, prefix in zip(shape_names, prefixes, strict=True):
        if not prefix.with_suffix(".bed").exists():
            child = Process(target=s.simulate, kwargs=ALL_SHAPES[name] | {"out": prefix})
            child.start()
            child.join()
    if "crowded" in names:
        Process(target=allocate_memory, args=(allocation_event := Event(),), daemon=True).start()
        allocation_event.wait()
    print("| |", " | ".join(shape_names), "|\n" + "|---" * (len(shape_names) + 1) + "|")
    for job in [name for name in JOBS if name in names] or JOBS:
        cells = [measure_job(prefix, job) for prefix in prefixes]
        print(f"| {job} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(*sys.argv[1:])
