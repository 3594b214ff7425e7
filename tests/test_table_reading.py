"""Tables and lists of samples: headers, ID columns, matching, workbooks, encodings and memory."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import snpcore
from genotype_files import draw_calls, write_bed, write_vcf
from snpcore import SnpcoreError
from snpcore.io.column_types import read_covariates, read_labels

SAMPLE_COUNT = 12
IDS = [f"s{index}" for index in range(SAMPLE_COUNT)]
STATUS = [0, 1] * 6


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_study(iids=IDS, fids=None):
    fam = [
        f"{fid}\t{iid}\t0\t0\t1\t-9"
        for fid, iid in zip(fids or ["0"] * len(iids), iids, strict=True)
    ]
    return write_bed("study", draw_calls(len(iids), 3), fam=fam)


def write_text(text, name="table.txt", encoding="utf-8"):
    with open(name, "w", encoding=encoding) as file:
        file.write(text)
    return name


def format_rows(template, ids=IDS):
    return "".join(
        template.format(id=x, y=y, other=1 - y) + "\n" for x, y in zip(ids, STATUS, strict=True)
    )


@contextmanager
def open_pipe(text):
    name = write_text(text, f"piped{len(os.listdir())}")
    with subprocess.Popen(["cat", name], stdout=subprocess.PIPE) as process:
        yield f"/dev/fd/{process.stdout.fileno()}"


@pytest.mark.parametrize("separator", "\t,;")
@pytest.mark.parametrize("row_count", [20, 3000])
def test_empty_cell_next_to_cells_with_spaces_does_not_shift_columns(separator, row_count):
    ids, status = [f"s{index}" for index in range(row_count)], np.arange(row_count) % 2
    table = pd.DataFrame(
        {"IID": ids, "Visit date": "2020-01-01 10:00", "T2D": status, "CAD": 1 - status}
    )
    table = table.astype(object)
    table.loc[row_count - 2, "T2D"], table.loc[row_count - 3, "Visit date"] = "", "never"
    table.to_csv("table.txt", sep=separator, index=False)
    status[-2] = -1
    assert_array_equal(
        snpcore.read(write_study(ids), pheno="table.txt", column="T2D").status, status
    )


@pytest.mark.parametrize("argument", ["pheno", "keep", "remove"])
@pytest.mark.parametrize("row", ["s2999", "s2999\t1\t", "s2999\t\t1", "s2999 1"])
def test_row_with_wrong_field_count_is_rejected_at_end_of_long_file(argument, row):
    ids = [f"s{index}" for index in range(3000)]
    write_text("IID\ty\n" + "".join(f"{iid}\t1\n" for iid in ids[:-1]) + row)
    with pytest.raises(SnpcoreError, match=r"table\.txt, line 3001: expected 2 cells"):
        snpcore.read(write_study(ids), **{argument: "table.txt"})


@pytest.mark.parametrize(
    "text",
    [
        "FID IID y\n" + format_rows("{id}\t{id}\t{y}"),
        "FID IID\ty\n" + format_rows("{id} {id}\t{y}"),
        "FID\tIID y\n" + format_rows("{id}\t{id} {y}"),
        "y\n" + format_rows("{id} {y}"),
        '"IID","y"\n' + format_rows('"row {id}","{id}",{y}'),
        "IID,y\n" + format_rows("{id},{y},"),
        "IID,y,\n" + format_rows("{id},{y}"),
        "sep=;\nbarcode;y\n" + format_rows("{id};{y}"),
        "Cohort,\nExported,today\nIID,y\n,0 or 1\n" + format_rows("{id},{y}") + "IID,y\n",
        "# IID y\n" + format_rows("{id} {y}") + "# the end\n#s0 1\n",
        "status,notes,IID\n" + format_rows('{y},"#1, then\nmore",{id}'),
        "dbGaP_Subject_ID,SUBJECT_ID,y\n" + format_rows("x{id},{id},{y}"),
        "ID_1 ID_2 missing batch y\n0 0 0 D B\n" + format_rows("{id} {id} 0 {other} {y}"),
        format_rows("{y},{id}"),
    ],
)
def test_other_layouts_give_same_status(text):
    assert snpcore.read(write_study(), pheno=write_text(text)).status.tolist() == STATUS


def test_unbalanced_quote_is_rejected():
    text = "IID\tnote\tstatus\n" + format_rows("{id}\tx\t{y}").replace("s3\tx", 's3\t"x')
    for content in text, text.replace("s7\tx", 's7\t"x'):
        with pytest.raises(SnpcoreError, match=r"line 5: .* stray quote"):
            snpcore.read(write_study(), pheno=write_text(content))


@pytest.mark.parametrize(
    "names", ["ID1 ID2", "ID_1 ID_2", "id sample", "FID IID", "patient family"]
)
def test_ids_that_resemble_headers_are_parsed_as_data(names):
    ids = names.split() + IDS[2:]
    study = write_study(ids)
    assert snpcore.read(study, remove=write_text("\n".join(ids[:2]))).n_samples == SAMPLE_COUNT - 2
    pheno = write_text(format_rows("{id} {y}", ids))
    assert snpcore.read(study, pheno=pheno).status.tolist() == STATUS
    write_text("subject age y\n" + format_rows("{id} 4{other} {y}", ids))
    for removed_ids in None, ids[:1]:
        covariates = read_covariates(snpcore.read(study, remove=removed_ids), "table.txt")
        assert covariates.to_dict("list") == {
            "age": [41 - y for y in STATUS[bool(removed_ids) :]],
            "y": STATUS[bool(removed_ids) :],
        }


@pytest.mark.parametrize("name", ["family", "family_id", "FID", "patient", "animal", "ID"])
@pytest.mark.parametrize("fids", [None, IDS])
def test_only_columns_used_for_matching_are_ids(name, fids):
    study = snpcore.read(write_study(fids=fids))
    write_text(f"IID,{name}\n" + format_rows("{id},F{y}"))
    assert read_labels(study, "table.txt", "groups").tolist() == STATUS
    if name not in ("FID", "family_id"):
        write_text(f"IID,{name},age\n" + format_rows("{id},F{y},4{y}"))
        assert list(read_covariates(study, "table.txt")) == [name, "age"]


def test_family_column_is_id_where_iids_repeat():
    study = write_study(["a", "b"] * 6, [f"F{index // 2}" for index in range(SAMPLE_COUNT)])
    rows = "".join(f"F{index // 2},{'ab'[index % 2]},{y}\n" for index, y in enumerate(STATUS))
    assert (
        snpcore.read(study, pheno=write_text("family,sample,y\n" + rows)).status.tolist() == STATUS
    )
    with pytest.raises(SnpcoreError, match="matched on IID alone"):
        snpcore.read(study, remove=["a"])


def test_row_numbers_and_other_ids_are_not_covariates(caplog):
    caplog.set_level("INFO", "snpcore")
    table = pd.DataFrame(
        {"Unnamed: 0": range(SAMPLE_COUNT), "IID": IDS, "eid": range(SAMPLE_COUNT), "age": STATUS}
    )
    table.to_csv("table.csv")
    assert list(read_covariates(snpcore.read(write_study()), "table.csv")) == ["age"]
    assert "'Unnamed: 0', 'eid' is not used" in caplog.text


@pytest.mark.parametrize("header", ["sample_id,subject_id,status\n", "tube,barcode,status\n", ""])
def test_ambiguous_id_columns_require_id_column_option(header, run_cli):
    ids = [str(100 + index) for index in range(SAMPLE_COUNT)]
    rows = "".join(
        f"{x},{other_id},{y}\n" for x, other_id, y in zip(ids, ids[::-1], STATUS, strict=True)
    )
    study, table = write_study(ids), write_text(header + rows)
    with pytest.raises(SnpcoreError, match=r"both could be.*id_column"):
        snpcore.read(study, pheno=table)
    column = "status" if header else None
    for id_column in [2, {"pheno": 2}, *header.split(",")[1:2]]:
        actual = snpcore.read(study, pheno=table, column=column, id_column=id_column)
        assert actual.status.tolist() == STATUS[::-1]
    run_cli("convert", study, "--pheno", table, "--id-column", "pheno=2", "--out", "new")
    assert snpcore.read("new").status.tolist() == STATUS[::-1]
    with pytest.raises(SnpcoreError, match="'typo' of id_column"):
        snpcore.read(study, pheno=table, id_column="typo")


def test_possible_id_column_prevents_matching_by_row_order():
    study = snpcore.read(write_study([str(100 + index) for index in range(SAMPLE_COUNT)]))
    with pytest.raises(SnpcoreError, match="'tube' could be IDs"):
        read_covariates(study, pd.DataFrame({"tube": 111 - np.arange(SAMPLE_COUNT), "age": STATUS}))


@pytest.mark.parametrize(
    "table_format", ["tab", "comma", "no header", "frame", "index", "polars", "xlsx"]
)
@pytest.mark.parametrize("id_kind", ["spaces", "numbers", "formula", "accents", "vcf", "families"])
def test_ids_that_match_in_pheno_match_in_keep_and_remove(table_format, id_kind):
    templates = {"spaces": "Ann {}", "numbers": "10{}", "formula": "={}", "accents": "é{}"}
    ids = [templates.get(id_kind, "s{}").format(index) for index in range(SAMPLE_COUNT)]
    table, study = pd.DataFrame({"IID": ids, "y": STATUS}), write_study(ids)
    if id_kind in ("vcf", "families"):
        table.insert(0, "FID", [f"f{index // 2}" for index in range(SAMPLE_COUNT)])
        table["IID"] = ["a", "b"] * 6
        study = write_study(table["IID"].tolist(), table["FID"].tolist())
    if id_kind == "vcf":
        study = write_vcf(Path("study.vcf"), "1 1 a A G GT" + " 0/1" * SAMPLE_COUNT)
        names = "\t".join(table["FID"] + "_" + table["IID"])
        study.write_text(study.read_text().replace("\t".join(IDS), names))
    id_converters = {
        "numbers": int,
        "formula": "'{}".format,
        "accents": lambda x: normalize("NFD", x),
    }
    table = table.assign(IID=table["IID"].map(id_converters.get(id_kind, str)))[:5]

    def convert_table(table):
        if table_format == "xlsx":
            table.to_excel("table.xlsx", index=False)
            return "table.xlsx"
        if table_format in ("frame", "polars"):
            return table if table_format == "frame" else pl.DataFrame(table.to_dict("list"))
        if table_format == "index":
            return table.set_index([name for name in table if name != "y"])
        table.to_csv(
            "table.txt",
            sep="," if table_format == "comma" else "\t",
            header=table_format != "no header",
            index=False,
        )
        return "table.txt"

    assert snpcore.read(study, pheno=convert_table(table)).status.tolist() == STATUS[:5] + [-1] * 7
    for source in table, table.drop(columns="y"):
        kept_indices = snpcore.read(study, keep=convert_table(source)).sample_indices
        assert kept_indices.tolist() == [*range(5)]
        remaining_indices = snpcore.read(study, remove=convert_table(source)).sample_indices
        assert remaining_indices.tolist() == [*range(5, 12)]


def test_every_table_can_be_read_from_pipe():
    ids = [f"sample{index}" for index in range(5000)]
    study, rows = write_study(ids), "".join(f"{x} {index % 2}\n" for index, x in enumerate(ids))
    with (
        open_pipe(rows) as pheno,
        open_pipe("\n".join(ids[:4000])) as keep_pipe,
        open_pipe("\n".join(ids[:1500])) as remove_pipe,
        open_pipe("rs0\nrs2\n") as extract_pipe,
        open_pipe(Path("study.fam").read_text()) as fam,
        open_pipe(Path("study.bim").read_text()) as bim,
    ):
        actual = snpcore.read(
            study,
            pheno=pheno,
            keep=keep_pipe,
            remove=remove_pipe,
            extract=extract_pipe,
            fam=fam,
            bim=bim,
        )
    assert actual.sample_indices.tolist() == [*range(1500, 4000)]
    assert (actual.n_cases, actual.n_snps) == (1250, 2)


@pytest.mark.parametrize(
    "source", ["nobody", "ID1", "x y\nz w", "IID\nx", ["nobody"], [True] * SAMPLE_COUNT]
)
def test_list_without_matching_samples_is_rejected(source):
    with pytest.raises(SnpcoreError, match="none in common"):
        snpcore.read(
            write_study(), remove=write_text(source) if isinstance(source, str) else source
        )


@pytest.mark.parametrize(
    "source", ["s1 s2 s3", "s1\ns2\ns3 s4\n", "s1\ns2\ns3 # withdrew", ["s1", "0 s2"]]
)
def test_list_with_inconsistent_fields_is_rejected(source):
    with pytest.raises(SnpcoreError, match="expected"):
        snpcore.read(
            write_study(), remove=write_text(source) if isinstance(source, str) else source
        )


def test_samples_past_first_rows_are_found():
    unmatched_rows = "".join(f"x{index} x{index} {index % 2}\n" for index in range(3000))
    for header in "", "FID IID y\n":
        table = write_text(header + unmatched_rows + format_rows("{id} {id} {y}"))
        assert snpcore.read(write_study(), pheno=table).status.tolist() == STATUS


def test_workbook_is_read_from_its_first_visible_sheet_or_named_one(run_cli):
    with pd.ExcelWriter("book.xlsx") as workbook:
        for name, status in (
            ("old", STATUS[::-1] * 2),
            ("final", STATUS),
            ("other", [1] * 6 + [0] * 6),
        ):
            table = pd.DataFrame(
                {"IID": [f"s{index}" for index in range(len(status))], "y": status}
            )
            table.to_excel(workbook, sheet_name=name, index=False)
        workbook.book["old"].sheet_state, workbook.book.active = "hidden", 2
    study = write_study()
    assert "(sheet 'final'; sheet= chooses" in run_cli(
        "scan", study, "--pheno", "book.xlsx", "--out", "x"
    )
    assert snpcore.read(study, pheno="book.xlsx").status.tolist() == STATUS
    multi_sheet_study = snpcore.read(
        study, pheno="book.xlsx", sheet={"pheno": "old", "covariates": "other"}
    )
    assert multi_sheet_study.status.tolist() == STATUS[::-1]
    assert read_covariates(multi_sheet_study, "book.xlsx")["y"].tolist() == [1] * 6 + [0] * 6
    with pytest.raises(SnpcoreError, match=r"sheet 'Final', found 'old', 'final'.*sheet="):
        snpcore.read(study, pheno="book.xlsx", sheet="Final")


def test_workbook_rows_of_zeros_are_preserved():
    calls = np.array([[0, 0], [1, 2], [0, 0], [0, 0]])
    pd.DataFrame(calls, columns=["rs1", "rs2"]).assign(status=[0, 1, 0, 0]).to_excel(
        "m.xlsx", index=False
    )
    assert_array_equal(snpcore.read("m.xlsx").to_numpy(), calls)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("argument", ["pheno", "remove", "extract", "covariates", "fam", "data"])
def test_non_utf8_text_requires_encoding_option(encoding, argument):
    ids = ["Müller", "Möller", *IDS[2:]]
    study = write_study(ids)
    texts = {
        "remove": "Müller\n",
        "extract": "rs0\né\n",
        "fam": Path("study.fam").read_text(),
        "data": "IID,rs0\n" + format_rows("{id},{y}", ids),
    }
    table = write_text(
        texts.get(argument, "IID,Größe\n" + format_rows("{id},{y}", ids)), "t.csv", encoding
    )

    def read_table(**options):
        if argument == "covariates":
            return read_covariates(snpcore.read(study, **options), table)["Größe"].tolist()
        source, table_options = (table, {}) if argument == "data" else (study, {argument: table})
        actual = snpcore.read(source, **table_options, **options)
        return actual.samples["iid"].tolist(), actual.status.tolist(), actual.n_snps

    with pytest.raises(SnpcoreError, match=r"t\.csv: expected UTF-8 text.*encoding="):
        read_table()
    actual = read_table(encoding={argument: encoding} if argument == "fam" else encoding)
    write_text(Path(table).read_text(encoding), table)
    assert actual == read_table()


def test_unknown_encoding_or_table_is_rejected():
    for encoding in "klingon", "base64", {"phenotypes": "cp1252"}:
        with pytest.raises(SnpcoreError, match="encoding: expected"):
            snpcore.read(write_study(), encoding=encoding)


@pytest.mark.parametrize("name", ["wide.tsv", "wide.psam"])
def test_memory_does_not_grow_with_columns_that_are_not_read(name):
    ids = [f"s{index}" for index in range(20_000)]
    write_study(ids)
    script = f"""
