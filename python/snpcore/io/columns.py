"""The columns of a table of samples: the roles of their names, and the selection to load."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeAlias

from snpcore.data.cells import normalize_column_name, to_strings
from snpcore.errors import SnpcoreError, format_examples

ColumnType: TypeAlias = Literal["ignored", "categorical", "numeric", "phenotype", "binary"]

_FID_NAME = re.compile(r"fid|famid|family(id)?")
_IID_NAME = re.compile(
    r"iid|f?eid|id[12]?|ind|indiv|(dbgap)?(subj|subject|samp|sample|individual|participant|patient"
    r"|person|animal)(ids?|name)?"
)
_STATUS_NAME = re.compile(
    r"(case|disease|affection|casecontrol)?status|pheno(type)?1?|(is)?case|casecontrol|affection"
    r"|affected|disease|diagnosis|outcome|label|class"
)
_OXFORD_TYPES: dict[str, ColumnType] = {
    "0": "ignored",
    "D": "categorical",
    "C": "numeric",
    "P": "phenotype",
    "B": "binary",
}
#: More candidates for the status are an error, whose message needs only some of their names.
_MAX_STATUS_CANDIDATES = 16


@dataclass(frozen=True)
class Column:
    name: str
    #: A list of normalized text, or a numeric Series from a table in memory.
    values: Any
    declared_type: ColumnType | None = None

    @classmethod
    def from_series(cls, name: str, series: Any, declared_type: ColumnType | None) -> Self:
        values = series if series.dtype.kind in "biuf" else to_strings(series)
        return cls(name, values, declared_type)

    def is_identifier(self, request: "ColumnRequest") -> bool:
        """Return whether this is a further ID column, which is neither a status nor a covariate."""
        if not is_iid_name(self.name):
            return is_fid_name(self.name) and request.purpose == "status"
        values = list(filter(None, self.to_strings()))
        return len(set(values)) == len(values)

    def to_strings(self) -> list[str]:
        return self.values if isinstance(self.values, list) else to_strings(self.values)


@dataclass(frozen=True)
class ColumnRequest:
    """Which columns to load besides the IDs."""

    purpose: Literal["ids", "status", "values"] = "ids"
    #: The columns that the user named, if any.
    names: tuple[str, ...] = ()

    @property
    def is_list(self) -> bool:
        return self.purpose == "ids"

    def select_indices(
        self,
        table_name: object,
        header: Sequence[str],
        value_indices: Sequence[int],
        types: Mapping[int, ColumnType],
    ) -> list[int]:
        """Choose columns by `names`, or else from `value_indices` by `purpose`."""
        if self.is_list:
            return []
        if self.names:
            return [find_column(table_name, header, name) for name in self.names]
        indices = [index for index in value_indices if types.get(index) != "ignored"]
        if self.purpose == "values":
            return indices
        if "ignored" in types.values():
            # A .sample declares which columns are phenotypes.
            binary_cols = [index for index in indices if types.get(index) == "binary"]
            indices = binary_cols or [index for index in indices if types.get(index) == "phenotype"]
        status_indices = [index for index in indices if is_status_name(header[index])]
        return status_indices if len(status_indices) == 1 else indices[:_MAX_STATUS_CANDIDATES]


def is_fid_name(name: str) -> bool:
    return bool(_FID_NAME.fullmatch(normalize_column_name(name)))


def is_iid_name(name: str) -> bool:
    return bool(_IID_NAME.fullmatch(normalize_column_name(name)))


def is_status_name(name: str) -> bool:
    return bool(_STATUS_NAME.fullmatch(normalize_column_name(name)))


def is_index_name(name: str) -> bool:
    """Return whether this is what R and pandas call a column of row names."""
    return not name or name.startswith("Unnamed: ")


def find_column(table_name: object, header: Sequence[str], name: str) -> int:
    """Return the index of the column `name`, in any letter case if no spelling is exact."""
    name, key = name.strip(), normalize_column_name(name)
    indices = [i for i, label in enumerate(header) if label == name]
    indices = indices or [i for i, x in enumerate(header) if normalize_column_name(x) == key]
    if len(indices) != 1:
        raise SnpcoreError(
            f"{table_name}: expected one column '{name}', "
            f"found {len(indices) or 'none'} among {format_examples(header, 12)}"
        )
    return indices[0]


def parse_oxford_types(cells: Sequence[str]) -> dict[int, ColumnType]:
    """Return the types in the second line of a .sample, or nothing if `cells` are not types."""
    if list(cells[:1]) != ["0"] or not set(cells) <= _OXFORD_TYPES.keys():
        return {}
    return {index: _OXFORD_TYPES[cell] for index, cell in enumerate(cells)}
