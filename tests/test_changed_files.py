"""A file that changes while its study is open gives an error, and never a result or a crash."""

import os
import pickle
import shutil
import subprocess
import sys

import pytest
from numpy.testing import assert_array_equal

import snpcore
from genotype_files import create_model, create_snp_table, draw_calls, write_bed, write_vcf
from snpcore import SnpcoreError

CALLS = draw_calls(40, 30)
FUNCTIONS_BY_NAME = {
    "to_numpy": lambda study: study.to_numpy(),
    "scan": snpcore.scan,
    "qc": snpcore.qc,
    "fit": snpcore.fit,
    "kinship": snpcore.kinship,
    "ld": snpcore.ld,
    "scan_pairs": snpcore.scan_pairs,
    "predict": create_model(create_snp_table(30)).predict,
}


def change_file(path, change):
    replacement = shutil.copy(path, path.with_name("replacement"))
    file_stat = path.stat()
    if change == "rename":
        os.utime(replacement, ns=(file_stat.st_atime_ns, file_stat.st_mtime_ns))
        os.replace(replacement, path)
    elif change == "truncate":
        os.truncate(path, 5)
    else:
        path.write_bytes(path.read_bytes()[:-1] + b"\xaa")
        # The clock may not have ticked since the file was written.
        os.utime(path, ns=(file_stat.st_atime_ns, file_stat.st_mtime_ns + 1000))


@pytest.mark.parametrize("change", ["rename", "truncate", "rewrite"])
@pytest.mark.parametrize("is_mapped", [False, True])
def test_change_between_calls_is_rejected_by_every_call(tmp_path, change, is_mapped):
    study = snpcore.read(bed := write_bed(tmp_path / "s", CALLS))
    if is_mapped:
        study.counts()
    change_file(bed, change)
    for function in FUNCTIONS_BY_NAME.values():
        with pytest.raises(SnpcoreError, match=r"s\.bed: .* has changed"):
            function(study)


@pytest.mark.parametrize(
    "change", ["os.truncate('s.bed', 3)", "open('s.bed', 'r+b').write(bytes(99))"]
)
@pytest.mark.parametrize(
    "invocation", ["scan(study)", "kinship(study)", "fit(study, 'bayes', groups=None)"]
)
def test_change_during_call_is_rejected(tmp_path, change, invocation):
    """The file changes after the check at the start of a call, so the core reads the new data."""
    snpcore.simulate(300, 300, 2000, out=tmp_path / "s")
    script = f"""
import os, snpcore
from snpcore.data.packed import PackedGenotypes
study, get_storage = snpcore.read("s"), PackedGenotypes.storage.fget
def get_storage_then_change(packed):
    storage = get_storage(packed)
    os.utime("s.bed", (0, 0))
    {change}
    return storage
PackedGenotypes.storage = property(get_storage_then_change)
try:
    snpcore.{invocation}
except snpcore.SnpcoreError as error:
    print(error)
"""
    process = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    assert "s.bed: expected the file as it was" in process.stdout


def test_bus_error_outside_core_still_ends_process(tmp_path):
    script = """
import numpy, os, snpcore
snpcore.simulate(300, 300, 2000, out="s")
rows = numpy.memmap("s.bed", mode="r")
os.truncate("s.bed", 0)
rows.sum()
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == -7


@pytest.mark.parametrize("name", ["s.bed", "s.bim", "s.vcf"])
def test_worker_rejects_file_that_has_changed(tmp_path, name):
    bed = write_bed(tmp_path / "s", CALLS)
    vcf = write_vcf(tmp_path / "s.vcf", "1 1 a A G GT 0/0 0/1")
    content = pickle.dumps(snpcore.read(vcf if name == "s.vcf" else bed))
    change_file(tmp_path / name, "rewrite")
    with pytest.raises(SnpcoreError, match=f"{name}: .* has changed"):
        pickle.loads(content).counts()


def test_mapped_file_may_be_deleted(tmp_path):
    study = snpcore.read(bed := write_bed(tmp_path / "s", CALLS))
    study.counts()
    bed.unlink()
    assert_array_equal(study.to_numpy(), CALLS)
