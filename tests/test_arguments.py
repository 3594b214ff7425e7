"""Invalid arguments raise SnpcoreError, and each option has one declaration."""

import inspect
from dataclasses import asdict

import pytest
from sklearn.base import clone

import snpcore
from genotype_files import create_model, create_snp_table, draw_calls, write_vcf
from snpcore import SnpcoreError
from snpcore.cli import main
from snpcore.prediction.learners import METHODS, create_learner

PUBLIC_OBJECTS = [getattr(snpcore, name) for name in snpcore.__all__]
PUBLIC_OBJECTS += [getattr(snpcore.plot, name) for name in snpcore.plot.__all__]
MODEL = create_model(create_snp_table(3))
RUN_OPTIONS = {option.name for option in main.get_command(None, "run").params}


@pytest.mark.parametrize(
    "function",
    [*filter(inspect.isfunction, PUBLIC_OBJECTS), MODEL.predict, MODEL.match, MODEL.save],
)
@pytest.mark.parametrize("value", [object(), MODEL, snpcore.simulate(9, 9, 9)], ids=type)
def test_first_argument_of_wrong_type_is_rejected(function, value):
    parameters = list(inspect.signature(function).parameters.values())
    if type(value).__name__.removeprefix("Simulated") in str(parameters[0].annotation):
        value = "cohort.bed"
    elif function is snpcore.run and value is not MODEL:
        value = 7
    required_parameters = [
        parameter
        for parameter in parameters
        if parameter.default is parameter.empty
        and parameter.kind is parameter.POSITIONAL_OR_KEYWORD
    ]
    with pytest.raises(SnpcoreError, match="expected"):
        function(*[value] * max(len(required_parameters), 1))


def test_swapped_arguments_of_command_are_rejected_without_reading_genotypes(tmp_path, run_cli):
    with open(tmp_path / "huge.bed", "wb") as file:
        file.truncate(1 << 40)
    MODEL.save(tmp_path / "m.json")
    output = run_cli(
        "predict", tmp_path / "huge.bed", tmp_path / "m.json", "--out", "-", should_fail=True
    )
    assert "MODEL comes before DATA" in output


@pytest.mark.parametrize("method", METHODS)
def test_estimator_has_every_option_of_its_learner(method):
    name = {"nbc": "NBC"}.get(method, method.capitalize())
    estimator = getattr(snpcore.sklearn, f"{name}Classifier")()
    expected = asdict(create_learner(method, {}))
    assert estimator.get_params() == expected | {"seed": 0, "threads": None}
    # The ablations belong to `reproduce`.
    assert expected.keys() - {"coded", "top"} <= RUN_OPTIONS
    with pytest.raises(TypeError):
        type(estimator)(typo=1)


def test_score_option_does_not_shadow_score_method(signal_study):
    estimator = clone(snpcore.sklearn.PublishedClassifier(max_features=5).set_params(score="cv"))
    calls = signal_study.to_numpy()[:, :200]
    expected = snpcore.fit(
        signal_study.subset(snps=range(200)), "published", score="cv", max_features=5
    )
    assert estimator.fit(calls, signal_study.status).model_.intercept == expected.intercept
    accuracy = (estimator.predict(calls) == signal_study.status).mean()
    assert estimator.score(calls, signal_study.status) == accuracy


def test_commands_have_every_option_of_read():
    parameters = inspect.signature(snpcore.read).parameters.keys()
    assert parameters - {"path", "for_snps"} == parameters & RUN_OPTIONS


def test_overlap_reads_both_studies_with_options(tmp_path, run_cli):
    dosages = abs(draw_calls(4, 400, missing_rate=0) - 0.2).round(1).astype(str)
    records = (f"1 {i + 1} rs{i} A G DS {' '.join(row)}" for i, row in enumerate(dosages.T))
    vcf = write_vcf(tmp_path / "s.vcf", *records)
    (tmp_path / "keep").write_text("s1\ns2\n")
    arguments = "overlap", vcf, vcf, "--hard-call-threshold", 0.3
    assert "duplicate: 4" in run_cli(*arguments)
    assert "duplicate: 2" in run_cli(*arguments, "--other-keep", tmp_path / "keep")
