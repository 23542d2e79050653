"""The administrator's page, and what its forms do."""

import html
import re

import pytest
from playwright.sync_api import expect
from pydicom import uid

from db.queue import jobs, orders
from tests.support.bench import Bench
from tests.support.browser import LAPTOP, chromium, serious_violations
from tests.support.pacs import RESULT_CLASSES, Pacs
from tests.support.servers import LOOPBACK
from worker.cli.demo import free_port
from worker.service.dispatcher import heartbeat
from worker.web.server import serving

UNSENT = "SELECT DISTINCT destination, state FROM deliveries WHERE state IN ('pending', 'refused')"


def beating(bench):
    for role in ("worker", "dispatcher"):
        heartbeat(bench.site, role)


def words(response):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


def act(client, path, **form):
    return client.post(f"/admin/{path}", data=form, follow_redirects=True)


def ticked(client):
    return re.findall(r'name="row" value="(.+?)"', client.get("/admin").text)


def withdraw(bench, scan):
    """A result is in the PACS, and its withdrawal is not yet."""
    bench.process(scan.files())
    bench.decide(1, accepted=False)
    bench.work()


def new_study(bench, scan):
    bench.receive(scan.as_study().files()[:1])
    return bench.enqueue()[-1]


def fail(bench, job_id, error):
    bench.sql(f"UPDATE jobs SET attempts_left = 1 WHERE id = {job_id}")
    lease = bench.claim(job_id)
    with bench.write() as session:
        jobs.release(session, lease, error)


def test_a_stranded_withdrawal_fails_readiness_until_it_is_rerouted(
    bench, tiny, accounts, tmp_path
):
    withdraw(bench, tiny)
    port = free_port()
    with (
        Pacs("NEW") as new,
        Bench(
            tmp_path,
            destinations=[new.destination],
            sources=[new.destination],
            web={"port": port},
        ) as renamed,
        serving(renamed.site),
        chromium() as browser,
    ):
        password, errors = accounts(renamed.site), []
        page = browser.new_page(viewport=LAPTOP, base_url=f"http://{LOOPBACK}:{port}")
        page.on("pageerror", lambda error: errors.append(error))
        page.clock.install()
        beating(renamed)
        readiness = page.request.get("/readyz")
        assert readiness.status == 503
        assert "wait for PACS, which is not a destination" in readiness.json()["problems"][-1]
        page.goto("/admin")
        page.get_by_label("Name").fill("administrator")
        page.get_by_label("Password").fill(password)
        page.keyboard.press("Enter")
        expect(page.locator("#state")).to_contain_text("wait for PACS")
        assert "SYNTHETIC" not in page.content()
        assert serious_violations(page) == []

        page.get_by_role("button", name="Cancel delivery").click()
        expect(page.get_by_label("with a reviewer's decision")).not_to_be_checked()
        assert serious_violations(page) == []
        page.get_by_role("link", name="Keep them").click()

        page.get_by_label("New destination").select_option("NEW")
        new_study(renamed, tiny)
        page.clock.run_for(5000)
        expect(page.locator(".tiles")).to_contain_text(re.compile(r"Jobs queued\s*1"))
        page.get_by_role("button", name="Re-route to").click()
        expect(page.get_by_role("status")).to_contain_text("Re-routed")
        renamed.deliver()
        assert new.received
        assert renamed.sql(UNSENT) == []
        beating(renamed)
        assert page.request.get("/readyz").status == 200
        assert (errors, renamed.problems()) == ([], [])


