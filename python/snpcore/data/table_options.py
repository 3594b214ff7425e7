"""The options of `read` that determine how a table is parsed."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from snpcore.errors import SnpcoreError
from snpcore.utils.arguments import check_choice

#: The arguments that name a text file or a workbook. "data" is a genotype matrix, and "fam" is
#: the study's own sample file.
TABLE_ARGUMENTS = (
    *("data", "fam", "pheno", "sex", "covariates", "strata", "groups"),
    *("keep", "remove", "extract", "exclude"),
)
#: One value for every table, or a value for each of some `TABLE_ARGUMENTS`.
OptionValue: TypeAlias = str | int | Mapping[str, str | int] | None
ColumnNames: TypeAlias = str | Iterable[str] | None


@dataclass(frozen=True)
class TableOptions:
    """How to parse the table that one argument names."""

    argument: str
    id_column: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    categorical: tuple[str, ...] = ()

    def describe_option(self, option: str, value: str) -> str:
        """Return the Python and command syntax that sets `option`, for an error message."""
        flag = f"--{option.replace('_', '-')}"
        table_usage = f"{option}={{'{self.argument}': '{value}'}} ({flag} {self.argument}={value})"
        if self.argument == "fam":
            return f"read's {table_usage}"
        return f"read's {option}='{value}' ({flag} {value}), or for this table alone {table_usage}"


def build_table_options(
    id_column: OptionValue, sheet: OptionValue, encoding: OptionValue, categorical: ColumnNames
) -> dict[str, TableOptions]:
    """Return the options of each of `TABLE_ARGUMENTS`."""
    id_columns, sheets = _expand_option("id_column", id_column), _expand_option("sheet", sheet)
    encodings = _expand_option("encoding", encoding)
    for name in set(encodings.values()):
        try:
            "".encode(name)
        except LookupError:
            raise SnpcoreError(
                f"encoding: expected a text encoding such as 'cp1252' or 'utf-16', found {name!r}"
            ) from None
    names = tuple([categorical] if isinstance(categorical, str) else map(str, categorical or ()))
    return {
        key: TableOptions(key, id_columns.get(key), sheets.get(key), encodings.get(key), names)
        for key in TABLE_ARGUMENTS
    }


def _expand_option(option: str, value: OptionValue) -> dict[str, str]:
    if value is None:
        return {}
    if not isinstance(value, Mapping):
        # Genotype tools write the sample file, so a spreadsheet's encoding does not apply to it.
        return {argument: str(value) for argument in TABLE_ARGUMENTS if argument != "fam"}
    for argument in value:
        check_choice(f"a key of {option}", argument, TABLE_ARGUMENTS)
    return {argument: str(setting) for argument, setting in value.items()}
