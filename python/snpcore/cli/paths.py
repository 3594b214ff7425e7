"""Parameter types that declare a command's inputs and outputs, and the check that uses them."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from snpcore.errors import SnpcoreError
from snpcore.io.formats import find_genotype_files, list_fileset
from snpcore.io.output_paths import Output, check_outputs, get_descriptor
from snpcore.io.text_files import isolate_inputs, list_table_paths, to_path

#: Lists an option's outputs, given its value and the values of all the command's parameters.
OutputLister = Callable[[Path, Mapping[str, Any]], list[Output]]

#: The key in `click.Context.meta` that is true if an output file is written to stdout.
STDOUT_HAS_DATA = "snpcore.stdout_has_data"


class InputPath(click.types.StringParamType):
    """An input file, as `FILE` or `FILE:COL1,COL2`. `keywords` are values that name no file."""

    name = "file"

    def __init__(self, *keywords: str) -> None:
        self._keywords = keywords

    def list_paths(self, value: str) -> list[Path]:
        return [] if value in self._keywords else list_table_paths(value)


class StudyPath(InputPath):
    """Genotype files, by name, prefix or pattern, with their sidecars."""

    def list_paths(self, value: str) -> list[Path]:
        # `read` reports a study that does not exist.
        with suppress(SnpcoreError):
            return [file for path in find_genotype_files(value) for file in list_fileset(path)]
        return []


class OutputPath(click.types.StringParamType):
    """A path from which `list_outputs` derives the files that a command writes."""

    def __init__(self, name: str, list_outputs: OutputLister) -> None:
        self.name, self.list_outputs = name, list_outputs

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not os.fspath(value):
            self.fail("expected a path, found an empty string", param, ctx)
        return to_path("--out", value)


class PathCheckingCommand(click.Command):
    """Checks every declared output against the inputs and the other outputs before any work."""

    def invoke(self, ctx: click.Context) -> Any:
        ctx.with_resource(isolate_inputs())
        input_paths, outputs = [], []
        for parameter in self.params:
            value = ctx.params.get(parameter.name or "")
            for path in value if isinstance(value, tuple) else filter(None, [value]):
                if isinstance(parameter.type, InputPath):
                    input_paths += parameter.type.list_paths(path)
                elif isinstance(parameter.type, OutputPath):
                    outputs += parameter.type.list_outputs(path, ctx.params)
        check_outputs(outputs, input_paths, overwrite=ctx.params.get("overwrite", False))
        ctx.meta[STDOUT_HAS_DATA] = any(get_descriptor(output.path) == 1 for output in outputs)
        return super().invoke(ctx)
