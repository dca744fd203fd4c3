import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from topictide.core.config.run_options import LinkOptions
from topictide.core.domain.records import Slice, Topic
from topictide.core.evolution.chains import TopicChains
from topictide.core.evolution.links import find_linked_pairs
from topictide.core.evolution.matching import match_chains
from topictide.core.evolution.scores import compute_diversity, compute_evolution_scores
from topictide.core.evolution.volumes import is_significant

property_settings = settings(max_examples=60, derandomize=True, deadline=None, database=None)
score_matrices = arrays(
    float, st.tuples(st.integers(0, 5), st.integers(0, 5)), elements=st.integers(0, 10).map(lambda tenths: tenths / 10)
)


def make_word_ids(first, count=30):
    return np.arange(first, first + count, dtype=np.int32)


def build_chains(*slices, **link_options):
    """Each slice is a list of topics, and threshold topic the first of its 30 consecutive word ids."""
    time_slices = []
    for day, first_word_ids in enumerate(slices):
        topics = [
            Topic(day, number, 0, 0, None, None, "", make_word_ids(first).tobytes(), b"")
            for number, first in enumerate(first_word_ids)
        ]
        time_slices.append(Slice(day, day, 1, 0, False, "", str(day), topics))
    return TopicChains(LinkOptions(**link_options), time_slices)


def get_member_keys(chains):
    return [[topic.key for topic in chain] for chain in chains.members]


def get_link_kinds(chains):
    return {(link.source.key, link.target.key): link.kind for link in chains.links}


def test_scores_are_jaccard_indices():
    scores = compute_evolution_scores(
        [make_word_ids(0), make_word_ids(0, 0)],
        [make_word_ids(0)[::-1], make_word_ids(15), make_word_ids(30), make_word_ids(0, 10)],
    )
    assert scores.tolist() == [[1, 15 / 45, 0, 10 / 30], [0, 0, 0, 0]]


def test_diversity_is_one_minus_the_mean_score():
    assert compute_diversity([make_word_ids(0), make_word_ids(15), make_word_ids(100)]) == pytest.approx(
        1 - (1 / 3) / 3
    )
    assert compute_diversity([make_word_ids(0)]) is None


def test_ten_shared_words_of_thirty_do_not_link_and_eleven_do():
    assert get_link_kinds(build_chains([0], [20])) == {}
    assert get_link_kinds(build_chains([0], [19])) == {((0, 0), (1, 0)): "continues"}


def test_the_weaker_successor_splits_off():
    chains = build_chains([100], [85, 105])
    assert get_link_kinds(chains) == {((0, 0), (1, 1)): "continues", ((0, 0), (1, 0)): "splits"}
    assert get_member_keys(chains) == [[(0, 0), (1, 1)], [(1, 0)]]


def test_the_weaker_predecessor_merges_in():
    chains = build_chains([85, 105], [100])
    assert get_link_kinds(chains) == {((0, 1), (1, 0)): "continues", ((0, 0), (1, 0)): "merges"}
    assert get_member_keys(chains) == [[(0, 0)], [(0, 1), (1, 0)]]


def test_best_match_keeps_both_successors_in_one_chain():
    (chain,) = get_member_keys(build_chains([100], [85, 105], link="best-match"))
    assert sorted(chain) == [(0, 0), (1, 0), (1, 1)]


def test_topics_return_after_undersized_and_empty_slices():
    chains = build_chains([0, 100, 200], [900], [], [200, 100, 0])
    assert get_link_kinds(chains) == {((0, number), (3, 2 - number)): "returns" for number in range(3)}


def test_a_topic_returns_after_a_pause_of_eight_slices_and_no_longer():
    for pause, chain_count in ((8, 3), (9, 4)):
        assert len(build_chains([0, 100], *[[100, 200]] * pause, [0, 100]).members) == chain_count


def test_chain_persists_across_a_dissimilar_topic_in_an_undersized_slice():
    chains = build_chains([100, 200, 300], [85], [110, 200, 300])
    assert get_member_keys(chains)[0] == [(0, 0), (1, 0), (2, 0)]
    assert get_link_kinds(chains)[(0, 0), (2, 0)] == "returns"


def test_weak_match_in_an_undersized_slice_does_not_break_a_chain():
    assert get_member_keys(build_chains([100, 200, 300], [122], [105, 200, 300]))[0] == [(0, 0), (2, 0)]


def test_chain_continues_from_a_similar_topic_in_an_undersized_slice():
    link_kinds = get_link_kinds(build_chains([100, 200, 300], [105], [100, 200, 300]))
    assert link_kinds[(1, 0), (2, 0)] == "continues"
    assert ((0, 0), (2, 0)) not in link_kinds


@property_settings
@given(score_matrices, st.floats(0, 1), st.sampled_from(["one-to-one", "best-match"]))
def test_every_pair_above_the_threshold_is_linked_and_each_target_joins_once(scores, threshold, rule):
    pairs = find_linked_pairs(scores, threshold, rule)
    assert sorted([pair.source, pair.target] for pair in pairs) == np.argwhere(scores > threshold).tolist()
    joined = [pair for pair in pairs if pair.is_joined]
    assert len({pair.target for pair in joined}) == len(joined)
    if rule == "one-to-one":
        assert len({pair.source for pair in joined}) == len(joined)
        assert joined == [pair for pair in pairs if pair.kind == "continues"]
    else:
        assert {pair.target: pair.score for pair in joined} == {
            pair.target: scores[:, pair.target].max() for pair in pairs
        }


@property_settings
@given(score_matrices, st.floats(0, 0.5), st.floats(0.5, 1))
def test_higher_threshold_only_removes_links(scores, low, high):
    low_threshold_pairs, high_threshold_pairs = (
        {pair for pair in find_linked_pairs(scores, threshold, "one-to-one") if pair.is_joined}
        for threshold in (low, high)
    )
    assert high_threshold_pairs == {pair for pair in low_threshold_pairs if pair.score > high}


@property_settings
@given(st.lists(st.lists(st.integers(0, 80), max_size=6), max_size=6))
def test_chains_partition_the_topics_with_at_most_one_per_slice(slices):
    chains = get_member_keys(build_chains(*slices))
    topic_keys = [(day, number) for day, topics in enumerate(slices) for number in range(len(topics))]
    assert sorted(key for chain in chains for key in chain) == topic_keys
    assert all([day for day, _ in chain] == sorted({day for day, _ in chain}) for chain in chains)


def test_significance_starts_at_one_in_k():
    assert is_significant(1 / 49, 49)
    assert not is_significant(0.0399, 25)


@pytest.mark.parametrize(("overlap", "expected"), [(1, [True, False, False]), (0.2, [False] * 3), (0, [])])
def test_certain_match_requires_both_post_and_word_overlap(overlap, expected):
    # The first chain is intact, and the second is divided in half.
    old_indices = np.repeat([0, 1], 4)
    new_indices = np.repeat([0, 1, 2], [4, 2, 2])
    assert [match.is_certain for match in match_chains(old_indices, new_indices, lambda *_: overlap)] == expected
