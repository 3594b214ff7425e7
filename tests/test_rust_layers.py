"""Imports in the Rust crate follow the layers of src/lib.rs, with no cycle between files."""

import re
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

LAYERS = [
    *("error", "job", "random", "simd", "genotype", "kernels", "stats", "io", "structure"),
    *("selection", "association", "prediction", "quality", "simulation", "python"),
]


def find_paths(code):
    """Return each `::` path in `code` as a tuple, with `a::{b, c}` expanded to `a::b, a::c`."""

    def expand_group(match):
        return ",".join(match[1] + item.strip() for item in match[2].split(","))

    while (expanded_code := re.sub(r"((?:\w+::)+)\{([^{}]*)\}", expand_group, code)) != code:
        code = expanded_code
    return {tuple(path.split("::")) for path in re.findall(r"(?:\w+::)+[\w*]+", code)}


def build_import_graph(sources):
    """Map each module to the others that its code names. Tests and comments are ignored."""
    graph = {module: set() for module in sources}
    for module, source in sources.items():
        code = re.sub(r"//.*", "", source.partition("#[cfg(test)]\nmod tests {")[0])
        for path in find_paths(code):
            scope = module
            while path[0] in ("crate", "super", "self"):
                scope, path = {"crate": (), "super": scope[:-1], "self": scope}[path[0]], path[1:]
            prefixes = [scope + path[:length] for length in range(len(path) + 1)]
            target = max(
                (prefix for prefix in prefixes if prefix in graph), key=len, default=module
            )
            graph[module] |= {target} - {module}
    return graph


def find_layer_violations(graph):
    edges = [(module, target) for module in graph for target in graph[module]]
    return [(a, b) for a, b in edges if LAYERS.index(b[0]) > LAYERS.index(a[0])]


@pytest.fixture(scope="module")
def graph():
    root = Path(__file__).parents[1] / "src"
    paths = [path for path in root.rglob("*.rs") if path.stem not in ("lib", "testing", "tests")]
    modules = {path.relative_to(root).with_suffix("").parts: path for path in paths}
    return build_import_graph({name: path.read_text("utf-8") for name, path in modules.items()})


def test_no_layer_imports_from_a_later_one(graph):
    assert {module[0] for module in graph} == set(LAYERS)
    assert ("genotype", "sample_set") in graph["kernels", "counts"]
    assert find_layer_violations(graph) == []


@pytest.mark.parametrize("layer", LAYERS)
def test_files_of_a_layer_have_no_import_cycle(graph, layer):
    TopologicalSorter({name: graph[name] for name in graph if name[0] == layer}).prepare()


@pytest.mark.parametrize("parent", ["use self::b::B;", "use b::{B, C};", "fn f() { b::g() }"])
@pytest.mark.parametrize(
    "child", ["use super::A;", "use super::*;", "use crate::{a::{A, f}, job};"]
)
def test_cycle_between_parent_and_child_is_detected(parent, child):
    TopologicalSorter(build_import_graph({("a",): "mod b;", ("a", "b"): child})).prepare()
    with pytest.raises(CycleError):
        TopologicalSorter(build_import_graph({("a",): parent, ("a", "b"): child})).prepare()


def test_import_from_a_later_layer_is_detected():
    graph = build_import_graph({("simd", "block"): "crate::stats::sum(x)", ("stats",): ""})
    assert find_layer_violations(graph) == [(("simd", "block"), ("stats",))]
