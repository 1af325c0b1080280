import csv
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support.samples import beam_rows, run_file

ATTACK = '</script><img src=x onerror="window.hacked=1"><script>window.hacked=1</script>'
NAME = "=HYPERLINK(1)|$a_b$%<i>\x1b[2J"
CHROMIUM = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)


@pytest.fixture
def runs():
    def rows(scores):
        made = beam_rows(8, 4, context=ATTACK, answer=ATTACK, judge_reason=ATTACK)
        made[0]["query"] = made[0]["meta"]["question_category"] = made[0]["meta"][
            "conversation_id"
        ] = ATTACK
        return [row | {"score": scores(number)} for number, row in enumerate(made)]

    top = {"answer_llm": ATTACK, "judge_llm": "j", "provenance": {ATTACK: ATTACK}}
    return run_file("a.json", rows(lambda n: 1), run_name=NAME, **top), run_file(
        "b.json", rows(lambda n: int(n >= 5)), **top
    )


def test_users_text_stays_text_in_every_export(cli, runs):
    result = cli("stats", *runs, "--export", "e")
    assert "\x1b" not in result.out
    with Path("e/pairs.csv").open(encoding="utf-8") as file:
        (pair,) = csv.DictReader(file)
    assert (pair["a"][:3], float(pair["delta"])) == ("'=H", 5 / 32)
    assert r"=HYPERLINK(1)\|\$a_b\$%&lt;i>" in Path("e/tables.md").read_text("utf-8")
    assert r"\textbar{}\$a\_b\$\%\textless{}i" in Path("e/tables.tex").read_text("utf-8")
    assert ElementTree.parse("e/categories-1.svg").getroot().tag.endswith("svg")
    assert Path("e/conversations-1.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on the PATH")
def test_the_page_in_a_browser(cli, runs):
    from playwright.sync_api import expect, sync_playwright

    cli("stats", *runs, "--report", "report.html")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page(
            viewport={"width": 375, "height": 800}
        )
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", errors.append)
        page.goto(Path("report.html").absolute().as_uri())

        expect(page.locator("h1")).to_contain_text(
            f"With {ATTACK} as the reader and j as the judge"
        )
        expect(page.locator("#detail pre")).to_have_text([ATTACK, ATTACK])
        for choice, value, count in (
            ("#disagreement", "differ", 5),
            ("#category", "summarization", 2),
            ("#conversation", "2", 0),
            ("#disagreement", "all", 2),
        ):
            page.select_option(choice, value)
            expect(page.locator("#list button")).to_have_count(count)
        page.locator("#list button").last.click()
        expect(page.locator("#detail > h3")).to_have_text("Summarise item 2-3.")

        assert page.evaluate("[window.hacked, document.images.length]") == [None, 0]
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        assert (errors, [url for url in requests if url.startswith("http")]) == ([], [])
