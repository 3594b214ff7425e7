"""Special cases and corrupt input in each genotype format."""

import numpy as np
import pandas as pd
import pytest
from bgen import BgenWriter
from numpy.testing import assert_allclose, assert_array_equal

import snpcore
from genotype_files import (
    compute_log_odds,
    create_model,
    create_snp_table,
    draw_calls,
    format_fam_rows,
    write_bed,
    write_vcf,
)
from snpcore import SnpcoreError

CALLS = draw_calls(10, 12)


def assert_read_fails(message, *arguments, **options):
    with pytest.raises(SnpcoreError, match=message):
        snpcore.read(*arguments, **options)


def create_snp(id_, pos, a1, a2):
    return pd.DataFrame({"chrom": ["1"], "pos": pos, "id": id_, "a1": a1, "a2": a2})


def test_bed_codes_are_decoded_and_padding_is_ignored(tmp_path):
    bed = write_bed(tmp_path / "s", np.zeros((5, 1), int))
    bed.write_bytes(bytes([0x6C, 0x1B, 0x01, 0b11_10_01_00, 0b11]))
    study = snpcore.read(bed)
    assert study.to_numpy().ravel().tolist() == [2, -1, 1, 0, 0]
    assert study.counts().sum(axis=2).tolist() == [[2, 1, 1, 1]]


@pytest.mark.parametrize(
    ("corrupt_bytes", "message"),
    [
        (lambda bed: bed[:-4], "expected 39 bytes .* found 35. It is truncated"),
        (lambda bed: bed + b"\0", "expected 39 bytes .* found 40"),
        (lambda bed: bed[:2] + b"\0" + bed[3:], "sample-major .* plink --bfile .* --make-bed"),
        (lambda bed: b"chr1\t5\t9\n", "6c 1b 01, found 63 68 72"),
        (lambda bed: b"", "an empty file"),
    ],
)
def test_corrupt_bed_is_rejected(tmp_path, corrupt_bytes, message):
    bed = write_bed(tmp_path / "s", CALLS)
    bed.write_bytes(corrupt_bytes(bed.read_bytes()))
    assert_read_fails(message, bed)


def test_missing_fam_row_is_detected_from_bed_padding(tmp_path):
    assert_read_fails(
        "expected 9 samples.* 10 ", write_bed(tmp_path / "s", CALLS, fam=format_fam_rows([1] * 9))
    )


def test_dotted_prefixes_and_explicit_sidecar_paths_are_resolved(tmp_path):
    write_bed(tmp_path / "study.qc", CALLS)
    for name in "study.qc", "study.qc.bed", "study.qc.fam":
        assert_array_equal(snpcore.read(tmp_path / name).to_numpy(), CALLS)
    sidecar_paths = {
        extension: (tmp_path / f"study.qc.{extension}").rename(tmp_path / extension)
        for extension in ("bim", "fam")
    }
    assert_read_fails("study.qc.fam: No such file", tmp_path / "study.qc")
    assert_array_equal(snpcore.read(tmp_path / "study.qc", **sidecar_paths).to_numpy(), CALLS)
    assert_read_fails("no such file", tmp_path / "study")
    assert_read_fails("a directory", tmp_path)


def test_files_by_chromosome_are_ordered_and_their_samples_checked(tmp_path):
    for index, chrom in enumerate((1, 2, 10)):
        write_bed(tmp_path / f"chr{chrom}", CALLS[:, 4 * index : 4 * index + 4])
    assert_array_equal(snpcore.read(tmp_path / "chr*").to_numpy(), CALLS)
    write_bed(tmp_path / "chr2", CALLS, fam=format_fam_rows([1] * 10)[::-1])
    assert_read_fails(
        "chr2.bed: expected the samples of chr1.bed in the same order", tmp_path / "chr*"
    )


