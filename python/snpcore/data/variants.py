"""The chromosome, position, ID and alleles of each stored variant."""

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np

from snpcore import _core
from snpcore.data import chromosomes
from snpcore.data.file_version import FileVersion
from snpcore.errors import escape_surrogates, wrap_os_error
from snpcore.utils.arrays import IndexArray, IntArray
from snpcore.utils.runner import Runner

if TYPE_CHECKING:
    import pandas as pd

VARIANT_COLUMNS = ["chrom", "pos", "id", "a1", "a2"]
#: A variant's values, in the order of `VARIANT_COLUMNS`.
VariantRecord: TypeAlias = tuple[str, int, str, str, str]
#: The alleles of a matrix of numbers.
UNNAMED_ALLELES = ("A", "B")


class VariantTable(_core.io.VariantTable):
    """Columns that the core stores. Every method takes stored rows, such as `Study.rows`."""

    #: What the table pickles as: a function and arguments that read it again from its files.
    _reduction: tuple[Any, ...] | None = None

    @classmethod
    def read_bim(cls, version: FileVersion, threads: int | None = None) -> Self:
        # A pipe cannot be read again.
        table, is_file = cls(escape_surrogates(version.path)), version.path.is_file()
        try:
            with wrap_os_error(version.path):
                table.load_file(Runner(threads), version.path, is_pvar=False)
        finally:
            # A change to the file is the cause of any parse error.
            if is_file:
                version.check_unchanged()
                table._reduction = cls.read_bim, (version, threads)
        return table

    @classmethod
    def from_records(cls, name: str, records: Iterable[VariantRecord]) -> Self:
        table = cls(name)
        for record in records:
            try:
                table.append(*record)
            except UnicodeEncodeError:
                chrom, pos, *names = record
                table.append(escape_surrogates(chrom), pos, *map(escape_surrogates, names))
        return table

    @classmethod
    def concatenate(cls, tables: list[Self]) -> Self:
        if len(tables) == 1:
            return tables[0]
        result = cls(tables[0].name)
        for table in tables:
            result.extend(table, table.all_rows)
        result._reduction = cls.concatenate, (tables,)
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduction or (VariantTable, (self.name,), self.to_bytes())

    def __setstate__(self, text: bytes) -> None:
        self.load_bim(Runner(1), text)

    @property
    def all_rows(self) -> IndexArray:
        return np.arange(len(self), dtype=np.uint32)

    @cached_property
    def run_names(self) -> list[str]:
        """The chromosome, as written, of each run of rows that share one."""
        return self.get_text_columns(self.run_starts)[0]

    def to_bytes(self) -> bytes:
        """Serialize the table as the text of a .bim."""
        return self.format_bim(Runner(), self.all_rows)

    def to_frame(self, rows: IndexArray) -> "pd.DataFrame":
        import pandas as pd

        chrom, *names = (pd.array(column, dtype="str") for column in self.get_text_columns(rows))
        columns = chrom, self.get_positions(rows), *names
        return pd.DataFrame(dict(zip(VARIANT_COLUMNS, columns, strict=True)))

    def find_indices(
        self, rows: IndexArray, ids: Iterable[str] = (), positions: Iterable[int] = ()
    ) -> IndexArray:
        """Return the indices into `rows` of the variants with one of `ids` or `positions`."""
        return self.find_rows(Runner(), rows, list(ids), list(positions))

    def encode_chromosomes(self, rows: IndexArray, autosomes: int) -> tuple[IntArray, list[str]]:
        """Return each row's chromosome code, and the normalized name of each code."""
        codes: dict[str, int] = {}
        names = (chromosomes.normalize_name(name, autosomes) for name in self.run_names)
        run_codes = np.array([codes.setdefault(name, len(codes)) for name in names], dtype=np.int32)
        return np.repeat(run_codes, np.diff(self.run_starts, append=len(self)))[rows], list(codes)
