"""Derivation of click options from a function's signature and numpydoc docstring.

The signature gives an option's name, type and default. The docstring gives its help and choices.
Under `python -OO` there is no help or list of choices, and the function checks the value.
"""

import re
from collections.abc import Callable, Collection
from inspect import signature
from types import NoneType
from typing import Any, get_args

import click

from snpcore.cli.paths import InputPath
from snpcore.errors import SnpcoreError, require_library
from snpcore.utils.docstrings import find_entries

CommandFunction = Callable[..., None]
Decorator = Callable[[CommandFunction], CommandFunction]
#: Keyword arguments of `click.option`.
OptionSettings = dict[str, Any]


def format_flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def derive_settings(function: Callable[..., object]) -> dict[str, OptionSettings]:
    """Return the click type, default and help of each parameter of `function` with a default."""
    parameters, entries = signature(function).parameters, find_entries(function)

    def format_reference(match: re.Match[str]) -> str:
        return format_flag(match[1]) if match[1] in parameters else match[0]

    settings = {}
    for name, parameter in parameters.items():
        if (default := parameter.default) is parameter.empty:
            continue
        header, *lines = entries.get(name, "").partition("\n\n")[0].split("\n")
        help_text = re.sub(r"`(\w+)`", format_reference, " ".join(map(str.strip, lines)))
        help_text, _, default_text = help_text.partition(" Default: ")
        # click shows every default but these two.
        if default is None or default is False:
            default_text = default_text.removesuffix(".") or ("none" if default is None else "off")
            help_text += f"  [default: {default_text}]"
        option_type = _derive_type(parameter.annotation, header.partition(" : ")[2])
        settings[name] = {"type": option_type, "default": default, "help": help_text}
    return settings


def _derive_type(annotation: Any, type_text: str) -> type | click.Choice[str]:
    if type_text.startswith("{"):
        return click.Choice(re.findall(r'"(.*?)"', type_text))
    types = set(get_args(annotation) or [annotation]) - {NoneType}
    return next((type_ for type_ in (bool, int, float) if types == {type_}), str)


def create_option(name: str, settings: OptionSettings) -> Decorator:
    """Create the option that passes the argument `name`. A `flag` setting renames the option."""
    settings = settings.copy()
    flag = settings.pop("flag", format_flag(name))
    if settings["type"] is bool:
        # With an explicit type, click 8.2.0 passes False for a flag that is given.
        settings |= {"type": None, "is_flag": True}
        flag += f"/--no-{flag[2:]}" if settings["default"] else ""
    elif isinstance(settings["default"], tuple):
        settings["default"] = ",".join(settings["default"])
        settings["callback"] = lambda ctx, param, text: [item.strip() for item in text.split(",")]
    return click.option(flag, name, **settings)


def derive_options(
    function: Callable[..., object],
    *names: str,
    exclude: Collection[str] = (),
    overrides: dict[str, OptionSettings] | None = None,
) -> Decorator:
    """Create a decorator that adds an option for each of the parameters `names` of `function`.

    Without `names`, it adds every parameter that has a default and is not in `exclude`.
    `overrides` holds, by parameter, the settings that are specific to the command line.
    """
    settings, overrides = derive_settings(function), _SHARED_OVERRIDES | (overrides or {})
    selected_names = names or [name for name in settings if name not in exclude]
    return combine_decorators(
        *(create_option(name, settings[name] | overrides.get(name, {})) for name in selected_names)
    )


def combine_decorators(*decorators: Decorator) -> Decorator:
    """Return a decorator that is equivalent to stacking `decorators` from top to bottom."""

    def apply_decorators(function: CommandFunction) -> CommandFunction:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply_decorators


def _create_dask_executor(ctx: click.Context, param: click.Parameter, address: str | None) -> Any:
    if address is None:
        return None
    distributed = require_library("distributed", "--scheduler")
    try:
        # Fail fast: the client takes a minute to time out on an address that it cannot parse.
        distributed.comm.get_address_host_port(address)
        client = ctx.with_resource(distributed.Client(address, set_as_default=False))
        return client.get_executor(pure=False)
    except (OSError, ValueError) as error:
        raise SnpcoreError(f"--scheduler {address}: {error}") from error


#: The settings of an option that names an input file, which no output may replace.
INPUT_FILE: OptionSettings = {"type": InputPath()}
#: The overrides that apply to a parameter of any function.
_SHARED_OVERRIDES: dict[str, OptionSettings] = {
    "covariates": INPUT_FILE,
    "strata": INPUT_FILE,
    "groups": {
        "type": InputPath("relatives"),
        "metavar": "FILE|relatives|none",
        "callback": lambda ctx, param, value: None if value == "none" else value,
    },
    "executor": {
        "flag": "--scheduler",
        "metavar": "ADDRESS",
        "callback": _create_dask_executor,
        "help": "Dask scheduler on which to run the tasks.  [default: this process]",
    },
}

model_argument = click.argument("model_path", metavar="MODEL", type=InputPath())
