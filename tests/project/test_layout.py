"""What docs/architecture.md says of the code's shape."""

import ast
import re
from graphlib import TopologicalSorter

import pytest

from tests.support.docs import ROOT

LUA_LAYERS = ["runtime", "records", "rules", "turns"]
SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for folder in ("guard", "workers")
    for path in (ROOT / folder).rglob("*.py")
}


def imports(module):
    """The project's modules that it imports, anywhere in it."""
    found = set()
    for node in ast.walk(ast.parse(SOURCES[module].read_text())):
        if isinstance(node, ast.ImportFrom):
            parts = (f"{node.module}.{alias.name}" for alias in node.names)
            found.update(part if part in SOURCES else node.module for part in parts)
        elif isinstance(node, ast.Import):
            found.update(alias.name for alias in node.names)
    return found & SOURCES.keys()


def test_python_has_no_import_circle():
    assert set(TopologicalSorter({name: imports(name) for name in SOURCES}).static_order()) == set(SOURCES)


@pytest.mark.parametrize(
    ("package", "allowed"),
    [
        ("guard.cli", set()),
        ("guard.replay", set()),
        ("workers", set()),
        ("guard.integrations", {"_completion", "_loop"}),
    ],
)
def test_only_the_core_imports_its_private_modules(package, allowed):
    used = set().union(*(imports(name) for name in SOURCES if name.startswith(package)))
    assert {name.split(".")[1] for name in used if name.startswith("guard._")} == allowed


@pytest.mark.parametrize(
    ("package", "below"),
    [
        ("providers", set()),
        ("_models", {"limits", "providers"}),
        ("_evidence", {"limits", "_models"}),
        ("_store", {"limits", "_models", "_errors"}),
        ("_redis", {"limits", "_errors", "_completion"}),
        ("_loop", {"_models", "_errors"}),
    ],
)
def test_the_core_imports_downwards_only(package, below):
    used = set().union(*(imports(name) for name in SOURCES if name.startswith(f"guard.{package}")))
    assert {name.split(".")[1] for name in used} <= {package, *below}


def test_lua_requires_downwards_only_and_in_no_circle():
    required = {
        f"{path.parent.name}.{path.stem}": re.findall(r"require\('([\w.]+)'\)", path.read_text())
        for path in (ROOT / "lua/lib").rglob("*.lua")
    }
    assert set(TopologicalSorter(required).static_order()) == set(required)
    layer = {name: LUA_LAYERS.index(name.partition(".")[0]) for name in required}
    assert [(name, it) for name in required for it in required[name] if layer[it] > layer[name]] == []
