"""Fitting 25 topics from scratch, beside scikit-learn and gensim, on the same shuffled float32 tf-idf matrices.

topictide's and scikit-learn's times include every post's weights. gensim's are for its dictionary alone.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from gensim.models.nmf import Nmf
from scipy.sparse import csr_matrix
from sklearn.decomposition import NMF, MiniBatchNMF
from sklearn.exceptions import ConvergenceWarning

from benchmarks.command import parse_case_arguments, print_table
from benchmarks.corpora import WEEK, load_congress_posts
from benchmarks.judging import DictionaryQuality, evaluate_dictionary
from benchmarks.splicing import generate_spliced_posts
from topictide.core.config.run_options import FitOptions
from topictide.core.pipeline.load.segment_writing import POSTS_PER_SEGMENT
from topictide.core.runtime.hashing import hash_strings
from topictide.core.runtime.ragged import RaggedArray
from topictide.core.runtime.threads import use_threads
from topictide.core.text.tokens import tokenise_texts
from topictide.core.topics.nmf.kernels import CsrMatrix, Matrix, compute_gram_matrix, pad_factor
from topictide.core.topics.nmf.solver import factorise_matrix, infer_weights
from topictide.core.topics.training_sample import Lexicon, PostBatch, build_training_sample, compute_sample_limit

DEFAULTS = FitOptions()


class FitProblem(NamedTuple):
    """One tf-idf matrix, in topictide's format and in SciPy's for the peers."""

    rows: CsrMatrix
    matrix: csr_matrix


class FitResult(NamedTuple):
    seconds: float
    quality: DictionaryQuality


def build_problem(texts: pl.Series) -> FitProblem:
    """Build the matrix of all posts in topictide's shuffled order, so that its training sample is the first rows."""
    tokens = tokenise_texts(texts)
    chunks = [[PostBatch(hash_strings(texts), RaggedArray(tokens.offsets, tokens.token_ids))]]
    unsampled_options = FitOptions(batch_size=1_000_000, plain=True)
    training = build_training_sample(chunks, len(texts), Lexicon(tokens.words), unsampled_options, day=0)
    rows = training.posts
    matrix = csr_matrix(
        (rows.values, rows.columns, rows.offsets), (rows.row_count, len(training.vocabulary)), copy=True
    )
    matrix.sort_indices()
    return FitProblem(rows, matrix)


def fit_topictide(problem: FitProblem, seed: int) -> Matrix:
    rows = problem.rows
    rng = np.random.default_rng(seed)
    sample = rows.slice_rows(0, compute_sample_limit(DEFAULTS, rows.row_count))
    vocabulary_size = problem.matrix.shape[1]
    dictionary = factorise_matrix(
        sample, vocabulary_size, DEFAULTS.topics, batch_size=DEFAULTS.batch_size, rng=rng
    ).dictionary
    factor = pad_factor(dictionary)
    gram = compute_gram_matrix(factor, dictionary.shape[1])
    for start in range(0, rows.row_count, POSTS_PER_SEGMENT):
        infer_weights(rows.slice_rows(start, start + POSTS_PER_SEGMENT), factor, gram)
    return dictionary


def fit_scikit_learn(estimator_class: type[NMF | MiniBatchNMF], problem: FitProblem) -> Matrix:
    model = estimator_class(DEFAULTS.topics, random_state=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit_transform(problem.matrix)
    return model.components_.T


def fit_gensim(problem: FitProblem) -> Matrix:
    names = {word: str(word) for word in range(problem.matrix.shape[1])}
    return Nmf(problem.matrix.T, DEFAULTS.topics, names, random_state=0).get_topics().T


PEERS: dict[str, Callable[[FitProblem], Matrix]] = {
    "scikit-learn NMF": partial(fit_scikit_learn, NMF),
    "scikit-learn MiniBatchNMF": partial(fit_scikit_learn, MiniBatchNMF),
    "gensim Nmf": fit_gensim,
}
CASES: dict[str, Callable[[], list[pl.DataFrame]]] = {
    "weeks": lambda: load_congress_posts().with_columns(WEEK).partition_by("week"),
    "million": lambda: [pl.concat(generate_spliced_posts(load_congress_posts(), 1_000_000))],
}


def measure_fit(fit: Callable[[FitProblem], Matrix], problems: list[FitProblem]) -> FitResult:
    """Return the total time and the mean quality over `problems`."""
    start_time = time.perf_counter()
    dictionaries = [fit(problem) for problem in problems]
    seconds = time.perf_counter() - start_time
    qualities = [
        evaluate_dictionary(problem.rows, dictionary)
        for problem, dictionary in zip(problems, dictionaries, strict=True)
    ]
    return FitResult(seconds, DictionaryQuality(*np.mean(qualities, axis=0)))


def _measure_libraries(problems: list[FitProblem], seed_count: int, with_peers: bool) -> Iterator[dict[str, str]]:
    # The peers keep all of BLAS's threads. topictide's first fit loads the kernels, and is not timed.
    with use_threads(None):
        fit_topictide(problems[0], seed_count)
        topictide_results = [measure_fit(partial(fit_topictide, seed=seed), problems) for seed in range(seed_count)]
    mean_quality = DictionaryQuality(*np.mean([result.quality for result in topictide_results], axis=0))
    mean_result = FitResult(float(np.mean([result.seconds for result in topictide_results])), mean_quality)
    for seed, result in enumerate(topictide_results):
        yield _format_row(f"topictide, seed {seed}", result)
    yield _format_row("topictide, mean", mean_result)
    if with_peers:
        for name, fit in PEERS.items():
            yield _format_row(name, measure_fit(fit, problems), mean_result)


def _format_row(name: str, result: FitResult, baseline: FitResult | None = None) -> dict[str, str]:
    return {
        "fit": name,
        "seconds": f"{result.seconds:.2f}",
        "explained": f"{result.quality.explained:.4f}",
        "NPMI": f"{result.quality.npmi:.3f}",
        "diversity": f"{result.quality.diversity:.2f}",
        "topictide is faster by": f"{result.seconds / baseline.seconds:.1f}x" if baseline else "",
        "and explains": f"{baseline.quality.explained / result.quality.explained:.1%}" if baseline else "",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5, help="how many of topictide's seeds to show")
    parser.add_argument("--no-peers", action="store_true")
    arguments = parse_case_arguments(parser, CASES)
    for case in arguments.cases:
        problems = [build_problem(posts["text"]) for posts in CASES[case]()]
        post_count, vocabulary_size = np.mean([problem.matrix.shape for problem in problems], axis=0)
        print(f"{case}: {len(problems)} × {post_count:,.0f} posts × {vocabulary_size:,.0f} words\n")
        print_table(_measure_libraries(problems, arguments.seeds, not arguments.no_peers))


if __name__ == "__main__":
    main()
