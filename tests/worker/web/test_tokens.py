"""Scripts correct and decide through the JSON API, with tokens."""

import pytest
from fastapi.testclient import TestClient

from tests.support.stand_ins import said
from worker.web.app import make_app


@pytest.fixture
def script(bench, accounts, cli):
    """Makes a client with a new token of that account."""
    accounts(bench.site)

    def make(name):
        token = cli(bench, "users", "token", name).split()[-1]
        return TestClient(make_app(bench.site), headers={"Authorization": f"Bearer {token}"})

    return make


def test_a_script_corrects_and_accepts(bench, tiny, pacs, script):
    bench.process(tiny.files())
    client = script("reviewer")
    new = client.post("/api/predictions/1/corrections", json={"height_cm": 181}).json()["id"]
    bench.process([])
    decision = {"accepted": True, "label": None, "comment": "Seen."}
    review = client.post(f"/api/predictions/{new}/decision", json=decision).json()["review"]
    bench.process([])
    assert said(pacs.reports[-1]) == "reviewed"
    for action, body in (("decision", decision), ("corrections", {"es_phase": 2})):
        path = f"/api/predictions/{new}/{action}"
        assert client.post(path, json=body).status_code == 409
        assert client.post(path, json=body | {"seen_review": review}).status_code == 200
        review += 1
    events = client.get("/api/predictions/1").json()["events"]
    done = {event["kind"] for event in events if event["actor"] == "reviewer"}
    assert done >= {"correction_requested", "corrected", "reviewed"}


def test_impossible_requests_say_why(bench, tiny, script):
    bench.process(tiny.files())
    client = script("reviewer")
    for action, body in (
        *(("corrections", {key: -1}) for key in ("ed_phase", "height_cm", "weight_kg")),
        ("corrections", {"es_phase": 8}),
        ("corrections", {"height_cm": 220, "weight_kg": 20}),
        ("corrections", {"seen_review": 1}),
        ("corrections", {"weight": 80}),
        ("corrections", {"ed_phase": True}),
        ("corrections", {"es_phase": 2, "seen_review": 999}),
        ("decision", {"accepted": True, "seen_review": 999}),
        ("decision", {}),
        ("decision", {"accepted": "perhaps"}),
        ("decision", {"accepted": True, "label": "FLU"}),
        ("decision", {"accepted": False, "comment": " "}),
    ):
        assert client.post(f"/api/predictions/1/{action}", json=body).status_code == 422, body
    assert client.post("/api/predictions/9/decision", json={"accepted": True}).status_code == 404
    assert "/api/predictions/{job_id}/decision" in client.get("/api/openapi.json").json()["paths"]


def test_a_token_has_its_accounts_role_and_can_be_revoked(bench, script, cli):
    first, second, third = script("auditor"), script("auditor"), script("reviewer")
    assert first.post("/api/predictions/1/decision", json={"accepted": True}).status_code == 403
    secret = first.headers["authorization"].split()[1]
    assert secret not in str(
        bench.sql("SELECT * FROM api_tokens") + bench.sql("SELECT * FROM events")
    )

    def codes():
        return [client.get("/api/predictions").status_code for client in (first, second, third)]

    cli(
        bench,
        "users",
        "revoke",
        "auditor",
        cli(bench, "users", "tokens").splitlines()[1].split()[0],
    )
    assert codes() == [401, 200, 200]
    cli(bench, "users", "revoke", "auditor")
    cli(bench, "users", "disable", "reviewer")
    cli(bench, "users", "password", "reviewer", "--password-stdin", typed="a new long password\n")
    assert codes() == [401, 401, 401]
    kinds = [kind for (kind,) in bench.sql("SELECT kind FROM events")]
    assert (kinds.count("token_added"), kinds.count("token_revoked")) == (3, 3)
