import polars as pl

from topictide.core.storage.cache import get_or_compute_table
from topictide.core.storage.corpus import Corpus
from topictide.core.storage.texts import read_word_table


def test_word_table_reads_only_new_segments_until_the_catalogue_is_closed(new_study, write_posts, weekly_posts):
    study = new_study(write_posts(weekly_posts({"ferry": 30})), topics=2)
    old_words = read_word_table(Corpus(study.catalogue)).to_list()
    study.add(write_posts(weekly_posts({}, {"rent": 30})))
    corpus = Corpus(study.catalogue)
    corpus.segments[0].get_path("spellings.parquet").unlink()
    words = read_word_table(corpus).to_list()
    assert words[: len(old_words)] == old_words
    assert "rent" in words[len(old_words) :]
    study.close()
    assert corpus.memory_cache.word_table is None


def test_computed_table_is_reused_until_the_catalogue_is_closed(study):
    table = pl.DataFrame({"value": [1]})
    assert get_or_compute_table(study.catalogue, "key", lambda: table) is table
    assert get_or_compute_table(study.catalogue, "key", table.clone) is table
    study.close()
    assert get_or_compute_table(study.catalogue, "key", table.clone) is not table