def test_irregular_bim_fails_only_for_ambiguous_snps(tmp_path):
    lines = ["0 a -9 A G", "1 . 5 0 G", "1 . 6 . G", "1 b 7 A A", "1 c 8 A G", "1 c 8 A G"]
    snps = pd.DataFrame(map(str.split, lines), columns=["chrom", "id", "pos", "a1", "a2"])
    study = snpcore.read(write_bed(tmp_path / "s", CALLS[:, :6], snps))
    assert study.snps["pos"].tolist() == [-9, 5, 6, 7, 8, 8]
    assert len(snpcore.scan(study)) == 6
    model = create_model(study.snps[:4])
    assert_allclose(model.predict(study)["log_odds"], compute_log_odds(model, CALLS[:, :4]))
    with pytest.raises(SnpcoreError, match="'c', which are indistinguishable"):
        create_model(create_snp("c", 8, "A", "G")).predict(study)
    assert create_model(create_snp("c", 8, "A", "G")).match(study)["fate"].tolist() == ["ambiguous"]


@pytest.mark.parametrize(
    ("chromosomes", "options", "expected"),
    [
        ("chr1 chrX 23 Y 26 chrM scaffold_7", {}, "chr1 chrX 23 scaffold_7"),
        ("1 X 24", {"sex_chromosomes": True}, "1 X 24"),
        ("19 20 21", {"autosomes": 19}, "19 20"),
        ("23 26 29 Y", {}, "23 26 29"),
    ],
)
def test_options_determine_analysed_chromosomes(tmp_path, chromosomes, options, expected):
    names = chromosomes.split()
    bed = write_bed(
        tmp_path / "s", CALLS[:, : len(names)], create_snp_table(len(names)).assign(chrom=names)
    )
    assert snpcore.scan(snpcore.read(bed, **options))["chrom"].tolist() == expected.split()


def test_species_detection_includes_filtered_snps(tmp_path):
    vcf = write_vcf(tmp_path / "s.vcf", "23 1 a A G GT 0/1 1/1", "29 1 b A G GT 0/1 0/0")
    assert snpcore.read(vcf, extract=["a"]).n_autosomes == 29


@pytest.mark.parametrize("is_binary", [False, True])
def test_vcf_phased_partial_and_haploid_calls_are_decoded(tmp_path, run_tool, is_binary):
    path = write_vcf(
        tmp_path / "s.vcf",
        "1 1 phased A G GT 0|0 0|1 1|0 1|1 .|.",
        "1 2 half a g GT ./1 0/. 1|. ./. 1/1",
        "1 3 . C . GT 0/0 0/0 ./. 0/0 0/0",
        "1 4 gvcf C T,<NON_REF> GT 0/0 0/1 1/1 0/2 ./.",
        "X 5 mixed A G GT 0 1 . 0/1 1/1",
        "Y 6 haploid A G GT 0 1 . 1 0",
    )
    if is_binary:
        run_tool("bcftools", "view", path, "-Ob", "-o", path := tmp_path / "s.bcf")
    study = snpcore.read(path)
    assert study.to_numpy().T.tolist() == [
        [0, 1, 1, 2, -1],
        [-1, -1, -1, -1, 2],
        [0, 0, -1, 0, 0],
        [0, 1, 2, -1, -1],
        [0, 2, -1, 1, 2],
        [0, 2, -1, 2, 0],
    ]
    assert (study.snps["a1"] + study.snps["a2"]).tolist() == ["GA", "GA", "0C", "TC", "GA", "GA"]


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ("1 2 b A G GT 0/0/1 0/1", "at 1:2: expected ploidy 1 or 2, found 3"),
        ("1 2 b A G GT 0/1", "line 11, at 1:2: expected a call for each of 2 samples"),
        ("1 2 b A G DP 7 9", "at 1:2: expected GT, DS or GP, found 'DP'"),
    ],
)
def test_invalid_vcf_records_are_rejected(tmp_path, record, message):
    assert_read_fails(message, write_vcf(tmp_path / "s.vcf", "1 1 a A G GT 0/0 0/1", record))


