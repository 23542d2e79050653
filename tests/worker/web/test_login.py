import html
import json
import re

from fastapi.testclient import TestClient

from worker.web.app import make_app

ELSEWHERE = ["https://x.invalid/", "//x.invalid", "/\\x.invalid", "/\t/x.invalid", "x", "/\r\na: b"]


def action(response):
    return html.unescape(re.search(r'action="(/login.*?)"', response.text)[1])


def test_a_login_leads_on_to_a_path_of_this_site_only(bench, accounts):
    client = TestClient(make_app(bench.site), follow_redirects=False)
    form = {"name": "auditor", "password": accounts(bench.site)}
    target = "/audit?patient=O%27Brien&status=analysed"
    first = client.get(target, headers={"accept": "text/html"}, follow_redirects=True)
    second = client.post(action(first), data=form | {"password": "mistyped"})
    assert client.post(action(second), data=form).headers["location"] == target
    for target in ELSEWHERE:
        assert client.post("/login", params={"next": target}, data=form).headers["location"] == "/"


def test_account_events_say_whose_account_and_what_changed(bench, accounts, cli):
    accounts(bench.site)
    client = TestClient(make_app(bench.site))
    for name in ["auditor"] * 7 + ["my secret, mistyped"]:
        client.post("/login", data={"name": name, "password": "guess"})
    cli(bench, "users", "role", "auditor", "reviewer")
    cli(bench, "users", "password", "auditor", "--password-stdin", typed="another long one\n")
    cli(bench, "users", "disable", "auditor")
    rows = bench.sql("SELECT kind, details FROM events WHERE kind != 'user_added' ORDER BY id")
    events = [{"kind": kind, **json.loads(details)} for kind, details in rows]
    assert [(e["user"], e.get("change") or e.get("reason") or e["kind"]) for e in events] == [
        *[("auditor", "password")] * 5,
        ("auditor", "locked_out"),
        (None, "unknown"),
        ("auditor", "role"),
        ("auditor", "password"),
        ("auditor", "disabled"),
    ]
    assert (events[-3]["was"], events[-3]["role"]) == ("auditor", "reviewer")
