"""The list of studies: its order, its search, and how it looks and behaves in Chromium."""

import re
from datetime import timedelta

import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect
from sqlalchemy import select

from db.queue import jobs
from db.queue.studies import of_patient
from db.results.severity import severity
from db.states import Attention
from db.tables import Study
from tests.support.bench import Bench
from tests.support.browser import LAPTOP, chromium, serious_violations
from tests.support.stand_ins import localiser
from worker.cli.demo import free_port
from worker.web import worklist
from worker.web.server import serving

HTML = {"accept": "text/html"}


def arrive(bench, scan, patient, **values):
    """The id of the job for a new study of one image."""
    study = scan.copy(slice(1)).as_study(PatientID=patient, **values)
    bench.receive(study.update(SpecificCharacterSet="ISO_IR 192").files()[:1])
    return bench.enqueue()[-1]


def measured(bench, scan, patient, ef=60, rank=Attention.UNREVIEWED, **values):
    job = arrive(bench, scan, patient, **values)
    bench.pretend(job, ef=ef, urgency=rank - Attention.UNREVIEWED)
    return job


def fail(bench, job, error):
    for _ in range(jobs.ATTEMPTS):
        lease = bench.claim(job)
        with bench.write() as session:
            jobs.release(session, lease, error)


def listed(response):
    return [int(number) for number in re.findall(r'<a href="/results/(\d+)"', response.text)]


def test_within_a_rank_the_worst_and_then_the_oldest_come_first(any_bench, tiny, clients):
    bench = any_bench
    normal = [measured(bench, tiny, f"N{ef}", ef) for ef in (66, 55, 70)]
    borderline = measured(bench, tiny, "B", 51, Attention.BORDERLINE)
    older, worst, newer = (
        measured(bench, tiny, f"A{ef}", ef, Attention.ABNORMAL) for ef in (38, 19, 37)
    )
    fail(bench, failed := arrive(bench, tiny, "F"), "out of memory")
    client = clients(bench.site)["reviewer"]
    assert listed(client.get("/")) == [worst, older, newer, failed, borderline, *normal]

    def after(job):
        return client.get("/next", params={"after": job}).headers["location"]

    assert after(newer) == f"/results/{borderline}", "passing a study by leads on, not back"
    turns = [worst, older, newer, borderline, *normal]
    assert client.get("/next").headers["location"] == f"/results/{worst}"
    for job, following in zip(turns, [*turns[1:], None], strict=True):
        bench.decide(job)
        assert after(job) == (f"/results/{following}" if following else "/")
    assert listed(client.get("/")) == [failed, *sorted(turns, reverse=True)]


def test_a_wall_of_twice_the_limit_is_as_bad_as_an_ef_of_half():
    assert severity({"lv_ef_percent": 70, "lv_max_wall_mm": 30}) == severity({"lv_ef_percent": 25})
    assert severity({"lv_ef_percent": 70, "lv_max_wall_mm": 9}) == severity({}) == 0


@pytest.mark.parametrize("size", [2, 3])
def test_the_pages_hold_each_study_once(bench, tiny, clients, monkeypatch, size):
    numbers = [measured(bench, tiny, f"P{number}") for number in range(7)]
    for job in numbers[:3]:
        bench.decide(job)
    monkeypatch.setattr(worklist, "PAGE_ROWS", size)
    client, address, seen = clients(bench.site)["auditor"], "/", []
    while address:
        seen += listed(response := client.get(address))
        more = re.search(r'id="more".*?href="(.*?)"', response.text)
        address = more and more[1].replace("&amp;", "&")
    assert seen == [4, 5, 6, 7, 3, 2, 1]


def test_a_study_that_is_not_cardiac_is_listed_only_when_asked_for(bench, tiny, clients):
    knee = bench.process(localiser(tiny.update(PatientID="KNEE")))
    client = clients(bench.site)["reviewer"]
    assert (knee["refusal_code"], listed(client.get("/"))) == ("no_cine", [])
    for query in ("patient=KNEE", "status=refused"):
        assert listed(client.get(f"/?{query}")) == [knee["id"]]


def test_any_part_of_a_name_is_found_however_it_is_typed(any_bench, tiny):
    names = {
        "O\u2019Brien^Siobhán": ["o'brien", "OBRIEN", "O\u00b4Brien, sio", "siobhan brien", "bhán"],
        "Müller-Großmann^Søren": ["muller", "GROSSMANN", "mu\u0308ller gro", "soren", "ler-gr"],
        "Yamada^Tarou=山田^太郎=ヤマダ^タロウ": [
            "山田太郎",
            "太郎",
            "山田\u3000太",
            "ﾀﾛｳ",
            "yamada",
        ],
        "Hong^Gildong=洪^吉洞=홍^길동": ["길동", "吉"],
        "ΠΑΠΑΣ^Νίκος": ["παπας", "ΝΙΚΟΣ"],
        "100%^A_B": ["%", "a_b", "P5"],
    }
    for number, name in enumerate(names):
        arrive(any_bench, tiny, f"P{number}", PatientName=name)

    def found(typed):
        with any_bench.read() as session:
            return list(session.scalars(select(Study.patient_name).where(of_patient(typed))))

    for name, spellings in names.items():
        assert {typed: found(typed) for typed in spellings} == {t: [name] for t in spellings}
    assert [found(typed) for typed in ("'", "^", "brien muller", "기", "s_ren")] == [[]] * 5


