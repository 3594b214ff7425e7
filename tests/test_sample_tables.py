"""Parsing of status, sample IDs and sample tables in common layouts."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import snpcore
from genotype_files import create_model, create_snp_table, draw_calls, format_fam_rows, write_bed
from snpcore import SnpcoreError
from snpcore.io.column_types import read_covariates

CALLS = draw_calls(6, 4)
STATUS = [1, 0, 0, 1, -1, 0]
#: Ordered differently from the study, with one sample (s9) that the study lacks.
PHENO_ROWS = ["f5 s5 1", "f0 s0 2", "f3 s3 2", "f9 s9 2", "f1 s1 1", "f4 s4 NA", "f2 s2 1"]
PHENO_TEXT = "FID IID cancer\n" + "\n".join(PHENO_ROWS) + "\n"


@pytest.fixture
def read_study(tmp_path):
    """Read six samples, given the lines of the .fam and the text of a phenotype table."""

    def write_and_read(fam=None, pheno=None, **options):
        if isinstance(pheno, str):
            (tmp_path / "p.txt").write_bytes(pheno.encode())
            pheno = tmp_path / "p.txt"
        return snpcore.read(write_bed(tmp_path / "s", CALLS, fam=fam), pheno=pheno, **options)

    return write_and_read


def format_pheno(labels):
    return "IID\ty\n" + "".join(
        f"s{index}\t{label}\n" for index, label in enumerate(labels.split())
    )


def test_samples_without_status_are_excluded_from_training_but_scored(read_study):
    study = read_study(format_fam_rows(["2", "1", "0", "-9", "NA", "2"]))
    assert study.status.tolist() == [1, 0, -1, -1, -1, 1]
    assert study.subset_for_analysis().n_samples == 3
    assert create_model(create_snp_table(4)).predict(study)["probability"].notna().sum() == 6


def test_ambiguous_status_coding_requires_explicit_labels(read_study):
    fam, pheno = format_fam_rows(["1", "0", "0", "1", "-9", "0"]), format_pheno("2 1 1 2 0 1")
    for study in read_study(fam), read_study(pheno=pheno), read_study(pheno=pheno, case=2):
        with pytest.raises(SnpcoreError, match=r"ambiguous.*case="):
            snpcore.scan(study)
    assert read_study(fam, case=1).status.tolist() == STATUS
    assert read_study(pheno=pheno, case=2, control=1).status.tolist() == STATUS


@pytest.mark.parametrize(
    "labels",
    [
        "1 0",
        "2 1",
        "1.0 0.0",
        "1.00e+00 0.00e+00",
        "2,0 1,0",
        "Case CONTROL",
        "YES no",
        "True false",
        "affected Unaffected",
    ],
)
def test_common_status_labels_are_recognized(read_study, labels):
    case, control = labels.split()
    study = read_study(
        pheno=format_pheno(f"{case} {control} {control.lower()} {case.upper()} NA {control}")
    )
    assert study.status.tolist() == STATUS
    assert "2 cases, 3 controls, 1 without status" in repr(study)


def test_unrecognized_labels_require_case_option(read_study):
    pheno = format_pheno("high low low high . low")
    with pytest.raises(SnpcoreError, match=r"'high', 'low'.*case="):
        snpcore.fit(read_study(pheno=pheno))
    assert read_study(pheno=pheno, case="HIGH").status.tolist() == STATUS
    with pytest.raises(SnpcoreError, match="case label 'hi', found 'high', 'low'"):
        read_study(pheno=pheno, case="hi")


def test_command_shows_class_counts(read_study, run_cli, tmp_path):
    assert "2 cases, 4 controls" in run_cli(
        "scan", read_study().name, "--out", tmp_path / "scan.tsv"
    )


@pytest.mark.parametrize(
    "values",
    [[0.2, 1.5, 3, 4, 5, 6], list("abcdef"), [""] * 6, [-9] * 6, ["0.5 7 8"] * 6],
    ids=["quantitative", "text", "absent", "missing", "extra columns"],
)
def test_fam_without_binary_status_loads_and_error_suggests_option(read_study, values):
    study = read_study(format_fam_rows(values))
    assert_array_equal(study.to_numpy(), CALLS)
    with pytest.raises(SnpcoreError, match=r"needs a binary status.*--(pheno|case)"):
        snpcore.scan(study)


def test_extra_fam_columns_are_ignored(read_study):
    fam = format_fam_rows(f"{code} 0.3 x" for code in "211201")
    assert read_study(fam).status.tolist() == STATUS


@pytest.mark.parametrize("header", ["IID y\n", ""])
def test_ids_are_compared_as_exact_strings(read_study, header):
    ids = ["007", "7", "NA", "a_b", "1e3", "1000"]
    rows = [f"{iid} {code}\n" for iid, code in zip(ids, "1001.0", strict=True)]
    study = read_study([f"0 {iid} 0 0 0 -9" for iid in ids], header + "".join(rows[::-1]))
    assert (study.samples["iid"].tolist(), study.status.tolist()) == (ids, STATUS)


def test_fids_are_matched_only_if_both_tables_have_them(read_study):
    repeated_iid_fam = [f"f{index // 2} {index % 2} 0 0 0 -9" for index in range(6)]
    pheno = "FID IID y\nf2 1 0\nf1 1 1\nf1 0 0\nf0 1 0\nf0 0 1\n"
    assert read_study(repeated_iid_fam, pheno).status.tolist() == STATUS
    fam_without_fids = [f"0 s{index} 0 0 0 -9" for index in range(6)]
    assert read_study(fam_without_fids, PHENO_TEXT).status.tolist() == STATUS
    assert read_study(pheno=format_pheno("1 0 0 1 NA 0")).status.tolist() == STATUS
    assert read_study(pheno=PHENO_TEXT.replace("f0 s0", "other s0")).status[0] == -1
    with pytest.raises(SnpcoreError, match="matched on IID alone"):
        read_study(repeated_iid_fam, "IID y\n0 1\n1 0\n")


def test_duplicate_and_unmatched_ids_are_reported(read_study, caplog):
    with pytest.raises(SnpcoreError, match=r"s.fam: .* 1 duplicated \('f s'\)"):
        read_study(["f s 0 0 0 1"] * 6)
    with pytest.raises(SnpcoreError, match=r"p.txt: .* 1 duplicated \('f0 s0'\)"):
        read_study(pheno=PHENO_TEXT + "f0 s0 1\n")
    with pytest.raises(SnpcoreError, match=r"\('f0 s0', .* none in common \('f5 x5', "):
        read_study(pheno=PHENO_TEXT.replace(" s", " x"))
    read_study(pheno="\n".join(PHENO_TEXT.split("\n")[:5]))
    assert "no row for 3 of 6 samples ('f1 s1', 'f2 s2', 'f4 s4'); 1 of its rows" in caplog.text


DBGAP_PREAMBLE = (
    '# Study accession: phs0.v1\n# Table name: "Subjects, all\n#\n\n##\tphv1\tphv2\tphv3\n'
)


@pytest.mark.parametrize(
    "text",
    [
        *(
            PHENO_TEXT.replace(" ", separator)
            for separator in (" ", "\t", ",", ";", ", ", "   ", " \t")
        ),
        PHENO_TEXT.replace("\n", "\r\n"),
        "\ufeff" + PHENO_TEXT,
        "\n" + PHENO_TEXT.replace("\n", "\n\n"),
        PHENO_TEXT.replace(" ", ",").replace("\n", "\n,,\n"),
        "\n".join(PHENO_ROWS),
        "#" + PHENO_TEXT,
        "#IID cancer\n" + "\n".join(row[3:] for row in PHENO_ROWS),
        "Our cohort, as of May\n\n" + PHENO_TEXT.replace(" ", ","),
        "Phenotypes of cohort\n" + PHENO_TEXT,
        DBGAP_PREAMBLE + PHENO_TEXT.replace("IID", "SUBJECT_ID").replace(" ", "\t"),
        '"' + PHENO_TEXT.replace(" ", '","').replace("\n", '"\n"')[:-1],
    ],
)
def test_every_layout_of_table_gives_same_status(read_study, text):
    assert read_study(pheno=text).status.tolist() == STATUS


def test_workbooks_and_in_memory_tables_give_same_status(read_study, tmp_path):
    frame = pd.DataFrame(map(str.split, PHENO_ROWS), columns=["FID", "IID", "cancer"])
    frame["cancer"] = pd.to_numeric(frame["cancer"], errors="coerce")
    frame.to_excel(tmp_path / "p.xlsx", index=False, startrow=2)
    series = frame.set_index("IID")["cancer"]
    for pheno in tmp_path / "p.xlsx", frame, series, series.to_dict():
        assert read_study(pheno=pheno).status.tolist() == STATUS


def test_status_column_must_be_named_if_ambiguous(read_study):
    pheno = "IID,age,cancer\n" + "".join(f"{row[3:5]},50,{row[6:]}\n" for row in PHENO_ROWS)
    with pytest.raises(SnpcoreError, match="found 'age', 'cancer'; choose with column="):
        read_study(pheno=pheno)
    assert read_study(pheno=pheno, column="Cancer").status.tolist() == STATUS


def test_covariates_keep_their_types(read_study, tmp_path):
    (tmp_path / "c.csv").write_text("IID;age;site\ns1;40,5;1_3\ns0;-9;b\ns2;7;NA\n")
    actual = read_covariates(read_study(), tmp_path / "c.csv")
    assert_array_equal(actual["age"], [np.nan, 40.5, 7, np.nan, np.nan, np.nan])
    assert actual["site"].fillna("").tolist() == ["b", "1_3", "", "", "", ""]
    for text in "IID;income\ns0;1,234\ns1;2,000\n", "IID;age;income\ns0;4,5;1.234\ns1;7;950\n":
        (tmp_path / "c.csv").write_text(text)
        with pytest.raises(SnpcoreError, match="decimals or thousands"):
            read_covariates(read_study(), tmp_path / "c.csv")


def test_sample_and_snp_lists_filter_study(read_study, tmp_path):
    (tmp_path / "keep").write_text("f4 s4\nf1 s1\nf2 s2\n")
    (tmp_path / "snps").write_text("rs3\nrs0 rs1\n")
    study = read_study(
        keep=tmp_path / "keep", remove=["s2"], extract=tmp_path / "snps", exclude=["rs1"]
    )
    assert_array_equal(study.to_numpy(), CALLS[np.ix_([1, 4], [0, 3])])
    (tmp_path / "nobody").write_text("#FID\tIID\n")
    assert read_study(remove=tmp_path / "nobody").n_samples == 6
    assert read_study(region=["chr1:1,005-2,000", "3"]).snps["id"].tolist() == ["rs1", "rs3"]
    for options in {"keep": ["nobody"]}, {"region": "9"}, {"region": "1:9-5"}, {"extract": []}:
        with pytest.raises(SnpcoreError, match="expected"):
            read_study(**options)