@pytest.mark.parametrize("extract_ids", [None, ["a"]])
def test_vcf_blank_lines_are_skipped_and_malformed_lines_rejected(tmp_path, extract_ids):
    vcf = write_vcf(tmp_path / "s.vcf", "1 1 a A G GT 0/0 0/1")
    text = vcf.read_text()
    vcf.write_bytes((text + "\n").replace("\n", "\r\n").encode())
    assert snpcore.read(vcf, extract=extract_ids).to_numpy().tolist() == [[0], [1]]
    for malformed_line in (
        "# end\n",
        "1 2 b A G . . . GT 0/0 0/1\n",
        "1\t2\tb\tA\tG\t.\t.\t.\tGT\t0/",
    ):
        vcf.write_text(text + malformed_line)
        assert_read_fails(r"s.vcf, .*expected", vcf, extract=extract_ids)


def test_vcf_without_samples_or_snps_is_rejected(tmp_path):
    vcf = write_vcf(tmp_path / "s.vcf", "1 1 a A G GT 0/0")
    header = vcf.read_text().rsplit("1\t1", 1)[0]
    for text, message in [
        (header, "expected SNPs, found none"),
        (header.replace("\tFORMAT\ts0", ""), "expected samples, found none"),
        (header.replace("s0", "s0\ts0"), "each sample ID once"),
        ("", "fileformat"),
    ]:
        vcf.write_text(text)
        assert_read_fails(message, vcf)


def write_multiallelic_file(extension, directory, run_tool):
    genotypes = [(0, 0), (0, 1), (1, 1), (0, 2), (1, 2), (2, 2)]
    calls = " ".join(f"{first}/{second}" for first, second in genotypes)
    records = f"1 5 m A G,C GT {calls}", "1 9 b A G GT 0/0 0/1 1/1 0/0 0/1 1/1"
    vcf, path = write_vcf(directory / "s.vcf", *records), directory / f"s.{extension}"
    if extension == "pgen":
        run_tool("plink2", "--vcf", vcf, "--make-pgen", "--out", directory / "s")
    elif extension == "ped":
        (directory / "s.map").write_text("1 m 0 5\n1 b 0 9\n")
        rows = zip(
            ["A A", "A G", "G G", "A C", "G C", "C C"], ["A A", "A G", "G G"] * 2, strict=True
        )
        path.write_text(
            "".join(
                f"0 s{index} 0 0 0 1 {multiallelic_call} {biallelic_call}\n"
                for index, (multiallelic_call, biallelic_call) in enumerate(rows)
            )
        )
    elif extension.endswith("bgen"):
        is_phased = extension == "phased.bgen"
        probabilities = np.eye(3)[genotypes].reshape(6, 6) if is_phased else np.eye(6)
        with BgenWriter(path, 6, [f"s{index}" for index in range(6)]) as bgen:
            bgen.add_variant("m", "m", "1", 5, ["A", "G", "C"], probabilities, phased=is_phased)
            bgen.add_variant("b", "b", "1", 9, ["A", "G"], np.eye(3)[[0, 1, 2] * 2])
    return path


@pytest.mark.parametrize("extension", ["vcf", "pgen", "ped", "bgen", "phased.bgen"])
def test_multiallelic_sites_are_skipped_in_training_but_scored(
    tmp_path, run_tool, extension, caplog
):
    path = write_multiallelic_file(extension, tmp_path, run_tool)
    study = snpcore.read(path)
    assert study.snps["id"].tolist() == ["b"]
    assert "1 multi-allelic sites are skipped" in caplog.text
    for alleles, calls in ("GA", [0, 1, 2, -1, -1, -1]), ("GC", [-1, -1, 2, -1, 1, 0]):
        model = create_model(create_snp("m", 5, *alleles))
        for cohort in study, path:
            assert_allclose(
                model.predict(cohort)["log_odds"], compute_log_odds(model, np.c_[calls])
            )


