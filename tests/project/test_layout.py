"""What docs/architecture.md says of the code's shape."""

import ast
import re
from graphlib import TopologicalSorter

import pytest

from guard._store.scripts import script
from tests.support.docs import ROOT

SCRIPTS = sorted(path.stem for path in (ROOT / "lua").glob("*.lua"))
MODULES = {path.stem: path.read_text() for path in (ROOT / "lua/lib").glob("*.lua")}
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
        ("guard.integrations", {"guard._completion"}),
    ],
)
def test_only_the_core_imports_its_private_modules(package, allowed):
    used = set().union(*(imports(name) for name in SOURCES if name.startswith(package)))
    assert {name for name in used if name.startswith("guard._")} == allowed


def test_each_lua_module_is_in_some_bundle():
    bundles = "".join(script(name, is_transition=name != "confirm").source.decode() for name in SCRIPTS)
    assert [name for name, code in MODULES.items() if code.splitlines()[0] not in bundles] == []


@pytest.mark.parametrize("name", MODULES)
def test_a_lua_module_can_be_written_out_in_place(name):
    """Its one `return` becomes an assignment to the variable of its name, which nothing may hide."""
    assert len(re.findall(r"^return\b", MODULES[name], re.MULTILINE)) == 1
    assert not re.search(rf"^local (function |[\w, ]*\b){name}\b", MODULES[name], re.MULTILINE)
