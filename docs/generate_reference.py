"""Generates docs/reference.md from the public API's signatures and numpydoc docstrings.

Usage: python docs/generate_reference.py
"""

import inspect
import textwrap
from functools import cached_property
from pathlib import Path

import click
from numpydoc.docscrape import NumpyDocString

import snpcore
from snpcore.cli import main
from snpcore.prediction.learners import METHODS, create_learner

REFERENCE_PATH = Path(__file__).with_name("reference.md")
#: The public members of the classes that also have members for use within the package.
PUBLIC_MEMBERS = {
    "Coding": "table to_numpy",
    "Model": "heaviest intercept match predict save snps",
    "ProbSnpResult": "snps",
    "Study": "counts from_arrays n_cases n_controls n_samples n_snps samples snps status subset "
    "to_numpy with_status",
    "Validation": "",
    "Nbc": "",
    "Published": "",
    "Bayes": "",
}
INTRODUCTION = """\
# API reference

<!-- Generated from the docstrings by `python docs/generate_reference.py`. Do not edit. -->

The learner options are keyword arguments of `fit`, `validate` and `run`; their classes are not
imported. The [commands](#commands) are listed last."""
COMMANDS_INTRODUCTION = """\
## Commands

`snpcore COMMAND --help` lists every option with its default. An option has the name of the
function's argument, with dashes: `max_k=` is `--max-k`. DATA is one or more genotype files or a
fileset prefix, and a command that takes it also takes the options of `read`. An output file of
`-` is standard output."""


def list_public_objects():
    """Return the functions and classes of each section of the reference, by qualified name."""

    def list_exports(module):
        return {f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__}

    exports = list_exports(snpcore).items()
    learners = [type(create_learner(method, {})) for method in METHODS]
    return {
        "Functions": {name: value for name, value in exports if not inspect.isclass(value)},
        "Classes": {name: value for name, value in exports if inspect.isclass(value)},
        "Learner options": {learner.__name__: learner for learner in learners},
        "Plots": list_exports(snpcore.plot),
        "Estimators": list_exports(snpcore.sklearn),
    }


def list_members(cls):
    """Return the public methods and properties that snpcore defines for `cls`, by name."""
    if cls.__name__ in PUBLIC_MEMBERS:
        return {name: getattr(cls, name) for name in PUBLIC_MEMBERS[cls.__name__].split()}
    members = {}
    for name, member in inspect.getmembers(cls):
        function = getattr(member, "fget", getattr(member, "func", member))
        is_own_method = inspect.isfunction(function) and function.__module__.startswith("snpcore")
        if is_own_method and not name.startswith("_"):
            members[name] = member
    return members


def list_parameters(value):
    """Return the parameters of `value`, or None for a property or a class that is only returned."""
    is_result_class = inspect.isclass(value) and value.__name__ in snpcore.__all__
    if is_result_class or isinstance(value, property | cached_property):
        return None
    return [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(value).parameters.values()
        if parameter.name != "self"
    ]


def parse_docstring(value):
    return NumpyDocString(inspect.getdoc(value) or "")


def format_entry(entry):
    """Format a parameter, attribute or return value as a list item."""
    # numpydoc parses a line without a colon as a name in Parameters, and as a type in Returns.
    name = ", ".join(f"`{name}`" for name in entry.name.split(", ") if name)
    label = f"{name} ({entry.type})" if name and entry.type else name or entry.type
    return f"- {label}: " + textwrap.indent("\n".join(entry.desc), "  ").lstrip()


def format_object(name, value, level):
    """Yield the Markdown blocks that document a function, class, method or property."""
    docstring, parameters = parse_docstring(value), list_parameters(value)
    yield f"{'#' * level} {name}"
    if parameters is not None:
        call_signature = f"{name.rpartition('.')[2]}{inspect.Signature(parameters)}"
        yield f"```text\n{textwrap.fill(call_signature, 100, subsequent_indent='    ')}\n```"
    for section, content in docstring.items():
        if not content or section in ("Signature", "index"):
            continue
        if "Summary" not in section:
            yield f"**{section}**"
        text = "\n".join(x if isinstance(x, str) else format_entry(x) for x in content)
        # tests/test_docs.py does not run `pycon` blocks, which already run as doctests.
        yield f"```pycon\n{text}\n```" if section == "Examples" else text
    if inspect.isclass(value):
        for member_name, member in list_members(value).items():
            yield from format_object(f"{name}.{member_name}", member, level + 1)


def format_index(title, objects):
    rows = [f"| {title} | Summary |", "|---|---|"]
    for name, value in objects.items():
        summary = " ".join(parse_docstring(value)["Summary"])
        rows.append(f"| [`{name}`](#{name.replace('.', '').lower()}) | {summary} |")
    return "\n".join(rows)


def format_commands():
    context, rows = click.Context(main), ["| Command | Summary |", "|---|---|"]
    for name in main.list_commands(context):
        command = main.get_command(context, name)
        usage = ["snpcore", name, *command.collect_usage_pieces(context)[1:]]
        for option in command.params:
            if isinstance(option, click.Option) and option.required:
                usage += [option.opts[0], option.make_metavar(context)]
        rows.append(f"| `{' '.join(usage)}` | {command.get_short_help_str(200)} |")
    return "\n".join(rows)


def generate_reference():
    sections = list_public_objects()
    blocks = [INTRODUCTION, *(format_index(*section) for section in sections.items())]
    for title, objects in sections.items():
        blocks.append(f"## {title}")
        for name, value in objects.items():
            blocks += format_object(name, value, 3)
    return "\n\n".join([*blocks, COMMANDS_INTRODUCTION, format_commands()]) + "\n"


if __name__ == "__main__":
    REFERENCE_PATH.write_text(generate_reference(), encoding="utf-8")
