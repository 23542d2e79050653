"""DICOMweb's awkward answers (PS3.18), from a server on loopback that gives them on cue."""

import json
import ssl
import threading
from contextlib import contextmanager, nullcontext
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest
from pydicom import Dataset

from dicom_io.network.send import ClassRefused, Rejected, Throttled, Unreachable
from dicom_io.network.web import WebArchive, WebPeer
from tests.support.pacs import jpeg_movie
from tests.support.servers import LOOPBACK
from worker.ingest.remotes import archive_of
from worker.settings import ConfigError, Settings

JSON = {"Content-Type": "application/dicom+json"}
MORE = {"Warning": "299 x: There are 1 additional results that can be requested"}


@contextmanager
def serving(answer, tls=None):
    """`answer` gets the query string's fields, and gives a status, headers and a body."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            seen.append(self.headers)
            status, headers, body = answer(parse_qs(urlsplit(self.path).query))
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((LOOPBACK, 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http{'s' if tls else ''}://{LOOPBACK}:{server.server_port}/web", seen
        finally:
            server.shutdown()


def studies(archive):
    return [each.StudyInstanceUID for each in archive.find("STUDY", {}, ["StudyInstanceUID"])]


def listed(*uids):
    return [{"0020000D": {"vr": "UI", "Value": [each]}} for each in uids]


def configured(url, **source):
    settings = Settings(sources=[{"ae_title": "WEB", "url": url, **source}])
    return archive_of(settings.sources[0], settings)


@pytest.mark.parametrize("warning", [MORE, {}], ids=["announced", "unannounced"])
def test_every_page_is_read(warning):
    known = [f"1.{number}" for number in range(5)]

    def answer(query):
        page = known[int(query.get("offset", [0])[0]) :][:2]
        return (200, JSON | warning, listed(*page)) if page else (204, {}, b"")

    with serving(answer) as (url, _):
        assert studies(configured(url)) == known


@pytest.mark.parametrize("warning", [MORE, {}], ids=["announced", "unannounced"])
def test_an_offset_past_the_end_may_be_refused(warning):
    def answer(query):
        is_first = query.get("offset", ["0"]) == ["0"]
        return (200, JSON | warning, listed("1.1")) if is_first else (400, {}, b"")

    with serving(answer) as (url, _), pytest.raises(Rejected) if warning else nullcontext():
        assert studies(configured(url)) == ["1.1"]


@pytest.mark.parametrize("reply", [(204, {}, b""), (200, JSON, [])])
def test_no_match_is_no_error(reply):
    with serving(lambda _: reply) as (url, _):
        assert studies(configured(url)) == []


@pytest.mark.parametrize(
    ("reply", "error", "words"),
    [
        ((200, JSON | MORE, listed("1.1")), Rejected, "more matches"),
        ((200, {"Content-Type": "text/html"}, b"<p>Log in"), Rejected, "not DICOMweb"),
        ((401, {}, b""), Rejected, "token or password"),
        ((429, {"Retry-After": "7"}, b""), Throttled, "7 s"),
        ((503, {}, b""), Throttled, "5 s"),
        ((500, {}, b""), Unreachable, "500"),
        ((400, {}, b""), Rejected, "400"),
    ],
)
def test_a_bad_answer_is_explained_without_the_patient(reply, error, words):
    with serving(lambda _: reply) as (url, _), pytest.raises(error, match=words) as raised:
        configured(url).find("STUDY", {"PatientID": "SECRET"}, ["StudyInstanceUID"])
    assert "SECRET" not in str(raised.value)


@pytest.mark.parametrize("status", [200, 206])
def test_a_series_that_comes_in_part_gives_only_whole_files(status, tiny_phantom):
    first, second = tiny_phantom.copy(slice(1)).files()[:2]
    head = b"\r\n--cut\r\nContent-Type: application/dicom\r\n\r\n"
    kind = {"Content-Type": 'multipart/related; type="application/dicom"; boundary=cut'}
    kept = []
    with serving(lambda _: (status, kind, head + first + head + second[:-100])) as (url, _):
        configured(url).retrieve("1.1", "1.2", kept.append)
    assert kept == [first]


def failed(reason):
    answer, item = Dataset(), Dataset()
    item.FailureReason = reason
    answer.FailedSOPSequence = [item]
    return answer.to_json_dict()


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        ((202, JSON, failed(0xA700)), Rejected),
        ((409, JSON, failed(0x0122)), ClassRefused),
        ((202, JSON, {}), Rejected),
        ((200, {"Content-Type": "text/html"}, b"<p>Log in"), Rejected),
        ((429, {"Retry-After": "1"}, b""), Throttled),
    ],
)
def test_an_object_counts_as_stored_only_if_the_answer_says_so(reply, error, tmp_path):
    with (
        serving(lambda _: reply) as (url, _),
        configured(url).storing([]) as storage,
        pytest.raises(error) as raised,
    ):
        storage.store(jpeg_movie(tmp_path))
    assert raised.type is error


def test_credentials_come_from_the_environment_and_follow_no_redirect(monkeypatch):
    with (
        serving(lambda _: (204, {}, b"")) as (elsewhere, leaked),
        serving(lambda _: (307, {"Location": f"{elsewhere}/studies"}, b"")) as (url, seen),
    ):
        with pytest.raises(ConfigError, match="PACS_SECRET"):
            configured(url, token_env="PACS_SECRET")
        monkeypatch.setenv("PACS_SECRET", "abc")
        for proof in ({"token_env": "PACS_SECRET"}, {"user": "me", "password_env": "PACS_SECRET"}):
            with pytest.raises(Rejected, match="redirects"):
                studies(configured(url, **proof))
    assert [headers["Authorization"] for headers in seen] == ["Bearer abc", "Basic bWU6YWJj"]
    assert leaked == []


def test_tls_needs_a_certificate_from_the_configured_authority(certificates):
    ca, signed, (forged, _) = certificates
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(*signed)
    with serving(lambda _: (204, {}, b""), tls) as (url, seen):
        assert studies(configured(url, tls={"ca": ca})) == []
        for authority in (forged, None):
            with pytest.raises(Unreachable, match="TLS failed"):
                studies(WebArchive(WebPeer(url=url, ca=authority)))
    assert len(seen) == 1


def test_plain_http_beyond_loopback_needs_a_setting():
    source = {"ae_title": "WEB", "url": "http://pacs.example/dicom-web"}
    with pytest.raises(ValueError, match="allow_plain_http"):
        Settings(sources=[source])
    assert Settings(sources=[source | {"allow_plain_http": True}]).sources[0].url == source["url"]
