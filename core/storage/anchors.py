"""Ids of consolidated topics. An id is anchored to one topic of a run, and belongs to whatever is linked to that."""

from collections.abc import Iterable, Sequence

from topictide.core.domain.calendar import TopicKey
from topictide.core.storage.catalogue import Catalogue, get_table_name
from topictide.core.storage.metadata import Metadata


def read_anchors(catalogue: Catalogue, run_number: int, *, snapshot: bool = False) -> dict[int, TopicKey]:
    """Return the anchor topic of each consolidated id, in order of id."""
    table = get_table_name("anchors", snapshot=snapshot)
    rows = catalogue.query(
        f"SELECT consolidated, day, topic FROM {table} WHERE run = ? ORDER BY consolidated", run_number
    )
    return {consolidated_id: (day, topic) for consolidated_id, day, topic in rows}


def count_anchors(catalogue: Catalogue, run_number: int) -> int:
    """Return the number of anchors, which only increases while no slice of the run is deleted."""
    return int(catalogue.value("SELECT count(*) FROM anchors WHERE run = ?", run_number))


def save_anchors(catalogue: Catalogue, run_number: int, anchors: Iterable[tuple[int, TopicKey]]) -> None:
    catalogue.insert(
        "anchors (run, consolidated, day, topic)",
        ((run_number, consolidated_id, *topic_key) for consolidated_id, topic_key in anchors),
    )


def allocate_topic_ids(catalogue: Catalogue, run_number: int, topic_keys: Sequence[TopicKey]) -> range:
    """Anchor a previously unused id to each of `topic_keys`, and return the ids."""
    ids = Metadata(catalogue).allocate_consolidated_ids(len(topic_keys)) if topic_keys else range(0)
    save_anchors(catalogue, run_number, zip(ids, topic_keys, strict=True))
    return ids


def find_exclusive_ids(catalogue: Catalogue, run_number: int) -> set[int]:
    """Return the ids that this run, or its snapshot, holds and no other run does."""
    rows = catalogue.query(
        "SELECT consolidated FROM"
        " (SELECT run, consolidated FROM anchors UNION SELECT run, consolidated FROM snapshot_anchors)"
        " GROUP BY consolidated HAVING min(run) = ?1 AND max(run) = ?1",
        run_number,
    )
    return {consolidated_id for (consolidated_id,) in rows}


def has_edited_id_missing_from(catalogue: Catalogue, source_run_number: int, target_run_number: int) -> bool:
    """Whether the source run holds an id that the user has edited and the target run lacks."""
    return bool(
        catalogue.value(
            "SELECT 1 FROM anchors JOIN edits USING (consolidated)"
            " WHERE run = ? AND consolidated NOT IN (SELECT consolidated FROM anchors WHERE run = ?)",
            source_run_number,
            target_run_number,
        )
    )


def read_candidates(catalogue: Catalogue, run_number: int) -> list[tuple[TopicKey, int]]:
    """Return (topic, id) pairs in which the id's label may apply to the topic, highest score first.

    Only ids that the user has edited are included, since the others have no label to suggest.
    """
    rows = catalogue.query(
        "SELECT day, topic, consolidated FROM candidates"
        " WHERE run = ? AND consolidated IN (SELECT consolidated FROM edits) ORDER BY score DESC",
        run_number,
    )
    return [((day, topic), consolidated_id) for day, topic, consolidated_id in rows]


def add_candidates(catalogue: Catalogue, run_number: int, candidates: Iterable[tuple[TopicKey, int, float]]) -> None:
    """Store (topic, id, score) triples for `read_candidates`."""
    catalogue.insert(
        "candidates (run, day, topic, consolidated, score)",
        ((run_number, *topic_key, consolidated_id, score) for topic_key, consolidated_id, score in candidates),
    )
