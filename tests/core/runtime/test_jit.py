import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import topictide.core

# The modules of a package `topictide.example`, in which each constant is two imports away from the kernel.
EXAMPLE_SOURCES = {
    "options": 'HELP = "Help text."\nCHOICES = ("a", "b")\n',
    "constants": """
import numpy as np
from topictide.example.options import CHOICES

CHOICE_COUNT = len(CHOICES)
TABLE = np.array([10, 20])
OFFSET = 100
DEFAULT = 1000
""",
    "helpers": """
from topictide.core.runtime.jit import jit_inline
from topictide.example import constants
from topictide.example.constants import CHOICE_COUNT, DEFAULT, TABLE

@jit_inline
def add_constants(value, extra=DEFAULT):
    return value + TABLE[1] + constants.OFFSET + extra
""",
    "kernels": """
from topictide.core.runtime.jit import jit_kernel
from topictide.example.helpers import CHOICE_COUNT, add_constants

@jit_kernel
def compute_total():
    return add_constants(CHOICE_COUNT)
""",
}
IMPORT_EXAMPLE = """
import json, sys, topictide
topictide.__path__ = [*topictide.__path__, sys.argv[1]]
from topictide.example.kernels import compute_total
"""
RUN_KERNEL = """
total = compute_total()
is_cached = bool(compute_total.stats.cache_hits)
print(json.dumps({"total": total, "is_cached": is_cached, "has_compiler": "numba.np.linalg" in sys.modules}))
"""
PRINT_EXAMPLE_FINGERPRINT = """
from topictide.core.runtime.fingerprint import compute_kernel_fingerprint
print(compute_kernel_fingerprint(compute_total))
"""
PRINT_ALL_FINGERPRINTS = """
import importlib, inspect, sys
from numba.extending import is_jitted
from topictide.core.runtime.fingerprint import compute_kernel_fingerprint
for module_name in sys.argv[1:]:
    for name, kernel in inspect.getmembers(importlib.import_module(module_name), is_jitted):
        print(module_name, name, compute_kernel_fingerprint(kernel))
"""


def run_python(script, *arguments, **environment):
    # Without -B, an edit that keeps a file's size and modification second would load stale bytecode.
    command = [sys.executable, "-B", "-c", script, *map(str, arguments)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


class ExamplePackage:
    def __init__(self, root):
        self.root = root
        self.directory = root / "example"
        self.directory.mkdir()
        for module_name, source in EXAMPLE_SOURCES.items():
            (self.directory / f"{module_name}.py").write_text(source)

    def edit_module(self, module_name, old, new):
        path = self.directory / f"{module_name}.py"
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def run_script(self, script):
        process = run_python(IMPORT_EXAMPLE + script, self.root, NUMBA_CACHE_DIR=str(self.root / "cache"))
        assert process.returncode == 0, process.stderr
        return process.stdout

    def run_kernel(self):
        return json.loads(self.run_script(RUN_KERNEL))


@pytest.fixture
def package(tmp_path):
    return ExamplePackage(tmp_path)


def test_a_kernel_is_recompiled_only_when_an_imported_constant_changes(package):
    assert package.run_kernel() == {"total": 1122, "is_cached": False, "has_compiler": True}
    package.edit_module("options", "Help text.", "Other help text.")
    assert package.run_kernel() == {"total": 1122, "is_cached": True, "has_compiler": False}
    package.edit_module("options", '"b"', '"b", "c"')
    assert package.run_kernel() == {"total": 1123, "is_cached": False, "has_compiler": True}


def test_the_fingerprint_covers_arrays_module_attributes_defaults_and_called_functions(package):
    edits = [
        ("constants", "[10, 20]", "[10, 30]"),
        ("constants", "OFFSET = 100", "OFFSET = 200"),
        ("constants", "DEFAULT = 1000", "DEFAULT = 1000.0"),
        ("helpers", "value + TABLE", "value - TABLE"),
    ]
    fingerprints = {package.run_script(PRINT_EXAMPLE_FINGERPRINT)}
    for edit in edits:
        package.edit_module(*edit)
        fingerprints.add(package.run_script(PRINT_EXAMPLE_FINGERPRINT))
    assert len(fingerprints) == len(edits) + 1


def test_every_kernel_has_the_same_fingerprint_in_every_process():
    core_directory = Path(topictide.core.__file__).parent
    module_names = [
        ".".join(("topictide.core", *path.relative_to(core_directory).with_suffix("").parts))
        for path in core_directory.rglob("*.py")
        if "@jit_kernel" in path.read_text(encoding="utf-8")
    ]
    first, second = (run_python(PRINT_ALL_FINGERPRINTS, *module_names, PYTHONHASHSEED=seed) for seed in ("1", "2"))
    assert first.returncode == 0, first.stderr
    assert "copy_spans" in first.stdout
    assert first.stdout.splitlines() == second.stdout.splitlines()


def test_an_unwritable_cache_raises_an_error_that_names_the_variable(package):
    # A regular file blocks the creation of a directory even for root, unlike permissions.
    blocker = package.directory / "__pycache__"
    blocker.touch()
    environment = dict.fromkeys(("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"), str(blocker))
    last_line = run_python(IMPORT_EXAMPLE, package.root, **environment).stderr.splitlines()[-1]
    assert "TopictideError" in last_line
    assert "NUMBA_CACHE_DIR" in last_line


def test_an_index_that_names_a_removed_module_is_replaced(package):
    package.run_kernel()
    (index_path,) = package.root.glob("cache/**/*compute_total*.nbi")
    index_path.write_bytes(index_path.read_bytes().split(b".\x80")[0] + b"." + b"cremoved_module\nName\n.")
    assert package.run_kernel() == {"total": 1122, "is_cached": False, "has_compiler": True}
    assert package.run_kernel()["is_cached"]
