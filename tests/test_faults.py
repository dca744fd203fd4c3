"""Crashes, full disks and read-only directories: the study stays consistent, and repeating the command completes it."""

import ctypes
import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import topictide.core
from topictide.core import Study, TopictideError
from topictide.core.jobs.runner import lock_study
from topictide.core.storage.migrations import FORMAT_VERSION

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Needs SIGKILL and Linux's capabilities")

# Runs a command, and kills the process just before its n-th durable operation: an fsync, a rename or a commit.
# The first argument is n. With 0, the command finishes and prints the number of operations.
CRASH_SCRIPT = """
import atexit, os, signal, sys
from topictide.core.storage.catalogue import Catalogue
from topictide.tui.cli.main import main

crash_step = int(sys.argv.pop(1))
steps = []
original_query = Catalogue.query

def record_step():
    steps.append(1)
    if len(steps) == crash_step:
        os.kill(os.getpid(), signal.SIGKILL)

def count_calls(function):
    def call_function(*arguments):
        record_step()
        return function(*arguments)
    return call_function

def count_commits(self, sql, *values):
    if sql == "COMMIT" and self._connection.total_changes:
        record_step()
    return original_query(self, sql, *values)

os.fsync = count_calls(os.fsync)
os.rename = count_calls(os.rename)
Catalogue.query = count_commits
atexit.register(lambda: print("steps", len(steps)))
main()
"""
# The number of evenly spaced steps at which each job is killed. TOPICTIDE_KILLS=1000 tests every step.
KILL_COUNT = int(os.environ.get("TOPICTIDE_KILLS", 3))
PR_CAPBSET_DROP = 24
CAP_DAC_OVERRIDE = 1


@pytest.fixture
def files(write_posts, weekly_posts):
    """Two files of consecutive posts, split in the middle of a week."""
    rows = weekly_posts(*[{"ferry": 40, "rent": 40}] * 2, {"ferry": 40, "match": 40})
    earlier_rows = [(time, text) for time, text in rows if time < "2024-03-13"]
    later_rows = [(time, text) for time, text in rows if time > "2024-03-13"]
    return write_posts(earlier_rows), write_posts(later_rows)


def read_results(study_directory, output_directory):
    with Study(study_directory) as study:
        tables = [
            study.table(name).drop(columns="consolidated", errors="ignore").to_csv()
            for name in ("intake", "topics", "posts", "models")
        ]
        labels = study.table("labels")["label"].dropna().tolist()
    exported_names = sorted(path.name for path in output_directory.parent.glob("*out*/**/*"))
    return tables, labels, exported_names


