"""A review in real Chromium, against `cinebeat serve`."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import reports
from tests.support.bench import Bench
from tests.support.installation import Installation
from tests.support.servers import program, storescu
from worker.cli.demo import free_port
from worker.web.server import serving

expect.set_options(timeout=90_000)


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        yield browser.new_page(viewport={"width": 1500, "height": 1000})
        browser.close()


def test_log_in_play_correct_and_accept(page, scan, pacs, accounts, tmp_path):
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    with Installation(tmp_path, destinations=[pacs.destination]) as site:
        password = accounts(site.site)
        site.start("serve")
        assert storescu(site.port, scan.write(tmp_path / "study")).returncode == 0
        site.settle()
        page.goto(f"http://127.0.0.1:{site.web_port}/")
        page.get_by_label("Name").fill("reviewer")
        page.get_by_label("Password").fill(password)
        page.keyboard.press("Enter")
        expect(page.get_by_text("SYNTHETIC PHANTOM")).to_be_visible()
        page.wait_for_load_state()
        page.keyboard.press("j")
        page.keyboard.press("Enter")

        canvas, place = page.locator("canvas"), page.locator("#place")
        expect(canvas).to_have_attribute("data-loaded", "all")
        first_ef, at_ed = float(page.inner_text("#lv_ef_percent")), canvas.screenshot()
        page.keyboard.press("Space")
        expect(place).not_to_contain_text("(ED)")
        for key in ("Space", "d"):
            page.keyboard.press(key)
        page.select_option("#brush", "0")
        canvas.click(position={"x": 400, "y": 350})
        assert canvas.screenshot() != at_ed
        page.keyboard.press("z")
        assert canvas.screenshot() == at_ed

        for key in ("s", *["ArrowUp"] * 4):
            page.keyboard.press(key)
        expect(place).to_contain_text("(ES), slice 2 of 10")
        page.click("#drop-lv")
        page.get_by_role("button", name="Accept").click()
        expect(page.get_by_text("Recompute or undo")).to_be_visible()
        page.click("#recompute")
        expect(page.get_by_text("corrected by hand")).to_be_visible()
        second_ef = float(page.inner_text("#lv_ef_percent"))
        assert second_ef > first_ef + 3

        page.get_by_role("button", name="Accept").click()
        expect(page.locator(".badge.accepted")).to_be_visible()
        site.settle()
    assert [(r.VerificationFlag, reports.lv_ef(r)) for r in pacs.reports] == [
        ("UNVERIFIED", first_ef),
        ("VERIFIED", second_ef),
    ]
    assert errors == []


def test_dismiss_a_proposed_revision_and_overrule_a_rejection(page, tiny, pacs, accounts, tmp_path):
    address = f"http://127.0.0.1:{(port := free_port())}"
    with (
        Bench(tmp_path, destinations=[pacs.destination], web={"port": port}) as bench,
        serving(bench.site),
    ):
        page.request.post(
            f"{address}/login", form={"name": "reviewer", "password": accounts(bench.site)}
        )
        bench.process(tiny.copy(slice(5)).files())
        page.goto(f"{address}/results/1")
        page.get_by_role("button", name="Reject and withdraw").click()
        expect(page.get_by_text("Say in the comment why")).to_be_visible()
        page.get_by_label("Comment").fill("Wrong contours.")
        page.get_by_role("button", name="Reject and withdraw").click()
        expect(page.locator(".badge.rejected")).to_be_visible()
        bench.process(tiny.files())

        page.reload()
        page.get_by_role("link", name="a proposed revision").click()
        page.wait_for_load_state()
        page.get_by_label("Comment").fill("No better.")
        page.get_by_role("button", name="Dismiss").click()
        page.get_by_role("link", name="Open the current result").click()
        page.wait_for_load_state()
        page.get_by_role("button", name="Accept").click()
        expect(page.locator("input:invalid")).to_have_count(1)
        page.get_by_label("overrules the rejection").check()
        page.get_by_role("button", name="Accept").click()
        expect(page.locator(".badge.accepted")).to_be_visible()
        assert bench.sql("SELECT prediction_id, accepted FROM v_reviews ORDER BY id") == [
            (1, 0),
            (3, 0),
            (1, 1),
        ]
