"""Reading and mending the phantom in real Chromium, with the real networks behind the page."""

from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from db import users
from tests.support import forms
from tests.support.bench import Bench
from tests.support.browser import LAPTOP, chromium, serious_violations
from tests.support.review_page import ReviewPage, reviewing
from tests.support.studies import SMALL
from worker.cli.demo import free_port
from worker.jobs.express import express_lane
from worker.web.passwords import hash_password
from worker.web.server import serving

PASSWORD = "a long enough password"
PLANE_ROW = """(canvas) => {
    const { width, height } = canvas;
    const { data } = canvas.getContext("2d").getImageData(0, 0, width, height);
    const rows = Array(height).fill(0);
    for (let i = 0; i < data.length; i += 4) {
        if (data[i] === 240 && data[i + 1] === 120) rows[Math.floor(i / 4 / width)]++;
    }
    return rows.indexOf(Math.max(...rows)) - height / 2;
}"""


@pytest.fixture(scope="module")
def site(tmp_path_factory, phantom_scan):
    """Behind the phantom waits a backlog that no worker ever takes."""
    scan = phantom_scan.copy()
    with Bench(tmp_path_factory.mktemp("page"), web={"port": free_port()}) as bench:
        with bench.write() as session:
            users.add_user(session, "reviewer", "reviewer", hash_password(PASSWORD), "test")
        bench.process([*scan.files(), *forms.long_axis_views(scan).files()])
        bench.receive(scan.copy(slice(1)).as_study().files())
        bench.enqueue()
        with serving(bench.site), express_lane(bench.runner), chromium() as browser:
            yield bench, browser


@pytest.fixture
def review(site):
    """On the phantom's current revision."""
    bench, browser = site
    with reviewing(browser, bench.site.settings.web.port, PASSWORD) as made:
        made.open(next(p["id"] for p in bench.history(1)["predictions"] if p["is_current"]))
        yield made


def stored_values(site, number, keys):
    result = site[0].result(number)
    return {key: result[key[:2]][key[3:]] for key in keys}


