"""Arrays, DataFrames and CSV matrices."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import snpcore
from genotype_files import compute_log_odds, create_model, create_snp_table, draw_calls, swap_calls
from snpcore import SnpcoreError, Study

CALLS = draw_calls(30, 9)
FLOAT_CALLS = np.where(CALLS < 0, np.nan, CALLS)
ALLELE_STRINGS = np.array(["GG", "AG", "AA", "00"])[CALLS]
STATUS = np.arange(30) % 2
SAMPLE_IDS, SNP_IDS = [f"{index:03}" for index in range(30)], [f"rs{index}" for index in range(9)]
FRAME = pd.DataFrame(FLOAT_CALLS, pd.Index(SAMPLE_IDS, name="IID"), SNP_IDS).assign(status=STATUS)


def count_allele_a(study):
    return np.where(study.snps["a1"] == "A", study.to_numpy(), swap_calls(study.to_numpy()))


@pytest.mark.parametrize(
    "matrix",
    [
        CALLS,
        np.asfortranarray(CALLS),
        np.repeat(CALLS, 2, axis=1)[:, ::2],
        CALLS.astype(">i8"),
        np.where(CALLS < 0, -9, CALLS),
        CALLS.tolist(),
        FLOAT_CALLS.astype(np.float16),
        np.ma.masked_less(CALLS, 0).astype(np.uint8),
        np.where(CALLS < 0, None, CALLS),
        pd.DataFrame(FLOAT_CALLS).astype("Int8"),
        CALLS.astype(str),
        ALLELE_STRINGS,
        ALLELE_STRINGS.astype("S2"),
        ALLELE_STRINGS.astype(object),
    ],
)
def test_any_array_dtype_and_memory_order_is_accepted(matrix):
    assert_array_equal(count_allele_a(Study.from_arrays(matrix, STATUS == 1)), CALLS)


@pytest.mark.parametrize("value", [3, 0.5, -2, 256, 257.0, np.inf, "XY", "AGT"])
def test_invalid_value_error_names_sample_and_snp(value):
    matrix = CALLS.astype(object if isinstance(value, str) else type(value))
    matrix[4, 7] = value
    with pytest.raises(SnpcoreError, match=f"sample4.*snp7.*found '?{value}"):
        Study.from_arrays(matrix)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((CALLS.T, STATUS), {}, "transposed"),
        ((CALLS[0],), {}, r"samples x SNPs, found ndarray of shape \(9,\)"),
        (([[0, 1], [2]],), {}, "different lengths"),
        ((np.full((2, 2), 255, np.uint8),), {}, "found 255"),
        ((CALLS, STATUS + 1), {}, "status: .* found '2'"),
        ((CALLS, ["case"] * 30), {}, "status: .* found 'case'"),
        ((CALLS,), {"snps": SNP_IDS[1:]}, "snps: expected 9 IDs, found 8"),
        ((CALLS,), {"snps": ["a\tb"] * 9}, "snps, SNP 1: expected .* no tab or line break"),
        ((CALLS,), {"snps": [*SNP_IDS[1:], "a\nb"]}, "snps, SNP 9: expected .* or line break"),
        ((CALLS,), {"snps": create_snp_table(9).assign(pos=1.5)}, "pos: .* found '1.5'"),
        ((CALLS,), {"snps": create_snp_table(9).assign(pos=[1, 2, *"\udc80" * 7])}, "SNP 3, pos"),
        ((CALLS,), {"samples": ["a"] * 30}, "each sample ID once"),
    ],
)
def test_invalid_arrays_are_rejected(arguments, options, message):
    with pytest.raises(SnpcoreError, match=message):
        Study.from_arrays(*arguments, **options)


def test_study_is_rebuilt_from_its_own_tables(signal_study):
    rebuilt_study = Study.from_arrays(
        signal_study.to_numpy(),
        signal_study.status,
        samples=signal_study.samples,
        snps=signal_study.snps,
    )
    pd.testing.assert_frame_equal(rebuilt_study.snps, signal_study.snps)
    pd.testing.assert_frame_equal(rebuilt_study.samples, signal_study.samples)


def check_study(study):
    assert_array_equal(count_allele_a(study), CALLS)
    assert_array_equal(study.status, STATUS)
    assert (study.samples["iid"].tolist(), study.snps["id"].tolist()) == (SAMPLE_IDS, SNP_IDS)


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        FRAME.rename_axis(None),
        FRAME.reset_index(),
        FRAME.reset_index(names="who"),
        FRAME.assign(FID="f", sex=2).set_index("FID", append=True).swaplevel(),
        FRAME.astype("Int8").rename(columns={"status": "y"}),
        pd.DataFrame(ALLELE_STRINGS, SAMPLE_IDS, SNP_IDS).assign(
            label=np.where(STATUS, "case", "control")
        ),
    ],
)
def test_data_frame_layouts_give_same_study(frame):
    check_study(snpcore.read(frame))


@pytest.mark.parametrize(
    ("name", "write_matrix"),
    [
        ("m.csv", lambda path: FRAME.to_csv(path)),
        ("m.csv.gz", lambda path: FRAME.rename_axis(None).to_csv(path, na_rep="NA")),
        ("m.csv", lambda path: FRAME.to_csv(path, sep=";", decimal=",", encoding="utf-8-sig")),
        ("m.csv", lambda path: FRAME.reset_index().to_csv(path, lineterminator="\r\n", quoting=1)),
        ("m.txt", lambda path: FRAME.to_csv(path, sep=" ", na_rep="NA", index_label=False)),
        ("m.tsv", lambda path: path.write_text("My study\n\n" + FRAME.to_csv(sep="\t"))),
        ("m.xlsx", lambda path: FRAME[["status", *SNP_IDS]].to_excel(path)),
        (
            "m.csv",
            lambda path: (
                pd.DataFrame(ALLELE_STRINGS, SAMPLE_IDS, SNP_IDS).assign(pheno=STATUS).to_csv(path)
            ),
        ),
    ],
)
def test_matrix_file_formats_give_same_study(tmp_path, name, write_matrix):
    write_matrix(tmp_path / name)
    check_study(snpcore.read(tmp_path / name))


def test_matrices_without_header_or_ids_are_read(tmp_path):
    path = tmp_path / "m.csv"
    for header, index in (False, False), (False, True), (True, False), (True, True):
        pd.DataFrame(ALLELE_STRINGS if header else CALLS).to_csv(path, header=header, index=index)
        assert_array_equal(count_allele_a(snpcore.read(path)), CALLS)


def test_status_column_is_not_parsed_as_snp(tmp_path):
    frame = FRAME.rename(columns={"status": "cancer"})
    check_study(snpcore.read(frame, column="cancer"))
    check_study(snpcore.read(frame, pheno=frame[["cancer"]], column="cancer"))
    with pytest.raises(SnpcoreError, match="letters, as in 'rs0', in column 'cancer'"):
        snpcore.read(pd.DataFrame(ALLELE_STRINGS, SAMPLE_IDS, SNP_IDS).assign(cancer=STATUS))


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (FRAME[SNP_IDS].T, {}, "transposed"),
        (FRAME[SNP_IDS].add_prefix("probe-").T, {"pheno": FRAME[["status"]]}, "transposed"),
        (FRAME.assign(age=61), {}, "'age'.* found '?61"),
        (FRAME.assign(rs3=0.93), {}, "hard_call_threshold"),
    ],
)
def test_invalid_matrices_are_rejected(tmp_path, frame, options, message):
    frame.to_csv(tmp_path / "m.csv")
    for source in frame, tmp_path / "m.csv":
        with pytest.raises(SnpcoreError, match=message):
            snpcore.read(source, **options)


def test_matrix_dosages_are_hard_called(tmp_path):
    frame = FRAME.assign(**{name: abs(FRAME[name] - 0.15) for name in SNP_IDS})
    frame.to_csv(tmp_path / "m.csv")
    for source in frame, tmp_path / "m.csv":
        check_study(snpcore.read(source, hard_call_threshold=0.2))


def test_numbers_are_scored_only_if_their_allele_is_named():
    snps = create_snp_table(9)
    model, frame = create_model(snps), FRAME[SNP_IDS]
    with pytest.raises(SnpcoreError, match="which allele it counts"):
        model.predict(snpcore.read(frame))
    a2_counts = (2 - frame).set_axis(snps["id"] + "_" + snps["a2"], axis=1)
    assert_allclose(
        model.predict(snpcore.read(a2_counts))["log_odds"], compute_log_odds(model, CALLS)
    )


def test_from_arrays_preserves_frame_labels():
    check_study(Study.from_arrays(FRAME[SNP_IDS], STATUS))


@pytest.mark.parametrize("frequency", [0.05, 0.3, 0.5, 0.95])
@pytest.mark.parametrize("input_format", ["array", "frame", "csv", "dosages"])
def test_matrix_coded_minus_one_zero_one_is_rejected(tmp_path, frequency, input_format):
    calls = np.random.default_rng(0).binomial(2, frequency, (300, 40)) - 1
    frame = pd.DataFrame(calls).add_prefix("m")
    frame.to_csv(tmp_path / "m.csv", index=False)
    readers = {
        "array": lambda: Study.from_arrays(calls),
        "frame": lambda: snpcore.read(frame),
        "csv": lambda: snpcore.read(tmp_path / "m.csv"),
        "dosages": lambda: snpcore.read(frame, hard_call_threshold=0.1),
    }
    with pytest.raises(SnpcoreError, match="found -1, 0 and 1 but no 2"):
        readers[input_format]()


def test_minus_one_stays_missing_where_no_homozygote_is_expected():
    rng = np.random.default_rng(0)
    for shape, frequency in ((500, 200), 0.004), ((1, 300), 0.3):
        calls = np.where(rng.random(shape) < 0.02, -1, rng.random(shape) < frequency)
        assert_array_equal(Study.from_arrays(calls).to_numpy(), calls)
    backcross = np.where(rng.random((200, 9)) < 0.02, -9, rng.integers(0, 2, (200, 9)))
    assert_array_equal(Study.from_arrays(backcross).to_numpy(), np.maximum(backcross, -1))


def test_byte_order_mark_is_stripped_from_chromosome():
    snps = create_snp_table(9).assign(chrom=["\ufeff1", *"1" * 8])
    assert set(snpcore.Study.from_arrays(CALLS, snps=snps).snps["chrom"]) == {"1"}
