import re
import ssl
import urllib.request

import pytest
from fastapi.testclient import TestClient

from db import users
from tests.support.bench import Bench
from worker.cli.demo import free_port
from worker.service.dispatcher import heartbeat
from worker.web import authentication
from worker.web.access import Role
from worker.web.app import ROUTED, make_app
from worker.web.passwords import hash_password, password_matches
from worker.web.server import serving

PUBLIC = {"/login", "/healthz", "/readyz", "/metrics"}
EVERYONE = set(users.ROLES)
PINNED = {
    "POST /api/predictions/1/(corrections|decision)": {"reviewer"},
    "POST /results/1/(retry|resend)": {"reviewer", "administrator"},
    "POST /results/1/erase": {"administrator"},
    "POST /logout": EVERYONE,
    "[A-Z]+ /admin.*": {"administrator"},
}
NAMES = ["<script>alert(1)</script>", "=1+1", "O'Brien\"><img src=x>"]


def routes():
    """Logging out comes last."""
    found = [
        (method, re.sub(r"{.*?}", "1", route.path), route)
        for module in ROUTED
        for route in module.router.routes
        for method in route.methods
    ]
    return sorted(found, key=lambda each: each[1] == "/logout")


def declared_roles(dependant):
    own = set(dependant.call.roles) if isinstance(dependant.call, Role) else EVERYONE
    return own.intersection(*map(declared_roles, dependant.dependencies))


def allowed_roles(method, path, route):
    """Those of the table, or else the route's own, with which an auditor may change nothing."""
    for pattern, roles in PINNED.items():
        if re.fullmatch(pattern, f"{method} {path}"):
            return roles
    roles = declared_roles(route.dependant)
    assert method == "GET" or "auditor" not in roles, f"{path} needs a role"
    return roles


def test_every_route_with_no_login_and_with_each_role(bench, scan, clients):
    bench.process(scan.files())
    by_role = clients(bench.site)
    assert len(routes()) >= 20
    for path in ("/", "/audit", "/stats", "/results/1", "/api/predictions/1"):
        assert all(by_role[role].get(path).status_code == 200 for role in EVERYONE), path
    for method, path, route in routes():
        if (method, path) == ("POST", "/login"):
            continue
        for role, client in by_role.items():
            response = client.request(method, path)
            assert "default-src 'self'" in response.headers["content-security-policy"]
            if path in PUBLIC:
                assert "SYNTHETIC" not in response.text
            elif role is None:
                assert response.status_code == 401, path
            elif role in allowed_roles(method, path, route):
                assert response.status_code not in (401, 403, 500), (role, path)
            else:
                assert response.status_code == 403, (role, path)
    assert all(client.get("/api/predictions").status_code == 401 for client in by_role.values())
    assert by_role[None].get("/", headers={"accept": "text/html"}).headers["location"] == "/login"
    kinds = {kind for (kind,) in bench.sql("SELECT kind FROM events")}
    assert kinds >= {
        "received",
        "analysed",
        "delivered",
        "viewed",
        "searched",
        "exported",
        "login",
        "logout",
    }


def test_a_post_needs_the_pages_token_and_origin(bench, scan, clients):
    bench.process(scan.files()[:20])
    client = clients(bench.site)["reviewer"]
    assert (
        client.post("/results/1/retry", headers={"x-csrf-token": "é".encode()}).status_code == 403
    )
    assert (
        client.post("/results/1/retry", headers={"sec-fetch-site": "cross-site"}).status_code == 403
    )
    assert (
        client.post("/api/predictions/1/corrections", content=bytes(5_000_000)).status_code == 413
    )
    assert client.post("/results/1/retry").status_code == 303


def test_failed_logins_are_limited_and_sessions_expire(bench, clients):
    by_role = clients(bench.site)
    attempts = [
        by_role[None].post("/login", data={"name": "auditor", "password": "guess"})
        for _ in range(6)
    ]
    assert [attempt.status_code for attempt in attempts] == [401] * 5 + [429]
    bench.sql("UPDATE login_sessions SET expires_at = '2020-01-01 00:00:00.000000'")
    assert by_role["reviewer"].get("/").status_code == 401
    assert bench.sql("SELECT DISTINCT substr(password_hash, 1, 9) FROM users") == [("$argon2id",)]
    assert hash_password("another").startswith("$argon2id")


