"""Decisions, refusals and waiting in real Chromium."""

import json

import pytest
from playwright.sync_api import expect

from tests.support import reports
from tests.support.bench import Bench
from tests.support.browser import chromium, serious_violations
from tests.support.installation import Installation
from tests.support.review_page import reviewing
from tests.support.servers import storescu
from worker.cli.demo import free_port
from worker.web.server import serving


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def bench(tmp_path, tiny, pacs):
    with (
        Bench(tmp_path, destinations=[pacs.destination], web={"port": free_port()}) as made,
        serving(made.site),
    ):
        yield made


@pytest.fixture
def review(browser, bench, accounts):
    with reviewing(browser, bench.site.settings.web.port, accounts(bench.site)) as made:
        yield made


def test_a_wrong_basal_slice_is_mended_and_signed_in_three_actions(
    browser, scan, pacs, accounts, tmp_path
):
    """Against `cinebeat serve`, up to what the PACS holds."""
    with Installation(tmp_path, destinations=[pacs.destination]) as site:
        password = accounts(site.site)
        site.start("serve")
        assert storescu(site.port, scan.write(tmp_path / "study")).returncode == 0
        site.settle()
        with reviewing(browser, site.web_port, password) as review:
            review.open(1)
            first_ef = review.values()["lv_ef_percent"]
            review.switch("LV slice 3 at ES").click()
            review.recompute()
            second_ef = review.values()["lv_ef_percent"]
            review.button("Accept").click()
            review.page.wait_for_url("/")
        site.settle()
    assert second_ef > first_ef + 3
    assert [(r.VerificationFlag, reports.lv_ef(r)) for r in pacs.reports] == [
        ("UNVERIFIED", first_ef),
        ("VERIFIED", second_ef),
    ]


def test_a_double_click_signs_once_and_leads_to_the_next_study(bench, tiny, review):
    page = review.page
    bench.process(tiny.files())
    bench.process(tiny.copy(slice(5)).as_study().files())
    review.open(1)
    page.get_by_label("Impression").fill("Inferior <b>akinesis</b>.")
    page.get_by_role("button", name="Wall motion").click()
    page.get_by_role("button", name="basal inferior:").click(click_count=2)
    page.get_by_role("button", name="basal inferior:").press("Enter")
    review.button("Rest normal").click()
    assert serious_violations(page) == []
    assert review.leave_by(review.button("Accept").dblclick) == 2
    review.button("Accept").dispatch_event("click", {"detail": 2})
    page.get_by_role("link", name="the previous study").click()
    expect(page.get_by_label("Impression")).to_have_value("Inferior <b>akinesis</b>.")
    ((signed, motion),) = bench.sql("SELECT prediction_id, wall_motion FROM reviews")
    assert (signed, json.loads(motion)) == (1, [*["normal"] * 3, "akinetic", *["normal"] * 12])


def test_a_decision_that_fails_says_why_and_keeps_what_was_typed(bench, tiny, review):
    page, comment = review.page, review.page.get_by_label("Comment")
    bench.process(tiny.files())
    review.open(1)
    review.button("Reject and withdraw").click()
    review.says("Say in the comment why")
    page.keyboard.type("Agreed.")
    page.context.clear_cookies()
    review.press("Escape", "a", "Enter")
    review.says("Your session has ended. Nothing was saved.")
    review.log_in()
    review.press("Enter")
    review.leave_by(page.get_by_role("link", name="Reload").click)

    bench.decide(1, accepted=False)
    review.button("Accept").click()
    review.says("Someone has reviewed this meanwhile")
    review.leave_by(page.locator("#decision").get_by_role("link", name="Reload").click)
    expect(comment).to_have_value("Agreed.")
    review.button("Accept").click()
    expect(page.locator("input:invalid")).to_have_count(1)
    page.get_by_label("overrules the rejection").check()
    review.press("Space")
    expect(review.button("Pause")).to_be_visible()
    review.press("a", "Enter")
    page.wait_for_url("/")
    assert bench.sql("SELECT accepted, comment FROM reviews") == [(0, "Seen."), (1, "Agreed.")]


def test_a_proposed_revision_is_dismissed(bench, tiny, review):
    bench.process(tiny.copy(slice(5)).files())
    bench.decide(1)
    bench.process([])
    bench.process(tiny.files())
    review.open(1)
    proposed = review.leave_by(review.page.get_by_role("link", name="a proposed revision").click)
    review.page.get_by_label("Comment").fill("No better.")
    review.leave_by(review.page.get_by_role("button", name="Dismiss").click)
    review.says("This result is not the current one")
    assert bench.sql("SELECT prediction_id FROM reviews WHERE dismissal") == [(proposed,)]


def test_the_pages_of_a_job_and_of_a_refusal_notice_their_result(bench, tiny, review):
    bench.receive(tiny.copy(slice(2)).files())
    review.page.goto(f"/results/{bench.enqueue()[0]}")
    review.says("is being measured")
    assert serious_violations(review.page) == []
    bench.work()
    review.says("Not measured")
    assert serious_violations(review.page) == []
    measured = bench.process(tiny.files())["id"]
    assert review.loaded() == measured
