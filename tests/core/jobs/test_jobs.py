import json
import os
import time

import pytest

from topictide.core import Study, TopictideError
from topictide.core.errors import JobCancelledError
from topictide.core.jobs import runner
from topictide.core.jobs.detached import start_job


def test_running_job_blocks_other_jobs_but_not_reads_or_edits(study):
    second_client = Study(study.folder)
    observed_states = []

    def access_concurrently(progress):
        if progress.stage == "fitting" and not observed_states:
            observed_states.append(second_client.status().state)
            for job in (
                second_client.run,
                lambda: second_client.delete(1),
                lambda: start_job(second_client.build_request([], {})),
            ):
                with pytest.raises(TopictideError, match=r"in use by process .* topictide cancel"):
                    job()
            second_client.edit(1).set(1, label="Meanwhile")

    assert study.run(until="2024-03-09", progress=access_concurrently) == 2
    assert observed_states == ["running"]
    assert second_client.status().state == "finished"
    assert study.view(1).find_topic(1).label == "Meanwhile"
    second_client.close()


def test_cancellation_stops_only_the_current_job(study):
    def cancel_during_fit(progress):
        if progress.stage == "fitting" and progress.state == "running":
            study.cancel(wait=0)
            time.sleep(0.02)

    with pytest.raises(JobCancelledError):
        study.run(seed=1, progress=cancel_during_fit)
    assert study.status().state == "cancelled"
    assert not study.cancel()
    assert study.run(until="2024-03-09") == 3


def test_crashed_job_does_not_hold_the_lock(study):
    (study.folder / "job.json").write_text(json.dumps({"job": "gone", "state": "running"}))
    (study.folder / "job.lock").write_text("")
    assert study.status().state == "interrupted"
    assert study.run() == 1
    assert study.status().state == "finished"


def test_remote_job_is_running_until_its_heartbeat_times_out(study):
    state_path = study.folder / "job.json"
    state_path.write_text(json.dumps({"job": "remote", "state": "running", "process": "12 on other-node"}))
    assert study.status().state == "running"
    for job in (study.run, lambda: study.delete(1)):
        with pytest.raises(TopictideError, match="in use by process 12 on other-node"):
            job()
    assert study.cancel(wait=0)
    assert (study.folder / "job.cancel").read_text() == "remote"
    expired_time = time.time() - 3600
    os.utime(state_path, (expired_time, expired_time))
    assert study.status().state == "interrupted"
    assert study.run() == 1


def test_heartbeat_is_written_without_progress_updates(study, monkeypatch):
    monkeypatch.setattr(runner, "HEARTBEAT_INTERVAL_SECONDS", 0)
    state_path = study.folder / "job.json"
    heartbeat_times = []

    def wait_for_heartbeats(progress):
        deadline = time.monotonic() + 60
        while progress.run and len(set(heartbeat_times)) < 3 and time.monotonic() < deadline:
            heartbeat_times.append(state_path.stat().st_mtime_ns)
            time.sleep(0.01)

    study.run(progress=wait_for_heartbeats)
    assert len(set(heartbeat_times)) == 3


def test_missing_file_of_an_old_run_does_not_block_a_new_run(study):
    topic = study.view().largest_topics[0]
    study.edit().set(topic.id, label="Kept")
    next(study.folder.glob("runs/*.posts.npy")).unlink()
    assert study.run(seed=1) == 2
    assert study.view().find_topic(topic.id).label == "Kept"
