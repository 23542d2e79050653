"""The auditor's pages in real Chromium."""

from playwright.sync_api import expect

from tests.support.bench import Bench
from tests.support.browser import LAPTOP, chromium, serious_violations
from tests.support.clinic import Clinic
from worker.cli.demo import free_port
from worker.web.server import serving

SCANNER = "Siemens Healthineers MAGNETOM Vida Fit with BioMatrix Technology and more"


def test_an_auditor_follows_a_change_from_the_statistics_to_the_log(
    tmp_path, tiny_phantom, monkeypatch, accounts
):
    port = free_port()
    with Bench(tmp_path, web={"port": port}) as bench, serving(bench.site), chromium() as browser:
        clinic, password = Clinic(bench, tiny_phantom, monkeypatch), accounts(bench.site)
        clinic.study(refusal="missing_phases")
        for machine, signed in (50, 58), (30, 29):
            clinic.sign(clinic.correct(clinic.study(machine, scanner=SCANNER), signed))
        page = browser.new_page(viewport=LAPTOP, base_url=f"http://127.0.0.1:{port}")
        page.request.post("/login", form={"name": "auditor", "password": password})

        def check():
            page.wait_for_load_state()
            assert serious_violations(page) == []
            assert page.evaluate("document.documentElement.scrollWidth") <= LAPTOP["width"]

        page.goto("/stats?by=scanner")
        name = page.get_by_role("rowheader", name=SCANNER)
        assert name.evaluate("cell => cell.scrollWidth <= cell.clientWidth")
        check()
        page.get_by_role("link", name="50.0 → 58.0").click()
        expect(page.get_by_role("cell", name="+8.0")).to_be_visible()
        check()

        page.get_by_role("link", name="Audit").click()
        page.get_by_label("Measurement").select_option(label="LV EF (%)")
        page.get_by_label("at least").fill("55")
        page.get_by_label("at most").fill("40")
        page.get_by_role("button", name="Search").click()
        expect(page.get_by_role("alert")).to_contain_text("reversed")
        page.get_by_label("at most").fill("60")
        page.get_by_role("button", name="Search").click()
        expect(page.locator("tbody tr")).to_have_count(1)
        check()

        page.get_by_role("link", name="Log", exact=True).click()
        expect(page.get_by_text("Saw a list of 1 row, filtered by measurement.")).to_be_visible()
        check()
