import ast
import subprocess
import sys

import pytest

from tests.support.samples import ROOT

PACKAGE = ROOT / "amb_plugin"
BASICS = {path.stem for path in PACKAGE.glob("*.py")} - {"__init__"}
# What each stage may import, beside itself and the basic modules.
MAY_IMPORT = {
    "inputs": set(),
    "memory": set(),
    "stats": set(),
    "runs": {"inputs"},
    "report": {"runs"},
    "providers": {"memory", "runs"},
    "datasets": {"inputs", "memory", "runs"},
    "replay": {"inputs", "datasets", "runs"},
    "study": {"datasets", "providers", "replay", "report", "runs", "stats"},
    "harness": {"inputs", "datasets", "memory", "providers", "replay", "runs"},
    "cli": {"datasets", "harness", "providers", "replay", "report", "runs", "study"},
}


def imports_of(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("part", sorted({p.parent.name for p in PACKAGE.glob("*/*.py")} | BASICS))
def test_imports_point_one_way(part):
    files = [*PACKAGE.glob(f"{part}/*.py"), *PACKAGE.glob(f"{part}.py")]
    imported = [name.split(".") for file in files for name in imports_of(file)]
    stages = {name[1] for name in imported if name[0] == "amb_plugin" and len(name) > 1}
    assert stages - BASICS - {part} <= MAY_IMPORT.get(part, set())
    assert part == "harness" or all(name[0] != "memory_bench" for name in imported)


def test_help_loads_nothing_heavy():
    code = "import sys, amb_plugin.cli.main as cli; cli.build_app(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "pandas", "openai", "tiktoken", "matplotlib"} & set(loaded)
