"""No output replaces an input, another output, or a file of another kind."""

import os
import shutil
from itertools import permutations
from pathlib import Path

import click
import pandas as pd
import pytest

import snpcore
from genotype_files import write_vcf
from snapshots import take_snapshot
from snpcore import SnpcoreError
from snpcore.cli import main
from snpcore.cli.paths import InputPath, OutputPath, StudyPath

CONTEXT = click.Context(main)
COMMANDS = {name: main.get_command(CONTEXT, name) for name in main.list_commands(CONTEXT)}
#: Text options that are not paths. Any other must declare whether it is an input or an output.
NON_PATH_OPTIONS = {
    *("column", "case", "control", "region", "id_column", "sheet", "encoding", "categorical"),
    *("executor", "methods", "genome_build", "n_single"),
}
TABLE = pd.DataFrame({"a": [1, 2]})


def list_parameters(command, type_):
    return [parameter for parameter in command.params if isinstance(parameter.type, type_)]


def get_placeholder_path(parameter):
    """Return a name for an output, or an input that `directory` holds."""
    if isinstance(parameter.type, OutputPath):
        return f"new-{parameter.name}"
    return "study" if isinstance(parameter.type, StudyPath) else "model.json"


def build_arguments(name, **values):
    """Return a command line with `values`, every other required path, and --overwrite."""
    arguments = [name]
    for parameter in COMMANDS[name].params:
        if parameter.name in values or parameter.required:
            value = values.get(parameter.name) or get_placeholder_path(parameter)
            arguments += [*parameter.opts[: isinstance(parameter, click.Option)], value]
        elif parameter.name == "overwrite":
            arguments.append("--overwrite")
    return arguments


def list_written_paths(parameter, value):
    outputs = parameter.type.list_outputs(Path(value), {"overwrite": True, "out": None})
    return [Path(output.path) for output in outputs]


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("inputs")
    study = snpcore.simulate(60, 60, 40, causal=2, heritability=0.8, out=directory / "study")
    snpcore.fit(study, groups=None).save(directory / "model.json")
    table = study.samples[["fid", "iid"]].assign(status=study.status)
    table.to_csv(directory / "pheno.tsv", sep="\t", index=False)
    return directory