@pytest.mark.parametrize("job", ["run", "add", "score", "label", "export"])
def test_repeating_a_killed_command_gives_the_uninterrupted_result(job, files, tmp_path, topictide):
    study_directory = tmp_path / "work/study"
    output_directory = tmp_path / "work/out"
    if job != "run":
        with Study(tmp_path / "start/study") as study:
            study.run(files[0], topics=2, no_sentiment=job == "score")
            study.edit().set(1, label="Confirmed")
    command = {
        "run": ("run", files[0], "--study", study_directory, "--topics", 2),
        "add": ("add", study_directory, files[1]),
        "score": ("score", study_directory, "--per-day", 100),
        "label": ("label", study_directory, 2, "Second"),
        "export": ("export", study_directory, output_directory, "--overwrite"),
    }[job]

    def run_until_step(crash_step):
        shutil.rmtree(study_directory.parent, ignore_errors=True)
        if job != "run":
            shutil.copytree(tmp_path / "start", study_directory.parent)
        return subprocess.run(
            [sys.executable, "-c", CRASH_SCRIPT, *map(str, (crash_step, *command))], capture_output=True, text=True
        )

    step_count = int(run_until_step(0).stdout.split()[-1])
    expected = read_results(study_directory, output_directory)
    for step in sorted({1 + (step_count - 1) * (index + 1) // KILL_COUNT for index in range(KILL_COUNT)}):
        assert run_until_step(step).returncode == -9
        if job != "run":
            assert "Confirmed" in topictide("show", study_directory, "labels").out
        assert not output_directory.exists() or read_results(study_directory, output_directory) == expected
        topictide(*command)
        assert read_results(study_directory, output_directory) == expected, step
        assert not list(study_directory.parent.glob(".*"))


@pytest.mark.parametrize("successful_sync_count", [0, 3, 6, 8])
def test_full_disk_raises_topictide_error_and_the_add_can_be_repeated(
    files, new_study, monkeypatch, fitted_tables, successful_sync_count
):
    study = new_study(files[0], topics=2)
    remaining_syncs = iter(range(successful_sync_count))
    study.edit().set(1, label="Confirmed")

    def simulate_full_disk(_):
        if next(remaining_syncs, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(TopictideError, match="No space left on device"):
        patch.setattr(os, "fsync", simulate_full_disk)
        study.add(files[1])
    assert "Confirmed" in study.table("labels")["label"].tolist()
    study.add(files[1])
    assert fitted_tables(study, ids=False) == fitted_tables(new_study(*files, topics=2), ids=False)


def run_python_unprivileged(*arguments, **environment):
    def drop_permission_override():
        # With this capability, root would ignore file permissions.
        ctypes.CDLL(None).prctl(PR_CAPBSET_DROP, CAP_DAC_OVERRIDE)

    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, preexec_fn=drop_permission_override, env=os.environ | environment
    )


def make_read_only(directory):
    subprocess.run(["chmod", "-R", "a-w", directory], check=True)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_read_only_study_is_readable_and_rejects_writes_with_a_one_line_error(tmp_path, version):
    stored_directory = Path(__file__).with_name("studies") / f"format-{version}/synthetic"
    directory = shutil.copytree(stored_directory, tmp_path / "study")
    make_read_only(directory)
    assert (
        "Island ferry" in run_python_unprivileged("-m", "topictide.tui.cli", "show", directory, "consolidated").stdout
    )
    for arguments in (("label", directory, 20, "Other"), ("run", directory, "--seed", 5)):
        result = run_python_unprivileged("-m", "topictide.tui.cli", *arguments)
        assert result.returncode == 1, result.stderr
        assert result.stderr.count("\n") == 1, result.stderr


def test_read_only_installation_caches_kernels_in_the_user_cache(tmp_path):
    package = tmp_path / "site/topictide"
    shutil.copytree(
        Path(topictide.core.__file__).parent, package / "core", ignore=shutil.ignore_patterns("__pycache__", "models")
    )
    (package / "__init__.py").touch()
    make_read_only(package)
    script = (
        "import polars as pl; from topictide.core.runtime import hashing, jit\n"
        "with jit.watch_compilation(print): hashing.hash_strings(pl.Series(['a'])); print(hashing.__file__)"
    )
    runs = [
        run_python_unprivileged("-c", script, PYTHONPATH=str(package.parent), XDG_CACHE_HOME=str(tmp_path / "cache"))
        for _ in range(2)
    ]
    assert [run.stdout.split() for run in runs] == [
        ["True", "False", str(package / "core/runtime/hashing.py")],
        [str(package / "core/runtime/hashing.py")],
    ]


def test_second_job_reports_the_lock_holder_while_reads_and_edits_succeed(study, topictide):
    def access_concurrently(progress):
        if progress.stage == "fitting" and progress.done == 1 and not error_messages:
            error_messages.append(topictide("run", study.folder, "--seed", 9, status=1).err)
            topictide("label", study.folder, 1, "Meanwhile", "--run", 1)

    error_messages = []
    study.run(until="2024-03-20", progress=access_concurrently)
    assert f"in use by process {os.getpid()}" in error_messages[0]
    assert study.view(1).find_topic(1).label == "Meanwhile"
    with lock_study(study.folder):
        assert len(study.table("sentiment")) == 18


def test_modified_or_deleted_input_leaves_the_study_usable(files, new_study, topictide):
    study = new_study(files[0], topics=2)
    shutil.copy(files[1], files[0])
    assert "topictide add" in topictide("run", files[0], "--study", study.folder, status=1).err
    files[0].unlink()
    assert "does not exist" in topictide("run", files[0], "--study", study.folder, status=1).err
    assert study.run(topics=3) == 2


def test_truncated_or_missing_score_file_is_reported(study):
    path = next(study.folder.glob("scores/*"))
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(TopictideError, match=f"{path.name} is missing or damaged"):
        study.table("sentiment")
    path.unlink()
    with pytest.raises(TopictideError, match=f"{path.name} is missing or damaged"):
        study.table("posts")
