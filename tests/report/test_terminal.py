import re
from collections import Counter

from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from jevtime.report.drawing import draw
from jevtime.report.text.blocks import Grid, Heading, Paragraph

# Only numbers have digits here, and only text has these letters, so that each can be told apart on the page.
LETTERS = "abcé判定🙂[]"
TEXTS = st.text(LETTERS + "- /", max_size=8) | st.text(LETTERS + "-", min_size=30, max_size=120)
HEADERS = st.sampled_from(["", "N", "MEDIAN MS", "TIME TO THE VERDICT", "VERDICTS_PER_SECOND", "ＷＩＤＥ"])
NUMBER = st.floats(-1e15, 1e15).map("{:,.3f}".format) | st.integers(0, 999).map(str)
NUMBERS = st.just("") | NUMBER | st.builds("{} to {}".format, NUMBER, NUMBER)


@st.composite
def grids(draw_value):
    is_text = [True, *draw_value(st.lists(st.sampled_from([False, False, False, True]), max_size=14))]
    headers = [draw_value(HEADERS) for _ in is_text]
    row = st.tuples(*(TEXTS if text else NUMBERS for text in is_text))
    rows = draw_value(st.lists(row, min_size=1, max_size=3))
    return Grid(headers, rows, left=[index for index, text in enumerate(is_text) if text])


def numbers_in(text):
    return Counter(re.findall(r"-?\d[\d,.]*(?: to -?\d[\d,.]*)?", text))


def letters_in(text):
    return Counter(letter for letter in text if letter in LETTERS)


@given(grids())
def test_every_number_is_whole_and_every_letter_is_there_within_80_columns(grid):
    page = draw([grid])
    cells = "\n".join(cell for row in grid.rows for cell in row)
    assert max(map(cell_len, page.splitlines()), default=0) <= 80
    assert numbers_in(page) == numbers_in(cells)
    assert letters_in(page) >= letters_in(cells)  # a table in parts repeats its names


def test_numbers_line_up_after_wide_characters():
    grid = Grid(["arm", "median ms"], [["判定", "1,234.5"], ["a", "0.143"]])
    assert draw([Heading("Time"), grid, Paragraph("Slow.", "warning")]).splitlines() == [
        "Time",
        "arm   median ms",
        "判定    1,234.5",
        "a         0.143",
        "",
        "warning: Slow.",
    ]


def test_a_long_name_wraps_at_a_hyphen():
    grid = Grid(["arm", *"ABCD"], [["llama-3.3-70b-instruct-turbo-fp8-us-east", *["1,234,567.8"] * 4]])
    assert [line[:26].rstrip() for line in draw([grid]).splitlines()] == [
        "arm",
        "llama-3.3-70b-instruct-",
        "  turbo-fp8-us-east",
    ]


def test_a_table_too_wide_for_its_numbers_is_drawn_in_parts_that_each_name_the_rows():
    values = [f"{number},000,000" for number in range(10, 20)]
    lines = draw([Grid(["arm", *"ABCDEFGHIJ"], [["mine", *values]])]).splitlines()
    assert [line.split() for line in lines] == [
        ["arm", *"ABCDEF"],
        ["mine", *values[:6]],
        [],
        ["arm", *"GHIJ"],
        ["mine", *values[6:]],
    ]


def test_a_number_wider_than_the_page_keeps_its_digits():
    assert draw([Grid(["arm", "n"], [["a" * 50, "7" * 200]])]).count("7") == 200


def test_markup_and_control_characters_stay_text():
    hostile = "[red]:smile:\x1b[2J"
    assert draw([Grid([hostile, hostile], [[hostile, hostile]])]).count("[red]:smile:\\x1b[2J") == 4


def test_headers_wrap_into_as_few_lines_as_fit():
    grid = Grid(["judge", *["cost per 1,000 cases"] * 5], [["a", *["$1"] * 5]])
    assert [line.split()[-2:] for line in draw([grid]).splitlines()[:2]] == [["cost", "per"], ["1,000", "cases"]]


def test_each_statement_of_a_paragraph_stands_out():
    lines = draw([Paragraph("one " * 30 + "\ntwo")]).splitlines()
    assert [line[:5] for line in lines] == ["one o", "  one", "two"]
