"""Tests of sentence vectors, which need the `bert` extra and a real model from the hub."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import polars as pl
import pytest

from topictide.core import TopictideError
from topictide.core.embeddings.sentence_encoder_spec import resolve_sentence_encoder
from topictide.core.errors import JobCancelledError
from topictide.core.pipeline.fit.post_vectors import encode_posts
from topictide.core.runtime.progress import ProgressReporter
from topictide.core.runtime.threads import use_threads
from topictide.core.storage.catalogue import Catalogue
from topictide.core.storage.corpus import Corpus, PostMask
from topictide.core.storage.texts import fetch_posts
from topictide.tui.formatting import build_progress_bars

pytestmark = pytest.mark.usefixtures("extra", "onnx_cache_directory")

SMALL_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
POST_COUNT = 120
ALL_POSTS = np.arange(POST_COUNT)
TINY_HIDDEN_SIZE = 32


@pytest.fixture(scope="module")
def tiny_model_template(tmp_path_factory):
    """A tiny encoder with random weights and no sentence-transformers configuration."""
    import transformers

    directory = tmp_path_factory.mktemp("tiny")
    transformers.set_seed(0)
    config = transformers.BertConfig(
        hidden_size=TINY_HIDDEN_SIZE, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32
    )
    transformers.BertModel(config).save_pretrained(directory)
    transformers.AutoTokenizer.from_pretrained(SMALL_ENCODER).save_pretrained(directory)
    return directory


@pytest.fixture
def tiny_model_directory(tiny_model_template, tmp_path):
    return shutil.copytree(tiny_model_template, tmp_path / "tiny")


@pytest.fixture
def small_study(new_study, write_posts, weekly_posts):
    """A study of `POST_COUNT` posts of different lengths, some of them above the token limit."""
    rows = weekly_posts({"ferry": POST_COUNT // 2, "rent": POST_COUNT // 2})
    repeat_counts = [1, 1, 2, 3, 5, 30] * (POST_COUNT // 6)
    posts = [(time, f"{text}. " * count) for (time, text), count in zip(rows, repeat_counts, strict=True)]
    return new_study(write_posts(posts), topics=2)


def encode_study(study, encoder_name=SMALL_ENCODER, post_numbers=None, reporter=None, threads=None):
    """Encode `post_numbers`, which default to all non-duplicate posts."""
    with closing(Catalogue(study.folder)) as catalogue, use_threads(threads):
        corpus = Corpus(catalogue)
        mask = corpus.kept_mask
        if post_numbers is not None:
            mask = PostMask(np.zeros_like(mask.bits))
            mask.set_bits(post_numbers)
        return encode_posts(catalogue, corpus, mask, str(encoder_name), reporter or ProgressReporter())


def list_done_counts(study, **options):
    """Encode the study, and return the progress's `done` before the first batch and after each batch."""
    updates = []
    encode_study(study, reporter=ProgressReporter(updates.append), **options)
    return [progress.done for progress in updates if progress.total][1:]


def compute_reference_embeddings(study, model_name):
    """Return each post's full-precision token embeddings, as a list of (tokens, hidden size) arrays."""
    import transformers

    with closing(Catalogue(study.folder)) as catalogue:
        texts = fetch_posts(Corpus(catalogue), ALL_POSTS, ["text"]).to_series().to_list()
    tokenizer = transformers.AutoTokenizer.from_pretrained(model_name)
    model = transformers.AutoModel.from_pretrained(model_name).requires_grad_(False)
    inputs = (tokenizer(text, truncation=True, max_length=128, return_tensors="pt") for text in texts)
    return [model(**batch).last_hidden_state[0].numpy() for batch in inputs]


def compute_cosines(unit_vectors, expected_vectors):
    return np.vecdot(unit_vectors, expected_vectors) / np.linalg.norm(expected_vectors, axis=1)


