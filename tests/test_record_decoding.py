"""VCF, BCF and BGEN give the genotypes of cyvcf2 and of the bgen package, and reject damage."""

import gzip
import os
import struct
from contextlib import suppress

import cyvcf2
import numpy as np
import pytest
from bgen import BgenReader, BgenWriter
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import snpcore
from genotype_files import compute_log_odds, create_model, create_snp_table, write_vcf
from snpcore import SnpcoreError

SEEDS, SAMPLE_COUNTS = st.integers(0, 2**32), st.sampled_from([1, 2, 3, 15, 16, 17, 33, 130])
#: The modes in which htslib writes each container.
CONTAINERS = {"s.vcf.gz": "wz", "s.bcf": "wb", "stored.bcf": "wb0", "bcf.vcf.gz": "wb"}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("records")


def convert_vcf(source, path, mode):
    reader = cyvcf2.VCF(source)
    writer = cyvcf2.Writer(str(path), reader, mode)
    for record in reader:
        writer.write_record(record)
    writer.close()
    reader.close()
    return path


def draw_cell(rng, keys, haploid_rate, missing_rate):
    ploidy = 1 if rng.random() < haploid_rate else 2
    alleles = [
        "." if rng.random() < missing_rate else rng.choice(["0", "1"]) for _ in range(ploidy)
    ]
    probabilities = rng.dirichlet(np.full(ploidy + 1, 0.3)).round(3)
    fields = {
        "GT": rng.choice(["/", "|"]).join(alleles),
        "DS": f"{min(probabilities @ np.arange(ploidy + 1), ploidy):.3g}",
        "GP": ",".join(map(str, probabilities)),
        "DP": rng.choice(["0", "7", "300"]),
    }
    values = [fields[key] if key == "GT" or rng.random() >= missing_rate else "." for key in keys]
    return ":".join(values[: 1 + rng.integers(len(keys)) if rng.random() < missing_rate else None])


def read_with_cyvcf2(path):
    """Return the calls, which are -1 wherever GT gives none, and the dosages."""
    calls, dosages = [], []
    for record in cyvcf2.VCF(path):
        n_samples = len(record.genotypes)
        depths, ds, gp = (
            record.format(x) if x in record.FORMAT else None for x in ("DP", "DS", "GP")
        )
        for sample, (*alleles, _) in enumerate(record.genotypes):
            call = -1 if min(alleles) < 0 else 2 * sum(alleles) // len(alleles)
            dosage = None
            if gp is not None and len(values := gp[sample][~np.isnan(gp[sample])]):
                dosage = values @ np.linspace(0, 2, len(values)) / values.sum()
            if ds is not None and not np.isnan(ds[sample, 0]):
                dosage = ds[sample, 0] * 2 / len(alleles)
            if dosage is None and depths is not None and depths[sample, 0] == 0:
                call = -1
            calls.append(call)
            dosages.append((np.nan if call < 0 else call) if dosage is None else dosage)
    return (np.reshape(values, (-1, n_samples)).T for values in (calls, dosages))


@settings(max_examples=40)
@given(
    seed=SEEDS,
    n_samples=SAMPLE_COUNTS,
    name=st.sampled_from(["text.vcf", "gzip.vcf.gz", *CONTAINERS]),
)
def test_vcf_and_bcf_match_cyvcf2(directory, seed, n_samples, name):
    rng, records = np.random.default_rng(seed), []
    for index, keys in enumerate(["GT", "GT", "GT:DP", "GT:DS", "GT:GP", "GT:DP:DS:GP"]):
        rates = rng.choice([0, 0.4, 1]), rng.choice([0, 0.2])
        cells = (draw_cell(rng, keys.split(":"), *rates) for _ in range(n_samples))
        records.append(f"X {index + 1} rs{index} A G {keys} {' '.join(cells)}")
    vcf, path = write_vcf(directory / "text.vcf", *records), directory / name
    if name in CONTAINERS:
        convert_vcf(vcf, path, CONTAINERS[name])
    elif name.endswith("gz"):
        path.write_bytes(gzip.compress(vcf.read_bytes()))
    study, (calls, dosages) = snpcore.read(path), read_with_cyvcf2(vcf)
    assert_allclose(study.to_dosages(), dosages, atol=1e-6)
    assert_array_equal(study.to_numpy()[calls >= 0], calls[calls >= 0])
    assert_array_equal(study.to_numpy() < 0, np.isnan(dosages))


