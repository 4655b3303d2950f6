"""The import rules, the declared dependencies, and that checkers and the build both find the whole package."""

import ast
import re
import subprocess
import sys
import tomllib
from graphlib import CycleError, TopologicalSorter

import pytest
from conftest import ROOT

from hystfmu import _HOMES
from hystfmu.cli import COMMANDS

ALLOWED = {
    "runtime": {"models"},  # only to find the shipped files
    "training": {"runtime", "export"},
    "export": {"runtime"},
    "fmu": {"runtime"},
    "models": set(),
    "cli": {"runtime", "training", "export", "fmu"},
}


def imported(path, for_types=True):
    tree = ast.parse(path.read_text(encoding="utf-8"))
    tree.body = [
        n for n in tree.body if for_types or not (isinstance(n, ast.If) and ast.unparse(n.test) == "TYPE_CHECKING")
    ]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def folder_of(module):
    package, inner, *_ = [*module.split("."), ""]
    return (inner if inner in ALLOWED else "runtime") if package == "hystfmu" else package


@pytest.mark.parametrize("folder", ALLOWED)
def test_folder_imports_only_what_it_may(folder):
    forbidden = ALLOWED.keys() - ALLOWED[folder] - {folder}
    if folder not in ("training", "export"):
        forbidden |= {"torch", "onnxscript", "onnx_ir"}
    found = {(path.name, name) for path in (ROOT / folder).rglob("*.py") for name in imported(path)}
    assert {(file, name) for file, name in found if folder_of(name) in forbidden} == set()


def source_files():
    """Each source file under its module's name."""
    paths = (path for top in ALLOWED for path in (ROOT / top).rglob("*.py"))
    parts = {path: path.relative_to(ROOT).with_suffix("").parts for path in paths}
    return {".".join(("hystfmu", *p[p[0] == "runtime" :])).removesuffix(".__init__"): path for path, p in parts.items()}


def import_graph(files):
    """For each module, the other ones among `files` that it imports, also inside its functions."""

    def module_of(name):
        return name if name in files else name.rpartition(".")[0]

    found = {module: set(map(module_of, imported(path, for_types=False))) for module, path in files.items()}
    return {module: names & files.keys() - {module} for module, names in found.items()}


def test_imports_make_no_circle():
    graph = import_graph(source_files())
    assert "hystfmu.component" in graph["hystfmu.core"]
    assert len(list(TopologicalSorter(graph).static_order())) == len(graph)


def test_a_circle_would_be_found(tmp_path):
    texts = {"p.a": "from p.b import f", "p.b": "from p import c", "p.c": "def late():\n    import p.a"}
    for module, text in texts.items():
        (tmp_path / module).write_text(text)
    with pytest.raises(CycleError):
        TopologicalSorter(import_graph({module: tmp_path / module for module in texts})).prepare()


def test_the_plain_install_has_what_running_and_exporting_import_and_no_more():
    files = source_files()
    graph = import_graph(files)
    reached = {"hystfmu", "hystfmu.fmu.fmi.python_slave", *(f"hystfmu.{name}" for name in set(_HOMES.values()))}
    reached |= {f"hystfmu.cli.{name}" for name in COMMANDS if name not in ("fit", "report")}
    while new := set().union(*map(graph.get, reached)) - reached:
        reached |= new
    packages = {name.partition(".")[0] for module in reached for name in imported(files[module], for_types=False)}
    # zig runs as a process. CuPy and PyOpenMagnetics are extras, for a GPU and for fits to that catalogue.
    packages = (packages | {"ziglang"}) - sys.stdlib_module_names - {"hystfmu", "cupy", "PyOpenMagnetics"}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    import_names = {"beautifulsoup4": "bs4", "onnxruntime-gpu": "onnxruntime"}
    declared = [re.match(r"[\w-]+", requirement)[0] for requirement in project["dependencies"]]
    assert {import_names.get(name, name) for name in declared} == packages


def test_checkers_find_every_module_through_the_links():
    if not (ROOT / "src" / "hystfmu").is_dir():
        pytest.skip("this checkout has no links")
    for module, path in source_files().items():
        linked = ROOT.joinpath("src", *module.split("."))
        assert (linked / "__init__.py" if path.stem == "__init__" else linked.with_suffix(".py")).samefile(path)


@pytest.mark.parametrize(
    ("program", "heavy"),
    [
        (
            "from hystfmu.cli import COMMANDS, main\n"
            "for name in COMMANDS:\n    with contextlib.suppress(SystemExit): main([name, '--help'])",
            {"numpy"},
        ),
        (
            "import hystfmu; hystfmu.load('energy:NO20').step(1.0, 1.0)",
            {"onnx", "onnxruntime", "scipy", "pandas", "subprocess", "tomllib"},
        ),
        (
            "import hystfmu; hystfmu.core_loss('N87', [0.0, 0.1, -0.1, 0.0], t=[0, 2e-6, 6e-6, 8e-6], T_degC=25)",
            {"onnx"},
        ),
    ],
)
def test_quick_starts_import_nothing_heavy(program, heavy):
    command = [sys.executable, "-c", f"import contextlib, sys\n{program}\nprint(*sys.modules)"]
    for _ in range(2):  # the first run fills the cache
        modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "hystfmu.errors" in modules
    assert not heavy & set(modules)


def test_library_stays_under_15_mb():
    assert 1e6 < sum(path.stat().st_size for path in (ROOT / "models").glob("*/*.*")) < 15e6


def test_benchmarks_still_fit_together():
    """They are too slow to run here, but each must find what it imports. The two with outside peers need those."""
    names = {path.stem for path in (ROOT / "benchmarks").glob("*.py")} - {"loss_paper", "loss_peers"}
    command = [sys.executable, "-c", f"import {', '.join(sorted(names))}"]
    done = subprocess.run(command, cwd=ROOT / "benchmarks", capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
