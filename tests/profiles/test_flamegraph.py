"""The flamegraph: as a still image, and in a real browser."""

from pathlib import Path
from xml.etree import ElementTree

import pytest

SVG = "{http://www.w3.org/2000/svg}"
HOSTILE = "]]></script><img src=x onerror=alert(1)>&amp\x1b"
BASE = "main;loop;hook 300\nmain;loop;gone 100\nmain;setup 600\nmain;setup;tiny;tinier 0.1\n"
HEAD = f"main;loop;hook 500\nmain;loop;{HOSTILE} 200\nmain;setup 600\nmain;setup;tiny;tinier 0.1\n"
SHOWN = HOSTILE.replace("\x1b", "\\x1b")
# Each box's name, width, colour and label, and whether it is dimmed.
BOXES = """() => [...document.querySelectorAll("#graphs g")].map((g) => [
    g.querySelector("title").textContent.split("\\n")[0],
    Math.round(g.querySelector("rect").getAttribute("width")),
    g.querySelector("rect").getAttribute("fill"),
    g.querySelector("text")?.textContent ?? null,
    g.hasAttribute("opacity")])"""


@pytest.fixture
def draw(cli):
    def run(base=BASE, head=HEAD, *flags):
        Path("base").write_text(base)
        Path("head").write_text(head)
        assert cli("diff", "base", "head", "--svg", "d.svg", *flags)[0] == 0
        return Path("d.svg").absolute()

    return run


def still(path):
    return [
        [
            group.findtext(f"{SVG}title").split("\n")[0],
            round(float(group.find(f"{SVG}rect").get("width"))),
            group.find(f"{SVG}rect").get("fill"),
            group.findtext(f"{SVG}text"),
            False,
        ]
        for group in ElementTree.parse(path).iter(f"{SVG}g")
    ]


def by_name(boxes):
    """Of a frame on both sides, the head's box."""
    return {name: rest for name, *rest in reversed(boxes)}


def test_the_still_image_has_true_widths_removed_code_and_a_legend(draw):
    boxes = by_name(still(draw()))
    new, removed = boxes[f"[new] {SHOWN}"], boxes["[removed] gone"]
    assert new[0] / removed[0] == pytest.approx(2, rel=0.02)
    assert (new[1], boxes["setup"][1], boxes["loop"][1]) == ("#f08228", "#e8e8e8", "#e8e8e8")
    assert removed[1][1:3] < removed[1][5:]
    texts = [text.text for text in ElementTree.parse("d.svg").iter(f"{SVG}text")]
    assert {"self change, samples", "-200 less", "+200 more", "hook +200"} <= set(texts)
    assert sum("too thin to draw" in text for text in texts) == 2
    assert by_name(still(draw(BASE, HEAD, "--sort=inclusive")))["loop"][1] == "#f08228"


def test_the_deepest_stack_is_drawn(draw):
    deep = ";".join(f"f{n}" for n in range(4096)) + " 1\n"
    assert len(still(draw(deep, deep))) == 2 * 4097


def box(page, label):
    return page.locator("#graphs g", has_text=label).first


def status(page):
    return " ".join(page.text_content(f"#status-{line}") for line in (0, 1))


def test_the_browser_draws_what_the_still_image_shows(page, draw):
    page.goto(draw(BASE, f"{HEAD}at::native::Add<int>::call (libtorch.so) 600\n").as_uri())
    assert "[new] Add<...>::call +600" in [label for *_, label, _ in still("d.svg")]
    assert page.locator("#search").is_visible()
    assert page.evaluate(BOXES) == still("d.svg")


def test_one_profile_is_drawn_alone_and_colored_by_its_cost(page, cli):
    Path("head").write_text(HEAD)
    assert cli("profile", "head", "--svg", "p.svg")[0] == 0
    boxes = by_name(still("p.svg"))
    assert len(boxes) == len(still("p.svg"))
    assert boxes["hook"][0] / boxes[SHOWN][0] == pytest.approx(2.5, rel=0.02)
    assert (boxes["setup"][1:3], boxes["loop"][1]) == (["#f08228", "setup 600"], "#e8e8e8")
    page.goto(Path("p.svg").absolute().as_uri())
    assert page.evaluate(BOXES) == still("p.svg")
    box(page, "hook").hover()
    assert status(page) == "hook self: 500 samples; inclusive: 500 samples"
    page.click("#toggle")
    assert page.text_content("#measure") == "inclusive cost, samples"
    assert page.locator("img").count() == 0


def test_hover_gives_the_figures_and_a_name_stays_text(page, draw):
    page.goto(draw().as_uri())
    box(page, "hook").hover()
    assert status(page).startswith("hook self: 300 to 500, +200 samples")
    assert page.locator("#graphs rect[style*=stroke]").count() == 2
    box(page, "[new]").hover()
    assert status(page).startswith(f"[new] {SHOWN} self: 0 to 200")
    assert page.locator("img").count() == 0


def test_zoom_widens_both_sides_reveals_thin_frames_and_resets(page, draw):
    page.goto(draw(BASE.replace("0.1", "0.4"), HEAD.replace("0.1", "0.4")).as_uri())
    before = page.evaluate(BOXES)
    box(page, "loop").click()
    widths = {name: width for name, width, *_ in page.evaluate(BOXES)}
    assert "setup" not in widths
    assert (widths["loop"], widths["[removed] gone"]) == (465, 116)
    page.click("#reset")
    assert page.evaluate(BOXES) == before
    box(page, "setup").click()
    assert "tinier" in by_name(page.evaluate(BOXES)).keys() - by_name(before).keys()
    page.keyboard.press("Escape")
    assert page.evaluate(BOXES) == before


def test_search_marks_the_matches_and_counts_nested_ones_once(page, draw):
    page.goto(draw().as_uri())
    page.fill("#search", "^(LOOP|hook)$")
    assert {name for name, *_, dimmed in page.evaluate(BOXES) if not dimmed} == {"loop", "hook"}
    assert "self: 300 to 500, +200" in status(page)
    assert "inclusive: 400 to 700, +300" in status(page)
    page.fill("#search", "alert(")
    assert "self: 0 to 200" in status(page)
    page.fill("#search", "zzz")
    assert "Nothing matches" in status(page)


def test_the_switch_recolours_by_inclusive_change(page, draw):
    inclusive = still(draw(BASE, HEAD, "--sort=inclusive"))
    page.goto(draw().as_uri())
    assert page.evaluate(BOXES) != inclusive
    page.click("#toggle")
    assert page.evaluate(BOXES) == inclusive
    assert page.text_content("#measure") == "inclusive change, samples"
    assert page.text_content("#more") == "+300 more"


def test_the_controls_fit_in_their_bar(page, draw):
    page.goto(draw().as_uri())
    bar = page.locator("foreignObject").bounding_box()
    for control in ("#search", "#toggle", "#reset"):
        own = page.locator(control).bounding_box()
        assert own["x"] + own["width"] <= bar["x"] + bar["width"]
        assert own["y"] + own["height"] <= bar["y"] + bar["height"]


def test_the_controls_stay_in_view_above_the_deepest_stack(page, draw):
    deep = ";".join(f"f{n}" for n in range(4096)) + " 1\n"
    page.goto(draw(deep, deep).as_uri())
    page.evaluate("scrollTo(0, 50000)")
    page.wait_for_function("document.getElementById('header').getAttribute('y') > 0")
    assert 0 <= page.locator("#search").bounding_box()["y"] < 100
