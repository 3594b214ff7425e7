"""Outputs are atomic, streams receive only data, and the extension determines the format."""

import bz2
import gzip
import io
import json
import logging
import lzma
import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import snpcore
from snapshots import take_snapshot
from snpcore import SnpcoreError
from snpcore.io.transaction import open_transaction

TABLE = pd.DataFrame({"id": ["a b", "=1"], "value": [1.5, np.nan]})
TABLE_TEXT = "id\tvalue\na b\t1.5\n'=1\tNA\n"
SNPCORE_COMMAND = [sys.executable, "-m", "snpcore"]


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def study_files():
    study = snpcore.simulate(60, 60, 400, causal=2, heritability=0.8, out="study")
    snpcore.fit(study, groups=None).save("model.json")


@pytest.mark.parametrize(("extension", "module"), [("gz", gzip), ("bz2", bz2), ("XZ", lzma)])
def test_extension_compresses_every_kind_of_output(extension, module, study_files):
    for name, expected in ("t.tsv", TABLE_TEXT), ("t.csv", TABLE_TEXT.replace("\t", ",")):
        snpcore.write_table(TABLE, f"{name}.{extension}")
        assert module.decompress(Path(f"{name}.{extension}").read_bytes()).decode() == expected
    model = snpcore.load_model("model.json")
    model.save(path := Path(f"m.json.{extension}"))
    assert module.decompress(path.read_bytes()) == Path("model.json").read_bytes()
    assert snpcore.load_model(path).snps.equals(model.snps)
    snpcore.write_table(model.snps, path := f"snps.tsv.{extension}")
    assert set(snpcore.read("study", extract=path).snps["id"]) == set(model.snps["id"])


def test_uncompressed_model_with_gz_extension_loads(study_files):
    assert snpcore.load_model(Path("model.json").rename("model.json.gz")).n_training == 120


@pytest.mark.parametrize(
    "command_line",
    [
        "scan study",
        "predict model.json study",
        "evaluate model.json study",
        "validate study --folds 2",
        "compare study --folds 2",
        "probsnp study",
        "pairs study --top 5",
        "overlap study study",
        "fit study",
        "export model.json --format plink2",
    ],
)
def test_stdout_contains_only_output_data(command_line, study_files, run_cli):
    run_cli(*command_line.split(), "--out", "file")
    snapshot = take_snapshot()
    command = [*SNPCORE_COMMAND, *command_line.split(), "--out", "-"]
    process = subprocess.run(command, capture_output=True)
    assert process.returncode == 0, process.stderr
    if "compare" in command_line:
        # The comparison table contains timings, which vary between runs.
        assert process.stdout.count(b"\n") == Path("file").read_bytes().count(b"\n")
    else:
        assert process.stdout == Path("file").read_bytes()
    assert take_snapshot() == snapshot


@pytest.mark.parametrize("name", ["-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1", "link"])
@pytest.mark.parametrize("mode", ["a", "w"])
def test_output_to_redirected_stdout_preserves_surrounding_text(name, mode):
    os.symlink("/dev/stdout", "link")
    script = f"import snpcore; print('before'); snpcore.write_table({{'a': [1]}}, '{name}')"
    with open("log", mode, buffering=1) as log:
        log.write("first\n")
        subprocess.run([sys.executable, "-c", script], stdout=log, check=True)
        log.write("last\n")
    assert Path("log").read_text() == "first\nbefore\na\n1\nlast\n"


def test_stdout_may_not_be_redirected_into_input(study_files):
    with open("study.fam", "a") as fam:
        command = [*SNPCORE_COMMAND, "scan", "study", "--out", "-"]
        process = subprocess.run(command, stdout=fam, stderr=subprocess.PIPE, text=True)
    assert "overwrite the input" in process.stderr
    assert snpcore.read("study").n_samples == 120


def test_output_supports_pipes_devices_and_replaced_stdout(monkeypatch, study_files, run_cli):
    os.mkfifo("pipe.tsv.gz")
    with subprocess.Popen(["cat", "pipe.tsv.gz"], stdout=subprocess.PIPE) as reader:
        snpcore.write_table(TABLE, "pipe.tsv.gz")
        assert gzip.decompress(reader.stdout.read()).decode() == TABLE_TEXT
    run_cli("predict", "model.json", "study", "--out", os.devnull, "--matches", os.devnull)
    monkeypatch.setattr(sys, "stdout", io.StringIO())
    snpcore.write_table(TABLE, "-")
    assert sys.stdout.getvalue() == TABLE_TEXT


def test_reader_that_closes_pipe_causes_no_error_message(study_files):
    read_end, write_end = os.pipe()
    os.close(read_end)
    command = [*SNPCORE_COMMAND, "probsnp", "study", "--out", "-", "--models", "models.tsv"]
    process = subprocess.run(command, stdout=write_end, stderr=subprocess.PIPE, text=True)
    os.close(write_end)
    assert "Error" not in process.stderr
    assert Path("models.tsv").exists()


