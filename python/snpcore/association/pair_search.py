"""A search over SNP pairs: its options for the Rust core, its partition, and its result table."""

from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from typing import TYPE_CHECKING, Self

import numpy as np

from snpcore import _core
from snpcore.association.pair_adjustment import PairAdjustment
from snpcore.data.study import Study
from snpcore.errors import SnpcoreError
from snpcore.structure.ld import LOCAL_DISTANCE, compute_coordinates
from snpcore.utils.arrays import BoolArray, Int8Array, IntArray
from snpcore.utils.p_values import adjust_bonferroni, make_p_columns
from snpcore.utils.runner import Runner

if TYPE_CHECKING:
    import pandas as pd

MAX_PAIRS = 2_000_000
#: Sort keys of a part's table: by the final score, and by the screen's. A pair that fails the
#: threshold has an infinite final score. These columns are dropped from the final table.
SORT_KEY, SCREEN_KEY = ["ln_score", "row", "column"], ["ln_screen_score", "row", "column"]
#: Beyond `top`, the screen passes this many pairs, and `top` more up to a limit.
_MIN_EXTRA_PAIRS, _MAX_EXTRA_PAIRS = 1000, 100_000
#: The screen's threshold is this much lower than the final test's, on the scale of sqrt(-2 ln p).
_SCREEN_MARGIN = 0.7
CELL_COLUMNS = [f"{label}_{a}{b}" for label in ("cases", "controls") for a in "012" for b in "012"]


@dataclass(frozen=True)
class PairScanOptions:
    """Options of the Rust pair scan. Each of the first `n_rows` SNPs is paired with later SNPs."""

    n_rows: int
    a1_is_major: BoolArray
    by_probability: bool
    top: int
    ln_threshold: float
    #: Whether it is an error if more than `top` pairs pass the threshold.
    require_all: bool
    #: Each SNP's coordinate, and the distance within which pairs are excluded.
    exclusion: tuple[IntArray, int] | None
    #: The quantized residuals that the screen counts in place of status.
    levels: tuple[Int8Array, tuple[float, float]] | None


