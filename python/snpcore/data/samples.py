"""The samples of a study, and the matching of sample IDs."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Self

import numpy as np

from snpcore.data.cells import normalize_cells
from snpcore.errors import SnpcoreError, format_examples
from snpcore.utils.arrays import IndexArray, Int8Array, IntArray, StrArray

SEX_CODES = {"1": 1, "m": 1, "male": 1, "2": 2, "f": 2, "female": 2}


@dataclass(frozen=True, eq=False)
class SampleMetadata:
    """A value for each stored sample."""

    fid: StrArray
    iid: StrArray
    #: 1 male, 2 female, 0 unknown.
    sex: Int8Array
    status: Int8Array
    #: The error that analyses raise if there is no binary status.
    status_error: str | None = None
    #: Father and mother with a tab between. 0 is an unknown parent.
    parents: StrArray | None = None
    #: The source ID of a .psam, which distinguishes samples of one individual.
    sid: StrArray | None = None

    @classmethod
    def from_columns(
        cls,
        name: object,
        iid: Sequence[str],
        fid: Sequence[str] | None = None,
        sex: Sequence[str] | None = None,
        parents: Sequence[str] | None = None,
        sid: Sequence[str] | None = None,
    ) -> Self:
        """Build the metadata, without status, from columns of text. `name` appears in errors."""
        if not iid:
            raise SnpcoreError(f"{name}: expected samples, found none")
        if "" in iid:
            raise SnpcoreError(f"{name}: expected an ID for sample {iid.index('') + 1}, found none")
        check_unique_ids(name, _join_columns(fid, iid, sid))
        sex_codes = [SEX_CODES.get(code.lower(), 0) for code in sex] if sex else [0] * len(iid)
        return cls(
            np.array(fid or ["0"] * len(iid), dtype=object),
            np.array(iid, dtype=object),
            np.array(sex_codes, dtype=np.int8),
            np.full(len(iid), -1, dtype=np.int8),
            parents=np.array(parents, dtype=object) if parents else None,
            sid=np.array(sid, dtype=object) if sid else None,
        )


@dataclass(frozen=True)
class SampleIds:
    """The normalized IDs of a study's samples, or of a table's rows."""

    iid: list[str]
    fid: list[str] | None = None
    sid: list[str] | None = None

    @classmethod
    def from_metadata(
        cls, metadata: SampleMetadata, indices: IndexArray | slice = slice(None)
    ) -> Self:
        iid, fid, sid = (
            None if column is None else normalize_cells(column[indices].tolist())
            for column in (metadata.iid, metadata.fid, metadata.sid)
        )
        return cls(iid or [], fid, sid)

    @cached_property
    def has_fids(self) -> bool:
        """Whether any FID is other than PLINK's placeholder 0."""
        return any(fid not in ("0", "") for fid in self.fid or ())

    @cached_property
    def names(self) -> set[str]:
        """Every single cell that can identify a sample: its IID, or its FID_IID."""
        return {*self.iid, *self.format_vcf_names()}

    @property
    def has_unique_iids(self) -> bool:
        return len(set(self.iid)) == len(self.iid)

    def format_ids(self) -> list[str]:
        """Return each ID as messages show it."""
        return _join_columns(self.fid if self.has_fids else None, self.iid, separator=" ")

    def format_vcf_names(self) -> list[str]:
        """Return FID_IID, the name that PLINK gives a sample in a VCF."""
        return _join_columns(self.fid, self.iid, separator="_")

    def get_keys(self, other: "SampleIds") -> list[str]:
        """Return the parts of each ID that `other` also has, joined by tabs."""
        fid = self.fid if self.has_fids and other.has_fids else None
        return _join_columns(fid, self.iid, self.sid if other.sid else None)


def match_ids(samples: SampleIds, rows: SampleIds) -> IntArray:
    """Return the index of the first row that names each sample, or -1.

    FIDs and SIDs count where both sides have them. Where a side has no FIDs, its IIDs that match
    no IID are compared with the other side's FID_IID.
    """
    row_indices = _find_keys(samples.get_keys(rows), rows.get_keys(samples))
    if (row_indices >= 0).all() or (samples.has_fids and rows.has_fids):
        return row_indices
    study_iids = set(samples.iid)
    for sample_keys, row_keys in (
        (samples.iid, rows.format_vcf_names()),
        (samples.format_vcf_names(), rows.iid),
    ):
        keys = [None if x in study_iids else key for x, key in zip(rows.iid, row_keys, strict=True)]
        row_indices = np.where(row_indices < 0, _find_keys(sample_keys, keys), row_indices)
    return row_indices


def check_unique_ids(name: object, keys: Sequence[str]) -> None:
    if len(set(keys)) < len(keys):
        duplicates = [key.replace("\t", " ") for key, count in Counter(keys).items() if count > 1]
        raise SnpcoreError(
            f"{name}: expected each sample ID once, "
            f"found {len(duplicates):,} duplicated ({format_examples(duplicates)})"
        )


def generate_names(prefix: str, count: int) -> list[str]:
    """Return names for samples or SNPs that have none."""
    return [f"{prefix}{index}" for index in range(count)]


def _find_keys(queries: Sequence[str], keys: Sequence[str | None]) -> IntArray:
    """Return the first index of each of `queries` in `keys`, or -1."""
    first_indices = dict(zip(reversed(keys), reversed(range(len(keys))), strict=True))
    return np.fromiter(map(first_indices.get, queries, repeat(-1)), np.int64, len(queries))


def _join_columns(*columns: Sequence[str] | None, separator: str = "\t") -> list[str]:
    return list(map(separator.join, zip(*filter(None, columns), strict=True)))
