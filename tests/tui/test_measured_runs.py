"""The screens of a run whose consolidated topics are measured subjects."""

from dataclasses import replace

import numpy as np
import pytest

from topictide.core.analysis import run_view
from topictide.core.analysis.consolidated_topic import ConsolidatedTopic, RunContext
from topictide.core.analysis.topic_lineage import trace_lineage
from topictide.core.analysis.topic_listing import TOPIC_SORT_KEYS, compute_word_drift, rank_split_candidates
from topictide.core.domain.records import FIRST_MEASURED_NUMBER, Topic
from topictide.core.labels.replay import TopicGroup
from topictide.tui.widgets.topics import CONSOLIDATION_MESSAGE


@pytest.fixture
def patch_slices(monkeypatch):
    """Applies a function to every slice that a `RunView` reads."""

    def apply_patch(transform_slice):
        read_slices = run_view.read_slices
        monkeypatch.setattr(
            run_view, "read_slices", lambda *arguments: [*map(transform_slice, read_slices(*arguments))]
        )

    return apply_patch


def share_one_owner(time_slice):
    """Give the slice topics with even numbers the slice's largest subject as their owner, and the others none."""
    measurement = time_slice.measurement
    owner_number = max(measurement.topics, key=lambda topic: topic.post_count).number
    owner_numbers = {topic.number: owner_number for topic in time_slice.topics if topic.number % 2 == 0}
    return replace(time_slice, measurement=replace(measurement, owner_numbers=owner_numbers))


def get_weekly_topics(driver):
    return sorted(driver.app.workspace.selected_slice.topics, key=lambda topic: -topic.share)


def build_subject(view, post_counts, words):
    """Return a consolidated topic with one post count and one string of words for each of the first slices."""
    members = []
    for time_slice, post_count, slice_words in zip(view.slices, post_counts, words, strict=False):
        weights = np.ones(len(slice_words.split()), np.float32).tobytes()
        share = post_count / 1000
        members.append(
            Topic(time_slice.day, FIRST_MEASURED_NUMBER, share, post_count, None, None, slice_words, b"", weights)
        )
    context = RunContext(view.run, dict.fromkeys(view.slice_by_day, 25), 0)
    return ConsolidatedTopic(TopicGroup(members, [1]), view.attributes, context)


async def test_weekly_cursor_visits_topics_with_a_shared_owner_or_none(study, open_app, patch_slices):
    patch_slices(share_one_owner)
    async with open_app(study) as driver:
        await driver.press_keys("3", "home")
        view = driver.app.workspace.view
        for topic in get_weekly_topics(driver):
            owner = view.get_owner(topic)
            assert f"{topic.share:.1%}" in driver.cursor_row
            assert " ".join(topic.get_top_words(2)) in driver.cursor_row
            assert (f"#{owner.id} " if owner else "no topic") in driver.cursor_row
            await driver.press_keys("down")
        row = driver.cursor_row
        await driver.press_keys("4", "2", "3")
        assert driver.cursor_row == row


async def test_weekly_labels_the_owner_and_rejects_a_topic_without_one(study, open_app, patch_slices):
    patch_slices(share_one_owner)
    async with open_app(study) as driver:
        await driver.press_keys("3")
        owners = [driver.app.workspace.view.get_owner(topic) for topic in get_weekly_topics(driver)]
        owner = next(filter(None, owners))
        await driver.press_keys("home", *["down"] * owners.index(owner), "l")
        await driver.submit_text("Owner")
        assert study.view().find_topic(owner.id).label == "Owner"
        await driver.press_keys("home", *["down"] * owners.index(None), "l")
        assert "no consolidated topic" in driver.error_messages[0]
        await driver.press_keys("enter")
        await driver.wait_until(f" {get_weekly_topics(driver)[owners.index(None)].post_count} post")


async def test_unconsolidated_run_is_browsable(study, open_app, patch_slices, monkeypatch):
    patch_slices(lambda time_slice: replace(time_slice, measurement=None))
    find_run = run_view.find_run
    monkeypatch.setattr(run_view, "find_run", lambda *arguments: replace(find_run(*arguments), status="unfinished"))
    monkeypatch.setattr(run_view, "has_measurements", lambda *arguments: False)
    monkeypatch.setattr(run_view, "read_anchors", lambda *arguments: {})
    async with open_app(study, size=(80, 24)) as driver:
        for key in "2543":
            await driver.press_keys(key)
            assert CONSOLIDATION_MESSAGE in driver.screen_text
        await driver.press_keys("right", "home", "down", "down")
        assert f"{get_weekly_topics(driver)[2].share:.1%}" in driver.cursor_row
        await driver.wait_until("Typical posts")
        await driver.press_keys("l")
        assert driver.error_messages == [CONSOLIDATION_MESSAGE]
        await driver.press_keys("enter")
        await driver.wait_until("not consolidated yet")
        await driver.press_keys("4", "right", "down", "n", "right_square_bracket", "v", "enter")
        await driver.wait_until("not consolidated yet")
        await driver.press_keys("3", "slash", "a", "enter")
        assert CONSOLIDATION_MESSAGE in driver.screen_text


