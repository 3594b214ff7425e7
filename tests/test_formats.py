"""One study, written by PLINK and bcftools in each format, reads the same."""

import gzip
import pickle
import sys

import numpy as np
import pandas as pd
import pytest
from bed_reader import open_bed
from numpy.testing import assert_allclose, assert_array_equal

import snpcore
from genotype_files import (
    compute_log_odds,
    create_model,
    create_snp_table,
    draw_calls,
    swap_calls,
    write_bed,
)
from snpcore import SnpcoreError

CALLS, SNPS = draw_calls(131, 300), create_snp_table(300)
MODEL_INDICES = np.arange(3, 300, 11)
MODEL = create_model(SNPS.iloc[MODEL_INDICES])
FILES_WITH_STATUS = ["s.bed", "s.pgen", "zst.pgen", "bare.pgen", "v11.bgen", "v12.bgen", "v13.bgen"]
FILES_WITH_STATUS += ["s.ped", "tab.ped", "joined.ped", "gz.ped.gz", "s.raw", "two.raw", "both.raw"]
FILES_WITHOUT_STATUS = ["s.vcf", "s.vcf.gz", "plain.vcf.gz", "s.bcf"]
GENOTYPE_FILES = [*FILES_WITH_STATUS, *FILES_WITHOUT_STATUS, "chr*.bed", "chr*.bcf"]


