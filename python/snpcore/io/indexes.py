"""Finds the needed records through a .tbi, .csi or .bgi. Without a valid one, all are read."""

from contextlib import closing
from pathlib import Path

import numpy as np

from snpcore import _core
from snpcore.data.chromosomes import normalize_name
from snpcore.data.variants import VariantTable
from snpcore.errors import SnpcoreError, escape_surrogates
from snpcore.io.formats import find_index
from snpcore.io.records import IndexResult, RecordHeader, SiteQuery
from snpcore.io.request import ReadRequest
from snpcore.io.variant_filter import VariantFilter
from snpcore.utils.logging import log
from snpcore.utils.runner import Runner

#: More SNPs lie in most of an index's windows, so it would save little.
_MAX_INDEXED_SNPS = 20_000
#: If fewer of a model's SNPs are at their positions, the others may be elsewhere under their IDs,
#: as on another genome build.
_MIN_FOUND_FRACTION = 0.9


def query_region_index(
    request: ReadRequest,
    header: RecordHeader,
    contigs: dict[int, str] | None,
    runner: Runner,
    file: _core.records.RecordFile,
) -> IndexResult | None:
    """Query a .tbi or .csi, which knows positions but not IDs. Only a BCF has `contigs`."""
    variant_filter, path = request.variant_filter, find_index(request.path)
    assert variant_filter is not None
    is_by_position = variant_filter.regions or 0 < len(variant_filter.sites) <= _MAX_INDEXED_SNPS
    if not (path and is_by_position and header.compression == "bgzf"):
        return None
    try:
        index = _core.records.RegionIndex(path.read_bytes(), file)
        names = dict(enumerate(index.list_names())) if contigs is None else contigs
        region_filter = variant_filter.to_regions()
        regions = [(i, *span) for i, x in names.items() for span in region_filter.get_spans(x)]
        ranges = index.find_ranges(regions)
        if variant_filter.sites:
            table = VariantTable(escape_surrogates(request.path))
            query = SiteQuery(variant_filter, request.autosomes, ranges)
            file.read_sites(runner, header, query, table, None)
            if not _has_most_sites(variant_filter, table, list(names.values())):
                return None
    except (OSError, SnpcoreError) as error:
        _log_unused_index(path, error)
        return None
    return ranges, list(names.values())


def query_bgen_index(request: ReadRequest) -> IndexResult | None:
    """Query a .bgi, which is a SQLite database of every record's position and rsid."""
    import sqlite3

    variant_filter, path = request.variant_filter, find_index(request.path)
    assert variant_filter is not None
    # With no position, an ID may be one that the index lacks: a record's other ID, or in a list.
    if not (path and (variant_filter.regions or variant_filter.sites)):
        return None
    select = "SELECT file_start_position, file_start_position + size_in_bytes FROM Variant WHERE "
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)) as db:
            summary = "SELECT chromosome, MAX(file_start_position + size_in_bytes) FROM Variant"
            ends = dict(db.execute(f"{summary} GROUP BY chromosome"))
            if max(ends.values(), default=0) != request.path.stat().st_size:
                raise ValueError("it belongs to another version of the file")
            ranges = set()
            for name in ends:
                for span in variant_filter.get_spans(str(name)):
                    condition = "chromosome = ? AND position BETWEEN ? AND ?"
                    ranges |= set(db.execute(select + condition, (name, *span)))
            if variant_filter.sites:
                db.execute("CREATE TEMP TABLE Keys (key)")
                keys = zip(variant_filter.ids | variant_filter.positions, strict=True)
                db.executemany("INSERT INTO Keys VALUES (?)", keys)
                ranges |= set(db.execute(select + "rsid IN Keys OR position IN Keys"))
        offsets = np.array(sorted(ranges), np.uint64).reshape(-1, 2)
    except (sqlite3.Error, OverflowError, TypeError, ValueError) as error:
        _log_unused_index(path, error)
        return None
    return [(start, end) for start, end in offsets.tolist()], list(map(str, ends))


def _has_most_sites(variant_filter: VariantFilter, table: VariantTable, names: list[str]) -> bool:
    """Return whether `table` has nearly all the filter's sites on the chromosomes `names`."""
    autosomes, rows = variant_filter.autosomes, table.all_rows
    file_names = {normalize_name(name, autosomes) for name in names}
    codes, code_names = table.encode_chromosomes(rows, autosomes)
    positions = table.get_positions(rows).tolist()
    actual = {(code_names[code], pos) for code, pos in zip(codes, positions, strict=True)}
    expected = {site for site in variant_filter.sites if site[0] in file_names}
    return bool(expected) and len(expected & actual) >= _MIN_FOUND_FRACTION * len(expected)


def _log_unused_index(path: Path, reason: object) -> None:
    log.warning(f"{path}: this index is not used, so the whole file is read: {reason}.")