@pytest.fixture(autouse=True)
def directory(input_directory, tmp_path, monkeypatch):
    shutil.copytree(input_directory, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("name", COMMANDS)
def test_every_path_option_is_declared(name):
    text_types = click.types.StringParamType | click.Path | click.File
    undeclared_names = {
        parameter.name
        for parameter in list_parameters(COMMANDS[name], text_types)
        if not isinstance(parameter.type, InputPath | OutputPath)
    }
    assert undeclared_names <= NON_PATH_OPTIONS
    assert list_parameters(COMMANDS[name], OutputPath)


@pytest.mark.parametrize(
    ("name", "output"),
    [
        pytest.param(name, output, id=f"{name}-{output.name}")
        for name, command in COMMANDS.items()
        for output in list_parameters(command, OutputPath)
        if list_parameters(command, InputPath)
    ],
)
def test_no_command_output_overwrites_an_input(name, output, run_cli):
    for target in list_written_paths(output, "result"):
        target.parent.mkdir(exist_ok=True)
        for parameter in list_parameters(COMMANDS[name], InputPath):
            is_study = isinstance(parameter.type, StudyPath)
            for source in ["study.bed", "study.bim", "study.fam"] if is_study else ["input.txt"]:
                Path("input.txt").write_text("an input\n")
                target.symlink_to(Path(source).absolute())
                snapshot = take_snapshot()
                values = {output.name: "result", parameter.name: "study" if is_study else source}
                message = run_cli(*build_arguments(name, **values), should_fail=True)
                assert "would overwrite the input" in message, (parameter.name, target)
                assert take_snapshot() == snapshot
                target.unlink()


@pytest.mark.parametrize("name", COMMANDS)
def test_two_outputs_of_command_may_not_share_path(name, run_cli):
    snapshot = take_snapshot()
    for first, second in permutations(list_parameters(COMMANDS[name], OutputPath), 2):
        arguments = build_arguments(name, **{first.name: "same", second.name: "./same"})
        assert "same: expected" in run_cli(*arguments, should_fail=True)
    assert take_snapshot() == snapshot


@pytest.mark.parametrize("name", COMMANDS)
def test_every_output_is_checked_before_any_input_is_read(name, run_cli):
    Path("study.fam").write_text("damaged")
    Path("model.json").write_text("damaged")
    for output in list_parameters(COMMANDS[name], OutputPath):
        message = run_cli(
            *build_arguments(name, **{output.name: "pheno.tsv/result"}), should_fail=True
        )
        assert "pheno.tsv/result" in message


@pytest.mark.parametrize(
    "command_line",
    [
        "convert study.bed --region 1 --out study --overwrite",
        "convert study.fam --out ./study.bed --overwrite",
        "convert stud*.bed --out study --overwrite",
        "scan study --pheno pheno.tsv:status --out pheno.tsv",
        "scan study --pheno pheno.tsv --out link.tsv",
        "scan study --pheno hard-link.tsv --out pheno.tsv",
        "predict model.json study --out model.json",
    ],
)
def test_input_is_recognized_under_any_name(command_line, run_cli):
    os.symlink("pheno.tsv", "link.tsv")
    os.link("pheno.tsv", "hard-link.tsv")
    snapshot = take_snapshot()
    assert "expected" in run_cli(*command_line.split(), should_fail=True)
    assert take_snapshot() == snapshot


@pytest.mark.parametrize("command_line", ["simulate --n-snps 9", "convert study", "qc study"])
def test_fileset_is_replaced_only_with_overwrite(command_line, run_cli):
    for extension in "bed", "bim", "fam":
        Path(f"new.{extension}").write_text("earlier")
        assert "--overwrite" in run_cli(*command_line.split(), "--out", "new", should_fail=True)
        assert Path(f"new.{extension}").read_text() == "earlier"
        Path(f"new.{extension}").unlink()
    Path("new.bed").write_text("earlier")
    run_cli(*command_line.split(), "--out", "new", "--overwrite")
    assert snpcore.read("new").n_snps > 0


def create_python_writers():
    model = snpcore.load_model("model.json")
    return {
        "table": lambda path: snpcore.write_table(TABLE, path),
        "table with overwrite": lambda path: snpcore.write_table(TABLE, path, overwrite=True),
        "export": lambda path: snpcore.export(model, path),
        "model": model.save,
    }


@pytest.mark.parametrize(
    "name", ["study.bed", "study.bim", "study.fam", "renamed", "x.vcf", "x.txt"]
)
def test_genotype_files_are_never_replaced_by_another_kind(name):
    shutil.copy("study.bed", "renamed")
    shutil.copy(write_vcf(Path("x.vcf"), "1 1 a A G GT 0/0"), "x.txt")
    snapshot = take_snapshot()
    for write_output in create_python_writers().values():
        with pytest.raises(SnpcoreError, match="a genotype file"):
            write_output(name)
    assert take_snapshot() == snapshot


@pytest.mark.parametrize("name", ["model.txt", "model.gz", "model"])
def test_model_is_replaced_only_by_model(name):
    writers = create_python_writers()
    for _ in range(2):
        writers["model"](name)
    for kind in writers.keys() - {"model"}:
        with pytest.raises(SnpcoreError, match="found a model"):
            writers[kind](name)
    assert snpcore.load_model(name).n_training == 120


@pytest.mark.parametrize("argument", ["pheno", "keep", "extract", "covariates", "strata", "groups"])
def test_python_writers_reject_table_that_was_read(argument):
    study = snpcore.read("study")
    table = study.snps[["id"]] if argument == "extract" else study.samples[["iid", "sex"]]
    snpcore.write_table(table, "input.tsv")
    if argument in ("covariates", "strata", "groups"):
        snpcore.fit(study, **{argument: "input.tsv"}, inner_folds=2)
    else:
        snpcore.read("study", **{argument: "input.tsv"})
    writers, snapshot = create_python_writers(), take_snapshot()
    for kind in "table", "export", "model":
        with pytest.raises(SnpcoreError, match="read as an input"):
            writers[kind]("input.tsv")
    assert take_snapshot() == snapshot
    writers["table with overwrite"]("input.tsv")
    writers["table"]("input.tsv")


def test_python_never_replaces_files_of_study_that_it_writes():
    study, snapshot = snpcore.read("study"), take_snapshot()
    with pytest.raises(SnpcoreError, match="overwrite the input"):
        snpcore.write_plink(study.subset(snps=[0]), "study", overwrite=True)
    with pytest.raises(SnpcoreError, match="overwrite=True"):
        snpcore.simulate(9, 9, 9, out="study")
    assert take_snapshot() == snapshot


def test_run_never_replaces_input_in_its_directory():
    Path("results").mkdir()
    snpcore.write_table(snpcore.read("study").samples[["iid", "sex"]], "results/components.tsv")
    options, snapshot = {"covariates": "results/components.tsv", "folds": 2}, take_snapshot()
    with pytest.raises(SnpcoreError, match="overwrite the input"):
        snpcore.run("study", "results", overwrite=True, **options)
    with pytest.raises(SnpcoreError, match="overwrite the input"):
        snpcore.run("study", **options).save("results", overwrite=True)
    assert take_snapshot() == snapshot


@pytest.mark.parametrize(
    "name", ["r.xlsx", "r.XLSX", "r.parquet", "r.tsv.zst", "r.vcf.gz", "r.bed"]
)
def test_unsupported_output_extension_is_rejected(name):
    for write_output in create_python_writers().values():
        with pytest.raises(SnpcoreError, match="extension"):
            write_output(name)
    assert not Path(name).exists()


@pytest.mark.parametrize("prefix", ["-", "/dev/stdout", "x.vcf.gz", "x.bgen", "."])
def test_invalid_output_prefix_is_rejected(prefix, run_cli):
    assert "expected a prefix" in run_cli("convert", "study", "--out", prefix, should_fail=True)
