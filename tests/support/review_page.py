"""A result's page in Chromium, as a reviewer handles it."""

import re
from contextlib import contextmanager

from playwright.sync_api import expect

from tests.support.browser import LAPTOP

expect.set_options(timeout=60_000)


class ReviewPage:
    def __init__(self, page, password):
        self.page, self.password = page, password
        self.canvas, self.place = page.locator("#short-axis canvas"), page.locator("#place")
        self.edits = page.locator("#pending li span")

    def log_in(self):
        self.page.request.post("/login", form={"name": "reviewer", "password": self.password})

    def open(self, number):
        self.page.goto(f"/results/{number}")
        return self.loaded()

    def loaded(self):
        """Returns the result's id."""
        expect(self.canvas).to_have_attribute("data-loaded", "all")
        return int(re.search(r"/results/(\d+)", self.page.url)[1])

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def switch(self, name):
        """The volume under a slice, which puts it in or out."""
        return self.page.get_by_role("button", name=f"{name}:")

    def says(self, text):
        expect(self.page.get_by_text(text).first).to_be_visible()

    def drag(self, canvas, start, end, button="left"):
        """Points are in pixels from the canvas's middle."""
        box, mouse = canvas.bounding_box(), self.page.mouse
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        mouse.move(x + start[0], y + start[1])
        mouse.down(button=button)
        mouse.move(x + end[0], y + end[1], steps=2)
        mouse.up(button=button)

    def picture(self, canvas=None):
        """A digest of what the canvas shows, once it has been drawn."""
        return (canvas or self.canvas).evaluate("""async (canvas) => {
            await new Promise(requestAnimationFrame);
            const { width, height } = canvas;
            const { data } = canvas.getContext("2d").getImageData(0, 0, width, height);
            return new Uint32Array(await crypto.subtle.digest("SHA-256", data)).join();
        }""")

    def values(self):
        """The main table's, but for the wall, which only the worker measures."""
        cells = self.page.locator(".main-values .value:not(#lv_max_wall_mm)")
        texts = cells.evaluate_all("(cells) => cells.map((cell) => [cell.id, cell.textContent])")
        return {key: None if text == "–" else float(text) for key, text in texts}

    def leave_by(self, act):
        """Returns the id of the result that it leads to."""
        with self.page.expect_navigation():
            act()
        return self.loaded()

    def recompute(self):
        return self.leave_by(self.button("Recompute").click)


@contextmanager
def reviewing(browser, port, password):
    """Fails if a script raised."""
    errors = []
    with browser.new_context(viewport=LAPTOP, base_url=f"http://127.0.0.1:{port}") as context:
        context.set_default_timeout(60_000)
        review = ReviewPage(context.new_page(), password)
        review.page.on("pageerror", lambda error: errors.append(error))
        review.log_in()
        yield review
    assert errors == []
