import pytest


@pytest.fixture(params=[False, True], ids=["measured", "plain"])
def plain(request):
    """The --plain option of every run of a test."""
    return request.param


@pytest.fixture
def small_study(weekly_posts, write_posts, new_study, plain, robust_plain_tuning):
    """Four weeks of two topics: ferry in all four, rent in the first two and match in the last two."""
    early = {"ferry": 60, "rent": 40}
    late = {"ferry": 60, "match": 40}
    return new_study(write_posts(weekly_posts(early, early, late, late)), topics=2, plain=plain)


@pytest.fixture
def topic_ids(small_study):
    """The consolidated ids of the ferry, rent and match topics."""
    topics = small_study.view().consolidated
    return [
        next(topic.id for topic in topics if word in topic.format_words(8).split())
        for word in ("ferry", "rent", "match")
    ]
