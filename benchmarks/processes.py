"""The time and peak memory of a fresh Python process, from its start to its exit."""

import compileall
import os
import subprocess
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from topictide import core, tui

# A child's peak memory starts from its parent's, so the parent has to be a small process and not this one.
_LAUNCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
_BYTES_PER_MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024


class ProcessCost(NamedTuple):
    seconds: float
    megabytes: float


@cache
def compile_sources() -> None:
    """Compile bytecode, as pip does for the peers. An editable install has none, and writing it may be disabled."""
    for package in (core, tui):
        compileall.compile_dir(package.__path__[0], quiet=2)


def measure_process(
    *arguments: str | Path, environment: Mapping[str, str] | None = None, directory: str | None = None
) -> ProcessCost:
    """Run `python ARGUMENTS` in `directory`, with `environment` added to this process's."""
    compile_sources()
    # Otherwise the process's first fsync would also wait for its input file to be flushed.
    os.sync()
    command = [sys.executable, "-S", "-c", _LAUNCHER, sys.executable, *map(str, arguments)]
    result = subprocess.run(
        command, capture_output=True, text=True, cwd=directory, env={**os.environ, **(environment or {})}
    )
    if result.returncode:
        raise SystemExit(result.stderr)
    seconds, max_rss = map(float, result.stdout.split())
    return ProcessCost(seconds, max_rss * _BYTES_PER_MAXRSS_UNIT / 1e6)
