"""The public API has complete numpydoc docstrings, and docs/reference.md is generated from them."""

import doctest
import inspect
import pkgutil
import re
import runpy
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import matplotlib.pyplot as plt
import pytest

import snpcore

DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"
generator = SimpleNamespace(**runpy.run_path(DOCS_DIRECTORY / "generate_reference.py"))

PUBLIC_OBJECTS = {
    name: value
    for section in generator.list_public_objects().values()
    for name, value in section.items()
}
PUBLIC_MEMBERS = {
    f"{class_name}.{name}": member
    for class_name, cls in PUBLIC_OBJECTS.items()
    if inspect.isclass(cls)
    for name, member in generator.list_members(cls).items()
}
API = PUBLIC_OBJECTS | PUBLIC_MEMBERS
CALLABLE_NAMES = [
    name for name, value in API.items() if generator.list_parameters(value) is not None
]
FUNCTION_NAMES = [name for name in CALLABLE_NAMES if not inspect.isclass(API[name])]
VARIADIC_PREFIXES = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}
DOCTESTS = {
    example.name: example
    for module in pkgutil.walk_packages(snpcore.__path__, "snpcore.")
    if module.name != "snpcore.__main__"
    for example in doctest.DocTestFinder().find(import_module(module.name))
    if example.examples
}


@pytest.mark.parametrize("name", DOCTESTS)
def test_docstring_example_runs(name, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    try:
        assert doctest.DocTestRunner(verbose=False).run(DOCTESTS[name]).failed == 0
    finally:
        plt.close("all")


def test_every_public_object_has_an_example_that_runs():
    assert {f"{x.__module__}.{x.__qualname__}" for x in PUBLIC_OBJECTS.values()} <= DOCTESTS.keys()


def test_reference_is_up_to_date():
    actual = generator.REFERENCE_PATH.read_text(encoding="utf-8")
    is_up_to_date = actual == generator.generate_reference()
    assert is_up_to_date, "run `python docs/generate_reference.py`"


@pytest.mark.parametrize("name", API)
def test_docstring_has_summary(name):
    assert " ".join(generator.parse_docstring(API[name])["Summary"]).endswith(".")


@pytest.mark.parametrize("name", CALLABLE_NAMES)
def test_docstring_describes_every_parameter(name):
    entries = generator.parse_docstring(API[name])["Parameters"]
    expected = [
        VARIADIC_PREFIXES.get(x.kind, "") + x.name for x in generator.list_parameters(API[name])
    ]
    assert [entry.name for entry in entries] == expected
    assert [entry.name for entry in entries if not entry.desc] == []


@pytest.mark.parametrize("name", FUNCTION_NAMES)
def test_docstring_describes_return_value(name):
    has_return_value = inspect.signature(API[name]).return_annotation not in (None, "None")
    assert bool(generator.parse_docstring(API[name])["Returns"]) == has_return_value


@pytest.mark.parametrize("name", PUBLIC_OBJECTS)
def test_docstring_has_examples(name):
    assert any(line.startswith(">>> ") for line in generator.parse_docstring(API[name])["Examples"])


@pytest.mark.parametrize("name", CALLABLE_NAMES)
def test_signature_has_no_bare_any(name):
    signature = inspect.signature(API[name])
    annotations = {x.name: x.annotation for x in signature.parameters.values()}
    annotations["return"] = signature.return_annotation
    assert [key for key, value in annotations.items() if value in (Any, "Any")] == []


@pytest.mark.parametrize(
    ("page", "module"), [("plots.md", snpcore.plot), ("scikit-learn.md", snpcore.sklearn)]
)
def test_guide_lists_every_export(page, module):
    text = (DOCS_DIRECTORY / page).read_text(encoding="utf-8")
    assert set(re.findall(r"^\| `(\w+)`", text, re.MULTILINE)) == set(module.__all__)
