"""Tests that need real processes: detaching, signals, pipes and imports."""

import os
import signal
import subprocess
import sys
import time

import pytest

from topictide.sample_data import get_sample_path

COMMAND = [sys.executable, "-m", "topictide.tui.cli"]


def run_cli(*arguments):
    result = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, encoding="utf-8", timeout=300)
    assert result.returncode == 0, result.stderr
    return result.stdout + result.stderr


def wait_until(study, condition):
    for _ in range(30_000):
        progress = study.status()
        if condition(progress):
            return progress
        assert progress.state == "running", progress
        time.sleep(0.01)
    pytest.fail(f"The job stayed at {progress}")


def make_stored_slices_condition(slice_count):
    """The last slice that a job counts as fitted may not be committed yet, so wait for one more."""
    return lambda progress: progress.stage == "fitting" and progress.done > slice_count


@pytest.mark.skipif(sys.platform == "win32", reason="Needs SIGKILL")
def test_detached_job_resumes_to_the_same_tables_after_cancel_and_kill(new_study, fitted_tables):
    study = new_study()
    run_arguments = ("run", get_sample_path(), "--study", study.folder, "--slice", "day", "--until", "2024-05-31")
    assert "Running in the background" in run_cli(*run_arguments, "--detach")
    wait_until(study, make_stored_slices_condition(1))
    assert study.cancel(wait=60)
    assert "The last job: cancelled" in run_cli("status", study.folder)

    stored_count = len(study.table("slices"))
    run_cli(*run_arguments, "--detach")
    progress = wait_until(study, make_stored_slices_condition(stored_count + 1))
    os.kill(int(progress.process.split()[0]), signal.SIGKILL)
    wait_until(study, lambda progress: progress.state == "interrupted")
    assert "No job is running" in run_cli("cancel", study.folder)
    assert stored_count < len(study.table("slices")) < 90

    assert "Run 1 · Rolling-ONMF · 25 topics · 90 days" in run_cli(*run_arguments)
    assert fitted_tables(study) == fitted_tables(new_study(get_sample_path(), slice="day", until="2024-05-31"))
    assert len(list(study.folder.glob("runs/*"))) == 3 * 90


def test_add_label_and_delete_succeed_as_subprocesses(study, write_posts):
    assert "18 weeks" in run_cli("add", study.folder, write_posts([("2024-07-01", "ferry pier")]))
    assert "label     渡轮" in run_cli("label", study.folder, 1, "渡轮")
    assert "Deleted run 1" in run_cli("delete", study.folder, "--run", 1, "--force")


def test_a_summary_prints_in_an_ascii_locale(study, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert "Run 1 ? Rolling-ONMF" in run_cli("run", study.folder)


def test_show_exits_silently_on_a_closed_pipe(sample_study):
    command = [*COMMAND, "show", sample_study, "posts", "--format", "csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"id,time,text,")
        process.stdout.close()
        assert process.stderr.read() == b""


def test_a_run_with_cached_kernels_imports_no_slow_library(new_study, tmp_path, monkeypatch):
    new_study(get_sample_path())
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    output = run_cli("run", get_sample_path(), "--study", tmp_path / "second")
    imported = {line.split("|")[-1].strip() for line in output.splitlines() if line.startswith("import time")}
    assert "numba" in imported
    assert not imported & {"scipy.linalg", "pandas", "sklearn", "textual"}


def test_help_does_not_import_the_table_registry(monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    assert "topictide.core.tables" not in run_cli("--help")


def test_the_weekly_screen_opens_without_polars_or_numba():
    code = "import sys, topictide.tui.screens.weekly; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", code], capture_output=True, encoding="utf-8", check=True).stdout
    assert "topictide.core.text.han" in imported.split()
    assert not {"numba", "polars"} & set(imported.split())


@pytest.mark.skipif(sys.platform == "win32", reason="Needs a pseudo-terminal")
@pytest.mark.parametrize(
    ("command", "event", "expected_state"),
    [
        ("run", "hangup", "finished"),
        ("add", "hangup", "finished"),
        ("score", "hangup", "finished"),
        ("run", "ctrl-c", "cancelled"),
    ],
)
def test_a_job_survives_a_hangup_and_stops_on_ctrl_c(new_study, write_posts, command, event, expected_state):
    study = new_study(get_sample_path(), no_sentiment=True)
    previous_job = study.status().job
    arguments = {
        "run": ("--slice", "day", "--until", "2024-04-15", "--no-sentiment"),
        "add": (write_posts([("2024-03-04", "ferry pier")]),),
        "score": (),
    }[command]
    controller, terminal = os.openpty()

    def attach_terminal():
        os.login_tty(terminal)
        # A test run in the background inherits an ignored SIGINT.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    process = subprocess.Popen([*COMMAND, command, study.folder, *arguments], preexec_fn=attach_terminal)
    os.close(terminal)
    while study.status().job == previous_job and process.poll() is None:
        time.sleep(0.002)
    if event == "hangup":
        os.close(controller)
    else:
        os.write(controller, b"\x03")
    process.wait(300)
    assert study.status().state == expected_state
    if event != "hangup":
        os.close(controller)


def test_job_finishes_after_its_stderr_pipe_closes(study):
    """Without a terminal, a dropped connection closes the pipes and sends no signal."""
    command = [*COMMAND, "run", study.folder, "--seed", "1"]
    environment = os.environ | {"FORCE_COLOR": "1"}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, env=environment) as process:
        process.stderr.close()
    assert study.table("runs")["status"].tolist() == ["finished", "finished"]
