"""The learners, one per module."""

from dataclasses import fields
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeAlias

from snpcore.errors import SnpcoreError, format_examples
from snpcore.utils.arguments import check_choice

if TYPE_CHECKING:
    from snpcore.prediction.learners.method import Method

#: Each name is a module of this package that defines a `Method` with the capitalized name.
METHODS = ("nbc", "published", "bayes")
DEFAULT_METHOD = METHODS[0]
#: The value of a field of a `Method`.
LearnerOption: TypeAlias = str | float | bool | None


def create_learner(name: str, options: dict[str, Any]) -> "Method":
    """Create the learner `name` with `options`, rejecting options that it does not define."""
    check_choice("method", name, METHODS)
    method_class: type[Method] = getattr(import_module(f"{__name__}.{name}"), name.capitalize())
    valid_names = {field.name for field in fields(method_class)}
    if unknown_names := set(options) - valid_names:
        choices, actual = format_examples(sorted(valid_names), 20), format_examples(unknown_names)
        expected = f"options among {choices}" if valid_names else "no options"
        raise SnpcoreError(f"method '{name}': expected {expected}, found {actual}")
    return method_class(**options)
