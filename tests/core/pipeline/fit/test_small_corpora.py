import pytest

from topictide.core import TopictideError

FULL_WEEK = {"ferry": 58, "rent": 54, "match": 46, "garden": 42}
SPARSE_WEEKS = {"none": {}, "one-subject": {"ferry": 3}, "mixed": {"ferry": 1, "rent": 1, "match": 1}}

pytestmark = pytest.mark.parametrize("method", ["rolling", "sliding"])


def index_by_subject(table, subjects):
    subject_by_word = {word: name for name, words in subjects.items() for word in words.split()}
    return table.assign(subject=[subject_by_word[words.split()[0]] for words in table["words"]]).set_index("subject")


@pytest.mark.parametrize("sparse_week", SPARSE_WEEKS.values(), ids=SPARSE_WEEKS)
def test_lasting_topics_continue_across_a_sparse_week(
    weekly_posts, write_posts, new_study, subjects, method, sparse_week
):
    study = new_study(
        write_posts(weekly_posts(FULL_WEEK, FULL_WEEK, sparse_week, FULL_WEEK, FULL_WEEK)), topics=4, method=method
    )
    assert study.table("slices")["posts"].tolist() == [200, 200, sum(sparse_week.values()), 200, 200]
    assert sum(len(chain) >= 4 for chain in study.view().chains.members) == 4
    topics = index_by_subject(study.table("consolidated"), subjects)
    assert sorted(topics.index) == sorted(FULL_WEEK)
    for name, topic in topics.iterrows():
        assert topic["slices"] == 4 + (name in sparse_week)
        assert topic["posts"] == 4 * FULL_WEEK[name] + sparse_week.get(name, 0)
        assert topic["share"] == pytest.approx(topic["posts"] / (800 + sum(sparse_week.values())))
        assert topic["significant"]


@pytest.mark.parametrize("sparse_week", SPARSE_WEEKS.values(), ids=SPARSE_WEEKS)
@pytest.mark.usefixtures("robust_plain_tuning")
def test_chains_of_a_plain_run_continue_across_a_sparse_week(
    weekly_posts, write_posts, new_study, subjects, method, sparse_week
):
    path = write_posts(weekly_posts(FULL_WEEK, FULL_WEEK, sparse_week, FULL_WEEK, FULL_WEEK))
    topics = index_by_subject(new_study(path, topics=4, method=method, plain=True).table("consolidated"), subjects)
    assert sorted(topics[topics["slices"] >= 4].index) == sorted(FULL_WEEK)
    # The sparse week has one topic, so it changes at most one mean share.
    unaffected_topics = topics[topics["slices"] == 4]
    assert len(unaffected_topics) >= 3
    for name, topic in unaffected_topics.iterrows():
        assert topic["share"] == pytest.approx(FULL_WEEK[name] / 200, abs=0.01)
        assert topic["significant"] == (name in ("ferry", "rent"))


def test_subjects_of_unequal_size_each_get_a_topic(weekly_posts, write_posts, new_study, subjects, method):
    week = {"ferry": 80, "rent": 60, "match": 40, "garden": 20}
    study = new_study(write_posts(weekly_posts(week, week)), topics=4, method=method)
    assert sorted(index_by_subject(study.table("topics"), subjects).index) == sorted([*week] * 2)


def test_a_week_of_stop_words_is_unassigned_and_skipped_by_links(weekly_posts, write_posts, new_study, method):
    stop_word_posts = [("2024-03-12T10:00:00", f"and the {number}") for number in range(200)]
    study = new_study(write_posts(weekly_posts(FULL_WEEK, {}, FULL_WEEK) + stop_word_posts), topics=4, method=method)
    assert study.table("slices")["unassigned"].tolist() == [0, 200, 0]
    assert study.table("posts")["topic"].isna().sum() == 200
    assert study.table("links")["kind"].tolist() == ["returns"] * 4


def test_a_corpus_of_only_stop_words_fails_without_storing_a_run(write_posts, new_study, method):
    study = new_study()
    with pytest.raises(TopictideError, match="no topics to find"):
        study.run(write_posts([("2024-03-12", f"and the {number}") for number in range(30)]), method=method)
    assert study.table("runs").empty
    assert not list(study.folder.glob("runs/*"))


def test_topic_count_is_limited_by_the_vocabulary_size(write_posts, new_study, method):
    rows = [("2024-03-12", f"{('ferry', 'rent', 'garden')[number % 3]} {number}") for number in range(300)]
    topics = new_study(write_posts(rows), topics=50, method=method).table("topics")
    assert sorted(words.split()[0] for words in topics["words"]) == ["ferry", "garden", "rent"]
    assert topics["share"].tolist() == pytest.approx([1 / 3] * 3, abs=1e-3)


@pytest.mark.parametrize(
    ("copy_count", "keep_duplicates", "expected_post_count"), [(1, False, 1), (200, False, 1), (200, True, 200)]
)
def test_a_single_distinct_text_gives_one_topic(
    write_posts, new_study, method, copy_count, keep_duplicates, expected_post_count
):
    path = write_posts([("2024-03-12", "ferry pier island")] * copy_count)
    (topic,) = new_study(path, keep_duplicates=keep_duplicates, method=method).table("consolidated").itertuples()
    assert sorted(topic.words.split()) == ["ferry", "island", "pier"]
    assert topic.share == 1
    assert topic.posts == expected_post_count
