import pandas as pd
import pytest

from topictide.core import TopictideError


@pytest.fixture
def frame(weekly_posts):
    return pd.DataFrame(weekly_posts({"ferry": 40, "rent": 40}), columns=["time", "text"])


@pytest.mark.parametrize(
    "transform",
    [
        lambda frame: frame,
        lambda frame: frame.assign(time=pd.to_datetime(frame["time"], utc=True).dt.tz_convert("Asia/Shanghai")),
        lambda frame: frame.set_index(pd.to_datetime(frame["time"]).rename(None))[["text"]],
        lambda frame: frame.set_index("time", drop=False),
        lambda frame: frame.assign(odd=[1, "a", None, [2]] * 20, kind=pd.Categorical(["x", "y"] * 40)).rename(
            columns={"odd": 0}
        ),
    ],
)
def test_dataframe_gives_the_same_topics_as_its_csv_and_is_not_modified(frame, transform, new_study, write_posts):
    input_frame = transform(frame)
    original_frame = input_frame.copy()
    study = new_study(input_frame, topics=2)
    assert study.table("topics").equals(new_study(write_posts(frame.to_numpy()), topics=2).table("topics"))
    assert study.run(input_frame, topics=2) == 1
    assert input_frame.equals(original_frame)


def test_unsupported_input_type_is_rejected(new_study, frame):
    with pytest.raises(TopictideError, match="not a Series"):
        new_study(frame["text"])
