"""Every kernel has a twin of the same name in `tests/naive`, and some test calls the two."""

import ast
from importlib import import_module
from pathlib import Path

import pytest

from corefit.engine.kernels.compiler import Kernel, module_names

TESTS = Path(__file__).parents[2]


def parsed(paths):
    return {path: ast.parse(path.read_text(encoding="utf-8")) for path in paths}


def imports(tree):
    """Yield each name that an import binds, and the dotted name that it stands for."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                yield alias.asname or alias.name, prefix + alias.name


def calls(tree):
    """Return the dotted names of the imported functions that a file calls."""
    origins, found = dict(imports(tree)), set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name | ast.Attribute):
            head, dot, rest = ast.unparse(node.func).partition(".")
            found.add(origins.get(head, head) + dot + rest)
    return found


@pytest.mark.slow
def test_every_kernel_has_a_twin_that_a_test_calls_beside_it():
    kernels = {
        f"{member.__module__}.{member.__name__}": member.__name__
        for module in module_names()
        for member in vars(import_module(module)).values()
        if isinstance(member, Kernel)
    }
    twins = {
        node.name: f"tests.naive.{path.stem}.{node.name}"
        for path, tree in parsed(TESTS.glob("naive/*.py")).items()
        for node in tree.body
        if isinstance(node, ast.FunctionDef)
    }
    files = [calls(tree) for tree in parsed(TESTS.rglob("test_*.py")).values()]

    without_twin = [kernel for kernel, name in kernels.items() if name not in twins]
    never_compared = [
        kernel
        for kernel, name in kernels.items()
        if not any({kernel, twins.get(name)} <= called for called in files)
    ]

    assert kernels
    assert without_twin == []
    assert never_compared == []


def test_twins_import_nothing_from_what_they_check():
    trees = parsed(TESTS.glob("naive/*.py")).values()

    imported = {origin for tree in trees for _, origin in imports(tree)}

    # The other test modules import corefit in their turn.
    own = {origin for origin in imported if origin.startswith(("corefit", "tests", "workbench"))}
    assert {origin for origin in own if not origin.startswith("tests.naive.")} == set()
