"""Indels, chromosome names, and scores that do not depend on the other samples in a file."""

from contextlib import nullcontext, suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import snpcore
from genotype_files import (
    compute_log_odds,
    create_model,
    create_snp_table,
    draw_calls,
    swap_calls,
    write_bed,
    write_vcf,
)
from snpcore import SnpcoreError, Study
from snpcore.data.harmonization import MatchError

CALLS = draw_calls(20, 6, missing_rate=0)
COMPLEMENT = str.maketrans("ACGT", "TGCA")


def create_indel_snps(long_allele, short_allele, id_):
    snps = create_snp_table(6).assign(chrom="1", a1="A", a2="G")
    snps.loc[0, ["id", "a1", "a2"]] = id_, long_allele, short_allele
    return snps


def swap_alleles(snps, rows):
    swapped_snps = snps.copy()
    swapped_snps.loc[rows, ["a1", "a2"]] = snps.loc[rows, ["a2", "a1"]].to_numpy()
    return swapped_snps


def write_cohort(directory, extension, snps, calls):
    if extension == "bed":
        return write_bed(directory / "c", calls, snps)
    call_texts = np.array(["0/0", "0/1", "1/1"])[calls.T]
    records = (
        f"{snp.chrom} {snp.pos} {snp.id} {snp.a2} {snp.a1} GT {' '.join(row)}"
        for snp, row in zip(snps.itertuples(), call_texts, strict=True)
    )
    return write_vcf(directory / "c.vcf", *records)


@pytest.mark.parametrize("alleles", [("TGTG", "T"), ("AT", "A"), ("CAG", "ca"), ("GT", "T")])
@pytest.mark.parametrize(
    ("extension", "id_"), [("vcf", "."), ("vcf", "rs0"), ("bed", "."), ("bed", "1:1000")]
)
@pytest.mark.parametrize("is_model_reversed", [False, True])
def test_insertion_does_not_match_deletion_at_same_position(
    tmp_path, alleles, extension, id_, is_model_reversed
):
    insertion = create_indel_snps(*alleles, id_)
    deletion = swap_alleles(insertion, [0])
    # A model from BGEN counts the reference allele at every site.
    model = create_model(swap_alleles(insertion, slice(None)) if is_model_reversed else insertion)
    expected = compute_log_odds(model, swap_calls(CALLS) if is_model_reversed else CALLS)

    study = snpcore.read(write_cohort(tmp_path, extension, deletion, CALLS))
    assert model.match(study)["fate"][0] == "other indel"
    scores = [
        model.predict(x, min_coverage=0)["log_odds"]
        for x in (study, study.subset(snps=range(1, 6)))
    ]
    assert_allclose(*scores)
    combined_snps, calls = pd.concat([deletion[:1], insertion]), np.c_[CALLS[::-1, 0], CALLS]
    assert_allclose(
        model.predict(write_cohort(tmp_path, extension, combined_snps, calls))["log_odds"], expected
    )


@pytest.mark.parametrize(
    ("alleles", "id_", "rows"),
    [
        (("TGTG", "T"), "rs0", [0]),
        (("TGTG", "T"), "1:1000:T:TGTG", [0, 2]),
        (("TGTG", "T"), ".", [*range(6)]),
        (("I", "D"), ".", [0]),
        (("AC", "GT"), ".", [0]),
    ],
)
def test_indel_that_plink_reordered_still_matches(tmp_path, alleles, id_, rows):
    snps = create_indel_snps(*alleles, id_)
    calls = np.where(np.isin(range(6), rows), swap_calls(CALLS), CALLS)
    bed, model = write_bed(tmp_path / "c", calls, swap_alleles(snps, rows)), create_model(snps)
    assert_allclose(model.predict(bed)["log_odds"], compute_log_odds(model, CALLS))


@pytest.mark.parametrize(
    ("expected", "names"),
    [
        ("1", "01 chr1 Chr01 chromosome1 chr_1 NC_000001.11 NC_000001.10 CM000663.2 NC_060925.1"),
        ("X", "x 0X chrX 23 chr23 NC_000023.11 CM000685.1 NC_060947.1 NC_000086.8"),
        ("Y", "0Y chrY 24 NC_000024.10 CM000686.2"),
        ("MT", "0M M chrM chrMT 26 NC_012920.1 J01415.2"),
    ],
)
def test_chromosome_aliases_are_equivalent(tmp_path, expected, names):
    names = [*names.split(), "2"]
    snps = create_snp_table(len(names)).assign(chrom=names, a1="A", a2="G")
    bed = write_bed(tmp_path / "s", draw_calls(20, len(names)), snps)
    study = snpcore.read(bed)
    assert len(snpcore.scan(study)) == (len(names) if expected in ("1", "X", "XY") else 1)
    for name in expected, *names[:-1]:
        assert snpcore.read(bed, region=name).n_snps == len(names) - 1
    model = create_model(snps[:-1].assign(chrom=expected, id="."))
    assert model.match(study)["used"].all()