def write_modules(model_directory, **config_by_type):
    """Write a sentence-transformers configuration with these modules after the transformer."""
    modules = [{"path": "", "type": "sentence_transformers.models.Transformer"}]
    for index, (module_type, config) in enumerate(config_by_type.items(), 1):
        module_directory = model_directory / f"{index}_{module_type}"
        module_directory.mkdir(exist_ok=True)
        (module_directory / "config.json").write_text(json.dumps(config))
        modules.append({"path": module_directory.name, "type": f"sentence_transformers.models.{module_type}"})
    (model_directory / "modules.json").write_text(json.dumps(modules))


def test_vectors_match_mean_pooling_at_full_precision(small_study):
    post_vectors = encode_study(small_study)
    vectors = post_vectors.read_vectors(ALL_POSTS)
    assert (post_vectors.dimension, vectors.shape, vectors.dtype) == (384, (POST_COUNT, 384), np.float32)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-6)
    expected = [tokens.mean(axis=0) for tokens in compute_reference_embeddings(small_study, SMALL_ENCODER)]
    assert compute_cosines(vectors, expected).min() > 0.98
    assert sum(path.stat().st_size for path in (small_study.folder / "vectors").iterdir()) == POST_COUNT * 385


@pytest.mark.parametrize(
    ("config", "pool_tokens"),
    [
        (None, lambda tokens: tokens.mean(axis=0)),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda tokens: tokens[0]),
        ({"pooling_mode": "weightedmean"}, lambda tokens: np.arange(1, len(tokens) + 1) @ tokens),
        (
            {"pooling_mode": ["lasttoken", "max", "mean_sqrt_len_tokens"]},
            lambda tokens: np.hstack([tokens[-1], tokens.max(axis=0), tokens.sum(axis=0) / np.sqrt(len(tokens))]),
        ),
    ],
)
def test_pooling_configuration_is_applied(small_study, tiny_model_directory, config, pool_tokens):
    # The vectors of the default pooling are cached first, and must not be reused for another configuration.
    encode_study(small_study, tiny_model_directory)
    if config:
        write_modules(tiny_model_directory, Pooling=config, Normalize={})
    vectors = encode_study(small_study, tiny_model_directory).read_vectors(ALL_POSTS)
    expected = list(map(pool_tokens, compute_reference_embeddings(small_study, tiny_model_directory)))
    assert compute_cosines(vectors, expected).min() > 0.999


def test_dense_module_is_applied(small_study, tiny_model_directory):
    from safetensors.numpy import save_file

    write_modules(tiny_model_directory, Pooling={}, Dense={"activation_function": "torch.nn.modules.activation.Tanh"})
    random = np.random.default_rng(0)
    weights = random.normal(0, 0.3, (16, TINY_HIDDEN_SIZE))
    bias = random.normal(size=16)
    save_file({"linear.weight": weights, "linear.bias": bias}, tiny_model_directory / "2_Dense/model.safetensors")
    vectors = encode_study(small_study, tiny_model_directory).read_vectors(ALL_POSTS)
    pooled = np.array(
        [tokens.mean(axis=0) for tokens in compute_reference_embeddings(small_study, tiny_model_directory)]
    )
    assert compute_cosines(vectors, np.tanh(pooled @ weights.T + bias)).min() > 0.999


def test_vector_is_independent_of_batch_and_thread_count(small_study):
    expected = encode_study(small_study).read_vectors(ALL_POSTS)
    shutil.rmtree(small_study.folder / "vectors")
    for post_numbers in (np.array([7]), ALL_POSTS[::5], ALL_POSTS):
        post_vectors = encode_study(small_study, post_numbers=post_numbers, threads=1)
    np.testing.assert_array_equal(post_vectors.read_vectors(ALL_POSTS), expected)


def test_links_are_removed_and_mentions_are_masked():
    from topictide.core.embeddings.onnx_encoder import open_sentence_encoder

    encoder = open_sentence_encoder(resolve_sentence_encoder(SMALL_ENCODER), lambda: None)
    vectors = encoder.compute_vectors(pl.Series(["@ann late ferry https://example.org/a", "@bob late ferry", ""]))
    np.testing.assert_array_equal(vectors[0], vectors[1])
    assert np.linalg.norm(vectors[2]) > 0


