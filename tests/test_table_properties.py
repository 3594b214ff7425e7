"""Random tables, written by the csv module, are read back exactly or refused."""

import csv
import io
import re
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import snpcore
from snpcore import SnpcoreError
from snpcore.io.column_types import read_covariates
from snpcore.io.columns import ColumnRequest, is_fid_name, is_iid_name
from snpcore.io.id_lists import select_samples
from snpcore.io.sample_table import read_sample_table

SIMPLE_IDS = st.from_regex(r"s[0-9]{1,3}", fullmatch=True)
EDGE_CASE_IDS = st.sampled_from(
    ["ID1", "ID2", "ID_1", "id", "sample", "NA", "nan", "007", "7", "7.0", "1e3", "-9", "1", "2"]
) | st.sampled_from(["a b", "a,b", "a;b", "a_b", 'a"b', "é", "#5", "=1+1", "family", "patient"])
SIMPLE_CELLS = st.sampled_from(["0", "1", "2", "40.5", "case", "x", "NA"])
EDGE_CASE_CELLS = st.sampled_from(
    ["", "", "a b", "1 2 3", "1,5", "a;b", 'say "x"', "a|b", "#", "2020-01-01 10:00", "a\nb", "id"]
)
COLUMN_NAMES = ["age", "Visit date", "T2D", "x,y", "2019", "family"]


@dataclass
class TableSpec:
    ids: list[str]
    #: Indices into `ids` of the study's samples, in study order.
    sample_indices: list[int]
    header: list[str] | None
    has_fids: bool
    values: list[list[str]]
    separator: str
    quoting: int
    line_end: str

    def format_text(self, edit_row=lambda index, row: row):
        rows = [
            [f"f{sample_id}"] * self.has_fids + [sample_id, *cells]
            for sample_id, cells in zip(self.ids, self.values, strict=True)
        ]
        rows = [edit_row(index, row) for index, row in enumerate(rows)]
        options = {"delimiter": self.separator, "quoting": self.quoting}
        text = io.StringIO()
        csv.writer(text, **options).writerows([self.header] * bool(self.header) + rows)
        return text.getvalue().replace("\r\n", self.line_end)

    def create_study(self):
        iids = [self.ids[index] for index in self.sample_indices]
        samples = {"iid": iids, "fid": [f"f{iid}" for iid in iids]}
        return snpcore.Study.from_arrays(np.zeros((len(iids), 1)), samples=pd.DataFrame(samples))


@st.composite
def draw_table(draw, ids, cells, min_width=1):
    ids = draw(st.lists(ids, min_size=3, max_size=12, unique=True))
    order = draw(st.permutations(range(len(ids))))
    names = draw(
        st.lists(st.sampled_from(COLUMN_NAMES), min_size=min_width, max_size=4, unique=True)
    )
    has_fids = draw(st.booleans())
    id_name = draw(st.sampled_from(["IID", "sample_id", None]))
    return TableSpec(
        ids,
        order[: draw(st.integers(2, len(ids)))],
        id_name and ["FID"] * has_fids + [id_name, *names],
        has_fids,
        [[draw(cells) for _ in names] for _ in ids],
        draw(st.sampled_from("\t,; ")),
        draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
        draw(st.sampled_from(["\n", "\r\n"])),
    )


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("properties") / "table.txt"


def check_values(table, path):
    path.write_bytes(table.format_text().encode())
    actual, rows = read_sample_table(
        table.create_study(), path, "covariates", ColumnRequest("values")
    )
    assert (rows >= 0).all()
    expected = [table.values[index] for index in table.sample_indices]
    assert [[column.values[row] for column in actual.columns] for row in rows] == expected
    if table.header:
        assert [column.name for column in actual.columns] == table.header[1 + table.has_fids :]


@settings(max_examples=150)
@given(table=draw_table(SIMPLE_IDS, SIMPLE_CELLS))
def test_simple_tables_are_read_exactly(table, path):
    check_values(table, path)


@settings(max_examples=150)
@given(table=draw_table(SIMPLE_IDS, SIMPLE_CELLS | EDGE_CASE_CELLS))
def test_tables_with_header_and_any_cells_are_read_exactly(table, path):
    # With a space delimiter, an empty cell must be quoted.
    assume(table.header and (table.separator != " " or table.quoting == csv.QUOTE_ALL))
    check_values(table, path)


@settings(max_examples=400)
@given(table=draw_table(SIMPLE_IDS | EDGE_CASE_IDS, SIMPLE_CELLS | EDGE_CASE_CELLS))
def test_any_table_is_read_exactly_or_refused(table, path):
    # Without a header, these two kinds have the same bytes as another valid table.
    rows = [(iid, *cells) for iid, cells in zip(table.ids, table.values, strict=True)]
    leading_cells = [cell for row in rows[: min(table.sample_indices)] for cell in row]
    # As a column name, "#" or an empty cell heads row numbers.
    names_id_column = any(is_iid_name(x) or is_fid_name(x) or x in ("#", "") for x in leading_cells)
    has_empty_cell = any("" in row for row in table.values)
    hides_cell = has_empty_cell and table.separator == " " and table.quoting != csv.QUOTE_ALL
    assume(table.header or not (names_id_column or hides_cell))
    with suppress(SnpcoreError):
        check_values(table, path)


@settings(max_examples=150)
@given(table=draw_table(SIMPLE_IDS, SIMPLE_CELLS, min_width=2), data=st.data())
def test_row_with_wrong_field_count_is_rejected_with_line_number(table, data, path):
    index, is_longer = data.draw(st.sampled_from(table.sample_indices)), data.draw(st.booleans())

    def edit_row(row_index, row):
        return row if row_index != index else [*row, "1"] if is_longer else row[:-1]

    path.write_bytes(table.format_text(edit_row).encode())
    with pytest.raises(SnpcoreError, match=f"line {index + 1 + bool(table.header)}: expected"):
        read_sample_table(table.create_study(), path, "covariates", ColumnRequest("values"))


@settings(max_examples=200)
@given(table=draw_table(SIMPLE_IDS | EDGE_CASE_IDS, SIMPLE_CELLS, min_width=0), data=st.data())
def test_list_selects_exactly_its_samples_or_is_rejected(table, data, path):
    study, count = table.create_study(), data.draw(st.integers(1, len(table.ids)))
    table = replace(table, ids=table.ids[:count], values=table.values[:count])
    path.write_bytes(table.format_text().encode())
    expected = [iid for iid in study.samples["iid"] if iid in table.ids]
    try:
        assert select_samples(study, path, None).samples["iid"].tolist() == expected
    except SnpcoreError:
        has_simple_ids = all(
            re.fullmatch(r"s\d+", iid) for iid in study.samples["iid"].tolist() + table.ids
        )
        assert not (expected and has_simple_ids)


def test_header_with_second_id_column_is_read(path):
    path.write_text("patient,age,id\ns0,40,a\ns1,50,b\n")
    study = snpcore.read(pd.DataFrame({"rs1": [0, 1]}, ["s0", "s1"]))
    assert read_covariates(study, path).to_dict("list") == {"age": [40, 50]}
