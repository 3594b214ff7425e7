"""Delimited text and workbooks: the separator, the header row, and rows of checked length."""

import csv
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Set
from contextlib import contextmanager, suppress
from functools import cached_property
from io import BytesIO, StringIO
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

from snpcore.data.cells import normalize_cells
from snpcore.data.table_options import TableOptions
from snpcore.errors import SnpcoreError, format_examples, require_library
from snpcore.io.text_files import open_input, open_text, record_input
from snpcore.utils.logging import log
from snpcore.utils.runner import Runner

if TYPE_CHECKING:
    import pandas as pd

_UNREADABLE_EXTENSIONS = (".xls", ".ods", ".parquet", ".rds", ".sav", ".dta", ".zip", ".zst")
#: The separator and the header are found in this many lines, or in fewer if they are long.
_HEAD_LINES, _MIN_HEAD_LINES, _HEAD_CHARACTERS = 1000, 20, 1 << 17
_CELLS_PER_BATCH = 1 << 21


class TextRow:
    """A line of a table, or several if a quoted cell holds a line break."""

    def __init__(self, line_number: int, text: str, separator: str, is_comment: bool) -> None:
        self.line_number, self.text, self._separator = line_number, text, separator
        self.width = text.count(separator) + 1
        self.is_comment = is_comment

    @cached_property
    def raw_cells(self) -> list[str]:
        return self.text.split(self._separator)

    @cached_property
    def cells(self) -> list[str]:
        return normalize_cells(self.raw_cells)

    @cached_property
    def filled_count(self) -> int:
        """The number of cells that hold text. The first counts, since a header may omit it."""
        return 1 + sum(map(bool, self.cells[1:]))


