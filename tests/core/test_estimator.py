import numpy as np
import pytest
from scipy.optimize import nnls
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize
from sklearn.utils.estimator_checks import check_estimator

from topictide.core import OnlineNMF


def generate_mixtures(topics, row_count, seed):
    return np.random.default_rng(seed).dirichlet([0.3] * len(topics), row_count) @ topics


@pytest.fixture
def topics():
    return np.random.default_rng(0).dirichlet([0.1] * 40, 4)


def compute_relative_error(model, X):
    return np.linalg.norm(X - model.inverse_transform(model.transform(X))) / np.linalg.norm(X)


@pytest.mark.parametrize("options", [{}, {"n_components": 2}])
def test_estimator_passes_the_scikit_learn_checks(options):
    results = check_estimator(OnlineNMF(**options), on_skip=None)
    assert {result["status"] for result in results} <= {"passed", "skipped"}


def test_estimator_recovers_the_subjects_in_a_pipeline(weekly_posts, subjects):
    texts = [text for _, text in weekly_posts(dict.fromkeys(subjects, 50))]
    pipeline = make_pipeline(TfidfVectorizer(token_pattern="[a-z]+"), OnlineNMF(4, random_state=0))
    main_topics = pipeline.fit_transform(texts).argmax(axis=1).reshape(4, 50)
    assert (main_topics == main_topics[:, :1]).all()
    assert len(set(main_topics[:, 0])) == 4
    assert len(pipeline.get_feature_names_out()) == 4


def test_weights_are_the_non_negative_least_squares_solution(topics):
    X = generate_mixtures(topics, 300, 1)
    model = OnlineNMF(3, random_state=0).fit(X)
    np.testing.assert_allclose(
        model.transform(X[:20]), [nnls(model.components_.T, row)[0] for row in X[:20]], atol=1e-4
    )


def test_partial_fit_improves_on_a_small_first_batch(topics):
    model = OnlineNMF(4, random_state=0).partial_fit(generate_mixtures(topics, 5, 0))
    held_out = generate_mixtures(topics, 200, 99)
    initial_error = compute_relative_error(model, held_out)
    for seed in range(1, 40):
        model.partial_fit(generate_mixtures(topics, 50, seed))
    assert compute_relative_error(model, held_out) < min(0.05, initial_error / 2)


def test_a_warm_start_keeps_the_index_of_each_component(topics):
    model = OnlineNMF(4, warm_start=True, random_state=0).fit(generate_mixtures(topics, 300, 1))
    previous_components = model.components_.copy()
    assert (model.fit(generate_mixtures(topics, 300, 2)).components_ @ previous_components.T).diagonal().min() > 0.95


class PlantedStream:
    """Ten overlapping topics of 60 words. A post has 8 words of one topic, and 4 background words."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.topics = np.zeros((10, 2000))
        for topic in self.topics:
            topic[self.rng.choice(1000, 60, replace=False)] = 1 / np.arange(2, 62) ** 0.8
        self.topics = normalize(self.topics, "l1")

    def generate_posts(self, topic_indices, row_count):
        counts = self.rng.multinomial(8, self.topics[self.rng.choice(topic_indices, row_count)])
        np.add.at(counts, (np.arange(row_count)[:, None], self.rng.integers(1000, 2000, (row_count, 4))), 1)
        return normalize(csr_array(counts, dtype=float))

    def generate_exact_rows(self, topic_indices, row_count):
        return self.topics[self.rng.choice(topic_indices, row_count)] * self.rng.uniform(0.5, 2, (row_count, 1))

    def compute_cosines(self, model):
        return normalize(self.topics) @ normalize(model.components_).T


@pytest.mark.parametrize(("row_count", "seed"), [(300, 0), (300, 1), (50, 2)])
@pytest.mark.parametrize("later_topics", [range(10), range(3, 10)], ids=["continuing", "paused"])
@pytest.mark.parametrize("has_noise", [False, True], ids=["unused_components", "split_components"])
def test_partial_fit_finds_later_topics_and_keeps_earlier_indices(has_noise, later_topics, row_count, seed):
    stream = PlantedStream(seed)
    generate_rows = stream.generate_posts if has_noise else stream.generate_exact_rows
    model = OnlineNMF(10, forgetting=0.9 ** (row_count / 300), random_state=seed)
    model.partial_fit(generate_rows(range(3), 300))
    assert model.components_.any(axis=1).sum() == (10 if has_noise else 3)
    initial_cosines = stream.compute_cosines(model)[:3]
    for _ in range(1500 // row_count):
        model.partial_fit(generate_rows(later_topics, row_count))
    cosines = stream.compute_cosines(model)
    assert cosines.max(axis=1).min() > 0.8
    # Each earlier topic ends in one of the components that it was split between.
    assert (initial_cosines.argmax(axis=0)[cosines[:3].argmax(axis=1)] == range(3)).all()


@pytest.mark.parametrize("seed", range(2))
def test_partial_fit_keeps_each_index_while_topics_arrive_one_at_a_time(seed):
    stream = PlantedStream(seed)
    model = OnlineNMF(10, random_state=seed).partial_fit(stream.generate_posts(range(3), 300))
    for topic_count in range(4, 11):
        for _ in range(4):
            model.partial_fit(stream.generate_posts(range(topic_count), 300))
        assert stream.compute_cosines(model)[topic_count - 1].max() > 0.7
    indices = stream.compute_cosines(model).argmax(axis=1)
    for _ in range(10):
        cosines = stream.compute_cosines(model.partial_fit(stream.generate_posts(range(10), 300)))
        assert (cosines.argmax(axis=1) == indices).all()
    assert cosines.max(axis=1).min() > 0.95


def test_partial_fit_replaces_components_fitted_to_noise():
    stream = PlantedStream(0)
    model = OnlineNMF(10, random_state=0).partial_fit(normalize(stream.rng.poisson(0.006, (300, 2000))))
    assert model.components_.any(axis=1).all()
    for _ in range(6):
        model.partial_fit(stream.generate_posts(range(10), 300))
    assert stream.compute_cosines(model).max(axis=1).min() > 0.9


@pytest.mark.parametrize("scale", [1e-4, 1, 1e4])
def test_partial_fit_recovers_from_a_first_batch_of_zeros(scale):
    stream = PlantedStream(0)
    model = OnlineNMF(10, random_state=0).partial_fit(np.zeros((200, 2000))).partial_fit(np.zeros((200, 2000)))
    for _ in range(5):
        model.partial_fit(scale * stream.generate_exact_rows(range(4), 200))
    assert stream.compute_cosines(model)[:4].max(axis=1).min() > 0.99
    assert not model.components_.any(axis=1).all()


def test_partial_fit_is_reproducible():
    stream = PlantedStream(0)
    batches = [stream.generate_posts(range(topic_count), 200) for topic_count in (3, 6, 10)]
    models = [OnlineNMF(10, random_state=0) for _ in range(2)]
    for batch in batches:
        for model in models:
            model.partial_fit(batch)
    np.testing.assert_array_equal(models[0].components_, models[1].components_)
