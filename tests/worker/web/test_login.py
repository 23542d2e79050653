import html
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
    first = client.get("/login", params={"next": target})
    second = client.post(action(first), data=form | {"password": "mistyped"})
    assert client.post(action(second), data=form).headers["location"] == target
    for target in ELSEWHERE:
        assert client.post("/login", params={"next": target}, data=form).headers["location"] == "/"