class DelimitedFile:
    """A table that is read once. Call `find_header`, and then take the rows below it."""

    def __init__(self, name: str, lines: Iterable[str], keys: Set[str]) -> None:
        """`keys` are values that one column is expected to hold, such as sample IDs."""
        numbered_lines = enumerate(lines, 1)
        head_lines = _read_head(numbered_lines)
        self.name, self.separator = name, _detect_separator(head_lines, keys)
        self._rows = _split_rows(name, chain(head_lines, numbered_lines), self.separator, keys)
        #: The first rows. After `find_header`, only those below the header.
        self.head = list(islice(self._rows, len(head_lines)))
        self.width = _get_modal_width(self.head)[0]
        self._header_text: str | None = None

    def find_header(
        self, rank_row: Callable[[TextRow], int], is_data: Callable[[TextRow], bool]
    ) -> list[str] | None:
        """Return the column names: the first row of the highest positive rank above any data."""
        data_start = next((i for i, row in enumerate(self.head) if is_data(row)), len(self.head))
        ranks = [rank_row(row) for row in self.head[:data_start]]
        if not any(ranks):
            return None
        index = ranks.index(max(ranks))
        header, self.head = self.head[index], self.head[index + 1 :]
        names = [name.lstrip("# ") for name in header.cells[header.cells[0] == "#" :]]
        body_width = _get_modal_width(self.head)[0]
        while len(names) > body_width > 0 and not names[-1]:
            names.pop()
        if body_width == len(names) + 1:
            # R omits the name of its row names, and some programs end each row with a separator.
            has_row_names = any(row.raw_cells[-1].strip() for row in self.head)
            names.insert(0 if has_row_names else len(names), "")
        self.width, self._header_text = len(names), header.text
        return names

    def iterate_rows(self, *, check_width: bool = True) -> Iterator[TextRow]:
        """Yield the rows below the header. A comment may have any length."""
        for row in chain(self.head, self._rows):
            if row.text == self._header_text or (row.is_comment and row.width != self.width):
                continue
            if check_width and row.width != self.width:
                raise SnpcoreError(
                    f"{self.name}, line {row.line_number}: expected {self.width} cells separated "
                    f"by {self.separator!r}, found {row.width} ({format_examples(row.cells, 8)})"
                )
            yield row

    def read_columns(self, indices: list[int]) -> "pd.DataFrame":
        """Read some columns as text, indexed by line number and column index."""
        import pandas as pd

        rows, frames = self.iterate_rows(), []
        while batch := list(islice(rows, _CELLS_PER_BATCH // (self.width + 20) + 1)):
            content = "\n".join(row.text for row in batch).encode()
            frame = pd.read_csv(
                BytesIO(content),
                sep=self.separator,
                header=None,
                usecols=indices,
                dtype=object,
                na_filter=False,
                # This triples pandas' time, and matters only before a quote.
                skipinitialspace=b'"' in content,
                skip_blank_lines=False,
            )
            frames.append(frame.set_axis([row.line_number for row in batch]))
        return pd.concat(frames) if frames else pd.DataFrame(columns=indices, dtype=object)


@contextmanager
def open_delimited_file(
    path: Path, options: TableOptions, keys: Set[str] = frozenset(), runner: Runner | None = None
) -> Iterator[DelimitedFile]:
    if (extension := path.suffix.lower()) in _UNREADABLE_EXTENSIONS:
        raise SnpcoreError(f"{path}: expected text or .xlsx, found {extension}; save it as .csv")
    if extension in (".xlsx", ".xlsm"):
        name, text = _convert_sheet(path, options)
        yield DelimitedFile(name, StringIO(text), keys)
    else:
        with open_text(path, options, runner) as lines:
            yield DelimitedFile(str(path), lines, keys)


def _convert_sheet(path: Path, options: TableOptions) -> tuple[str, str]:
    """Return a name for messages, and the named or first visible sheet as tab-separated text."""
    import pandas as pd

    require_library("openpyxl", f"{path}: reading a workbook")
    with open_input(path) as file:
        record_input(path)
        try:
            book = pd.ExcelFile(file, engine="openpyxl")
            sheets = book.book.worksheets
            visible_names = [sheet.title for sheet in sheets if sheet.sheet_state == "visible"]
            name = options.sheet or visible_names[0]
            if name in book.sheet_names:
                table = pd.read_excel(book, name, header=None, dtype=object, na_filter=False)
        except Exception as error:  # A corrupt workbook can raise many exception types.
            raise SnpcoreError(f"{path}: expected an .xlsx workbook, found: {error}") from error
    if name not in book.sheet_names:
        raise SnpcoreError(
            f"{path}: expected the sheet '{name}', found {format_examples(book.sheet_names, 12)}; "
            f"choose one with {options.describe_option('sheet', str(book.sheet_names[0]))}"
        )
    description = str(path)
    if len(sheets) > 1:
        description += f" (sheet '{name}'{'' if options.sheet else '; sheet= chooses another'})"
        log.info(f"Reading {description}.")
    return description, table.to_csv(sep="\t", header=False, index=False, lineterminator="\n")


def _read_head(lines: Iterator[tuple[int, str]]) -> list[tuple[int, str]]:
    head, line_count, character_count = [], 0, 0
    for lineno, line in lines:
        # Spreadsheets read a first line such as `sep=;` as an instruction.
        if lineno == 1 and line.startswith("sep="):
            continue
        head.append((lineno, line))
        if line.strip() and not line.startswith("#"):
            line_count, character_count = line_count + 1, character_count + len(line)
        if line_count >= (_MIN_HEAD_LINES if character_count > _HEAD_CHARACTERS else _HEAD_LINES):
            break
    return head


def _detect_separator(lines: list[tuple[int, str]], keys: Set[str]) -> str:
    """Choose the separator that puts the most `keys` in one column. Ties go to the tab."""
    texts = [text for _, text in lines if text.strip()]
    texts = [text for text in texts if not text.startswith("#")] or texts
    has_tabs = 2 * sum("\t" in text for text in texts) > len(texts)
    scores = {}
    for separator in "\t " if has_tabs else ";,| \t":
        if separator == "\t" or has_tabs or any(separator in text for text in texts):
            rows: list[TextRow] = []
            # A quoted cell may be truncated at the end of `lines`, or quoted for another separator.
            with suppress(SnpcoreError):
                rows.extend(_split_rows("", iter(lines), separator, keys))
            width, row_count = _get_modal_width(rows)
            # PLINK users mix tabs and spaces, but then every row has the same number of words.
            if has_tabs and separator == " " and row_count < len(texts):
                continue
            is_table = separator == "\t" if has_tabs else width > 1
            key_count = max(count_keys(rows, keys, use_header=True).values(), default=0)
            scores[separator] = key_count, is_table, row_count
    return max(scores, key=scores.__getitem__)


def count_keys(rows: list[TextRow], keys: Set[str], *, use_header: bool = False) -> Counter[int]:
    """Count the distinct `keys` in each column. `use_header` also counts the name IID."""
    matches = {
        (index, cell)
        for row in (rows if keys else ())
        for index, cell in enumerate(row.cells)
        if cell in keys or (use_header and cell.upper() in ("IID", "#IID"))
    }
    return Counter(sorted(index for index, _ in matches))


def _split_rows(
    name: str, lines: Iterator[tuple[int, str]], separator: str, keys: Set[str]
) -> Iterator[TextRow]:
    """Yield the rows that are not blank. pandas would pad a short row with empty cells."""

    def iterate_lines(text: str, consumed_lines: list[str]) -> Iterator[str]:
        for line in chain([text], (line.removesuffix("\n") for _, line in lines)):
            consumed_lines.append(line)
            yield line + "\n"

    for lineno, line in lines:
        text = line.removesuffix("\n")
        if is_comment := text.startswith("#") and text.partition(separator)[0] not in keys:
            # A stray quote in a comment would consume the lines after it.
            text = text.replace('"', "")
        if separator == " ":
            text = text.replace("\t", " ").strip()
            text = " ".join(text.split()) if "  " in text and '"' not in text else text
        if '"' not in text:
            if text.strip(f"{separator} \t\xa0"):
                yield TextRow(lineno, text, separator, is_comment)
            continue
        consumed_lines: list[str] = []
        source = iterate_lines(text, consumed_lines)
        reader = csv.reader(source, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            cells = next(reader)
        except csv.Error as error:
            raise SnpcoreError(
                f"{name}, line {lineno}: expected a closing quote, found a stray quote: {error}"
            ) from error
        if any(map(str.strip, cells)):
            row = TextRow(lineno, "\n".join(consumed_lines), separator, is_comment)
            row.raw_cells, row.width = cells, len(cells)
            yield row


def _get_modal_width(rows: list[TextRow]) -> tuple[int, int]:
    """Return the most frequent cell count (the largest, on a tie) and its number of rows."""
    widths = Counter(row.width for row in [row for row in rows if not row.is_comment] or rows)
    return max(widths.items(), key=lambda item: item[::-1], default=(0, 0))