def test_sex_chromosome_contigs_are_excluded_and_have_separate_coordinates():
    names = ["chrX_KI270880v1_alt", "chrY_KI270740v1_random", "chr1_KI270706v1_random", "chrUn_1"]
    snps = create_snp_table(4).assign(chrom=names)
    study = Study.from_arrays(CALLS[:, :4], np.arange(20) % 2, snps=snps)
    assert snpcore.scan(study)["chrom"].tolist() == names[2:]
    model = create_model(snps.assign(chrom=["X", "Y", "1", "2"], id="."))
    assert not model.match(study)["used"].any()


def score_ped(model, path, genotypes):
    """`genotypes` has a pair of alleles for each sample and each of the model's SNPs."""
    lines = (f"0 s{index} 0 0 1 1 {' '.join(row.flat)}\n" for index, row in enumerate(genotypes))
    path.write_text("".join(lines))
    model.snps[["chrom", "id", "pos"]].to_csv(
        path.with_suffix(".map"), sep=" ", header=False, index=False
    )
    return model.predict(path, min_coverage=0)["log_odds"].to_numpy()


def format_allele_pairs(alleles, calls):
    pairs = np.array([[[a2, a2], [a1, a2], [a1, a1], ["0", "0"]] for a1, a2 in alleles])
    return pairs[np.arange(len(alleles)), calls]


@settings(max_examples=60)
@given(
    changes=st.lists(st.sampled_from(["none", "none", "flip", "third"]), min_size=7, max_size=7),
    seed=st.integers(0, 10**6),
)
def test_single_sample_matches_batch_score_or_is_rejected(tmp_path_factory, changes, seed):
    model, path = create_model(create_snp_table(7)), tmp_path_factory.getbasetemp() / "batch.ped"
    alleles = []
    for change, a1, a2 in zip(changes, model.snps["a1"], model.snps["a2"], strict=True):
        third_allele = min(set("ACGT") - {a1, a2})
        flipped_pair = (a1 + a2).translate(COMPLEMENT)
        alleles.append({"none": a1 + a2, "flip": flipped_pair, "third": a1 + third_allele}[change])
    genotypes = format_allele_pairs(alleles, draw_calls(4, 7, seed, missing_rate=0.15))
    batch_scores = []
    with suppress(MatchError) if "flip" in changes or "third" in changes else nullcontext():
        batch_scores = score_ped(model, path, genotypes)
    for index, expected in enumerate(batch_scores):
        with suppress(MatchError):
            assert_allclose(score_ped(model, path, genotypes[[index]]), expected)


def test_third_allele_site_scores_only_shared_allele_homozygotes(tmp_path):
    model, calls = create_model(create_snp_table(2)), np.array([[2, 1], [1, 1], [0, 1]])
    batch_scores = score_ped(model, tmp_path / "c.ped", format_allele_pairs(["AC", "CT"], calls))
    assert_allclose(batch_scores, compute_log_odds(model, [[2, 1], [-1, 1], [-1, 1]]))
    assert model.predict(tmp_path / "c.ped", min_coverage=0)["snps_used"].tolist() == [2, 1, 1]
    with pytest.raises(SnpcoreError, match="strand flip or a third allele"):
        score_ped(model, tmp_path / "c.ped", format_allele_pairs(["AC", "CT"], calls[2:]))


def test_batch_is_rejected_if_flip_is_undetectable_in_one_sample(tmp_path):
    model, calls = create_model(create_snp_table(7)), np.ones((2, 7), int)
    calls[0, 0] = -1
    alleles = ["TC", *(model.snps["a1"] + model.snps["a2"])[1:]]
    with pytest.raises(SnpcoreError, match=r"'rs0', where 1 samples have no call.* ambiguous"):
        score_ped(model, tmp_path / "c.ped", format_allele_pairs(alleles, calls))


def test_one_sample_on_opposite_strand_is_scored_as_in_batch(tmp_path):
    model, calls = create_model(create_snp_table(28)), draw_calls(30, 28)
    alleles = (model.snps["a1"] + model.snps["a2"]).str.translate(COMPLEMENT)
    genotypes = format_allele_pairs(alleles, calls)
    batch_scores = score_ped(model, tmp_path / "c.ped", genotypes)
    single_scores = [score_ped(model, tmp_path / "c.ped", genotypes[[i]])[0] for i in range(5)]
    assert_allclose(single_scores, batch_scores[:5])


def test_ped_indel_is_scored_only_in_model_allele_order(tmp_path):
    model = create_model(create_indel_snps("AT", "A", "1:1000"))
    alleles = list(zip(model.snps["a1"], model.snps["a2"], strict=True))
    calls = np.tile([0, 0, 0, 1, 2], (6, 1)).T
    genotypes, expected = format_allele_pairs(alleles, calls), compute_log_odds(model, calls)
    assert_allclose(score_ped(model, tmp_path / "c.ped", genotypes), expected)
    for index in 0, 4:
        single_score = score_ped(model, tmp_path / "c.ped", genotypes[[index]])
        assert_allclose(single_score, expected[[index]])
    with pytest.raises(MatchError, match="an insertion may be the deletion"):
        score_ped(
            model, tmp_path / "c.ped", format_allele_pairs([("A", "AT"), *alleles[1:]], calls)
        )
