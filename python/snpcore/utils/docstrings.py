"""Reuse of numpydoc parameter entries, so that an option is documented once."""

import re
from collections import ChainMap
from collections.abc import Callable
from inspect import getdoc, signature
from typing import TypeVar

Class = TypeVar("Class", bound=type)

_ENTRY_PATTERN = re.compile(r"^((\w+) : .*(?:\n+ .*)+)", re.MULTILINE)
#: The Parameters section, or the empty text before the first section if there is none.
_PARAMETERS = re.compile(r"^(Parameters\n-+\n.*?\n\n)?(?=\w+\n-+\n)", re.MULTILINE | re.DOTALL)


def find_entries(source: object) -> dict[str, str]:
    """Return each `name : type` entry of a docstring with its description, by name."""
    # Reversed, so that a parameter takes precedence over a returned value of the same name.
    return {name: entry for entry, name in reversed(_ENTRY_PATTERN.findall(getdoc(source) or ""))}


def inherit_parameters(*sources: object) -> Callable[[Class], Class]:
    """Complete a class's Parameters section with the entries of `sources` that it lacks."""

    def update_docstring(cls: Class) -> Class:
        entries = ChainMap(*map(find_entries, (cls, *sources)))
        lines = "\n".join(entries.get(name, "") for name in signature(cls).parameters)
        section = f"Parameters\n----------\n{lines}\n\n"
        cls.__doc__ = _PARAMETERS.sub(lambda _: section, getdoc(cls) or "", count=1)
        return cls

    return update_docstring
