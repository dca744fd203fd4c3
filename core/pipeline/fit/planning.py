"""Dividing the selected posts into time slices, and fitting the slices that are not stored yet."""

from collections.abc import Sequence
from dataclasses import replace

from topictide.core.config.run_options import FitOptions, SelectionOptions
from topictide.core.domain.calendar import (
    DayRange,
    convert_day_to_date,
    generate_slices,
    parse_day_range,
    resolve_slice_unit,
)
from topictide.core.domain.records import (
    Run,
    RunOptions,
    Slice,
    create_unfitted_slice,
    fill_slice_gaps,
)
from topictide.core.errors import TopictideError
from topictide.core.pipeline.fit.fitting import RunFitter
from topictide.core.pipeline.fit.measuring import load_run_posts, measure_run
from topictide.core.pipeline.fit.selection import select_posts
from topictide.core.pipeline.fit.topic_ids import inherit_ids
from topictide.core.pipeline.run_manifest import get_package_versions
from topictide.core.pipeline.scan import DayTotal, compute_day_totals
from topictide.core.runtime.progress import ProgressReporter
from topictide.core.storage.catalogue import Catalogue
from topictide.core.storage.corpus import Corpus
from topictide.core.storage.metadata import Metadata
from topictide.core.storage.runs import (
    create_run,
    delete_run,
    find_run,
    has_measurements,
    has_topics,
    read_slices,
    remove_unused_files,
    reopen_run_from_day,
    set_slice_partial,
    update_run,
)


def fit_run(catalogue: Catalogue, run: Run | None, options: RunOptions, reporter: ProgressReporter) -> Run:
    """Bring `run` up to date with the corpus, or fit a new run if it is None. Valid stored slices are reused."""
    corpus = Corpus(catalogue)
    metadata = Metadata(catalogue)
    options = run.options if run else options
    stored_slices = read_slices(catalogue, run.number) if run else []
    selected_mask = select_posts(catalogue, corpus, options.selection, options.fit_options.seed, reporter)
    totals_by_day = compute_day_totals(corpus, selected_mask)
    post_counts_by_day = {day: total.post_count for day, total in totals_by_day.items()}
    fit_options = resolve_slice_unit(post_counts_by_day, options.fit_options)
    planned_slices = _plan_slices(totals_by_day, fit_options)
    days_with_posts = list(metadata.post_counts_by_day)
    corpus_days = DayRange(days_with_posts[0], days_with_posts[-1])
    if not planned_slices:
        raise TopictideError(
            f"No post is left by {' '.join(options.selection.to_arguments())}. The study's posts run from "
            f"{convert_day_to_date(corpus_days.first)} to {convert_day_to_date(corpus_days.last)}. Widen the choice."
        )
    planned_slices = _mark_partial_slices(planned_slices, corpus_days, options.selection)
    with catalogue.transaction():
        run = run or create_run(catalogue, corpus.version, options)
        finished_slices = _reconcile_stored_slices(catalogue, run, stored_slices, planned_slices)
        metadata.save_library_versions(run.number, get_package_versions())
        run = update_run(
            catalogue,
            run,
            corpus_version=corpus.version,
            fit_options=fit_options,
            status="unfinished",
            post_count=sum(time_slice.post_count for time_slice in planned_slices),
            slice_count=len(planned_slices),
            last_used=metadata.allocate_use_number(),
        )
    try:
        reporter.update_progress(run=run.number)
        all_slices = fill_slice_gaps(planned_slices, fit_options)
        RunFitter(catalogue, corpus, selected_mask, run).fit_run(all_slices, finished_slices, reporter)
        _reject_run_without_topics(catalogue, run)
        if run.is_measured and not has_measurements(catalogue, run.number):
            posts = load_run_posts(catalogue, corpus, selected_mask, run, reporter)
            measure_run(catalogue, posts, find_run(catalogue, run.number), reporter)
        inherit_ids(catalogue, run.number, reporter)
        return update_run(catalogue, find_run(catalogue, run.number), status="finished")
    finally:
        remove_unused_files(catalogue)


def _plan_slices(totals_by_day: dict[int, DayTotal], fit_options: FitOptions) -> list[Slice]:
    """Return an unfitted slice for each calendar period that has selected posts."""
    if not totals_by_day:
        return []
    slices = []
    for period in generate_slices(DayRange(min(totals_by_day), max(totals_by_day)), fit_options):
        totals = [totals_by_day[day] for day in range(period.first, period.last + 1) if day in totals_by_day]
        post_count = sum(total.post_count for total in totals)
        if post_count:
            fingerprint = sum(total.fingerprint for total in totals) % 2**64
            slices.append(create_unfitted_slice(period, post_count, f"{fingerprint:016x}"))
    return slices


def _mark_partial_slices(slices: list[Slice], corpus_days: DayRange, selection: SelectionOptions) -> list[Slice]:
    """Set `is_partial` on the slices that extend beyond `corpus_days`, --since or --until."""
    selected_days = parse_day_range(selection.since, selection.until)
    first_day = max(selected_days.first, corpus_days.first)
    last_day = min(selected_days.last, corpus_days.last)
    return [
        replace(time_slice, is_partial=time_slice.day < first_day or time_slice.last_day > last_day)
        for time_slice in slices
    ]


def _reconcile_stored_slices(
    catalogue: Catalogue, run: Run, stored_slices: list[Slice], planned_slices: Sequence[Slice]
) -> list[Slice]:
    """Return the stored slices before the first one whose posts have changed, and delete the rest from the run."""
    for index, stored in enumerate(stored_slices):
        if index == len(planned_slices):
            reopen_run_from_day(catalogue, run.number, stored.day)
            return stored_slices[:index]
        planned = planned_slices[index]
        if (stored.day, stored.last_day, stored.fingerprint) != (planned.day, planned.last_day, planned.fingerprint):
            reopen_run_from_day(catalogue, run.number, min(stored.day, planned.day))
            return stored_slices[:index]
        if stored.is_partial != planned.is_partial:
            set_slice_partial(catalogue, run.number, stored.day, is_partial=planned.is_partial)
    if len(planned_slices) > len(stored_slices) and has_measurements(catalogue, run.number):
        reopen_run_from_day(catalogue, run.number, planned_slices[len(stored_slices)].day)
    return stored_slices


def _reject_run_without_topics(catalogue: Catalogue, run: Run) -> None:
    """Delete `run` and raise `TopictideError` if none of its slices has a topic."""
    if not has_topics(catalogue, run.number):
        delete_run(catalogue, run.number)
        raise TopictideError(
            f"There are no topics to find: none of the {run.post_count:,} posts shares a word with another, once stop "
            "words, numbers and links are left out. If the text is in another column, name it with --text-column "
            "and a new folder with --study."
        )