@settings(max_examples=40)
@given(
    seed=SEEDS,
    n_samples=SAMPLE_COUNTS,
    n_bits=st.sampled_from([8, 16]) | st.integers(1, 32),
    compression=st.sampled_from([None, "zlib", "zstd"]),
    is_phased=st.booleans(),
)
def test_bgen_matches_bgen_package(directory, seed, n_samples, n_bits, compression, is_phased):
    rng, path = np.random.default_rng(seed), directory / "s.bgen"
    with BgenWriter(path, n_samples, list(map(str, range(n_samples))), compression) as writer:
        for index, haploid_rate in enumerate([0, 0.5, 1]):
            ploidy = np.where(rng.random(n_samples) < haploid_rate, 1, 2).astype(np.uint8)
            values = rng.dirichlet(np.full(2, 0.3), (n_samples, 2)).reshape(-1, 4)
            if not is_phased:
                values = np.where(
                    ploidy[:, None] == 1, values[:, :3], rng.dirichlet([0.3] * 3, n_samples)
                )
            values[ploidy == 1, 2:] = values[rng.random(n_samples) < 0.1] = np.nan
            options = {"ploidy": ploidy, "phased": is_phased, "bit_depth": n_bits}
            values = np.ascontiguousarray(values[:, : 2 if ploidy.max() == 1 else None])
            writer.add_variant("v", f"rs{index}", "X", index + 1, ["A", "G"], values, **options)
    study, model = snpcore.read(path), create_model(create_snp_table(1).assign(chrom="X"))
    with BgenReader(path) as reader:
        for index, variant in enumerate(reader):
            values = np.pad(variant.probabilities, [(0, 0), (0, 2)])
            first, second = values[:, 0], values[:, 2]
            diploid = np.c_[
                (1 - first) * (1 - second), first + second - 2 * first * second, first * second
            ]
            diploid = diploid if is_phased else values[:, 2::-1]
            expected = np.where(
                variant.ploidy[:, None] == 1, np.c_[1 - first, 0 * first, first], diploid
            )
            assert_allclose(study.to_dosages()[:, index], expected @ [0, 1, 2], atol=1e-5)
            is_clear = np.sort(expected)[:, 2] - np.sort(expected)[:, 1] > 1e-4
            assert_array_equal(study.to_numpy()[is_clear, index], expected.argmax(axis=1)[is_clear])
            if index == 0:
                scores = model.intercept + np.nan_to_num(expected @ model.experts[0].weights[0, :3])
                assert_allclose(model.predict(study)["log_odds"], scores, atol=1e-5)


def test_bgen_1_1_probabilities_are_rescaled_as_by_plink(tmp_path):
    triples = np.array(
        [(1, 0, 0), (0, 0, 0), (0.5, 0, 0), (0, 0.05, 0), (0.01, 0.01, 0.01), (0, 0.1, 0.3)]
    )
    site = (
        struct.pack("<IH", 6, 0) + b"\3\0rs1\2\x0001" + struct.pack("<IIcIc", 5, 1, b"A", 1, b"G")
    )
    header = struct.pack("<4I4sI", 20, 20, 1, 6, b"bgen", 1 << 2)
    (tmp_path / "s.bgen").write_bytes(
        header + site + np.rint(triples * 2**15).astype("<u2").tobytes()
    )
    dosages = snpcore.read(tmp_path / "s.bgen").to_dosages().ravel()
    assert_allclose(dosages, [2, np.nan, 2, 1, 1, 0.25], atol=1e-4)


