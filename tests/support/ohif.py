"""The OHIF viewer in Chromium, served from one origin with Orthanc's DICOMweb."""

import io
import json
import threading
from contextlib import contextmanager
from http.client import HTTPConnection
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright

from tests.support.servers import LOOPBACK, program, wait_until

SOFTWARE_GL = ["--use-angle=swiftshader", "--enable-unsafe-swiftshader"]
PATIENCE_SECONDS = 90
CONFIG = {
    "routerBasename": None,
    "extensions": [],
    "modes": [],
    "maxNumberOfWebWorkers": 1,
    "investigationalUseDialog": {"option": "never"},
    "showCPUFallbackMessage": False,
    "defaultDataSourceName": "orthanc",
    "dataSources": [
        {
            "namespace": "@ohif/extension-default.dataSourcesModule.dicomweb",
            "sourceName": "orthanc",
            "configuration": {
                "qidoRoot": "/dicom-web",
                "wadoRoot": "/dicom-web",
                "imageRendering": "wadors",
                "thumbnailRendering": "wadors",
                "enableStudyLazyLoad": True,
                "omitQuotationForMultipartRequest": True,
                "bulkDataURI": {"enabled": True},
            },
        }
    ],
}


def _handler(dist, orthanc_port):
    class Handler(SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=dist)

        def log_message(self, *_):
            pass

        def answer(self, status, kind, body):
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def do_GET(self):
            path = self.path.partition("?")[0]
            if path.startswith("/dicom-web"):
                orthanc = HTTPConnection(LOOPBACK, orthanc_port)
                asked = {name: self.headers[name] for name in ("Accept", "Host")}
                orthanc.request("GET", self.path, headers=asked)
                reply = orthanc.getresponse()
                self.answer(reply.status, reply.getheader("Content-Type", ""), reply.read())
                orthanc.close()
            elif path == "/app-config.js":
                self.answer(200, "text/javascript", f"window.config={json.dumps(CONFIG)}".encode())
            else:
                self.path = path if Path(dist, path[1:]).is_file() else "/index.html"
                super().do_GET()

    return Handler


class Viewer:
    def __init__(self, page, url):
        self.page, self._url = page, url
        page.set_default_timeout(1000 * PATIENCE_SECONDS)

    def open(self, study_uid, folder, series_uid=None):
        """The pane as it was last seen is kept in `folder`, to explain a failure."""
        self._seen = folder / "pane.png"
        first = f"&initialSeriesInstanceUID={series_uid}" if series_uid else ""
        self.page.goto(f"{self._url}/viewer?StudyInstanceUIDs={study_uid}{first}")
        self.page.locator(".cornerstone-canvas").first.wait_for()

    def show(self, description):
        """Opens the series of that name from the list, as a reader does."""
        self.page.get_by_text(description).first.dblclick()

    def pixels(self):
        pane = self.page.locator('[data-cy="viewport-pane"]').first
        return np.asarray(
            Image.open(io.BytesIO(pane.screenshot(path=self._seen))).convert("RGB"), int
        )

    def wait_for_colour(self, colour, least):
        """Until that many pixels of the pane have it. Returns where they are."""

        def found():
            self.page.wait_for_timeout(1000)
            near = np.abs(self.pixels() - colour).max(-1) < 40
            return [near] if near.sum() >= least else None

        return wait_until(found, PATIENCE_SECONDS)[0]


@contextmanager
def viewer(dist, orthanc):
    """The browser can resolve no name, so nothing but our own server is reached."""
    flags = [*SOFTWARE_GL, f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {LOOPBACK}"]
    with (
        ThreadingHTTPServer((LOOPBACK, 0), _handler(dist, orthanc.port)) as server,
        sync_playwright() as playwright,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=flags)
        try:
            page = browser.new_page(
                viewport={"width": 1200, "height": 760}, service_workers="block"
            )
            page.add_init_script("localStorage?.setItem('shownTours', '[\"basicViewerTour\"]')")
            yield Viewer(page, f"http://{LOOPBACK}:{server.server_port}")
        finally:
            browser.close()
            server.shutdown()
