"""Refits a run with other seeds to find which of its topics are reproduced. The refitted models are not stored."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from topictide.core.config.run_options import FitOptions
from topictide.core.domain.calendar import TopicKey
from topictide.core.domain.records import Run, Slice, fill_slice_gaps
from topictide.core.evolution.chains import get_top_tokens
from topictide.core.evolution.matching import match_chains
from topictide.core.evolution.scores import compute_evolution_scores
from topictide.core.pipeline.fit.measuring import load_run_posts
from topictide.core.pipeline.fit.progress_tracker import FitProgressTracker
from topictide.core.pipeline.fit.selection import select_posts
from topictide.core.pipeline.fit.slice_models import SliceModelFitter
from topictide.core.pipeline.fit.subject_fitting import SEED_WORD_COUNT, RunPosts, fit_run_subjects
from topictide.core.runtime.progress import ProgressReporter
from topictide.core.runtime.ragged import Int32Array
from topictide.core.storage.assignments import read_assignments
from topictide.core.storage.catalogue import Catalogue
from topictide.core.storage.corpus import Corpus
from topictide.core.storage.diagnostics import save_refit
from topictide.core.topics.description import compute_top_words
from topictide.core.topics.methods.base import create_topic_method

COMPARED_WORD_COUNT = 30
# The Jaccard index of two word lists of equal length that share half of their words.
MIN_MATCH_SCORE = 1 / 3


def refit_with_other_seeds(
    catalogue: Catalogue, run: Run, refit_numbers: list[int], reporter: ProgressReporter
) -> None:
    """Run each refit with the run's seed plus its number, and store its result in one transaction."""
    corpus = Corpus(catalogue)
    options = run.fit_options
    selection_mask = select_posts(catalogue, corpus, run.selection, options.seed, reporter)
    posts = load_run_posts(catalogue, corpus, selection_mask, run, reporter)
    calendar = fill_slice_gaps(posts.slices, options)
    non_empty_indices = [index for index, slice_ in enumerate(calendar) if slice_.post_count]
    tracker = FitProgressTracker(reporter, [*posts.slices] * len(refit_numbers), 0, options.batch_size)
    reporter.update_progress(stage="refitting")
    for refit_number in refit_numbers:
        refit_options = replace(options, seed=(options.seed + refit_number) % 2**32)
        model_fitter = SliceModelFitter(corpus, selection_mask, create_topic_method(refit_options), calendar, tracker)
        topic_tokens = []
        for refitted in model_fitter.fit_slices(non_empty_indices):
            top_words = compute_top_words(refitted.model.dictionary, None, COMPARED_WORD_COUNT)
            topic_tokens.append([refitted.vocabulary.tokens[words] for words, _ in top_words])
            tracker.finish_slice()
        if run.is_measured:
            is_reproduced = _match_subjects(catalogue, posts, topic_tokens, refit_options, reporter)
        else:
            is_reproduced = _match_slice_topics(posts.slices, topic_tokens)
        save_refit(catalogue, run.number, refit_number, is_reproduced)


def _match_slice_topics(slices: Sequence[Slice], topic_tokens: list[list[Int32Array]]) -> dict[TopicKey, bool]:
    """Return, for each stored topic, whether some refitted topic of its slice shares half of its top words."""
    is_reproduced: dict[TopicKey, bool] = {}
    for slice_, refitted_tokens in zip(slices, topic_tokens, strict=True):
        scores = compute_evolution_scores(get_top_tokens(slice_.topics, COMPARED_WORD_COUNT), refitted_tokens)
        has_match = scores.max(axis=1, initial=0) >= MIN_MATCH_SCORE - 1e-9
        is_reproduced |= zip((topic.key for topic in slice_.topics), has_match.tolist(), strict=True)
    return is_reproduced


def _match_subjects(
    catalogue: Catalogue,
    posts: RunPosts,
    topic_tokens: list[list[Int32Array]],
    options: FitOptions,
    reporter: ProgressReporter,
) -> dict[TopicKey, bool]:
    """Return, for each measured topic, whether some refitted subject has mostly the same posts as its subject."""
    seed_tokens = ([tokens[:SEED_WORD_COUNT] for tokens in topics] for topics in topic_tokens)
    subjects, post_numbers = fit_run_subjects(posts, seed_tokens, options, reporter.update_progress)
    stored_numbers = np.empty(len(post_numbers), np.intp)
    for slice_ in posts.slices:
        for assignments in read_assignments(catalogue, slice_):
            _, sample_rows, rows = np.intersect1d(post_numbers, assignments["post"], True, return_indices=True)
            stored_numbers[sample_rows] = assignments["member"][rows]
    # Index 0 stands for the unassigned posts on both sides.
    matches = match_chains(stored_numbers + 1, subjects.sample_subjects + 1, lambda *_: 1.0)
    reproduced_numbers = {match.old_index - 1 for match in matches if match.is_certain and match.new_index}
    return {topic.key: topic.number in reproduced_numbers for slice_ in posts.slices for topic in slice_.member_topics}