@dataclass(frozen=True, eq=False)
class PairSearch:
    #: The polymorphic SNPs, ordered: only in the smaller set, in both, only in the larger set.
    study: Study
    adjustment: PairAdjustment | None
    by_probability: bool
    #: None keeps every pair that passes `threshold`.
    top: int | None
    threshold: float
    local: bool
    n_rows: int
    a1_is_major: BoolArray
    first_column: int
    #: Masks of the SNPs in the caller's first and second set.
    sets: tuple[BoolArray, BoolArray]
    #: SHA-256 of the genotype counts, which identifies the study in a checkpoint.
    digest: bytes

    @classmethod
    def from_study(
        cls,
        study: Study,
        adjustment: PairAdjustment | None,
        sets: tuple[BoolArray, BoolArray] | None = None,
        *,
        by_probability: bool,
        top: int | None,
        threshold: float,
        local: bool,
        threads: int | None,
    ) -> Self:
        """Pair each SNP of `sets[0]` with each of `sets[1]`. `top=None` keeps all passing pairs."""
        counts = study.counts(threads=threads)
        genotype_counts = counts[:, :3].sum(axis=2, dtype=np.int64)
        is_polymorphic = np.count_nonzero(genotype_counts, axis=1) > 1
        first, second = (is_polymorphic & mask for mask in sets or (True, True))
        rows, columns = sorted((first, second), key=np.count_nonzero)
        groups = [np.flatnonzero(s) for s in (rows & ~columns, rows & columns, columns & ~rows)]
        order = np.concatenate(groups)
        study = study.subset(snps=order)
        search = cls(
            study,
            adjustment,
            by_probability,
            top,
            threshold,
            local,
            n_rows=int(rows.sum()),
            a1_is_major=_is_a1_major(study, genotype_counts[order]),
            first_column=len(groups[0]),
            sets=(first[order], second[order]),
            digest=sha256(counts.tobytes()).digest(),
        )
        if top is None and not by_probability and search.n_pairs * threshold > 2 * MAX_PAIRS:
            raise SnpcoreError(
                f"threshold: expected at most {MAX_PAIRS:,} pairs to pass, but the null hypothesis "
                f"would give about {search.n_pairs * threshold:,.0f}. Lower it, or set top"
            )
        return search

    @cached_property
    def _pair_offsets(self) -> IntArray:
        """The number of pairs in the columns before each column, followed by the total."""
        columns = np.arange(self.study.n_snps, dtype=np.int64)
        pair_counts = np.minimum(columns, self.n_rows) * (columns >= self.first_column)
        return np.append(0, np.cumsum(pair_counts))

    @property
    def n_pairs(self) -> int:
        return int(self._pair_offsets[-1])

    @property
    def n_screened(self) -> int | None:
        """The number of pairs that pass the screen, of which the final test selects `top`."""
        if self.top is None or self.adjustment is None or self.by_probability:
            return self.top
        return self.top + min(self.top, _MAX_EXTRA_PAIRS) + _MIN_EXTRA_PAIRS

    @property
    def _ln_threshold(self) -> float:
        return float(np.log(max(self.threshold, np.finfo(float).smallest_subnormal)))

    @cached_property
    def _options(self) -> PairScanOptions:
        ln_threshold, levels, max_pairs = self._ln_threshold, None, MAX_PAIRS
        if self.adjustment and self.adjustment.has_covariates and not self.by_probability:
            levels, max_pairs = self.adjustment.quantize_residuals(), 4 * MAX_PAIRS
            ln_relaxed = -(max(np.sqrt(-2 * ln_threshold) - _SCREEN_MARGIN, 0) ** 2) / 2
            ln_limits = np.log(np.array([_MIN_EXTRA_PAIRS, 3 * MAX_PAIRS]) / self.n_pairs)
            ln_threshold = min(max(float(np.clip(ln_relaxed, *ln_limits)), ln_threshold), 0)
        exclusion = (
            None if self.local else (_compute_exclusion_coordinates(self.study), LOCAL_DISTANCE)
        )
        return PairScanOptions(
            self.n_rows,
            self.a1_is_major,
            self.by_probability,
            top=self.n_screened or max_pairs,
            ln_threshold=ln_threshold,
            require_all=self.top is None,
            exclusion=exclusion,
            levels=levels,
        )

    def get_column_range(self, part: int, parts: int) -> tuple[int, int]:
        """Return the column range of the 1-based `part`. Parts have about equal pair counts."""
        bounds = [self.n_pairs * i // parts for i in (part - 1, part)]
        start, end = np.searchsorted(self._pair_offsets, bounds).clip(self.first_column)
        return int(start), int(end)

    def run(self, runner: Runner, part: int = 1, parts: int = 1) -> "pd.DataFrame":
        """Return the pairs of `part` that pass the screen, with the columns of both sort keys."""
        import pandas as pd

        study, columns = self.study, self.get_column_range(part, parts)
        hits = _core.association.scan_pairs(
            runner, study.packed, study.scatter_labels(), self._options, columns
        )
        snps, tables = hits[0].reshape(-1, 2), hits[1].reshape(-1, 3, 3, 2)
        chi2, df, ln_p, ln_probability, r2, d_prime = hits[2].reshape(-1, 6).T
        if self.adjustment and len(snps):
            chi2 = self.adjustment.test_pairs(study, snps, chi2, runner.threads or None)
            ln_p = _core.stats.compute_chi2_ln_p(chi2, df.astype(np.uint32))
            ln_p[np.isnan(chi2)] = np.nan
        ln_scores = ln_probability if self.by_probability else ln_p
        ln_scores = np.where(ln_scores <= self._ln_threshold, ln_scores, np.inf)
        sort_keys = [hits[3], ln_scores, *snps.T.copy()]
        is_reversed = ~(self.sets[0][snps[:, 0]] & self.sets[1][snps[:, 1]])
        snps[is_reversed] = snps[is_reversed, ::-1]
        tables[is_reversed] = tables[is_reversed].swapaxes(1, 2)

        unique_snps, indices = np.unique(snps.ravel(), return_inverse=True)
        subset, indices = study.subset(snps=unique_snps), indices.reshape(-1, 2)
        snps1, snps2 = (subset.snps.take(side).reset_index(drop=True) for side in indices.T)
        coords, has_position = compute_coordinates(subset)
        same_chromosome = np.equal(*subset.encode_chromosomes()[0][indices.T])
        offsets = np.abs(np.subtract(*coords[indices.T]))
        distance = np.where(same_chromosome & has_position[indices].all(axis=1), offsets, np.nan)
        counts = tables[..., ::-1].transpose(3, 1, 2, 0).reshape(18, -1).astype(np.int64)
        table = {
            "id1": snps1["id"],
            "id2": snps2["id"],
            "chi2": chi2,
            "df": df.astype(np.int64),
            **make_p_columns(ln_p),
            "p_adjusted": adjust_bonferroni(ln_p, self.n_pairs),
            **make_p_columns(ln_probability, "probability", "log10_probability"),
            "r2": r2,
            "d_prime": d_prime,
            "distance": distance,
            "local": distance <= LOCAL_DISTANCE,
            "n": counts.sum(axis=0),
        }
        for number, side in enumerate((snps1, snps2), 1):
            table |= {f"{name}{number}": side[name] for name in ("chrom", "pos")}
            table[f"allele{number}"] = side["a1"]
        table |= zip([*CELL_COLUMNS, SCREEN_KEY[0], *SORT_KEY], [*counts, *sort_keys], strict=True)
        # With `top`, a pair that fails still occupies one of the `n_screened` ranks.
        return pd.DataFrame(table)[(ln_scores < np.inf) | (self.top is not None)]


def select_top_pairs(table: "pd.DataFrame", top: int | None) -> "pd.DataFrame":
    """Return the `top` pairs of `table` that pass the threshold, in rank order."""
    table = table[table[SORT_KEY[0]] < np.inf].sort_values(SORT_KEY)
    return table.iloc[:top].reset_index(drop=True)


def _is_a1_major(study: Study, genotype_counts: IntArray) -> BoolArray:
    """Return whether a1 is the major allele. At frequency 0.5, the name that sorts first is."""
    is_major: BoolArray = genotype_counts[:, 2] > genotype_counts[:, 0]
    tied_snps = np.flatnonzero(genotype_counts[:, 2] == genotype_counts[:, 0])
    alleles = study.get_snps(tied_snps)
    is_major[tied_snps] = alleles["a1"] <= alleles["a2"]
    return is_major


def _compute_exclusion_coordinates(study: Study) -> IntArray:
    """Return genome-wide coordinates in which a SNP without a position is local to no SNP."""
    coords, has_position = compute_coordinates(study)
    return np.where(has_position, coords, -2 * LOCAL_DISTANCE * np.arange(1, len(coords) + 1))