@pytest.mark.parametrize(
    ("record", "options", "expected"),
    [
        ("1 5 a A G GT |0|1 /1/1 |1", {}, [1, 2, 2]),
        ("1 5 a A G GT:DP 0/0:0 0/0:1 0/1:.", {}, [np.nan, 0, 1]),
        ("1 5 a A G GT:DP:DS 0/0:0:0.1 ./.:0:1.5 0/0:0:.", {}, [0.1, 1.5, np.nan]),
        ("1 5 a A G GP 0,10,30 0.2,0.2,0 0,0,0", {}, [0.102 / 1.101, 0.5, np.nan]),
        ("30 5 a A G GT:DS 1:1 .:0.4 0/1:0.9", {"autosomes": 29}, [2, 0.8, 0.9]),
        ("NC_000023.11 5 a A G GT:DS 1:0.9 1:1.9 ./.:1", {}, [1.8, 1.9, 1]),
        ("1 5 a A G GT:DS 1:0.9 .:1 0:0", {}, [1.8, 1, 0]),
        ("Y 5 a A G DS 1 0 0.5", {}, [2, 0, 1]),
        ("24 5 a A G DS 1 0 0.5", {}, [1, 0, 0.5]),
        ("24 5 a A G DS 1 0 0.5", {"autosomes": 22}, [2, 0, 1]),
    ],
)
def test_vcf_ploidy_depth_and_scale_are_applied(tmp_path, record, options, expected):
    study = snpcore.read(write_vcf(tmp_path / "s.vcf", record), **options)
    assert_allclose(study.to_dosages().ravel(), expected, atol=1e-6)


def test_zero_depth_and_ambiguous_ploidy_are_reported(tmp_path, caplog):
    snpcore.read(write_vcf(tmp_path / "s.vcf", "1 5 a A G GT:DP 0/0:0 0/0:9", "X 5 b A G DS 1 0"))
    assert "1 calls have a depth (DP) of 0" in caplog.text
    assert "ploidy is ambiguous" in caplog.text


def test_large_positions_and_id_lists_are_read_without_contig_lines(tmp_path):
    vcf = write_vcf(tmp_path / "s.vcf", "1 3000000000 rs0;rs9 G A GT 0/1", "1 7 rs3 A G GT 1/1")
    vcf.write_text(vcf.read_text().replace("##contig=<ID=1>\n", ""))
    assert snpcore.read(vcf, extract=["rs9"]).snps["pos"].tolist() == [3_000_000_000]
    model = create_model(create_snp_table(1))
    assert_allclose(model.predict(vcf)["log_odds"], compute_log_odds(model, [[1]]))


@pytest.mark.parametrize("is_binary", [False, True])
def test_gvcf_block_scores_as_reference_calls_if_allele_order_is_known(tmp_path, is_binary):
    snps = create_snp_table(8).assign(chrom="1", pos=100 * np.arange(1, 9), a1="G", a2="A")
    records = [f"1 {x.pos} {x.id} A G,<*> GT 0/1 1/1" for x in snps[2:].itertuples()]
    block = "1 90 block T <*> GT:DP 0/0:30 0/0:0"
    path = write_vcf(tmp_path / "s.vcf", block, *records, info={"block": "END=200"})
    path = convert_vcf(path, tmp_path / "s.bcf", "wb") if is_binary else path
    calls = np.array([[0, 0] + [1] * 6, [-1, -1] + [2] * 6])
    model, swapped_model = create_model(snps), create_model(snps.assign(a1="A", a2="G"))
    for cohort in path, snpcore.read(path):
        assert_allclose(model.predict(cohort)["log_odds"], compute_log_odds(model, calls))
        expected = compute_log_odds(swapped_model, np.where(calls < 0, -1, 2 - calls))
        assert_allclose(swapped_model.predict(cohort)["log_odds"], expected)
    snps.loc[7, ["a1", "a2"]] = "A", "G"
    assert (
        create_model(snps).match(snpcore.read(path))["fate"][:2].tolist()
        == ["reference unknown"] * 2
    )


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("GT 0/1 NA", "valid GT .*sample 2: 'NA'"),
        ("GT 0/1 0/", "valid GT"),
        ("GT 0/1 0/1x", "valid GT"),
        ("GT 0/2 0/1", "allele indices below 2, found 2"),
        ("GT 0/0 0/1 1/1", "each of 2 samples, found 3"),
        ("DS 0.5 2.5", "DS from 0 to 2"),
        ("DS 0.5 0,5", "DS from 0 to 2 for each ALT allele"),
        ("DS 0.5 high", "a number, found 'high'"),
        ("GP 1,0,0 1,0,0,0", "3 non-negative values of GP"),
    ],
)
def test_invalid_sample_is_rejected_with_line_and_site(tmp_path, cells, message):
    vcf = write_vcf(tmp_path / "s.vcf", "1 1 a A G GT 0/0 0/1", f"1 2 b A G {cells}")
    with pytest.raises(SnpcoreError, match=f"s.vcf, line 11, at 1:2: expected .*{message}"):
        snpcore.read(vcf)