import resource, snpcore
assert snpcore.read("study", pheno="{name}", column="y").n_cases == 10_000
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""
    peak_bytes = []
    for column_count in 1, 600:
        with open(name, "w") as file:
            print("#IID", "y", *(f"c{index}" for index in range(column_count)), sep="\t", file=file)
            cells = "\t".join(f"{index}.25" for index in range(column_count))
            file.writelines(f"{x}\t{1 + index % 2}\t{cells}\n" for index, x in enumerate(ids))
        peak_bytes.append(int(subprocess.check_output([sys.executable, "-c", script])) * 1024)
    assert peak_bytes[1] - peak_bytes[0] < os.path.getsize(name)


@pytest.mark.parametrize("argument", ["remove", "exclude"])
def test_utf8_byte_order_mark_contradicts_another_encoding(argument):
    id_path = write_text("s1\ns2\nrs0\nrs1\n", encoding="utf-8-sig")
    with pytest.raises(SnpcoreError, match=f"mark of utf-8.*--encoding {argument}=utf-8"):
        snpcore.read(write_study(), encoding="cp1252", **{argument: id_path})


@pytest.mark.parametrize(
    "text",
    [
        '"","x"\n"1",7\n"2",9\n',
        '"x"\n"1" 7\n"2" 9\n',
        '"V1" "V2"\n"1" 3 7\n"2" 4 9\n',
        '"","V1","V2","V3"\n"1",3,7,0\n"2",4,9,0\n',
        "V1 V2\n3 7\n4 9\n",
        ",0\n1,7\n2,9\n",
        ",0,1\n1,3,7\n2,4,9\n",
    ],
)
def test_row_names_of_r_and_pandas_are_not_ids_of_list(text):
    iids = list(map(str, range(SAMPLE_COUNT)))
    fids = [str(index // 2) for index in range(SAMPLE_COUNT)]
    study = snpcore.read(write_study(iids, fids), keep=write_text(text))
    assert study.samples["iid"].tolist() == ["7", "9"]
    with pytest.raises(SnpcoreError, match="none in common"):
        snpcore.read(write_study(iids[:5], fids[:5]), remove=write_text(text))


@pytest.mark.parametrize("id_column", [2, "Bar code"])
def test_id_column_numbers_or_names_column_of_matrix(id_column):
    matrix = write_text("rs1,barcode,rs2\n0,a,1\n2,b,0\n1,c,1\n", "matrix.csv")
    assert snpcore.read(matrix, id_column=id_column).samples["iid"].tolist() == ["a", "b", "c"]
