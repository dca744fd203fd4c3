"""What a run records about its own fit: the sweep of --topics auto, and the refits of --stability."""

from collections.abc import Iterable
from typing import NamedTuple

from topictide.core.domain.calendar import TopicKey
from topictide.core.storage.catalogue import Catalogue


class SweepTrial(NamedTuple):
    """One number of topics that was tried for the slice that starts on `day`."""

    day: int
    topic_count: int
    npmi: float
    stability: float
    perplexity: float | None
    sound_count: int


def save_sweep_trials(catalogue: Catalogue, run_number: int, trials: Iterable[SweepTrial]) -> None:
    catalogue.insert(
        "sweeps (run, day, topics, npmi, stability, perplexity, sound)", ((run_number, *trial) for trial in trials)
    )


def read_sweep_trials(catalogue: Catalogue, run_number: int) -> list[SweepTrial]:
    rows = catalogue.query(
        "SELECT day, topics, npmi, stability, perplexity, sound FROM sweeps WHERE run = ? ORDER BY day, topics",
        run_number,
    )
    return [SweepTrial(*row) for row in rows]


def save_refit(catalogue: Catalogue, run_number: int, refit_number: int, is_reproduced: dict[TopicKey, bool]) -> None:
    """`is_reproduced` says for every topic of the run whether the refit found it again."""
    rows = ((run_number, day, topic, refit_number, value) for (day, topic), value in is_reproduced.items())
    with catalogue.transaction():
        catalogue.insert("refits (run, day, topic, refit, came_back)", rows)


def read_refits(catalogue: Catalogue, run_number: int) -> dict[int, set[TopicKey]]:
    """Return the reproduced topics by refit number, for the refits that cover all of the run's current topics."""
    # The refits of a measured run are about its measured topics.
    topic_count = catalogue.value("SELECT count(*) FROM measured_topics WHERE run = ?", run_number)
    topic_count = topic_count or catalogue.value("SELECT count(*) FROM topics WHERE run = ?", run_number)
    complete_refits = catalogue.query(
        "SELECT refit FROM refits WHERE run = ? GROUP BY refit HAVING count(*) = ?", run_number, topic_count
    )
    select_reproduced = "SELECT day, topic FROM refits WHERE run = ? AND refit = ? AND came_back"
    return {refit: set(catalogue.query(select_reproduced, run_number, refit)) for (refit,) in complete_refits}
