"""Each command's options, defaults and help derive from the function that it calls."""

import re
import subprocess
import sys
from dataclasses import asdict, dataclass
from inspect import Parameter, signature

import click
import pytest
from click.testing import CliRunner

import snpcore
from snpcore.cli import learner_options, main
from snpcore.cli.options import derive_options
from snpcore.prediction.learners import METHODS, create_learner

CONTEXT = click.Context(main, **main.context_settings)
COMMANDS = {name: main.get_command(CONTEXT, name) for name in main.list_commands(CONTEXT)}
#: The functions that declare a command's options, where the command has a different name.
FUNCTIONS_BY_COMMAND = {
    "demo": [snpcore.run],
    "qc": [snpcore.qc, snpcore.write_plink],
    "pairs": [snpcore.scan_pairs],
    "merge-pairs": [snpcore.merge_pairs],
    "predict": [snpcore.Model.predict],
    "evaluate": [snpcore.Model.predict],
    "overlap": [snpcore.shared_samples],
    "convert": [snpcore.write_plink],
}
#: The options that no function declares, besides `--out`.
CLI_ONLY_OPTIONS = {
    "qc": {"bed", "plot", "components"},
    "probsnp": {"models", "selected"},
    "pairs": {"checkpoint"},
    "compare": {"differences"},
    "predict": {"matches"},
    "overlap": {"other_keep", "other_remove", "other_bim", "other_fam"},
}
LEARNER_DEFAULTS = {method: asdict(create_learner(method, {})) for method in METHODS}


def get_options(command):
    return {option.name: option for option in command.params if isinstance(option, click.Option)}


def get_help(command, name):
    return get_options(command)[name].get_help_record(click.Context(command, CONTEXT))[1]


def get_shown_default(command, name):
    [default_text] = re.findall(r"\[default: (.+?)\]", get_help(command, name))
    return default_text


def get_declared_defaults(command_name):
    functions = FUNCTIONS_BY_COMMAND.get(command_name) or [getattr(snpcore, command_name)]
    return {
        name: parameter.default
        for function in [snpcore.read, *functions]
        for name, parameter in signature(function).parameters.items()
        if parameter.default is not Parameter.empty
    }


def create_command(decorator):
    """Return a command that has the options of `decorator` and returns the values it receives."""
    return click.command("test")(decorator(lambda **options: options))


def parse_arguments(command, *arguments):
    return CliRunner().invoke(command, arguments, standalone_mode=False).return_value


@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
def test_every_option_has_help_without_python_syntax(command):
    for name in get_options(command):
        description = re.sub(r"^\(.*?\)|\[(default|required).*", "", get_help(command, name))
        assert description.strip().endswith("."), name
        assert not re.search(r"`|\b(None|True|False|DataFrame|dict)\b", get_help(command, name))


@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
def test_help_shows_every_default(command):
    for name, option in get_options(command).items():
        assert option.required or get_shown_default(command, name)


@pytest.mark.parametrize("command_name", COMMANDS)
def test_defaults_equal_those_of_function(command_name):
    command, expected = COMMANDS[command_name], get_declared_defaults(command_name)
    actual = command.make_context(command_name, [], resilient_parsing=True).params
    for name in get_options(command).keys() - {"out", *CLI_ONLY_OPTIONS.get(command_name, ())}:
        if name in expected:
            default = expected[name]
            assert actual[name] == (list(default) if name == "methods" else default), name
            assert name == "methods" or type(actual[name]) is type(default), name
            shown_defaults = [default] if type(default) in (int, float, str) else []
        else:
            assert name not in actual
            shown_defaults = [
                fields[name] for fields in LEARNER_DEFAULTS.values() if name in fields
            ]
            assert shown_defaults, name
        assert all(str(value) in get_shown_default(command, name) for value in shown_defaults), name


def filter_snps(
    study,
    min_count: int = 3,
    *,
    maf: float | None = None,
    rule: str = "any",
    local: bool = True,
    strict: bool = False,
):
    """Filter SNPs.

    Parameters
    ----------
    min_count : int
        Minimum count,
        unless `maf` is given.

        Detail for Python.
    maf : float, optional
        Minimum frequency. Default: no
        filter.
    rule : {"any", "all"}
        Rule.
    local : bool
        Local.
    strict : bool
        Strict.

    Returns
    -------
    maf : float
        A column with the name of a parameter.
    """


def test_options_derive_from_signature_and_docstring():
    command = create_command(derive_options(filter_snps))
    assert {name: get_help(command, name) for name in get_options(command)} == {
        "min_count": "Minimum count, unless --maf is given.  [default: 3]",
        "maf": "Minimum frequency.  [default: no filter]",
        "rule": "Rule.  [default: any]",
        "local": "Local.  [default: local]",
        "strict": "Strict.  [default: off]",
    }
    arguments = "--min-count", "5", "--maf", "0.5", "--rule", "all", "--no-local", "--strict"
    expected = {"min_count": 5, "maf": 0.5, "rule": "all", "local": False, "strict": True}
    assert parse_arguments(command, *arguments) == expected
    assert "not one of 'any', 'all'" in CliRunner().invoke(command, ["--rule", "typo"]).output


def test_learner_options_show_each_default_and_pass_only_given_values(monkeypatch):
    def create_test_learner(method, options):
        @dataclass
        class Learner:
            depth: int = len(method)

        return Learner()

    monkeypatch.setattr(learner_options, "create_learner", create_test_learner)
    monkeypatch.setattr(learner_options, "METHODS", ("nbc", "bayes"))
    command = create_command(learner_options.add_learner_options)
    assert get_shown_default(command, "depth") == "3 for nbc, 5 for bayes"
    assert parse_arguments(command) == {}
    assert parse_arguments(command, "--depth", "0") == {"depth": 0}


def run_python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True)


def test_commands_run_without_docstrings(tmp_path):
    snpcore.simulate(40, 40, 30, out=tmp_path / "study")
    arguments = tmp_path / "study", "--out", tmp_path / "model.json", "--inner-folds", "2"
    run_python("-OO", "-m", "snpcore", "fit", *arguments, "--method", "nbc", "--test", "chi2")
    assert snpcore.load_model(tmp_path / "model.json").n_training == 80


def test_scan_imports_no_heavy_library(tmp_path):
    snpcore.simulate(40, 40, 30, out=tmp_path / "study")
    arguments = "scan", tmp_path / "study", "--out", tmp_path / "scan.tsv"
    imported_modules = run_python("-X", "importtime", "-m", "snpcore", *arguments).stderr.split()
    assert "numpy" in imported_modules
    assert not {"pandas", "matplotlib", "scipy"} & set(imported_modules)


def test_given_flag_is_true():
    command = main.get_command(click.Context(main), "run")
    arguments = ["study", "--out", "results", "--overwrite"]
    parameters = command.make_context("run", arguments).params
    assert (parameters["overwrite"], parameters["reproduce"]) == (True, False)