def test_cancelling_asks_first_and_spares_decisions(any_bench, tiny, clients):
    bench = any_bench
    withdraw(bench, tiny)
    client = clients(bench.site)["administrator"]
    form = {"destination": "PACS", "row": ticked(client)}
    assert "Tick at least one" in words(act(client, "outbox/cancel", destination="PACS"))
    asked = act(client, "outbox/cancel", **form).text
    form["confirmed"] = count = int(re.search(r'name="confirmed" value="(\d+)"', asked)[1])
    bench.pretend(new_study(bench, tiny))
    assert act(client, "outbox/cancel", **form).status_code == 409
    assert bench.sql("SELECT count(*) FROM deliveries WHERE state = 'cancelled'") == [(0,)]
    form["confirmed"] += 1
    assert f"Cancelled: 1 object. Left: {count}," in words(act(client, "outbox/cancel", **form))
    assert "Nothing waits" in words(act(client, "outbox/cancel", **form, decisions=True))
    assert "Nothing was changed" in words(act(client, "outbox/cancel", **form))
    actors = bench.sql("SELECT DISTINCT actor FROM events WHERE kind = 'delivery_cancelled'")
    assert actors == [("administrator",)]


def test_a_refused_class_is_shown_and_can_be_retried(tiny, clients, tmp_path):
    classes = [each for each in RESULT_CLASSES if each != uid.SegmentationStorage]
    with Pacs(classes=classes) as pacs, Bench(tmp_path, destinations=[pacs.destination]) as bench:
        bench.process(tiny.files())
        client = clients(bench.site)["administrator"]
        beating(bench)
        assert "PACS refused 1 object(s) of kind seg" in words(client.get("/admin"))
        assert 'cinebeat_refused_objects{destination="PACS"} 1' in client.get("/metrics").text
        tested = act(client, "test", destination="PACS")
        assert re.search(r"does not take .*seg \(Segmentation Storage\)", words(tested))
        assert act(client, "test", source="PACS").status_code == 422
        form = {"destination": "PACS", "row": ticked(client)}
        assert act(client, "outbox/reroute", **form, to="NOWHERE").status_code == 422
        assert "Due now: 1 object." in words(act(client, "outbox/retry", **form))
        assert bench.sql(UNSENT) == [("PACS", "pending")]
        assert "Sending to PACS has failed" in words(client.get("/admin"))


def test_failed_jobs_are_retried_by_their_error(any_bench, tiny, clients):
    bench = any_bench
    for error in ("disk full", "<b>no model</b>", "disk full"):
        fail(bench, new_study(bench, tiny), error)
    client = clients(bench.site)["administrator"]
    assert "disk full 2 Job 3" in (shown := words(client.get("/admin")))
    assert "<b>no model</b> 1 Job 2" in shown
    assert "Queued again: 2 jobs." in words(act(client, "jobs/retry", like=3))
    assert "Nothing was changed" in words(act(client, "jobs/retry", like=99))
    assert bench.enqueue() == [1, 3]
    assert "Live studies 2 0" in words(client.get("/admin"))
    assert "Queued again: 1 job." in words(act(client, "jobs/retry"))


@pytest.fixture
def with_source(tmp_path, pacs):
    with Bench(tmp_path, sources=[pacs.destination]) as bench:
        yield bench


def test_a_pull_is_ordered_and_cancelled(with_source, clients):
    client = clients(with_source.site)["administrator"]
    for mistake, message in (
        ({}, "Give a study UID"),
        ({"patient_id": '"><b>*'}, "without * ?"),
        ({"first_day": "yesterday"}, "YYYY-MM-DD"),
    ):
        response = act(client, "pulls", **mistake)
        assert (response.status_code, message in words(response)) == (422, True)
        assert all(f'value="{v}"' in html.unescape(response.text) for v in mistake.values())
        assert "<b>" not in response.text
    ordered = act(client, "pulls", accession="A-4711", first_day="", deliver=True)
    assert "Pull 1 is ordered" in words(ordered)
    assert "A-4711" not in ordered.text
    with with_source.read() as session:
        (order,) = orders.recent(session)
        assert (order.query, order.deliver) == ({"accession": "A-4711"}, True)
    assert "Pull 1 is cancelled" in words(act(client, "pulls/1/cancel"))
    assert act(client, "pulls/1/cancel").status_code == 409