@pytest.fixture(scope="module")
def small_files(tmp_path_factory):
    """The bytes of three SNPs in each format."""
    directory = tmp_path_factory.mktemp("small")
    records = [f"1 {pos} rs{pos} A G GT:DS 0/0:0.25 0/1:0.9 1/1:2" for pos in (1, 2)]
    vcf = write_vcf(directory / "s.vcf", *records, "1 3 rs3 A G GT 0/1 0/0 0/1")
    for name, mode in CONTAINERS.items():
        convert_vcf(vcf, directory / name, mode)
    (directory / "gzip.vcf.gz").write_bytes(gzip.compress(vcf.read_bytes()))
    (directory / "raw.bcf").write_bytes(gzip.decompress((directory / "s.bcf").read_bytes()))
    for compression in None, "zlib", "zstd":
        with BgenWriter(directory / f"{compression}.bgen", 3, list("abc"), compression) as writer:
            for pos in 1, 2, 3:
                writer.add_variant(
                    "v", f"rs{pos}", "1", pos, ["A", "G"], np.eye(3), bit_depth=4 * pos
                )
    return {name: (directory / name).read_bytes() for name in SMALL_FILE_NAMES}


SMALL_FILE_NAMES = [
    "s.vcf",
    "s.vcf.gz",
    "gzip.vcf.gz",
    "s.bcf",
    "raw.bcf",
    "None.bgen",
    "zlib.bgen",
    "zstd.bgen",
]


@pytest.mark.parametrize("name", SMALL_FILE_NAMES)
def test_no_truncation_gives_fewer_snps_or_other_calls(small_files, tmp_path, name):
    content, path = small_files[name], tmp_path / name
    path.write_bytes(content)
    expected, messages, accepted_counts = snpcore.read(path).to_dosages(), [], []
    for length in reversed(range(max(len(content) - 150, 0), len(content))):
        os.truncate(path, length)
        try:
            dosages = snpcore.read(path).to_dosages()
        except SnpcoreError as error:
            messages.append(str(error))
        else:
            assert_array_equal(dosages, expected[:, : dosages.shape[1]])
            accepted_counts.append(dosages.shape[1])
    # Without compression, VCF and BCF cannot show a cut at the end of a record.
    assert accepted_counts == {"s.vcf": [3, 2, 2, 1, 1], "raw.bcf": [2, 1]}.get(name, [])
    assert all(name in message for message in messages)
    assert any(" 1:" in message for message in messages)


@pytest.mark.parametrize("name", SMALL_FILE_NAMES)
@settings(max_examples=60)
@given(
    edits=st.lists(
        st.tuples(st.integers(0, 10**4), st.binary(min_size=1, max_size=4)), min_size=1, max_size=3
    )
)
def test_mutated_file_loads_or_raises_snpcore_error(small_files, directory, name, edits):
    content = bytearray(small_files[name])
    for offset, new_bytes in edits:
        start = offset % len(content)
        content[start : start + len(new_bytes)] = new_bytes
    (directory / f"mutated.{name}").write_bytes(content)
    with suppress(SnpcoreError):
        study = snpcore.read(directory / f"mutated.{name}")
        dosages = study.to_dosages()
        assert dosages.shape == (len(study.samples), len(study.snps))
        assert not ((dosages < 0) | (dosages > 2.001)).any()


@pytest.mark.parametrize(("offset", "message"), [(8, "records that the header"), (12, "samples")])
def test_bgen_counts_are_checked_before_anything_is_sized_by_them(
    small_files, tmp_path, offset, message
):
    content = bytearray(small_files["zlib.bgen"])
    content[offset : offset + 4] = b"\xff" * 4
    (tmp_path / "s.bgen").write_bytes(content)
    with pytest.raises(SnpcoreError, match=message):
        snpcore.read(tmp_path / "s.bgen")


def test_reading_leaks_no_descriptors(small_files, tmp_path):
    counts = []
    for _ in range(2):
        for name, content in small_files.items():
            (tmp_path / name).write_bytes(content)
            assert snpcore.read(tmp_path / name, region="1").n_snps == 3
        counts.append(len(os.listdir("/dev/fd")))
    assert counts[1] <= counts[0]
