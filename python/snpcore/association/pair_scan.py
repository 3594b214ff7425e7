"""The exhaustive scan of SNP pairs for interaction, with partitioning and checkpoints."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from snpcore.association.checkpoint import CheckpointDirectory, CheckpointManifest
from snpcore.association.pair_adjustment import PairAdjustment
from snpcore.association.pair_search import (
    MAX_PAIRS,
    SCREEN_KEY,
    SORT_KEY,
    PairSearch,
    select_top_pairs,
)
from snpcore.data.snp_selectors import select_snps
from snpcore.data.study import Study
from snpcore.errors import SnpcoreError, format_examples
from snpcore.io.text_files import PathLike
from snpcore.regression.null_model import DEFAULT_STRUCTURE, NullModel
from snpcore.utils.arguments import check_argument_types, check_choice, check_integer, check_range
from snpcore.utils.arrays import BoolArray, TableLike
from snpcore.utils.executors import map_tasks
from snpcore.utils.logging import log
from snpcore.utils.runner import Runner, create_runner

if TYPE_CHECKING:
    from concurrent.futures import Executor

    import pandas as pd

TESTS = ("boost", "probsnp")
_DEFAULT_TOP = 1000
_MAX_PARTS = 100_000
#: Default size of a part, in pairs x samples: tens of seconds on one core.
_WORK_PER_PART = 4e12
#: With fewer columns, preparing the rows takes a large fraction of a part's time.
_MIN_PART_COLUMNS = 4096
_PARTS_FOR_EXECUTOR = 16


@check_argument_types
def scan_pairs(
    study: Study,
    top: int | None = None,
    *,
    threshold: float | None = None,
    test: str = "boost",
    snps: ArrayLike | None = None,
    against: ArrayLike | None = None,
    local: bool = True,
    covariates: TableLike = None,
    strata: TableLike = None,
    components: int | None = None,
    structure: str = DEFAULT_STRUCTURE,
    checkpoint: PathLike | None = None,
    parts: int | None = None,
    part: int | None = None,
    executor: "Executor | None" = None,
    threads: int | None = None,
) -> "pd.DataFrame":
    """Test every pair of SNPs for interaction (epistasis), and return the top pairs.

    Each pair uses the samples that are called at both SNPs. Its test is adjusted for covariates,
    ancestry and relatedness, and for any main effect that could mimic interaction through LD. Time
    grows with pairs times samples. The result does not depend on how the scan is split into parts.

    Parameters
    ----------
    study : Study
        Genotypes and case-control status.
    top : int, optional
        Maximum number of pairs to report, up to 2,000,000. Default: all that pass `threshold`, or
        1,000 without a threshold.
    threshold : float, optional
        Maximum p-value or ProbSNP probability of a reported pair. Default: no threshold.
    test : {"boost", "probsnp"}
        Ranking statistic. "boost" is the p-value of BOOST's likelihood-ratio test of interaction,
        and "probsnp" is ProbSNP's pair probability, which is not adjusted.
    snps : array_like, optional
        SNPs to pair with `against`. Default: all SNPs.

        IDs, indices or a boolean mask.
    against : array_like, optional
        SNPs to pair with `snps`. Default: all SNPs.

        IDs, indices or a boolean mask.
    local : bool
        Include pairs within 1 Mb, where LD with an untyped causal variant can mimic interaction.
    covariates : path, DataFrame or array_like, optional
        Table of covariates by sample to adjust for, such as age and sex.
    strata : path, DataFrame or array_like, optional
        One-column table of each sample's stratum. Cases are compared with controls within strata.
    components : int, optional
        Number of principal components of ancestry to adjust for. Default: those that show
        ancestry, or 0 if `structure` is "none".
    structure : {"auto", "none"}
        "auto" looks for ancestry and relatedness, and adjusts for them with a mixed model. "none"
        adjusts only for `covariates`, `strata` and `components`.
    checkpoint : path, optional
        Directory in which each finished part is saved. Repeating the scan resumes from it.

        None saves no parts.
    parts : int, optional
        Number of parts to split the scan into. Default: chosen from the size of the scan.
    part : int, optional
        Run only this part, numbered from 1, as in a job array. Requires `parts` and `checkpoint`.
        Default: all parts.

        `merge_pairs` combines the parts.
    executor : concurrent.futures.Executor, optional
        Executor that runs the tasks, such as a Dask client's. Default: this process.
    threads : int, optional
        Number of threads. Results do not depend on it. Default: all available.

    Returns
    -------
    DataFrame
        One row per pair, in rank order, with these columns:

        - `id1`, `id2`: the SNPs. `id1` is from `snps`.
        - `chi2`, `df`, `p_value`, `log10_p`: the interaction test.
        - `p_adjusted`: Bonferroni correction for the `attrs["n_pairs"]` pairs of polymorphic SNPs.
        - `probability`, `log10_probability`: ProbSNP's pair probability.
        - `r2`, `d_prime`: LD between the SNPs.
        - `distance`, `local`: distance in base pairs, and whether it is at most 1 Mb. NaN and False
          across chromosomes or without positions.
        - `n`: number of samples called at both SNPs.
        - `chrom1`, `pos1`, `allele1`, `chrom2`, `pos2`, `allele2`: each SNP's location and counted
          allele (a1).
        - `cases_00` to `controls_22`: sample counts by copies of `allele1` and `allele2`.

    References
    ----------
    Wan et al. (2010), the BOOST test.

    Examples
    --------
    >>> import snpcore
    >>> pairs = snpcore.scan_pairs(snpcore.simulate(100, 100, 20), top=5)
    >>> len(pairs), pairs.attrs["n_pairs"]
    (5, 190)
    """
    check_choice("test", test, TESTS)
    if threshold is not None:
        check_range("threshold", threshold, 0, 1)
    elif top is None:
        top = _DEFAULT_TOP
    if top is not None:
        check_integer("top", top, 1, MAX_PAIRS)
    if parts is not None:
        check_integer("parts", parts, 1, _MAX_PARTS)
    if part is not None:
        if parts is None or checkpoint is None:
            raise SnpcoreError(f"part: expected parts and a checkpoint; {parts=}, {checkpoint=}")
        check_integer("part", part, 1, parts)

    null_model = NullModel.from_study(study, covariates, strata, threads=threads)
    subset = null_model.study
    sets = _mask_snps(study, subset, snps, "snps"), _mask_snps(study, subset, against, "against")
    null_model = null_model.with_structure(structure, components)
    search = PairSearch.from_study(
        subset,
        PairAdjustment.from_null_model(null_model, threads),
        sets,
        by_probability=test == "probsnp",
        top=None if top is None else int(top),
        threshold=1.0 if threshold is None else threshold,
        local=local,
        threads=threads,
    )
    if not search.n_pairs:
        raise SnpcoreError(f"{study.name}: expected a pair of SNPs that both vary, found none")
    log.info("%s pairs of SNPs to test.", f"{search.n_pairs:,}")
    default_n_parts = _choose_part_count(search, executor)
    if checkpoint is None:
        n_parts = int(parts or default_n_parts)
        tables = _run_parts(search, list(range(1, n_parts + 1)), n_parts, executor, threads)
        return _merge_parts(tables, search)

    directory = CheckpointDirectory(checkpoint)
    saved_manifest = directory.read_manifest()
    n_parts = int(parts or (saved_manifest.parts if saved_manifest else default_n_parts))
    manifest = CheckpointManifest.from_search(search, n_parts)
    if saved_manifest not in (None, manifest):
        raise SnpcoreError(
            f"{directory.path}: expected the parts of this scan, found those of other data or "
            "options. Delete the directory, or use another checkpoint"
        )
    directory.create()
    requested_parts, part_files = [part] if part else range(1, n_parts + 1), directory.list_parts()
    saved_files = [part_files[number] for number in requested_parts if number in part_files]
    if saved_files:
        log.info("Resuming: %d of %d parts are complete.", len(saved_files), len(requested_parts))
    pending_parts = [number for number in requested_parts if number not in part_files]

    def save_parts() -> Iterator["pd.DataFrame"]:
        tables = _run_parts(search, pending_parts, n_parts, executor, threads)
        for number, table in zip(pending_parts, tables, strict=True):
            directory.save(manifest, number, table)
            yield table

    tables = chain(map(directory.load, saved_files), save_parts())
    return _merge_parts(tables, manifest)


def merge_pairs(checkpoint: PathLike) -> "pd.DataFrame":
    """Merge the saved parts of a pair scan into one table, without reading genotypes.

    Parameters
    ----------
    checkpoint : path
        Checkpoint directory that holds every part of the scan.

    Returns
    -------
    DataFrame
        The table that `scan_pairs` returns for the whole scan.

    Examples
    --------
    >>> import snpcore
    >>> study = snpcore.simulate(100, 100, 20)
    >>> for part in (1, 2):
    ...     _ = snpcore.scan_pairs(study, top=5, checkpoint="parts", parts=2, part=part)
    >>> len(snpcore.merge_pairs("parts"))
    5
    """
    directory = CheckpointDirectory(checkpoint)
    manifest, files = directory.read_manifest(), directory.list_parts()
    if manifest is None:
        raise SnpcoreError(f"{directory.path}: expected a pair scan checkpoint, found no part")
    if missing_parts := [number for number in range(1, manifest.parts + 1) if number not in files]:
        raise SnpcoreError(
            f"{directory.path}: expected {manifest.parts:,} parts, found {len(files):,}; "
            f"missing parts: {format_examples(missing_parts, 10)}"
        )
    return _merge_parts(map(directory.load, files.values()), manifest)


def _mask_snps(study: Study, subset: Study, selection: ArrayLike | None, name: str) -> BoolArray:
    if selection is None:
        return np.ones(subset.n_snps, dtype=bool)
    rows = select_snps(study, selection, name).rows
    if n_excluded := np.count_nonzero(~np.isin(rows, subset.rows)):
        log.warning("%s: %d SNPs on X, Y or MT are excluded.", name, n_excluded)
    return np.isin(subset.rows, rows)


def _choose_part_count(search: PairSearch, executor: "Executor | None") -> int:
    n_parts_by_work = int(search.n_pairs * search.study.n_samples / _WORK_PER_PART)
    n_parts_by_columns = (search.study.n_snps - search.first_column) // _MIN_PART_COLUMNS
    return max(min(n_parts_by_work, n_parts_by_columns), _PARTS_FOR_EXECUTOR if executor else 1)


class _PartRunner(Runner):
    """Reports the progress of part `index` of `n_parts` as a fraction of the whole scan."""

    def __init__(self, parent: Runner, index: int, n_parts: int) -> None:
        super().__init__(parent.threads or None)
        self._parent, self._index, self._n_parts = parent, index, n_parts

    def report_progress(self, n_completed: int, n_total: int) -> None:
        steps_per_part = 1_000_000
        progress = self._index * steps_per_part + n_completed * steps_per_part // (n_total or 1)
        self._parent.report_progress(progress, self._n_parts * steps_per_part)


def _run_parts(
    search: PairSearch,
    part_numbers: list[int],
    n_parts: int,
    executor: "Executor | None",
    threads: int | None,
) -> Iterator["pd.DataFrame"]:
    if executor:
        task = partial(search.run, Runner(threads), parts=n_parts)
        yield from map_tasks(task, part_numbers, executor, "Scanning pairs")
        return
    with create_runner(threads, "Scanning pairs") as runner:
        for index, number in enumerate(part_numbers):
            yield search.run(_PartRunner(runner, index, len(part_numbers)), number, n_parts)


def _merge_parts(
    tables: Iterable["pd.DataFrame"], scan: PairSearch | CheckpointManifest
) -> "pd.DataFrame":
    """Apply the screen's limit to all the parts together, then rank by the final test."""
    import pandas as pd

    def concatenate_top_pairs(tables: list[pd.DataFrame]) -> pd.DataFrame:
        nonempty_tables = [table for table in tables if len(table)] or tables[:1]
        return pd.concat(nonempty_tables).sort_values(SCREEN_KEY).iloc[:top]

    top = scan.n_screened
    buffer: list[pd.DataFrame] = []
    n_rows = 0
    for table in tables:
        buffer.append(table)
        n_rows += len(table)
        if top is None and n_rows > MAX_PAIRS:
            raise SnpcoreError(
                f"threshold: expected at most {MAX_PAIRS:,} pairs to pass, found more. "
                "Lower it, or set top"
            )
        if top is not None and n_rows > 4 * top:
            buffer, n_rows = [concatenate_top_pairs(buffer)], top
    merged_table = select_top_pairs(concatenate_top_pairs(buffer), scan.top)
    merged_table = merged_table.drop(columns=[SCREEN_KEY[0], *SORT_KEY])
    merged_table.attrs["n_pairs"] = scan.n_pairs
    return merged_table
