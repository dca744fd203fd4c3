from random import Random

import pytest

from topictide.core.pipeline.load import segment_writing
from topictide.core.storage.metadata import Metadata


def test_retweet_without_an_original_id_duplicates_its_text_from_any_day(write_posts, new_study):
    rows = [
        ("1", "2024-03-04T10:00", "ferry late"),
        ("2", "2024-03-05T10:00", "RT @pier: ferry late"),
        ("3", "2024-03-06T10:00", "ferry late"),
        ("4", "2024-03-08T10:00", "RT @deck: ferry full"),
        ("5", "2024-03-07T10:00", "RT @deck: ferry full"),
    ]
    posts = new_study(write_posts(rows, ("id", "time", "text"))).table("posts")
    assert posts[["id", "text"]].to_numpy().tolist() == [["1", "ferry late"], ["3", "ferry late"], ["5", "ferry full"]]


def generate_row(random, minute):
    post_id = f"{10**12 + random.randrange(600)}"
    time = f"2024-03-0{1 + minute // 40} 10:{minute % 40:02}"
    prefix = "RT @pier: " if random.random() < 0.3 else ""
    return post_id, time, f"{prefix}{random.choice(['good', 'awful'])} #ferry q{random.randrange(25)}"


def read_load_results(study):
    metadata = Metadata(study.catalogue)
    field_names = ("intake_counts", "post_counts_by_day", "top_words", "top_hashtags", "column_names")
    metadata_values = [getattr(metadata, name) for name in field_names]
    tables = [study.table(name).to_csv() for name in ("models", "sentiment", "slices")]
    return metadata_values, tables, study.table("posts")[["id", "text"]].to_csv()


@pytest.mark.parametrize("seed", range(6))
def test_incremental_adds_equal_a_single_load(write_posts, new_study, monkeypatch, seed):
    """Each file overlaps the previous one by up to two rows."""
    monkeypatch.setattr(segment_writing, "POSTS_PER_SEGMENT", 10)
    random = Random(seed)
    rows = [generate_row(random, minute) for minute in random.choices(range(160), k=250)]
    # With an odd seed, the last digit of the time is ignored, so the rows are only approximately sorted.
    rows.sort(key=lambda row: row[1][:-1] if seed % 2 else row[1])
    files = [
        write_posts(rows[max(0, start - random.randrange(3)) : start + 21], ("id", "time", "text"))
        for start in range(0, 250, 21)
    ]
    single_load_study = new_study(*files, id_column="id", topics=2)
    incremental_study = new_study(*files[:4], id_column="id", topics=2)
    for start in range(4, len(files), 2):
        incremental_study.add(*files[start : start + 2])
    assert read_load_results(incremental_study) == read_load_results(single_load_study)