@pytest.mark.parametrize("extension", ["vcf", "pgen", "bgen", "raw"])
def test_dosages_are_hard_called_at_logged_threshold(tmp_path, run_tool, extension, caplog):
    vcf = write_vcf(tmp_path / "s.vcf", "1 1 a A G DS 0.05 0.97 1.96 0.8 1.75 1.45 .")
    if extension != "vcf":
        export_options = {"pgen": "--make-pgen", "bgen": "--export bgen-1.2", "raw": "--export A"}
        options = *export_options[extension].split(), "--out", tmp_path / "s"
        run_tool("plink2", "--vcf", vcf, "dosage=DS", *options)
    caplog.set_level("INFO", "snpcore")
    default_calls = [0, 1, 2, -1, -1, -1, -1] if extension == "raw" else [0, 1, 2, 1, 2, 1, -1]
    for threshold, calls in (None, default_calls), (0.3, [0, 1, 2, 1, 2, -1, -1]):
        study = snpcore.read(tmp_path / f"s.{extension}", hard_call_threshold=threshold)
        if study.snps["a1"][0] == "A":
            calls = [call if call < 0 else 2 - call for call in calls]
        assert study.to_numpy().ravel().tolist() == calls
    assert "dosages within 0.3 of 0, 1 or 2" in caplog.text


def test_multiallelic_dosages_are_hard_called(tmp_path):
    vcf = write_vcf(tmp_path / "s.vcf", "1 5 m A G,C DS 0,0 0.95,0.02 2,0 1,1 0,0.5 .")
    model = create_model(create_snp("m", 5, "G", "A"))
    study, expected = snpcore.read(vcf, hard_call_threshold=0.1), [0, 1, 2, -1, -1, -1]
    assert_allclose(model.predict(study)["log_odds"], compute_log_odds(model, np.c_[expected]))


def test_vcf_with_gt_and_ds_keeps_its_calls_unless_given_a_threshold(tmp_path):
    records = "1 1 a A G GT:DS 0/1:0.6 1/1", "X 2 b A G GT:DS 1:0.98 0/1:0.98"
    vcf = write_vcf(tmp_path / "s.vcf", *records)
    assert snpcore.read(vcf).to_numpy().T.tolist() == [[1, 2], [2, 1]]
    assert snpcore.read(vcf, hard_call_threshold=0.1).to_numpy().T.tolist() == [[-1, 2], [2, 1]]


def test_bgen_haploid_phased_and_missing_calls_are_decoded(tmp_path):
    nan, path = np.nan, tmp_path / "s.bgen"
    with BgenWriter(path, 3, ["a", "b", "c"]) as bgen:
        probabilities = np.array([[0, 1, nan], [0, 1, 0], [1, 0, nan]])
        ploidy = np.array([1, 2, 1], np.uint8)
        bgen.add_variant("x", "x", "X", 1, ["A", "G"], probabilities, ploidy=ploidy)
        haplotypes = np.array([[1, 0, 1, 0], [0, 1, 1, 0], [nan] * 4])
        bgen.add_variant("1:2", ".", "1", 2, ["A", "G"], haplotypes, phased=True)
    study = snpcore.read(path)
    assert study.to_numpy().T.tolist() == [[0, 1, 2], [2, 1, -1]]
    assert study.snps["id"].tolist() == ["x", "1:2"]
    path.with_suffix(".sample").write_text("ID_1 ID_2 missing\n0 0 0\nb b 0\na a 0\nc c 0\n")
    assert_read_fails("in the order of s.bgen", path)


def test_ped_alleles_are_parsed_and_malformed_lines_rejected(tmp_path):
    (tmp_path / "s.map").write_text("1 a 5\n1 b 6\n1 c 1e+05\n")
    ped = tmp_path / "s.ped"
    ped.write_text("f a 0 0 1 1 AT A 2 2 0 0\r\n\r\nf b 0 0 1 2 a a 2 0 0 0\r\n")
    study = snpcore.read(ped)
    assert study.to_numpy().tolist() == [[1, 0, -1], [0, -1, -1]]
    assert (study.snps["a1"] + "/" + study.snps["a2"]).tolist() == ["AT/A", "0/2", "0/0"]
    ped.write_text("f a 0 0 1 1 A A C C G G\nf b 0 0 1 1 A A C C G\n")
    assert_read_fails(r"line 2: expected 6 alleles \(2 per SNP\), found 5", ped)
    (tmp_path / "s.map").write_text("1 a 0 x\n")
    assert_read_fails("s.map, line 1: expected chromosome", ped)