def test_cancelled_encoding_resumes_and_reports_progress(small_study):
    def cancel_after_first_batch(progress):
        if progress.done:
            reporter.cancel_event.set()

    reporter = ProgressReporter(cancel_after_first_batch)
    with pytest.raises(JobCancelledError):
        encode_study(small_study, reporter=reporter)
    (bar,) = build_progress_bars(reporter.progress)
    assert (bar.title, bar.total) == ("Encoding", POST_COUNT)
    assert bar.details.startswith(f"{bar.done}/{POST_COUNT}") and "posts/s" in bar.details and "left" in bar.details
    done_counts = list_done_counts(small_study)
    assert 0 < bar.done < done_counts[0] < done_counts[-1] == POST_COUNT
    assert list_done_counts(small_study, encoder_name="all-MiniLM-L6-v2") == [POST_COUNT]


def test_only_added_posts_are_encoded_and_reads_span_segments(small_study, write_posts, weekly_posts):
    original_vectors = encode_study(small_study).read_vectors(ALL_POSTS)
    small_study.add(write_posts(weekly_posts({}, {"garden": 10})))
    assert list_done_counts(small_study) == [POST_COUNT, POST_COUNT + 10]
    post_vectors = encode_study(small_study)
    vectors = post_vectors.read_vectors(np.arange(POST_COUNT + 10))
    np.testing.assert_array_equal(vectors[:POST_COUNT], original_vectors)
    requests = np.random.default_rng(0).integers(len(vectors), size=(16, 50))
    with ThreadPoolExecutor(4) as executor:
        np.testing.assert_array_equal(list(executor.map(post_vectors.read_vectors, requests)), vectors[requests])
    assert post_vectors.read_vectors(np.empty(0, int)).shape == (0, 384)


def test_unselected_posts_have_no_vector_and_a_truncated_file_is_rebuilt(small_study):
    post_vectors = encode_study(small_study, post_numbers=ALL_POSTS[:10])
    expected = post_vectors.read_vectors(ALL_POSTS[:10])
    with pytest.raises(TopictideError, match="lacks the vectors"):
        post_vectors.read_vectors(ALL_POSTS[:11])
    (path,) = (small_study.folder / "vectors").iterdir()
    path.write_bytes(path.read_bytes()[:1000])
    assert list_done_counts(small_study, post_numbers=ALL_POSTS[:10]) == [0, 10]
    np.testing.assert_array_equal(post_vectors.read_vectors(ALL_POSTS[:10]), expected)


def test_invalid_names_are_rejected(tmp_path):
    for name, message in {
        "": "A path is empty",
        "./missing": "There is no directory ./missing",
        str(tmp_path): "has no config.json",
        "not a name": "could not be fetched",
    }.items():
        with pytest.raises(TopictideError, match=message):
            resolve_sentence_encoder(name)


@pytest.mark.parametrize(
    ("pattern", "message"), [("model.safetensors", "pickle"), ("tokenizer*", "tokenizer"), ("1_*/*", "not be loaded")]
)
def test_model_with_missing_files_is_rejected(small_study, tiny_model_directory, pattern, message):
    write_modules(tiny_model_directory, Pooling={})
    for path in tiny_model_directory.glob(pattern):
        path.unlink()
    with pytest.raises(TopictideError, match=message):
        encode_study(small_study, tiny_model_directory)


def test_unsupported_modules_and_missing_weights_are_rejected(small_study, tiny_model_directory):
    write_modules(tiny_model_directory, Pooling={"pooling_mode": "median"})
    with pytest.raises(TopictideError, match="pooling mode median"):
        encode_study(small_study, tiny_model_directory)
    write_modules(tiny_model_directory, LSTM={}, Pooling={})
    with pytest.raises(TopictideError, match="modules Transformer, LSTM, Pooling"):
        encode_study(small_study, tiny_model_directory)
    write_modules(tiny_model_directory, Pooling={})
    config_path = tiny_model_directory / "config.json"
    config_path.write_text(json.dumps(json.loads(config_path.read_text()) | {"num_hidden_layers": 2}))
    with pytest.raises(TopictideError, match=r"no weights for encoder\.layer\.1"):
        encode_study(small_study, tiny_model_directory)
