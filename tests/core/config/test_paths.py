from pathlib import Path

from topictide.core.config.paths import expand_user_path
from topictide.core.storage.user_data import get_default_study_directory


def test_a_tilde_is_expanded_only_when_it_denotes_a_home_directory():
    assert expand_user_path("~/posts.csv") == Path.home() / "posts.csv"
    assert expand_user_path("~$posts.xlsx") == Path("~$posts.xlsx")
    assert get_default_study_directory(["~$posts.xlsx"]).name.startswith("posts-")
