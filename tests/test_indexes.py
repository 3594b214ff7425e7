"""An index spares the unneeded part of a file, and never changes a result."""

import gzip
import shutil
from contextlib import suppress

import numpy as np
import pytest
from bgen import BgenWriter
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import snpcore
from genotype_files import compute_log_odds, create_model, create_snp_table, draw_calls, write_vcf
from snpcore import SnpcoreError

CALLS = draw_calls(300, 900, missing_rate=0)
SNPS = create_snp_table(900).assign(pos=lambda snps: 100 * snps["pos"])
INDEX_NAMES = ["t.vcf.gz.tbi", "c.vcf.gz.csi", "s.bcf.csi", "s.bgen.bgi"]


@pytest.fixture(scope="module")
def source_directory(tmp_path_factory, run_tool):
    directory, cells = tmp_path_factory.mktemp("indexes"), np.array(["0/0", "0/1", "1/1"])[CALLS.T]
    rows = list(zip(SNPS.itertuples(), cells, CALLS.T, strict=True))
    records = (
        f"chr{x.chrom} {x.pos} {x.id} {x.a2} {x.a1} GT {' '.join(row)}" for x, row, _ in rows
    )
    vcf = write_vcf(directory / "s.vcf", *records)
    for name, output_type, flag in (
        ("t.vcf.gz", "z", "-t"),
        ("c.vcf.gz", "z", "-c"),
        ("s.bcf", "b", "-c"),
    ):
        run_tool("bcftools", "view", vcf, "-O", output_type, "-o", directory / name)
        run_tool("bcftools", "index", flag, directory / name)
    with BgenWriter(directory / "s.bgen", 300, list(map(str, range(300)))) as writer:
        for x, _, calls in rows:
            writer.add_variant("", x.id, f"0{x.chrom}", x.pos, [x.a1, x.a2], np.eye(3)[2 - calls])
    return directory


@pytest.fixture(params=INDEX_NAMES)
def paths(request, source_directory, tmp_path):
    """Copies of a genotype file and of its index."""
    names = request.param[:-4], request.param
    return [tmp_path / shutil.copy(source_directory / name, tmp_path) for name in names]


def test_regions_and_model_snps_are_read_without_the_rest(paths, caplog):
    content = bytearray(paths[0].read_bytes())
    start = len(content) * 2 // 5
    content[start : start + 2000] = b"\xff" * 2000
    paths[0].write_bytes(content)
    with pytest.raises(SnpcoreError, match=r"(line|record) \d+, (at|after) (chr|0)[12]:"):
        snpcore.read(paths[0])
    study = snpcore.read(paths[0], region=["1:103000-109000", "chr3:800000-"])
    assert_array_equal(study.to_numpy(), CALLS[:, np.r_[3:10, 700:900]])
    model = create_model(SNPS.iloc[[5, 899, 750]])
    assert_allclose(
        model.predict(paths[0])["log_odds"], compute_log_odds(model, CALLS[:, [5, 899, 750]])
    )
    assert "not used" not in caplog.text


def test_model_on_another_build_is_matched_by_id(paths):
    model = create_model(SNPS[::50].assign(pos=SNPS["pos"][::50].to_numpy()[::-1] + 7))
    assert_allclose(model.predict(paths[0])["log_odds"], compute_log_odds(model, CALLS[:, ::50]))


def test_stale_or_corrupt_index_is_ignored_with_a_warning(
    paths, run_tool, source_directory, caplog
):
    path, index_path = paths
    content = index_path.read_bytes()
    index_path.write_bytes(content[: len(content) // 2])
    assert snpcore.read(path, region="2").n_snps == 300
    assert "index is not used" in caplog.text
    if path.suffix == ".bgen":
        with BgenWriter(path, 1, ["a"]) as writer:
            writer.add_variant("", "rs1", "2", 5, ["A", "G"], np.eye(3)[:1])
    else:
        output_type = "b" if path.suffix == ".bcf" else "z"
        run_tool(
            "bcftools",
            "view",
            source_directory / "s.vcf",
            "-t",
            "chr2:400000",
            "-O",
            output_type,
            "-o",
            path,
        )
    index_path.write_bytes(content)
    assert snpcore.read(path, region="2").n_snps == 1
    assert "another version of the file" in caplog.text


def compress_block(content):
    """Return `content` as one BGZF block."""
    member = gzip.compress(content)
    return (
        b"\x1f\x8b\x08\x04"
        + bytes(6)
        + b"\6\0BC\2\0"
        + (len(member) + 7).to_bytes(2, "little")
        + member[10:]
    )


@pytest.mark.parametrize("name", INDEX_NAMES[:3])
@settings(max_examples=60)
@given(
    offset=st.integers(0, 120) | st.integers(0, 2000),
    new_bytes=st.sampled_from([b"\xff\xff\xff\x7f", b"\0", b"\x40", b"\xff"]),
)
def test_mutated_index_with_valid_checksum_never_crashes(source_directory, name, offset, new_bytes):
    content = bytearray(gzip.decompress((source_directory / name).read_bytes()))
    start = offset % len(content)
    content[start : start + len(new_bytes)] = new_bytes
    (source_directory / f"mutated.{name}").write_bytes(compress_block(content))
    path = shutil.copy(source_directory / name[:-4], source_directory / f"mutated.{name[:-4]}")
    with suppress(SnpcoreError):
        assert set(snpcore.read(path, region="1:103000-109000").snps["id"]) <= set(SNPS["id"][3:10])
