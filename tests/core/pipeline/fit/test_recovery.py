from datetime import timedelta

import pytest

from topictide.core import Study
from topictide.sample_data import get_sample_path, read_planted_topics

PLANTED_TOPICS = {topic.name: topic for topic in read_planted_topics()}


@pytest.fixture(scope="module", params=["rolling", "sliding"])
def tables(request, tmp_path_factory):
    study = Study(tmp_path_factory.mktemp("recovery"))
    study.run(get_sample_path(), method=request.param)
    yield {name: study.table(name) for name in ("topics", "links")} | {"method": request.param}
    study.close()


def filter_by_words(topics, words, min_shared_count=2):
    """Return the topics that have at least `min_shared_count` of `words` among their ten top words."""
    top_words = [set(text.replace("#", "").split()[:10]) for text in topics["words"]]
    return topics[[len(top_ten & set(words)) >= min_shared_count for top_ten in top_words]]


def filter_by_lifetime(topics, planted):
    days = topics["slice"].dt.date
    return topics[(days > planted.first_date - timedelta(7)) & (days <= planted.last_date)]


def test_planted_topics_are_recovered_within_their_lifetimes(tables):
    missing = [
        planted
        for planted in PLANTED_TOPICS.values()
        if filter_by_words(filter_by_lifetime(tables["topics"], planted), planted.words).empty
    ]
    assert not missing


def test_lasting_topics_keep_one_id_throughout(tables):
    lasting = [planted for planted in PLANTED_TOPICS.values() if (planted.last_date - planted.first_date).days > 115]
    week_counts = [
        filter_by_words(tables["topics"], planted.words).groupby("consolidated")["slice"].nunique().max()
        for planted in lasting
    ]
    # Every topic slot has a planted topic, so an event can displace one for a week.
    min_fraction = {"rolling": 1, "sliding": 0.6}[tables["method"]]
    assert lasting
    assert sum(count >= 16 for count in week_counts) >= min_fraction * len(lasting)


@pytest.mark.parametrize(("relation", "kind"), [("splits_from", "splits"), ("merges_into", "merges")])
def test_the_planted_split_and_merge_get_links_of_their_kind(tables, relation, kind):
    branches = [planted for planted in PLANTED_TOPICS.values() if getattr(planted, relation)]
    words = {word for branch in branches for word in branch.words}
    topics = filter_by_words(tables["topics"], words)
    links = tables["links"].merge(topics, left_on=["slice", "target"], right_on=["slice", "topic"])
    combined = PLANTED_TOPICS[getattr(branches[0], relation)]
    expected_date = combined.last_date + timedelta(1) if kind == "splits" else combined.first_date
    assert any(0 <= (day.date() - expected_date).days <= 7 for day in links[links["kind"] == kind]["slice"])


def test_shares_of_every_slice_sum_to_one(tables):
    assert tables["topics"].groupby("slice")["share"].sum().tolist() == pytest.approx([1] * 17)


def test_the_methods_differ_in_continuity_and_agree_on_subjects_in_the_covid_window(shared_data, new_study):
    window = {"since": "2020-03-01", "until": "2020-06-27"}
    study = new_study(shared_data / "corpora/congress_2019_2020.parquet", **window)
    study.run(method="sliding", **window)
    rolling, sliding = study.table("quality").itertuples()
    assert rolling.significant <= 60
    assert rolling.duration >= 4
    assert rolling.evolution_score > sliding.evolution_score + 0.1
    assert sliding.consolidated == pytest.approx(rolling.consolidated, rel=0.1)
    continuing = study.table("links", run=1, where="kind=continues")
    assert (continuing["source"] == continuing["target"]).mean() > 0.9
    for run in (1, 2):
        topics = study.table("topics", run=run)
        month = topics["slice"].dt.month
        assert len(filter_by_words(topics[month == 4], ["small", "businesses", "business", "loans", "paycheck"], 3))
        assert len(filter_by_words(topics[month == 6], ["police", "reform", "brutality", "policing"]))
        assert filter_by_words(topics, ["amp", "https", "http", "rt", "ve", "ll"], 1).empty