async def test_threshold_changes_links_and_not_consolidated_topics(study, open_app):
    before = study.view()
    async with open_app(study) as driver:
        await driver.press_keys("4")
        assert f"{len(before.chains.links):,} in the run" in driver.screen_text
        await driver.press_keys(*["plus"] * 10)
        await driver.wait_until(lambda: driver.app.workspace.view.run.link_options.threshold == 0.4)
        after = study.view()
        await driver.wait_until(f"{len(after.chains.links):,} in the run")
        assert "consolidated" not in driver.screen_text.splitlines()[2]
    assert len(after.chains.links) < len(before.chains.links)
    assert [topic.topics for topic in after.consolidated] == [topic.topics for topic in before.consolidated]


async def test_lineage_shows_each_slice_and_toggles_slice_topics(study, open_app):
    async with open_app(study, size=(120, 40)) as driver:
        await driver.press_keys("5", "home", "v", "home")
        topic = driver.app.workspace.selected_topic
        member = topic.topics[0]
        assert f"{member.share:.1%}" in driver.cursor_row
        assert f" {member.post_count}  {member.get_top_words(1)[0]}" in driver.cursor_row
        assert driver.app.screen.get_row_count() > len(topic.topics)
        await driver.press_keys("s")
        assert driver.app.screen.get_row_count() == len(topic.topics)
        await driver.press_keys("enter")
        await driver.wait_until(f" {member.post_count} post")


def test_lineage_has_every_member_slice_topic_and_link(study, patch_slices):
    patch_slices(share_one_owner)
    view = run_view.RunView(study.catalogue)
    for owner in view.consolidated:
        entries = list(trace_lineage(view, owner))
        slice_topics = set(view.get_slice_topics(owner))
        assert {entry.topic for entry in entries if not entry.relation} == {*owner.topics, *slice_topics}
        link_count = sum(link.source in slice_topics or link.target in slice_topics for link in view.chains.links)
        assert sum(len(entry.internal_links) + bool(entry.relation) for entry in entries) == link_count


async def test_warnings_and_posts_with_no_topic_are_shown(new_study, write_posts, weekly_posts, open_app):
    rows = [("2024-03-03T00:00:00", "zzyzx"), *weekly_posts(*[{"ferry": 40, "rent": 40}] * 2)]
    study = new_study(write_posts(rows), topics=2)
    async with open_app(study) as driver:
        for key in "25":
            await driver.press_keys(key)
            assert "The run has only 161 posts" in driver.screen_text
            row = next(line for line in driver.screen_text.splitlines() if "no topic" in line)
            assert row.endswith(f" {study.view().unassigned_share:.1%}")
        await driver.press_keys("3", "slash", *"zzyzx", "enter", "enter")
        await driver.wait_until("□ no topic")


def test_drift_and_split_candidates_ignore_sparse_slices(study):
    view = study.view()
    days = list(view.slice_by_day)
    words = ["noise one", *["ferry pier"] * 3, *["ferry strike"] * 3, "noise two"]
    topic = build_subject(view, [1, *[50] * 6, 1], words)
    assert compute_word_drift(view, topic) == (days[1], days[6], ["pier"], ["strike"])
    candidates = rank_split_candidates(view, topic, days[2])
    assert candidates[0] == (days[4], pytest.approx(1 / 3))
    assert {candidate.day for candidate in candidates} == set(days[2:7])
    assert compute_word_drift(view, build_subject(view, [1, 50, 1], words)) is None


def test_start_and_length_sort_by_active_slices(study):
    view = study.view()
    event = build_subject(view, [1, 1, 1, 500, 1, 1], ["event"] * 6)
    lasting = build_subject(view, [1, 40, 40, 40], ["lasting"] * 4)
    for sort_name in ("start", "length"):
        assert sorted([event, lasting], key=TOPIC_SORT_KEYS[sort_name]) == [lasting, event]