@pytest.mark.parametrize(
    "command_line",
    [
        "qc study --out result --overwrite",
        "simulate --n-snps 400 --out result --overwrite",
        "reproduce study --folds 2 --repeats 1 --out result",
        "probsnp study --out a --models b --selected c",
        "compare study --folds 2 --out a --differences b",
        "predict model.json study --out a --matches b",
        "run study --folds 2 --out results/new --overwrite",
    ],
)
@pytest.mark.parametrize("has_earlier_results", [False, True])
def test_rename_failure_rolls_back_all_outputs(
    command_line, has_earlier_results, study_files, run_cli, monkeypatch
):
    input_snapshot = take_snapshot()
    if has_earlier_results:
        run_cli(*command_line.split())
        for path in take_snapshot().keys() - input_snapshot.keys():
            if path.is_file() and path.name != "model.json":
                path.write_text("earlier")
    snapshot, original_replace, renamed_paths = take_snapshot(), Path.replace, []

    def raise_on_second_output(source, destination):
        if not Path(destination).name.startswith("."):
            renamed_paths.append(destination)
            if len(renamed_paths) == 2:
                raise OSError(28, "No space left on device")
        return original_replace(source, destination)

    monkeypatch.setattr(Path, "replace", raise_on_second_output)
    assert "No space left" in run_cli(*command_line.split(), should_fail=True)
    assert take_snapshot() == snapshot


def test_full_disk_preserves_existing_results(study_files, run_cli):
    run_cli("qc", "study", "--maf", 0.4, "--out", "result")
    snapshot = take_snapshot()
    process = subprocess.run(
        [*SNPCORE_COMMAND, "qc", "study", "--out", "result", "--overwrite"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000)),
        capture_output=True,
        text=True,
    )
    assert "File too large" in process.stderr
    assert "Traceback" not in process.stderr
    assert take_snapshot() == snapshot
    assert "No space" in run_cli(
        "probsnp", "study", "--out", "/dev/full", "--models", "m", should_fail=True
    )
    assert take_snapshot() == snapshot


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_signal_during_writing_leaves_no_file(signal_number):
    script = f"""
import signal, snpcore
from snpcore.io import plink_writer
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
plink_writer._format_fam = lambda study: signal.raise_signal({int(signal_number)})
snpcore.simulate(9, 9, 9, out="study")
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert process.returncode == -signal_number
    assert take_snapshot() == {}


def test_existing_signal_handler_is_preserved():
    def ignore_signal(signal_number, frame):
        pass

    previous_handler = signal.signal(signal.SIGTERM, ignore_signal)
    try:
        with open_transaction():
            assert signal.getsignal(signal.SIGTERM) is ignore_signal
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
    snpcore.write_table(TABLE, "t.tsv")
    assert signal.getsignal(signal.SIGTERM) is previous_handler


def test_replacing_file_keeps_its_permissions_and_its_links():
    Path("target.tsv").touch(0o600)
    os.symlink("target.tsv", "link.tsv")
    snpcore.write_table(TABLE, "link.tsv")
    assert Path("link.tsv").is_symlink()
    assert Path("target.tsv").read_text() == TABLE_TEXT
    assert Path("target.tsv").stat().st_mode & 0o777 == 0o600


def test_unwritable_directory_is_rejected_before_reading_input(study_files, run_cli):
    output = run_cli("validate", "study", "--out", "/proc/result.tsv", should_fail=True)
    assert "/proc/result.tsv" in output
    assert "samples" not in output


def test_maximum_length_file_name_is_written():
    snpcore.write_table(TABLE, name := "x" * os.pathconf(".", "PC_NAME_MAX"))
    assert Path(name).read_text() == TABLE_TEXT
    with pytest.raises(SnpcoreError, match="too long"):
        snpcore.write_table(TABLE, name + "x")


def test_tables_are_written_without_loss_or_rejected():
    for table in {"a": [1, 2, 3], "b": [1, 2]}, {"a": np.ones((2, 2))}, {"a": 1}, [1, 2]:
        with pytest.raises(SnpcoreError, match="table: expected"):
            snpcore.write_table(table, "t.tsv")
    with pytest.raises(SnpcoreError, match="equal length"):
        snpcore.write_table(TABLE, "t.tsv", snps_of=snpcore.simulate(5, 5, 3))
    assert take_snapshot() == {}
    snpcore.write_table({"a": np.array([2**64 - 1], np.uint64), "b": (7,)}, "t.tsv")
    assert Path("t.tsv").read_text() == f"a\tb\n{2**64 - 1}\t7\n"
    snpcore.write_table(pl.DataFrame({"id": ["a b", "=1"], "value": [1.5, None]}), "t.tsv")
    assert Path("t.tsv").read_text() == TABLE_TEXT


def test_non_utf8_paths_are_supported(study_files, run_cli, monkeypatch):
    # pytest-xdist cannot serialise a captured log record that holds a surrogate.
    monkeypatch.setattr(logging.getLogger("snpcore"), "propagate", False)
    directory = Path(os.fsdecode(b"K\xf6ln"))
    directory.mkdir()
    run_cli("convert", "study", "--out", directory / "s")
    run_cli("run", directory / "s", "--folds", 2, "--out", directory / "results")
    model_path = directory / "results" / "model.json"
    run_cli("export", model_path, "--out", directory / "w", "--format", "plink2")
    assert "K\\udcf6ln" in (directory / "results" / "report.html").read_text()
    assert json.loads((directory / "results" / "run.json").read_text())["verdict"]["headline"]
    assert "no such file" in run_cli("scan", directory / "absent", "--out", "x", should_fail=True)
