"""The SNPs that `extract`, `exclude`, `region` and `for_snps` select."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import TYPE_CHECKING, Self, TypeAlias

import numpy as np

from snpcore.data.chromosomes import HUMAN_AUTOSOMES, normalize_name
from snpcore.data.study import Study
from snpcore.data.table_options import TableOptions
from snpcore.data.variants import VariantTable
from snpcore.errors import SnpcoreError
from snpcore.io.id_lists import IdList, log_matches, read_snp_ids, to_list
from snpcore.utils.arrays import BoolArray, IndexArray

if TYPE_CHECKING:
    import pandas as pd

#: Tests whether a SNP may be needed, by its chromosome, position and ID.
VariantPredicate: TypeAlias = Callable[[str, int, str], bool]
#: A chromosome as written, and the first and last position.
Region: TypeAlias = tuple[str, int, int]

_SPAN_PATTERN = re.compile(r"(.+):([\d,_]{1,24})(?:(-)([\d,_]{0,24}))?")
_CHROMOSOME_RANGE = re.compile(r"(?:chr)?(\d{1,3})-(?:chr)?(\d{1,3})", re.IGNORECASE)
FULL_SPAN = (-(2**63), 2**63 - 1)


@dataclass(frozen=True)
class VariantFilter:
    """The SNPs that a reader must decode: those in `regions`, or else with an ID or a position."""

    ids: frozenset[str] = frozenset()
    positions: frozenset[int] = frozenset()
    regions: tuple[Region, ...] = ()
    autosomes: int = HUMAN_AUTOSOMES
    #: The normalized chromosome and the position of each SNP, if an index can find nearly all.
    sites: frozenset[tuple[str, int]] = frozenset()

    def create_predicate(self, chromosomes: set[str]) -> VariantPredicate:
        """Return a test of a SNP's chromosome, position and ID, which fills `chromosomes`."""
        get_spans = cache(self.get_spans)

        def is_needed(chrom: str, pos: int, id_: str) -> bool:
            chromosomes.add(chrom)
            if self.regions:
                return any(first <= pos <= last for first, last in get_spans(chrom))
            return pos in self.positions or id_ in self.ids

        return is_needed

    def mask_rows(self, table: VariantTable, rows: IndexArray) -> BoolArray:
        """Return whether each of `rows` passes the filter."""
        is_selected = np.zeros(len(rows), dtype=bool)
        if not self.regions:
            is_selected[table.find_indices(rows, self.ids, self.positions)] = True
            return is_selected
        codes, names = table.encode_chromosomes(rows, self.autosomes)
        for code, name in enumerate(names):
            if spans := self.get_spans(name):
                indices = np.flatnonzero(codes == code)
                positions = table.get_positions(rows[indices])
                for first, last in spans:
                    is_selected[indices[(first <= positions) & (positions <= last)]] = True
        return is_selected

    def get_spans(self, chrom: str) -> list[tuple[int, int]]:
        """Return the first and last position of each region on `chrom`."""
        return self._spans_by_name.get(normalize_name(chrom, self.autosomes), [])

    def to_regions(self) -> "VariantFilter":
        """Return the filter of `regions` and `sites` alone."""
        regions = self.regions + tuple((chrom, pos, pos) for chrom, pos in self.sites)
        return VariantFilter(regions=regions, autosomes=self.autosomes)

    @cached_property
    def _spans_by_name(self) -> dict[str, list[tuple[int, int]]]:
        spans: dict[str, list[tuple[int, int]]] = {}
        for chrom, first, last in self.regions:
            spans.setdefault(normalize_name(chrom, self.autosomes), []).append((first, last))
        return spans


@dataclass(frozen=True)
class SnpSelection:
    extract: frozenset[str] | None
    exclude: frozenset[str]
    regions: tuple[Region, ...]

    @classmethod
    def from_arguments(
        cls, extract: IdList, exclude: IdList, region: object, options: Mapping[str, TableOptions]
    ) -> Self:
        region = [region] if isinstance(region, str | int) else region
        texts = [] if region is None else to_list("region", region)
        return cls(
            None if extract is None else frozenset(read_snp_ids(extract, options["extract"])),
            frozenset(() if exclude is None else read_snp_ids(exclude, options["exclude"])),
            tuple(span for text in texts for span in _parse_region(str(text).replace(" ", ""))),
        )

    def create_filter(
        self, for_snps: "pd.DataFrame | None", autosomes: int
    ) -> VariantFilter | None:
        if for_snps is not None:
            positions = frozenset(pos for pos in for_snps["pos"].tolist() if pos > 0)
            ids = frozenset(for_snps["id"].tolist()) - {"."}
            sites = _list_sites(for_snps, autosomes)
            return VariantFilter(ids, positions, autosomes=autosomes, sites=sites)
        if self.extract is not None:
            return VariantFilter(self.extract)
        if self.regions:
            return VariantFilter(regions=self.regions, autosomes=autosomes)
        return None

    def apply(self, study: Study, *, log_counts: bool) -> Study:
        if self.extract is None and not self.exclude and not self.regions:
            return study
        rows = study.rows_with_multiallelic
        is_kept = np.ones(len(rows), dtype=bool)
        if self.regions:
            region_filter = VariantFilter(regions=self.regions, autosomes=study.n_autosomes)
            is_kept = region_filter.mask_rows(study.snp_table, rows)
        for argument, ids in ("extract", self.extract), ("exclude", self.exclude or None):
            if ids is not None:
                is_listed = VariantFilter(ids).mask_rows(study.snp_table, rows)
                if log_counts:
                    log_matches(argument, len(ids), int(is_listed.sum()), "SNPs")
                is_kept &= is_listed == (argument == "extract")
        if not is_kept.any():
            raise SnpcoreError(
                f"{study.name}: expected SNPs, found none left after extract, exclude and region"
            )
        rows, extra_rows = np.split(rows[is_kept], [np.count_nonzero(is_kept[: study.n_snps])])
        return replace(study, packed=replace(study.packed, rows=rows, multiallelic_rows=extra_rows))


def _list_sites(snps: "pd.DataFrame", autosomes: int) -> frozenset[tuple[str, int]]:
    """Return where a file may have each of `snps`, or nothing unless all have a position."""
    if "chrom" not in snps or (snps["pos"] <= 0).any():
        return frozenset()
    names = {name: normalize_name(str(name), autosomes) for name in snps["chrom"].unique()}
    # Files differ on whether the pseudoautosomal regions belong to X.
    if not {"0", ".", "XY"}.isdisjoint(names.values()):
        return frozenset()
    return frozenset(zip(snps["chrom"].map(names), snps["pos"].tolist(), strict=True))


def _parse_region(text: str) -> list[Region]:
    if span := _SPAN_PATTERN.fullmatch(text):
        first, last = (re.sub("[,_]", "", number or "") for number in (span[2], span[4]))
        last = last or (str(FULL_SPAN[1]) if span[3] else first)
        if first and int(first) <= int(last) <= FULL_SPAN[1] and ":" not in span[1]:
            return [(span[1], int(first), int(last))]
    elif "," in text and ":" not in text:
        return [region for part in text.split(",") for region in _parse_region(part)]
    elif numbers := _CHROMOSOME_RANGE.fullmatch(text):
        if int(numbers[1]) <= int(numbers[2]):
            return [(str(n), *FULL_SPAN) for n in range(int(numbers[1]), int(numbers[2]) + 1)]
    elif text and ":" not in text:
        return [(text, *FULL_SPAN)]
    raise SnpcoreError(
        f"region: expected a form such as '6', '1-22' or 'chr6:25000000-34000000', found '{text}'"
    )
