"""Checks of the arguments that users pass to public functions."""

from collections.abc import Callable, Collection, Mapping
from functools import wraps
from inspect import signature
from numbers import Integral, Real
from typing import ParamSpec, TypeVar, get_args

from snpcore.errors import SnpcoreError, format_examples

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def check_argument_types(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Check each argument that is annotated with classes of this package, such as `Study`."""
    expected_types = {}
    for index, (name, parameter) in enumerate(signature(function).parameters.items()):
        types = get_args(parameter.annotation) or (parameter.annotation,)
        modules = {type_.__module__ if isinstance(type_, type) else "" for type_ in types}
        packages = {module.partition(".")[0] for module in modules}
        if packages - {"builtins"} == {"snpcore"}:
            expected_types[index, name] = types

    @wraps(function)
    def call_with_type_checks(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        for (index, name), types in expected_types.items():
            for value in [kwargs[name]] if name in kwargs else args[index : index + 1]:
                if not isinstance(value, types):
                    expected = " or ".join(type_.__name__ for type_ in types)
                    raise SnpcoreError(f"{name}: expected {expected}, found {type(value).__name__}")
        return function(*args, **kwargs)

    return call_with_type_checks


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        expected = format_examples(choices, len(choices))
        raise SnpcoreError(f"{name}: expected one of {expected}, found {value!r}")


def check_integer(name: str, value: object, minimum: int, maximum: int = 2**31 - 1) -> None:
    if not isinstance(value, Integral) or not minimum <= int(value) <= maximum:
        expected = f"an integer from {minimum:,} to {maximum:,}"
        raise SnpcoreError(f"{name}: expected {expected}, found {value!r}")


def check_range(name: str, value: object, minimum: float, maximum: float) -> None:
    if not isinstance(value, Real) or not minimum <= float(value) <= maximum:
        expected = f"a number from {minimum:g} to {maximum:g}"
        raise SnpcoreError(f"{name}: expected {expected}, found {value!r}")


def check_seed(seed: object) -> None:
    check_integer("seed", seed, 0, 2**63 - 1)


def select_options(options_class: type[Result], arguments: Mapping[str, object]) -> Result:
    """Create `options_class` from those of a function's `arguments` that are its parameters."""
    return options_class(**{name: arguments[name] for name in signature(options_class).parameters})
