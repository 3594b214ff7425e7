"""The options of the learners, derived from their dataclasses."""

from inspect import getdoc

import click

from snpcore.cli.options import (
    CommandFunction,
    Decorator,
    OptionSettings,
    combine_decorators,
    create_option,
    derive_settings,
)
from snpcore.prediction.learners import METHODS, create_learner

#: The paper's ablations, which `snpcore reproduce --ablations` runs.
_ABLATION_OPTIONS = ("coded", "top")
_LEARNER_HELP = "An option marked (nbc) or (published) applies only to that learner."


def _store_explicit_value(ctx: click.Context, param: click.Parameter, value: object) -> None:
    """Store the option only if it was set, since a learner rejects other learners' options."""
    if value is not None:
        ctx.params[str(param.name)] = value


def _create_learner_option(name: str, settings_by_method: dict[str, OptionSettings]) -> Decorator:
    """Create one option for all the learners that have it. Its help names them."""
    settings, *_ = settings_by_method.values()
    defaults = {method: entry["default"] for method, entry in settings_by_method.items()}
    default_text = settings["default"]
    if len(set(defaults.values())) > 1:
        default_text = ", ".join(f"{default} for {method}" for method, default in defaults.items())
    help_text = f"({', '.join(defaults)}) {settings['help']}  [default: {default_text}]"
    overrides = {"default": None, "expose_value": False, "callback": _store_explicit_value}
    return create_option(name, settings | overrides | {"help": help_text})


def add_learner_options(function: CommandFunction) -> CommandFunction:
    """Add the options of every learner to a command."""
    function.__doc__ = f"{getdoc(function) or ''}\n\n{_LEARNER_HELP}"
    settings_by_name: dict[str, dict[str, OptionSettings]] = {}
    for method in METHODS:
        for name, settings in derive_settings(type(create_learner(method, {}))).items():
            if name not in _ABLATION_OPTIONS:
                settings_by_name.setdefault(name, {})[method] = settings
    options = (_create_learner_option(*item) for item in settings_by_name.items())
    return combine_decorators(*options)(function)