@pytest.fixture(scope="module")
def study_directory(tmp_path_factory, run_tool):
    directory = tmp_path_factory.mktemp("formats")
    write_bed(directory / "s", CALLS, SNPS)

    def run_plink(version, stem, options):
        order_option = ["--keep-allele-order"] * (version == "1.9")
        common_options = "--bfile", directory / "s", "--memory", 640, "--out", directory / stem
        run_tool(f"plink{version}", *common_options, *order_option, *options.split())

    run_plink("2", "s", "--make-pgen")
    run_plink("2", "zst", "--make-pgen vzs")
    run_plink("2", "s", "--export vcf id-paste=iid")
    for version in "123":
        run_plink("2", f"v1{version}", f"--export bgen-1.{version}")
    run_plink("1.9", "s", "--recode")
    run_plink("1.9", "tab", "--recode tab")
    run_plink("1.9", "joined", "--recode compound-genotypes")
    run_plink("1.9", "s", "--recode A")
    run_plink("1.9", "both", "--recode AD include-alt")
    run_plink("2", "two", "--export A")
    view_command = "bcftools", "view", directory / "s.vcf"
    for name, output_type in ("s.vcf.gz", "z"), ("s.bcf", "b"):
        run_tool(*view_command, "-O", output_type, "-o", directory / name)
    for chrom in "123":
        run_plink("2", f"chr{chrom}", f"--chr {chrom} --make-bed")
        run_tool(*view_command, "-t", chrom, "-Ob", "-o", directory / f"chr{chrom}.bcf")
    sources = {"bare.pgen": "s.pgen", "bare.pvar": "s.bim", "bare.psam": "s.fam", "gz.map": "s.map"}
    for name, source in (sources | {"plain.vcf.gz": "s.vcf", "gz.ped.gz": "s.ped"}).items():
        content = (directory / source).read_bytes()
        (directory / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    return directory


@pytest.mark.parametrize("name", GENOTYPE_FILES)
def test_every_format_gives_same_genotypes_and_predictions(study_directory, name):
    study = snpcore.read(study_directory / name)
    snps, is_reordered = study.snps, study.snps["a1"] != SNPS["a1"]
    # A .ped has no order of alleles, and PLINK 2 counts REF in a .raw.
    assert is_reordered.any() == (".ped" in name or name == "two.raw")
    assert_array_equal(
        np.where(is_reordered, swap_calls(study.to_numpy()), study.to_numpy()), CALLS
    )
    assert snps["a1"].tolist() == SNPS["a2"].where(is_reordered, SNPS["a1"]).tolist()
    columns = ["id"] if name.endswith("raw") else ["chrom", "pos", "id"]
    pd.testing.assert_frame_equal(snps[columns], SNPS[columns])
    assert study.samples["iid"].tolist() == [f"s{index}" for index in range(len(CALLS))]
    if name in FILES_WITH_STATUS:
        assert_array_equal(study.status, np.arange(len(CALLS)) // 2 % 2)
    expected = MODEL.predict(study_directory / "s.bed")["log_odds"]
    assert_allclose(expected, compute_log_odds(MODEL, CALLS[:, MODEL_INDICES]), atol=1e-12)
    assert_array_equal(MODEL.predict(study)["log_odds"], expected)
    assert_array_equal(MODEL.predict(study_directory / name)["log_odds"], expected)


@pytest.mark.parametrize("name", ["s.pgen", "s.bcf", "v12.bgen"])
def test_packing_is_equal_across_cpu_levels(study_directory, name, cpu_level):
    assert_array_equal(snpcore.read(study_directory / name).to_numpy(), CALLS)


def test_bed_agrees_with_bed_reader(study_directory):
    expected = open_bed(study_directory / "chr2.bed").read(dtype="int8")
    assert_array_equal(snpcore.read(study_directory / "chr2").to_numpy(), np.maximum(expected, -1))


def test_ped_allele_order_matches_plink(study_directory, run_tool, tmp_path):
    run_tool("plink1.9", "--file", study_directory / "s", "--make-bed", "--out", tmp_path / "p")
    actual, expected = snpcore.read(study_directory / "s.ped"), snpcore.read(tmp_path / "p.bed")
    pd.testing.assert_frame_equal(actual.snps, expected.snps)
    assert_array_equal(actual.to_numpy(), expected.to_numpy())


@pytest.mark.parametrize("name", ["s.pgen", "s.vcf", "s.vcf.gz", "s.bcf", "v12.bgen", "s.ped"])
def test_only_snps_that_are_needed_are_decoded(study_directory, name):
    model_study = snpcore.read(study_directory / name, for_snps=MODEL.all_snps)
    assert len(model_study.snp_table) == len(MODEL_INDICES)
    study = snpcore.read(study_directory / name, region="chr2:2000-2095")
    assert study.snps["id"].tolist() == [f"rs{index}" for index in range(100, 110)]
    assert len(study.snp_table) == 10
    assert snpcore.read(study_directory / name, extract=["rs7", "rs9"], exclude=["rs9"]).n_snps == 1
    with pytest.raises(SnpcoreError, match="found 0%"):
        create_model(SNPS.assign(id="x" + SNPS["id"], pos=1)).predict(study_directory / name)


def test_files_spanning_several_batches_are_read(study_directory, monkeypatch):
    monkeypatch.setattr("snpcore.data.row_cache._CALLS_PER_BLOCK", 5000)
    monkeypatch.setattr("snpcore.io.pgen._CALLS_PER_READ", 400)
    monkeypatch.setattr("snpcore.data.array_conversion._CALLS_PER_BLOCK", 1)
    for name in "v12.bgen", "s.pgen":
        assert_array_equal(
            snpcore.read(study_directory / name, region="1-3", threads=3).to_numpy(), CALLS
        )
    assert_array_equal(snpcore.Study.from_arrays(CALLS).to_numpy(), CALLS)


@pytest.mark.parametrize("name", ["s.pgen", "s.vcf.gz", "s.raw"])
def test_pickled_study_holds_no_genotypes(study_directory, name, monkeypatch):
    monkeypatch.chdir(study_directory)
    content = pickle.dumps(snpcore.read(name, extract=SNPS["id"][:200]).packed)
    monkeypatch.chdir("/")
    assert len(content) < CALLS[:, :200].size / 4
    rows = np.frombuffer((study_directory / "s.bed").read_bytes()[3:], np.uint8).reshape(300, -1)
    assert_array_equal(pickle.loads(content).storage[0][0], rows[:200].ravel())


@pytest.mark.parametrize("name", ["s.bed", "s.pgen", "s.vcf", "chr*.bed", "chr*.bcf"])
def test_variant_table_survives_pickling(study_directory, name):
    content = pickle.dumps(snpcore.read(study_directory / name).snp_table)
    assert (b"rs299" in content) != name.endswith(".bed")
    assert pickle.loads(content).to_bytes() == (study_directory / "s.bim").read_bytes()


@pytest.mark.parametrize("name", ["s.pgen", "s.bcf", "v13.bgen", "chr*.bed"])
def test_convert_output_matches_plink_bed(study_directory, name, run_cli, tmp_path):
    output = run_cli("convert", study_directory / name, "--out", tmp_path / "c")
    assert ("has no status" in output) == (name == "s.bcf")
    for extension in ".bed", ".bim":
        expected = (study_directory / f"s{extension}").read_bytes()
        assert (tmp_path / f"c{extension}").read_bytes() == expected


def test_convert_preserves_parents_and_applies_filters(run_cli, tmp_path):
    fam = [
        "f a 0 0 1 1",
        "f b 0 0 2 2",
        "f c a b 0 -9",
        "f d a b 2 2",
        "g e 0 0 1 1",
        "g f 0 0 1 2",
    ]
    bed = write_bed(tmp_path / "s", CALLS[:6, :9], fam=fam)
    (tmp_path / "remove").write_text("f d\n")
    run_cli("convert", bed, "--remove", tmp_path / "remove", "--region", 2, "--out", tmp_path / "c")
    assert (tmp_path / "c.fam").read_text().split() == " ".join(fam[:3] + fam[4:]).split()
    assert_array_equal(snpcore.read(tmp_path / "c").to_numpy(), CALLS[[0, 1, 2, 4, 5], 3:6])


@pytest.mark.parametrize("name", [name for name in GENOTYPE_FILES if "*" not in name])
def test_truncated_file_is_rejected_and_nothing_is_written(
    study_directory, name, run_cli, tmp_path
):
    for file in study_directory.glob(name.split(".")[0] + ".*"):
        content = file.read_bytes()
        (tmp_path / file.name).write_bytes(
            content[: -len(content) // 3] if file.name == name else content
        )
    original_paths = set(tmp_path.iterdir())
    output = run_cli("convert", tmp_path / name, "--out", tmp_path / "out", should_fail=True)
    assert name in output
    assert "expected" in output
    assert set(tmp_path.iterdir()) == original_paths


def test_bgzip_truncated_at_block_boundary_is_rejected(study_directory, tmp_path):
    (tmp_path / "s.vcf.gz").write_bytes((study_directory / "s.vcf.gz").read_bytes()[:-28])
    with pytest.raises(SnpcoreError, match="truncated"):
        snpcore.read(tmp_path / "s.vcf.gz")


def test_mismatched_sidecar_files_are_rejected(study_directory, tmp_path):
    small_fam = write_bed(tmp_path / "few", CALLS[:9, :9]).with_suffix(".fam")
    for name, options, message in [
        ("s.pgen", {"fam": small_fam}, "9 samples of few.fam"),
        ("s.pgen", {"bim": small_fam.with_suffix(".bim")}, "9 SNPs of few.bim"),
        ("v12.bgen", {"fam": small_fam}, "131 samples of v12.bgen, found 9"),
        ("s.vcf", {"fam": small_fam}, "pheno="),
    ]:
        with pytest.raises(SnpcoreError, match=message):
            snpcore.read(study_directory / name, **options)


def test_only_pgen_needs_a_library(study_directory, monkeypatch):
    for library in "pgenlib", "cyvcf2", "bgen":
        monkeypatch.setitem(sys.modules, library, None)
    assert [snpcore.read(study_directory / x).n_snps for x in ("s.bcf", "v12.bgen")] == [300, 300]
    with pytest.raises(SnpcoreError, match=r"pip install pgenlib$"):
        snpcore.read(study_directory / "s.pgen")