def test_an_open_list_is_logged_only_when_it_shows_something_new(bench, tiny, clients):
    client = clients(bench.site)["reviewer"]
    seen = {"if-none-match": re.search(r'data-version="(.*?)"', client.get("/").text)[1]}
    seen["if-none-match"] = seen["if-none-match"].replace("&#34;", '"')
    events = bench.sql("SELECT count(*) FROM events")
    assert client.get("/", headers=seen).status_code == 304
    assert bench.sql("SELECT count(*) FROM events") == events
    job = measured(bench, tiny, "NEW")
    assert listed(client.get("/", headers=seen)) == [job]


def test_a_crash_gets_a_page_that_keeps_its_cause_to_the_log(bench, clients, monkeypatch):
    reviewer = clients(bench.site)["reviewer"]
    client = TestClient(reviewer.app, cookies=reviewer.cookies, raise_server_exceptions=False)
    monkeypatch.setattr(worklist, "waiting_rows", lambda *_, **__: {}["a secret"])
    response = client.get("/", headers=HTML)
    assert (response.status_code, response.headers["cache-control"]) == (500, "no-store")
    assert "Open the worklist" in response.text
    assert "secret" not in response.text
    bench.sql("ALTER TABLE jobs RENAME TO gone")
    assert client.get("/next").json()["detail"].startswith("The database")


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def served(tmp_path, browser, accounts):
    """A bench behind a real server, and a reviewer's tab whose timers the test can advance."""
    address = f"http://127.0.0.1:{(port := free_port())}"
    with Bench(tmp_path, web={"port": port}) as bench, serving(bench.site):
        page = browser.new_page(viewport=LAPTOP, base_url=address, timezone_id="Asia/Tokyo")
        page.request.post("/login", form={"name": "reviewer", "password": accounts(bench.site)})
        page.clock.install()
        yield bench, page
        page.close()


def test_the_list_follows_the_studies_and_says_when_it_cannot(served, tiny):
    bench, page = served
    measured(bench, tiny, "FIRST", PatientName="First")
    bench.wait(minutes=135)
    page.goto("/")
    (arrived,) = [row["arrived_at"] + timedelta(hours=9) for row in bench.worklist()]
    expect(page.locator("[data-study]")).to_contain_text(f"{arrived:%Y-%m-%d %H:%M}")
    expect(page.locator("[data-since]")).to_have_text("2 h 15")
    page.keyboard.press("j")
    page.get_by_label("Accession").evaluate("input => input.value = 'half typed'")

    measured(bench, tiny, "SECOND", 20, Attention.ABNORMAL, PatientName="Second")
    page.clock.fast_forward("05:00")
    expect(page.locator(".name a")).to_have_text(["Second", "First"])
    expect(page.locator("[data-since]").last).to_have_text("2 h 20")
    expect(page.get_by_role("link", name="First")).to_be_focused()
    expect(page.get_by_label("Accession")).to_have_value("half typed")

    page.context.set_offline(True)
    page.clock.fast_forward("00:05")
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    page.context.set_offline(False)
    page.clock.fast_forward("00:05")
    expect(page.get_by_role("alert")).to_have_count(0)
    page.context.clear_cookies()
    page.clock.fast_forward("00:05")
    page.get_by_role("link", name="Log in again").click()
    expect(page.get_by_label("Password")).to_be_visible()


def test_long_text_and_mistakes_leave_the_pages_whole(served, tiny):
    bench, page = served
    long = {"PatientName": "W" * 300, "AccessionNumber": "9" * 300}
    measured(bench, tiny, "8" * 300, 20, Attention.ABNORMAL, **long)
    fail(bench, failed := arrive(bench, tiny, "F"), "x" * 3000)
    page.goto("/")
    button = page.get_by_role("button", name="Retry")
    expect(button).to_be_in_viewport(ratio=1)
    assert page.locator(".scroll").evaluate("box => box.scrollWidth === box.clientWidth")
    assert serious_violations(page) == []

    with bench.write() as session:
        jobs.retry(session, failed, "someone else")
    button.click()
    expect(page.get_by_role("alert")).to_contain_text("only a failed or refused one")
    expect(page.get_by_role("link", name="Open the study")).to_have_attribute("href", "/results/2")
    assert serious_violations(page) == []

    assert page.goto("/?patient=O'Brien&study_from=last+week&label=DCM").status == 422
    expect(page.get_by_role("alert")).to_contain_text("Study from")
    expect(page.get_by_label("Patient")).to_have_value("O'Brien")
    expect(page.get_by_label("Label")).to_have_value("DCM")
    assert serious_violations(page) == []

    for path in ("/nowhere", "/results/seven", "/results/1/retry"):
        page.goto(path)
        expect(page.get_by_role("alert")).to_have_text("No page has this address.")
