import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from topictide.core.labels.phrases import compile_word_pattern, extract_key_phrases
from topictide.tui.palette import BOLD
from topictide.tui.widgets.lines import fit_line, make_span, measure_line, wrap_line
from topictide.tui.widgets.stacked import rasterize_stack, resample_series

TEXT = st.text("ab 疫情é\n\x1b😀", max_size=60)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(TEXT, st.integers(2, 30))
def test_lines_fit_their_width_and_wrapping_loses_only_spaces(text, width):
    assert measure_line(fit_line([make_span(text)], width)) == measure_line([make_span(text, None, width)]) == width
    lines = wrap_line([make_span(text)], width)
    assert all(measure_line(line) <= width for line in lines)
    wrapped_text = "".join(segment.text for line in lines for segment in line)
    assert wrapped_text.replace(" ", "") == make_span(text).text.replace(" ", "")


def test_upsampling_keeps_values_at_slice_centres_and_leaves_gaps_empty():
    heights = resample_series(np.array([[0.2, 0.6, 0, 0.4]]), np.array([True, True, False, True]), 20)[0]
    assert heights[2::5].tolist() == [0.2, 0.6, 0, 0.4]
    assert 0.2 < heights[4] < heights[5] < 0.6
    assert not heights[10:15].any()


def test_downsampling_averages_slices_and_ignores_gaps():
    heights = resample_series(np.array([[0.2, 0.4, 0, 0.5]]), np.array([True, True, False, True]), 2)
    assert heights.round(9).tolist() == [[0.3, 0.5]]


def test_band_pixel_counts_are_proportional_to_heights():
    assert rasterize_stack(np.array([[0.5], [0.25]]), 1, 4)[:, 0].tolist() == [2, 1, 0, 0]


def test_word_pattern_matches_case_hyphen_and_hashtag_variants():
    text = "COVID-19 and #Masks, not unmasks or @masks. 戴口罩"
    assert compile_word_pattern(["covid19", "masks", "口罩"]).findall(text) == ["COVID-19", "#Masks", "口罩"]


def test_a_key_phrase_keeps_its_connecting_word_and_never_crosses_a_full_stop():
    posts = ["You can vote by mail. Ballots arrive soon", "vote by mail. Ballots!", "Let them vote by mail. Ballots"]
    assert extract_key_phrases(posts, [("mail", 1), ("vote", 0.8), ("ballots", 0.7)], 2) == ["Vote by mail", "Ballots"]


def test_wrapping_does_not_break_at_a_style_boundary():
    lines = wrap_line([make_span("it was "), make_span("smooth", BOLD), make_span(", and warm")], 13)
    assert ["".join(segment.text for segment in line) for line in lines] == ["it was", "smooth, and", "warm"]
