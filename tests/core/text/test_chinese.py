import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from topictide.core.runtime.hashing import get_string_buffers
from topictide.core.text.chinese import segment_chinese_posts
from topictide.core.text.chinese_segmentation import segment_words

FRAGMENTS = [*"武汉封城新冠的了們國龘㐀鿿𠀀〇。，の😷é a1#@[]\n\0", "口罩", "展开全文", "http://"]
post_strategy = st.lists(st.sampled_from(FRAGMENTS), max_size=30).map("".join)
batch_strategy = st.lists(post_strategy, min_size=1, max_size=8)


def segment_series(texts):
    rows, segmented = segment_chinese_posts(texts, *get_string_buffers(texts))
    return texts.clone().scatter(rows, segmented)


def segment_strings(*texts: str) -> list[str]:
    return segment_series(pl.Series(texts, dtype=pl.String)).to_list()


def segment_text(text: str) -> str:
    """Return the words of `text`, separated by single spaces."""
    return " ".join(segment_strings(text)[0].split())


@pytest.mark.parametrize(
    "expected",
    [
        "我们 出门 要 戴 口罩",
        "研究 生命 的 起源",
        "结婚 的 和 尚未 结婚 的",
        "南京市 长江大桥",
        "政府 決定 關閉 學校 和 圖書館",
    ],
)
def test_dictionary_words_are_segmented_correctly(expected: str) -> None:
    assert segment_text(expected.replace(" ", "")) == expected


@pytest.mark.parametrize(
    "expected", ["新冠 肺炎", "他 确诊 新冠 了", "武汉 封城 了", "企业 复工 复产", "方舱 医院", "全民 抗疫", "请 扫码"]
)
def test_unknown_two_character_words_are_not_split(expected: str) -> None:
    assert segment_text(expected.replace(" ", "")) == expected


def test_function_words_are_not_merged_into_unknown_words() -> None:
    assert segment_text("他也在这") == "他 也 在 这"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("#武汉加油##戴口罩#医院", "武汉 加油 戴 口罩 医院"),
        ("#Tom Hanks确诊# 医院", "Tom Hanks 确诊 医院"),
        ("#COVID19#医院", "COVID19 医院"),
        ("#武汉加油 #covid #StayHome", "武汉 加油 #covid #StayHome"),
        ("#篮球[超话]# 比赛", "篮球 比赛"),
        ("篮球超话 比赛", "篮球 比赛"),
        ("支持//@小明_01:口罩//@user-2:医院", "支持 : 口罩 : 医院"),
        ("回复@小明:口罩 @健康报 医院 via.@小红", ": 口罩 医院"),
        ("口罩[加油][doge]医院[组图共3张]\xa0原图\xa0", "口罩 医院"),
        ("口罩https://example.com/a?b=1医院www.example.com[泪]", "口罩 医院"),
        ("口罩 展开全文c", "口罩"),
        ("口罩收起全文d O网页链接 显示地图", "口罩"),
        ("展开全文covid", "covid"),
        ("口罩L某某日报的微博视频", "口罩"),
        ("转发微博", ""),
    ],
)
def test_weibo_markup_is_removed(text: str, expected: str) -> None:
    assert segment_text(text) == expected


def test_english_inside_chinese_keeps_its_words() -> None:
    assert segment_text("今天work from home用Zoom开会") == "今天 work from home 用 Zoom 开会"


def test_other_languages_are_unchanged() -> None:
    other_texts = ["#tag# [sic] @name http://example.com", "", "東京で新型コロナの感染者が増えた", "안녕하세요 😷"]
    assert segment_strings(*other_texts) == other_texts
    assert segment_strings("戴口罩", *other_texts, "戴口罩")[1:-1] == other_texts
    assert segment_strings() == []


def test_a_single_kana_does_not_classify_a_post_as_japanese() -> None:
    assert segment_text("今天の晚餐非常好吃") == "今天 の 晚餐 非常 好吃"


def test_the_input_is_not_changed() -> None:
    texts = pl.Series("text", ["戴口罩", "masks"])
    assert segment_series(texts).name == "text"
    assert texts.to_list() == ["戴口罩", "masks"]


def test_a_sliced_series_is_read_from_its_offset() -> None:
    texts = pl.Series(["医院", "masks", "戴口罩"])
    assert segment_series(texts[1:]).to_list() == segment_series(texts).to_list()[1:]


def test_a_very_long_run_is_segmented_like_a_short_run() -> None:
    assert segment_text("口罩医院" * 50_000).split() == ["口罩", "医院"] * 50_000


def test_english_loads_no_dictionary() -> None:
    script = (
        "import sys, polars; from topictide.core.text.tokens import tokenise_texts;"
        "tokenise_texts(polars.Series(['masks']));"
        "assert 'topictide.core.text.chinese_segmentation' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@settings(deadline=None)
@given(batch_strategy)
def test_segmentation_only_inserts_spaces(texts: list[str]) -> None:
    segmented = segment_words(pl.Series(texts))
    assert [text.replace(" ", "") for text in segmented] == [text.replace(" ", "") for text in texts]


@settings(deadline=None)
@given(batch_strategy)
def test_a_post_does_not_depend_on_its_batch(texts: list[str]) -> None:
    assert segment_strings(*texts) == [segment_strings(text)[0] for text in texts]


def test_segmentation_is_thread_safe() -> None:
    texts = [["武汉封城了"] * 5000, ["企业复工复产"] * 5000] * 2
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda batch: segment_strings(*batch), texts)) == [
            segment_strings(*batch) for batch in texts
        ]


def test_stop_words_cover_both_scripts_and_exclude_content_words() -> None:
    stop_words = set(files("topictide.core.text").joinpath("stop_words_zh.txt").read_text(encoding="utf-8").split())
    assert {"我们", "我們", "因为", "因為", "哈哈"} <= stop_words
    assert not {"口罩", "复工", "封城", "工作", "在家", "中国"} & stop_words
