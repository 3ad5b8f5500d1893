"""The history page, in a real browser with no network."""

import json
import math
import random
from pathlib import Path

import pytest

from .histories import PLAIN, RESULTS, SUB, commits, measure

HOSTILE = "</script><img src=x onerror=alert(1)><a href='x'>%{y} $data &amp; \xe9"
LINES = (
    "(id) => document.getElementById(id).data.filter((t) => t.customdata).map((t) => t.customdata)"
)


@pytest.fixture
def open_page(cli, page):
    def run(*flags):
        status, out, err = cli("history", RESULTS, "-o", "page.html", "--format=json", *flags)
        assert status == 0, err
        page.goto(Path("page.html").absolute().as_uri())
        return json.loads(out)

    return run


def cells(page, table):
    return [
        row.locator("td").all_text_contents() for row in page.locator(f"#{table} tbody tr").all()
    ]


def drawn(page, chart="speedups", line=0):
    return page.evaluate(f"document.getElementById('{chart}').data[{line}].y")


def hover(page, chart, point):
    box = page.locator(f"#{chart} .scatterlayer .point").nth(point).bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    return page.locator(f"#{chart} .hovertext").text_content()


def test_the_base_and_the_filters_change_the_values(page, open_page):
    sides = commits(6)
    for place, side in enumerate(sides):
        times = {PLAIN: 1000, SUB: 2000 if place < 3 else 8000, f"{PLAIN}/compile": 500}
        measure(side, {**times, "add/tensor/cuda": 100 * (place + 1)}, at_ms=1)
    measure(sides[0], {PLAIN: 1000, SUB: 7000}, machine="other")
    open_page()
    assert drawn(page) == pytest.approx([1, 1, 1, 0.5, 0.5, 0.5])
    assert [row[1] for row in cells(page, "latest")] == ["0.500x", "2.000x", "-"]
    command = f"dispatchbench compare {sides[2].id[:12]} {sides[3].id[:12]} -b '^{SUB}$'"
    assert cells(page, "steps") == [
        [sides[3].id[:8], "change 3", sides[2].id[:8], SUB, "2,000", "8,000", "+300.0%", command]
    ]
    assert (drawn(page, "stepped"), page.is_visible("#ratios")) == ([1, 1, 1, 4, 4, 4], False)
    page.locator("#stepped").scroll_into_view_if_needed()
    hover(page, "stepped", 3)
    page.mouse.down()
    page.mouse.up()
    assert page.locator("#steps .chosen td").last.text_content() == command
    page.click("#overheads summary")
    page.locator("#speedups").scroll_into_view_if_needed()
    assert page.locator("#ratios .annotation").all_text_contents() == [sides[3].id[:8]]
    shown = hover(page, "speedups", 4)
    assert all(part in shown for part in (sides[4].id[:8], "change 4", "0.500x", "records: 2"))

    page.select_option("#base", "5")
    assert drawn(page) == pytest.approx([2, 2, 2, 1, 1, 1])
    page.fill("#cases", "subclass")
    assert drawn(page) == pytest.approx([4, 4, 4, 1, 1, 1])
    assert drawn(page, "differences") == pytest.approx([1000] * 3 + [7000] * 3)
    page.select_option("#to", "3")
    assert (drawn(page), cells(page, "latest")[0][1]) == (pytest.approx([1, 1, 1, 0.25]), "0.250x")

    page.fill("#cases", "(")
    assert "not a regular expression" in page.text_content("#status")
    page.fill("#cases", "")
    page.select_option("#device", "cuda")
    assert drawn(page) == pytest.approx([1, 1 / 2, 1 / 3, 1 / 4])
    page.select_option("#machine", index=1)
    assert drawn(page, "ratios") == [pytest.approx(7), None, None, None]


def test_the_page_and_the_json_agree_where_points_are_missing(page, open_page):
    rng, sides = random.Random(0), commits(12)
    cases = [
        f"{call}/{operand}/cpu{executor}"
        for call in ("add", "relu", "linear")
        for operand in ("tensor", "subclass", "quantised")
        for executor in ("", "/compile", "/thunder")
    ]
    for side in sides:
        measure(side, {case: rng.uniform(1000, 9000) for case in cases if rng.random() < 0.6})
    (view,) = open_page("--base", sides[4].id)["views"]
    charts = {"speedups": "speedups", "ratios": "overhead_ratios", "differences": "overhead_ns"}
    for chart, field in charts.items():
        for points, line in zip(page.evaluate(LINES, chart), view[field], strict=True):
            values, counts, records = map(list, zip(*points, strict=True))
            expected = [math.nan if value is None else value for value in line["values"]]
            assert values == pytest.approx(expected, rel=1e-3, nan_ok=True)
            assert (counts, records) == (line["cases"], line["records"])


def test_subjects_names_and_warnings_stay_text(page, open_page):
    operand = "<b>%{x}"
    for place, side in enumerate(commits(4, subject=HOSTILE)):
        measure(side, {PLAIN: 1000, f"add/{operand}/cpu": 2000 * (1 + place // 2)}, machine="<i>")
    (RESULTS / "<i>" / "<img src=y>.json").write_text("{")
    open_page()
    assert cells(page, "steps")[0][1:4:2] == [f"{HOSTILE} 2", f"add/{operand}/cpu"]
    assert "<img src=y>.json" in page.text_content("#notices .warning")
    assert page.locator("#ratios .legendtext").all_text_contents() == [operand]
    assert HOSTILE in hover(page, "speedups", 0)
    assert page.locator("img, a[href='x'], i, b").count() == 0
