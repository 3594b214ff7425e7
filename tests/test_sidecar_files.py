"""The sample and variant files of PLINK and BGEN follow their specifications."""

import gzip
import shutil
import struct
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import snpcore
from genotype_files import create_snp_table, draw_calls, write_bed
from snpcore import SnpcoreError
from snpcore.io.column_types import read_covariates

CALLS = draw_calls(6, 4)
STATUS = [0, 1] * 3


@pytest.fixture(autouse=True)
def bed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_bed("s", CALLS)


def write_samples(name, header, template):
    rows = (
        template.format(i=i, y=y, plink=y + 1, pair=i // 2, z=i % 3) for i, y in enumerate(STATUS)
    )
    Path(name).write_text(header + "".join(f"{row}\n" for row in rows))
    return name


@pytest.mark.parametrize(
    ("header", "template"),
    [
        ("#IID\tID\tPHENO1\n", "s{i}\tlab{i}\t{plink}"),
        ("#exported 2020\n##by us\n#IID PHENO1\n", "s{i} {plink}"),
        ("#IID\tPHENO1\n", "s{i}\t{plink}\ta free note"),
        ("#FID\tIID\tPAT\tMAT\tSEX\tPHENO1\n", "f\ts{i}\t\t0\t0\t1\t{plink}"),
        ("#FID IID\tSEX  PHENO1\n", "f\ts{i} 1\t{plink}"),
        ("#IID\tsite\tPHENO1\n", "s{i}\tNONE\t{plink}"),
        ("", "f s{i} 0 0 1 {plink} extra"),
        ("#exported 2020\n", "f s{i} 0 0 1 {plink}"),
    ],
)
def test_psam_parsing_matches_plink2(header, template, run_tool):
    psam = write_samples("x.psam", header, template)
    run_tool("plink2", "--bed", "s.bed", "--bim", "s.bim", "--psam", psam, "--make-just-psam")
    expected = pd.read_table("plink2.psam").rename(columns={"#IID": "IID"})
    psam_study = snpcore.read("s", fam=psam)
    for study in psam_study, snpcore.read("s", fam=psam, pheno=psam):
        assert study.samples["iid"].tolist() == expected["IID"].tolist()
        assert study.status.tolist() == (expected["PHENO1"] - 1).tolist() == STATUS


def test_none_and_unknown_sex_are_missing_in_psam():
    rows = ["1 a case", "2 b control", "0 NONE NONE", "F a case", "m b case", "NA a case"]
    Path("x.psam").write_text(
        "#IID SEX site status\n" + "".join(f"s{i} {x}\n" for i, x in enumerate(rows))
    )
    study = snpcore.read("s", fam="x.psam")
    assert study.status.tolist() == [1, 0, -1, 1, 1, 1]
    covariates = read_covariates(study, "x.psam:SEX,site")
    assert_array_equal(covariates["SEX"], [1, 2, np.nan, 2, 1, np.nan])
    assert covariates["site"].isna().tolist() == [False, False, True, False, False, False]


def test_sid_distinguishes_samples_of_one_individual():
    psam = write_samples("x.psam", "#IID\tSID\tPHENO1\n", "s{pair}\tv{y}\t{plink}")
    study = snpcore.read("s", fam=psam)
    assert (study.status.tolist(), study.samples["sid"].tolist()) == (STATUS, ["v0", "v1"] * 3)
    sample_pheno = write_samples("p.txt", "#IID SID y\n", "s{pair} v{y} {y}")
    assert snpcore.read("s", fam=psam, pheno=sample_pheno).status.tolist() == STATUS
    individual_pheno = {"s0": 1, "s1": 0, "s2": 1}
    assert snpcore.read("s", fam=psam, pheno=individual_pheno).status.tolist() == [1, 1, 0, 0, 1, 1]
    assert snpcore.read("s", fam=psam, remove=["s1"]).sample_indices.tolist() == [0, 1, 4, 5]
    assert snpcore.read(snpcore.write_plink(study, "new")).samples["iid"][1] == "s0_v1"


@pytest.mark.parametrize(
    ("header", "template"),
    [
        ("ID class t2d\n0 D B\n", "s{i} {pair} {y}"),
        ("ID age t2d\n0 C B\n", "s{i} 4{i} {y}"),
        ("IID case\n0 B\n", "s{i} {y}"),
        ("sample_id bmi t2d\n0 P B\n", "s{i} 2{i} {y}"),
        ("ID_1 ID_2 missing sex t2d\n0 0 0 D B\n", "f{i} s{i} 0.0{i} 1 {y}"),
    ],
)
def test_status_of_sample_file_is_its_binary_phenotype(header, template):
    path = write_samples("x.sample", header, template)
    for study in snpcore.read("s", fam=path), snpcore.read("s", pheno=path):
        assert (study.samples["iid"][0], study.status.tolist()) == ("s0", STATUS)


@pytest.mark.parametrize("name", ["x.sample", "x.txt"])
def test_sample_file_declares_its_covariates(name):
    write_samples(name, "ID_1 ID_2 missing centre age\n0 0 0 D C\n", "f{i} s{i} 0 {plink} 0{i}")
    covariates = read_covariates(snpcore.read("s"), name)
    assert covariates.to_dict("list") == {"centre": ["1", "2"] * 3, "age": [*range(6)]}
    with pytest.raises(SnpcoreError, match="needs a binary status"):
        snpcore.scan(snpcore.read("s", fam=name))


@pytest.mark.parametrize(
    ("name", "text", "line_number"),
    [
        ("x.psam", "#IID\tSEX\tPHENO1\na\t1\t1\nb\t2\n", 3),
        ("x.sample", "ID sex y\n0 D B\na 1 1\nb 0\n", 4),
        ("x.fam", "f a 0 0 1 1\nf b c 0 0 1 1\n", 2),
    ],
)
def test_sample_row_with_wrong_field_count_is_rejected(name, text, line_number):
    Path(name).write_text(text)
    with pytest.raises(SnpcoreError, match=f"{name}, line {line_number}: expected"):
        snpcore.read("s", fam=name)


@pytest.mark.parametrize(
    "edit_text",
    [
        lambda text: "#note\n## more\n" + text,
        lambda text: text.replace("\n", "\t0.9\n"),
        lambda text: text.replace("\t0\t", " "),
        lambda text: text.replace("\t", "\t\t"),
        lambda text: "#CHROM ID CM POS ALT REF\n" + text,
        lambda text: (
            "#CHROM POS ID REF ALT\n"
            + create_snp_table(4)[["chrom", "pos", "id", "a2", "a1"]].to_csv(
                sep=" ", header=False, index=False
            )
        ),
    ],
)
def test_bim_that_plink2_reads_gives_same_snps(edit_text, run_tool):
    shutil.copy("s.bim", "clean.bim")
    for extension in "bed", "fam":
        shutil.copy(f"s.{extension}", f"clean.{extension}")
    Path("s.bim").write_text(edit_text(Path("s.bim").read_text()))
    run_tool("plink2", "--bfile", "s", "--make-just-bim")
    assert Path("plink2.bim").read_text() == Path("clean.bim").read_text()
    pd.testing.assert_frame_equal(snpcore.read("s").snps, create_snp_table(4))
    assert (
        snpcore.read(["s", "clean"]).snps["id"].tolist() == create_snp_table(4)["id"].tolist() * 2
    )


@pytest.mark.parametrize("index", range(4))
@pytest.mark.parametrize(
    "line",
    [
        b"1\trs\t0\t2000\tA\t",
        b"1\t\t0\t2000\tA\tG",
        b"1\trs\t2000\tA\tG",
        b"1 my snp 0 2000 A G",
        b"1\trs\t0\t1.000\tA\tG",
        b"1\trs\t0\t1.5\tA\tG",
        b"1\trs\t0\t1e99\tA\tG",
        b"1\t\xe9\t0\t5\tA\tG",
    ],
)
def test_malformed_bim_line_is_rejected_on_read(index, line):
    lines = Path("s.bim").read_bytes().splitlines()
    lines[index] = line
    Path("s.bim").write_bytes(b"\n".join(lines))
    with pytest.raises(
        SnpcoreError, match=rf"s\.bim, line {index + 1 if index else '[12]'}: expected"
    ):
        snpcore.read("s")


@pytest.mark.parametrize("line", ["1 b 1.5", "1 b 2.000", "1 b 0 6"])
def test_malformed_map_line_is_rejected(line):
    Path("x.map").write_text(f"1 a 5\n{line}\n")
    Path("x.ped").write_text("f a 0 0 1 1 A A C C\n")
    with pytest.raises(SnpcoreError, match=r"x\.map, line 2"):
        snpcore.read("x.ped")


@pytest.mark.parametrize("extension", ["gz", "zst"])
def test_compressed_pvar_is_found_and_read(extension, run_tool):
    run_tool("plink2", "--bfile", "s", "--make-pgen", *["vzs"] * (extension == "zst"), "--out", "x")
    if extension == "gz":
        Path("x.pvar.gz").write_bytes(gzip.compress(Path("x.pvar").read_bytes()))
        Path("x.pvar").unlink()
    else:
        frame = Path("x.pvar.zst").read_bytes()
        Path("x.pvar.zst").write_bytes(struct.pack("<3I", 0x184D2A50, 4, len(frame)) + frame)
    pd.testing.assert_frame_equal(snpcore.read("x.pgen").snps, create_snp_table(4))


@pytest.mark.parametrize("sample_count", [201, 202, 515])
def test_padding_with_missing_code_changes_no_result(sample_count, cpu_level):
    calls = draw_calls(sample_count, 60, missing_rate=0.03 * (sample_count % 2))
    rows = np.fromfile(write_bed("padded", calls), np.uint8)
    row_bytes = -(-sample_count // 4)
    rows[2 + row_bytes :: row_bytes] |= 0b01010101 << sample_count % 4 * 2 & 255
    rows.tofile("padded.bed")
    clean_study, padded_study = snpcore.read(write_bed("clean", calls)), snpcore.read("padded")
    for compute_table in (
        snpcore.scan,
        lambda study: snpcore.scan(study, components=2, permutations=20),
        lambda study: snpcore.qc(study).samples,
        lambda study: snpcore.qc(study).snps,
        lambda study: snpcore.probsnp(study).snps,
        lambda study: snpcore.fit(study, "published").predict(study),
        snpcore.kinship,
        snpcore.ld,
        snpcore.scan_pairs,
    ):
        pd.testing.assert_frame_equal(
            compute_table(padded_study), compute_table(clean_study), check_exact=True
        )
    assert snpcore.write_plink(padded_study, "new").read_bytes() == Path("clean.bed").read_bytes()


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "x.txt",
            "# A comment\n# rsid\tchromosome\tposition\tgenotype\nrs1\t1\t5\tAG\n",
            "23andMe.*--23file",
        ),
        ("x.txt", "rsid\tchromosome\tposition\tallele1\tallele2\nrs1\t1\t5\tA\tG\n", "AncestryDNA"),
        (
            "x.csv",
            "[Header]\nGSGT Version,2\n[Data]\nSNP Name,Sample ID,A\nrs1,s,A\n",
            "GenomeStudio",
        ),
        ("x.tped", "1 rs1 0 5 A G\n", "plink --tfile"),
        ("x.gen.gz", "", "plink2 --gen"),
    ],
)
def test_unsupported_format_error_suggests_conversion(name, text, message):
    Path(name).write_text(text)
    with pytest.raises(SnpcoreError, match=message):
        snpcore.read(name)
