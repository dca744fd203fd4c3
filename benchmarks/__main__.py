"""Every benchmark, one after another. Each is also a command of its own, with options: python -m benchmarks.NAME -h"""

import argparse
import subprocess
import sys

from benchmarks.command import parse_case_arguments

BENCHMARK_MODULES = (
    "features",
    "app",
    "main_job",
    "loading",
    "fitting",
    "trust",
    "subjects",
    "sentiment",
    "curves",
    "scale",
)

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
for name in parse_case_arguments(parser, BENCHMARK_MODULES).cases:
    print(f"# {name}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