def test_the_first_screen_holds_every_slice_and_all_that_a_decision_needs(site, review):
    page, result = review.page, site[0].result(1)
    expect(page.locator(".tile")).to_have_count(2 * SMALL.slices)
    for part in (".tile >> nth=-1", "#impression", "#rv_sv_ml", ".body", "[value=accept]"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") <= LAPTOP["width"]
    at_ed = page.locator(".tile > .lv").all_inner_texts()[: SMALL.slices]
    volumes = [float(text) for text in at_ed if text not in ("out", "–")]
    assert sum(volumes) == pytest.approx(result["lv"]["edv_ml"], abs=0.05 * len(volumes))
    key, ef = result["bases"]["lv"]["key_slice"], page.locator("[data-key=lv_ef_percent]")
    name = f"Slice {key['slice'] + 1} at {key['moment']}, doubtful for the LV"
    expect(page.get_by_role("button", name=name)).to_be_visible()
    expect(ef).to_contain_text("{:.1f} to {:.1f}".format(*result["intervals"]["lv_ef_percent"]))
    expect(ef).to_contain_text("{low:g} to {high:g}".format(**result["ranges"]["lv_ef_percent"]))
    for side, base in result["bases"].items():
        efs = [str(base["key_slice"][f"ef_{word}_percent"]) for word in ("with", "without")]
        expect(page.locator(f".doubt[data-side={side}] button span")).to_have_text(efs)
    expect(page.locator("#impression")).to_have_value(result["impression"])
    assert serious_violations(page) == []


def test_reading_by_mouse_and_by_keys_whichever_control_was_used_last(site, review):
    page, canvas, es = review.page, review.canvas, site[0].result(1)["cine"]["es_phase"] + 1
    long_axis = page.locator(".long-axis canvas").first
    expect(page.locator(".long-axis option:checked").first).to_contain_text("Long axis")
    review.button("Slice 6 at ES").click()
    expect(review.place).to_have_text(f"Slice 6 of 10 Phase {es} of 8 (LV ES)")
    canvas.hover()
    page.mouse.wheel(0, 100)
    expect(review.place).to_contain_text("Slice 7 of 10")

    seen = [review.picture()]
    for act in (
        lambda: review.drag(canvas, (0, 0), (60, 30)),
        lambda: review.drag(canvas, (0, 0), (60, 30), "right"),
        review.button("Zoom in").click,
        review.button("Whole field").click,
        *(lambda key=key: review.press(key) for key in ("+", "Shift+ArrowLeft", "7", "c", "m")),
    ):
        act()
        seen.append(review.picture())
    assert len(set(seen)) == len(seen)
    review.press("c", "m", "0")
    assert review.picture() == seen[0]

    at_es = review.picture(long_axis)
    page.locator("#phase").click(position={"x": 2, "y": 5})
    review.press("ArrowUp", "ArrowRight")
    expect(review.place).to_have_text("Slice 6 of 10 Phase 2 of 8")
    assert review.picture(long_axis) != at_es
    page.get_by_label("What long-axis view 1 shows").select_option("Cut: LV")
    review.press("s")
    expect(review.place).to_contain_text("(LV ES)")
    assert review.picture(long_axis) != at_es


def test_a_second_look_fetches_no_script_and_the_images_once(review):
    review.open(review.loaded())
    fetched = review.page.evaluate("""performance.getEntriesByType("resource")
        .filter((each) => each.transferSize).map((each) => each.name.split("/").pop())""")
    assert (fetched.count("images"), [name for name in fetched if ".js" in name]) == (1, [])


def test_the_cine_plays_at_the_heart_s_own_rate(review):
    """On the page's clock, which the test turns."""
    review.page.clock.install()
    review.page.clock.pause_at(4_000_000_000)
    review.page.locator("#phase").fill("1")
    review.press("Space")
    review.page.clock.run_for(round(5.5 * 60_000 / SMALL.heart_rate_bpm / SMALL.phases))
    expect(review.place).to_contain_text("Phase 6 of 8")


def test_edits_by_mouse_give_at_once_what_the_worker_gives_afterwards(site, review):
    page, before = review.page, review.values()
    page.get_by_label("What long-axis view 1 shows").select_option("Cut: LV")
    long_axis = page.locator(".long-axis canvas").first
    review.button("ED").click()
    review.picture()
    row = long_axis.evaluate(PLANE_ROW)
    review.drag(long_axis, (0, row), (0, row + 14))
    expect(review.edits).to_contain_text(["LV at ED starts"])
    assert review.values()["lv_edv_ml"] < before["lv_edv_ml"] - 5
    expect(page.locator("[data-key=lv_edv_ml] .within")).to_be_hidden()

    review.switch("RV slice 3 at ES").click()
    review.switch("LV slice 9 at ES").click()
    review.button("Slice 5 at ED").click()
    review.button("Push").click()
    review.drag(review.canvas, (40, 0), (48, 0))
    review.button("Brush").click()
    page.get_by_label("The brush paints").select_option("background")
    review.drag(review.canvas, (-170, -150), (-170, -150))
    page.get_by_label("The brush paints").select_option("RV cavity")
    review.drag(review.canvas, (-120, 60), (-120, 90))
    page.get_by_label("Weight").fill("80")
    expect(review.edits).to_contain_text(
        [
            "LV at ED",
            "RV at ES starts at slice 4",
            "Slice 9 is out of the LV, in phase 4 only",
            "Pushed slice 5, in phase 1 only",
            "Brushed slice 5",
            "Weight 80 kg",
        ]
    )
    expect(review.edits).to_have_count(6)
    live = review.values()
    review.button("Accept").click()
    review.says("Recompute or undo")
    assert serious_violations(page) == []

    number = review.recompute()
    assert stored_values(site, number, live) == live == review.values()
    expect(page.get_by_label("Weight")).to_have_value("80")
    assert "queued" in site[0].statuses()
    assert page.request.get(f"/results/{number}/report.pdf").body().startswith(b"%PDF")

    review.button("Measure the ticked series").click()
    expect(page.locator("[name=discard]:invalid")).to_be_visible()
    review.leave_by(review.button("Restore revision 1").click)
    assert review.values() == before
    expect(page.locator("[name=discard]")).to_have_count(0)


def test_edits_by_keys_give_at_once_what_the_worker_gives_afterwards(site, review):
    before = review.values()
    review.press("l", "s", "ArrowRight", "Shift+S", "]", "d", "[", "[", "[")
    review.press("r", "d", "ArrowLeft", "Shift+D", "s", *["ArrowUp"] * 9, "ArrowDown")
    review.press("ArrowDown", "x", "l", *["ArrowDown"] * 6, "Shift+X")
    review.press("d", *["ArrowUp"] * 4, "p", *["Shift+ArrowRight"] * 8, "e")
    review.press("b", *["Shift+ArrowUp"] * 20, "e", "Escape")
    expect(review.edits).to_contain_text(
        [
            "LV ES is phase 5",
            "LV at ES starts",
            "LV at ED starts",
            "RV ED is phase 8",
            "RV at ES starts at slice 4",
            "Slice 9 is out of the LV, in every phase",
            "Pushed slice 5",
            "Brushed slice 5",
        ]
    )
    review.press("z", "z")
    live = review.values()
    assert live["lv_edv_ml"] > before["lv_edv_ml"]
    result = site[0].result(number := review.leave_by(lambda: review.press("u")))
    assert stored_values(site, number, live) == live
    assert (result["cine"]["es_phase"], result["bases"]["rv"]["ed_phase"]) == (4, 7)
    assert "uncorrected_phases" not in [flag["code"] for flag in result["flags"]]
    review.leave_by(review.button("Restore revision 1").click)


def test_edits_outlast_a_reload_a_lost_connection_an_ended_session_and_a_refusal(site, review):
    page, shown = review.page, review.page.url
    review.button("Slice 8 at ED").click()
    review.button("Drop in every phase").click()
    review.press("ArrowUp", "Space")
    expect(review.button("Pause")).to_be_visible()
    page.get_by_label("Height").fill("108")
    page.get_by_label("Comment").fill("Thin apex.")
    page.reload()
    expect(review.edits).to_have_text(["Slice 8 is out of the LV, in every phase", "Height 108 cm"])
    review.button("Measure the ticked series").click()
    review.says("would discard your pending edits")
    review.button("Recompute").click()
    review.says("108 cm with 72 kg is not plausible")
    review.button("Undo: Height 108 cm").click()
    expect(page.get_by_label("Height")).to_have_value("175")

    page.context.set_offline(True)
    review.button("Recompute").click()
    review.says("The server cannot be reached")
    page.context.set_offline(False)
    page.context.clear_cookies()
    review.button("Recompute").click()
    page.get_by_role("link", name="Log in again").click()
    page.get_by_label("Name").fill("reviewer")
    page.get_by_label("Password").fill(PASSWORD)
    review.leave_by(lambda: review.press("Enter"))
    assert page.url == shown
    expect(page.get_by_label("Comment")).to_have_value("Thin apex.")

    review.press("d", *["]"] * 32)
    review.says("ESV is not below EDV")
    review.button("Recompute").click()
    review.says("Fewer than 3 slices have an LV cavity")
    expect(review.edits).to_have_count(2)


def test_images_that_failed_to_load_go_on_saying_so(review):
    review.page.route("**/images", lambda route: route.abort())
    review.page.reload()
    review.says("The images could not be loaded")
    review.press("ArrowDown", "Space", "d")
    review.says("The images could not be loaded")
    expect(review.button("Accept")).to_be_disabled()


def test_edits_outlast_their_tab_and_unsigned_text_asks_before_it_goes(review):
    first, asked = review.page, []
    review.switch("LV slice 9 at ES").click()
    second = ReviewPage(first.context.new_page(), PASSWORD)
    second.open(number := review.loaded())
    second.switch("LV slice 8 at ES").click()
    expect(review.edits).to_have_count(2)
    second.page.close()

    first.on("dialog", lambda dialog: (asked.append(dialog.type), dialog.accept()))
    first.get_by_label("Comment").fill("Thin apex.")
    first.get_by_role("link", name="Worklist").click()
    first.wait_for_url("/")
    assert asked == []
    review.open(number)
    first.get_by_label("Comment").click()
    with first.expect_event("close"):
        first.close(run_before_unload=True)
    assert asked == ["beforeunload"]

    third = ReviewPage(first.context.new_page(), PASSWORD)
    third.open(number)
    expect(third.edits).to_contain_text(["Slice 9 is out", "Slice 8 is out"])
    third.page.clock.set_fixed_time(datetime.now(UTC) + timedelta(days=8))
    third.open(number)
    expect(third.edits).to_have_count(0)


def test_a_fault_stays_until_it_is_overruled_by_name(site, review, scan):
    bench = site[0]
    pixels = [image.PixelData for image in scan.slices[3]]
    for phase, image in enumerate(scan.slices[3]):
        image.PixelData = pixels[phase - 4]
    bench.receive(scan.as_study().files())
    bench.runner.run(number := max(bench.enqueue()))
    review.open(number)
    review.press("s", "ArrowRight", "Shift+S")
    assert review.values()["lv_ef_percent"] is None
    review.recompute()
    review.says("Slice 4 does not beat with the others")
    assert review.values()["lv_ef_percent"] is None
    review.button("Overrule slice_out_of_step").click()
    review.recompute()
    review.says("A reviewer overruled this check (slice_out_of_step)")
    assert review.values()["lv_ef_percent"] is not None
