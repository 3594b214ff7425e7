"""Imports in the Python modules and the stubs follow the layers of docs/contributing.md."""

import ast
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import snpcore

LAYERS = [
    *("errors", "utils", "_core", "data", "io", "simulation", "structure", "regression", "quality"),
    *("selection", "association", "prediction", "validation", "plot", "report", "pipeline"),
    *("sklearn", "__init__", "cli", "__main__"),
]


def build_import_graph(root):
    """Map each module to those that it imports, also inside functions or only for type checking."""
    paths = [path for path in root.rglob("*.py*") if path.suffix in (".py", ".pyi")]
    parts = {path: path.relative_to(root.parent).with_suffix("").parts for path in paths}
    modules = {path: ".".join(parts[path]).removesuffix(".__init__") for path in paths}
    graph = {module: set() for module in modules.values()}
    for path, module in modules.items():
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                graph[module] |= {alias.name for alias in node.names} & graph.keys()
            elif isinstance(node, ast.ImportFrom):
                package = ".".join(parts[path][:-1])
                source = resolve_name("." * node.level + (node.module or ""), package)
                names = (f"{source}.{alias.name}" for alias in node.names)
                imported_modules = {name if name in graph else source for name in names}
                graph[module] |= imported_modules & graph.keys()
    return graph


@pytest.fixture(scope="module")
def graph():
    return build_import_graph(Path(snpcore.__file__).parent)


def test_modules_and_stubs_have_no_import_cycle(graph):
    order = list(TopologicalSorter(graph).static_order())
    assert order.index("snpcore._core.genotype") < order.index("snpcore.pipeline")


def test_no_layer_imports_from_a_later_one(graph):
    layer_indices = {name: LAYERS.index(f"{name}.__init__".split(".")[1]) for name in graph}
    violations = [
        (module, imported_module)
        for module in graph
        for imported_module in graph[module]
        if layer_indices[imported_module] > layer_indices[module]
    ]
    assert violations == []


def test_no_module_shadows_a_public_name(graph):
    assert {f"snpcore.{name}" for name in snpcore.__all__}.isdisjoint(graph)


@pytest.mark.parametrize(
    ("file_name", "source"),
    [
        ("b.py", "def load():\n    from package.a import value"),
        ("b.py", "if TYPE_CHECKING:\n    import package.a"),
        ("b.pyi", "from . import a"),
    ],
)
def test_deferred_and_stub_imports_count_as_cycles(file_name, source, tmp_path):
    (root := tmp_path / "package").mkdir()
    (root / "a.py").write_text("from package import b")
    (root / file_name).write_text(source)
    with pytest.raises(CycleError):
        TopologicalSorter(build_import_graph(root)).prepare()