@pytest.mark.parametrize("name", NAMES)
def test_names_stay_text(name, bench, scan, clients):
    scan.update(
        PatientName=name,
        PatientID=name,
        AccessionNumber=name,
        SeriesDescription=name,
        Manufacturer=name,
    )
    bench.process(scan.files()[:20])
    client = clients(bench.site)["reviewer"]
    assert (
        client.post(
            "/api/predictions/1/decision", json={"accepted": False, "comment": name}
        ).status_code
        == 200
    )
    for path in ("/", "/audit", "/results/1", "/stats?by=scanner"):
        text = client.get(path, params=None if "?" in path else {"patient": name}).text
        assert not re.search("<script>|<img|O'Brien", text)
        assert re.search("alert|=1\\+1|Brien", text)
    assert (
        client.get("/api/predictions", params={"patient": name}).json()[0]["patient_name"] == name
    )
    assert '"=1+1' not in client.get("/api/predictions.csv").text
    assert name[:5] not in str(bench.sql("SELECT actor, details FROM events"))


def test_bad_filters_get_a_message(bench, clients):
    client = clients(bench.site)["auditor"]
    for query in (
        "range=ef:1:2",
        "range=lv_ef_percent:a:",
        "study_from=yesterday",
        "patient=%00",
        "before=99999999999999999999",
    ):
        assert client.get(f"/audit?{query}").status_code == 422
    assert client.get("/audit?patient=&range=&status=&study_from=").status_code == 200
    assert "/api/predictions" in client.get("/api/openapi.json").json()["paths"]


def test_readiness_and_metrics_notice_a_stalled_worker(tmp_path, scan):
    with Bench(tmp_path, worker={"stalled_seconds": 0.001}) as bench:
        client = TestClient(make_app(bench.site))
        assert "no worker" in client.get("/readyz").text
        for role in ("worker", "dispatcher"):
            heartbeat(bench.site, role)
        assert client.get("/readyz").status_code == 200
        bench.receive(scan.files()[:20])
        bench.enqueue()
        assert 'cinebeat_jobs{status="queued"} 1' in client.get("/metrics").text
        assert client.get("/readyz").json()["problems"] == [
            "jobs are waiting and none has finished"
        ]
        bench.work()
        assert 'cinebeat_refusals_total{code="missing_phases"} 1' in client.get("/metrics").text


def test_behind_a_proxy_nobody_else_gets_a_page(tmp_path, accounts):
    with Bench(tmp_path, web={"tls_proxy": "127.0.0.2"}) as bench:
        app, form = make_app(bench.site), {"name": "auditor", "password": accounts(bench.site)}
        proxy, other = (
            TestClient(app, client=(host, 1), follow_redirects=False)
            for host in ("127.0.0.2", "127.0.0.3")
        )
        assert (other.get("/login").status_code, other.get("/healthz").status_code) == (403, 200)
        assert "Secure" in proxy.post("/login", data=form).headers["set-cookie"]


def test_it_serves_tls(tmp_path, certificates):
    ca, (certificate, key), _ = certificates
    port = free_port()
    with (
        Bench(
            tmp_path, web={"port": port, "tls": {"certificate": certificate, "key": key}}
        ) as bench,
        serving(bench.site),
    ):
        secure = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=ca))
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), secure)
        assert b"alive" in opener.open(f"https://127.0.0.1:{port}/healthz").read()


def test_a_login_in_flight_does_not_survive_a_password_change(bench, accounts, monkeypatch):
    form = {"name": "reviewer", "password": accounts(bench.site)}

    def changed_meanwhile(*arguments):
        with bench.write() as session:
            users.set_password(session, "reviewer", hash_password("another"), "test")
        return password_matches(*arguments)

    monkeypatch.setattr(authentication, "password_matches", changed_meanwhile)
    assert TestClient(make_app(bench.site)).post("/login", data=form).status_code == 401
    assert bench.sql("SELECT count(*) FROM login_sessions") == [(0,)]
