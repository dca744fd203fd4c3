"""The catalogue's schema, as one SQL script for each format version.

To change the format, append a script to `_MIGRATIONS`, and run tests/studies/make.py.
"""

_FORMAT_1 = """
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE inputs (input INTEGER PRIMARY KEY, path, checksum, bytes, modified, layout, counts);
CREATE TABLE dropped (reason, input, line, detail);
CREATE TABLE segments (first_post INTEGER PRIMARY KEY, name, posts, days);
CREATE TABLE runs (
    run INTEGER PRIMARY KEY AUTOINCREMENT, corpus, selection, fitting, linking, status, posts, slices, seconds, used
);
CREATE TABLE slices (run, day, last_day, posts, unassigned, partial, fingerprint, name, PRIMARY KEY (run, day));
CREATE TABLE topics (
    run, day, topic, share, posts, npmi, umass, words, tokens, weights, PRIMARY KEY (run, day, topic)
);
CREATE TABLE anchors (run, consolidated, day, topic, PRIMARY KEY (run, consolidated));
CREATE TABLE candidates (run, day, topic, consolidated, score, PRIMARY KEY (run, day, topic, consolidated));
CREATE TABLE edits (edit INTEGER PRIMARY KEY AUTOINCREMENT, step, kind, consolidated, value, covers, words, state);
"""
_FORMAT_2 = """
CREATE TABLE scorers (
    scorer INTEGER PRIMARY KEY AUTOINCREMENT, key, name, classes, files, corpus, reach, scored, unscored, used
);
CREATE TABLE checks (scheme, post, class, PRIMARY KEY (scheme, post));
CREATE TABLE sweeps (run, day, topics, npmi, stability, perplexity, sound, PRIMARY KEY (run, day, topics));
CREATE TABLE refits (run, day, topic, refit, came_back, PRIMARY KEY (run, refit, day, topic));
UPDATE runs SET linking = json_set(linking, '$.pause', 0);
"""
# Format 2 kept a run's snapshot in the run's own tables, under the negative of its number.
_FORMAT_3 = """
ALTER TABLE runs ADD COLUMN algorithm DEFAULT 1;
ALTER TABLE runs ADD COLUMN automatic_slice DEFAULT 0;
CREATE TABLE measurements (run, day, name, owners, PRIMARY KEY (run, day));
CREATE TABLE measured_topics (
    run, day, topic, share, posts, npmi, umass, words, tokens, weights, PRIMARY KEY (run, day, topic)
);
CREATE TABLE snapshot_measurements AS SELECT * FROM measurements;
CREATE TABLE snapshot_measured_topics AS SELECT * FROM measured_topics;
CREATE TABLE snapshot_runs AS SELECT * FROM runs WHERE run < 0;
CREATE TABLE snapshot_slices AS SELECT * FROM slices WHERE run < 0;
CREATE TABLE snapshot_topics AS SELECT * FROM topics WHERE run < 0;
CREATE TABLE snapshot_anchors AS SELECT * FROM anchors WHERE run < 0;
UPDATE snapshot_runs SET run = -run;
UPDATE snapshot_slices SET run = -run;
UPDATE snapshot_topics SET run = -run;
UPDATE snapshot_anchors SET run = -run;
DELETE FROM runs WHERE run < 0;
DELETE FROM slices WHERE run < 0;
DELETE FROM topics WHERE run < 0;
DELETE FROM anchors WHERE run < 0;
DELETE FROM candidates WHERE run < 0;
DELETE FROM sweeps WHERE run < 0;
DELETE FROM refits WHERE run < 0;
"""
# The script at index i migrates a catalogue from format i to format i + 1.
_MIGRATIONS = (_FORMAT_1, _FORMAT_2, _FORMAT_3)
FORMAT_VERSION = len(_MIGRATIONS)


def list_migration_statements(stored_version: int) -> list[str]:
    """Return the SQL statements that migrate from `stored_version`, 0 for an empty catalogue, to `FORMAT_VERSION`."""
    return "".join(_MIGRATIONS[stored_version:]).split(";")
