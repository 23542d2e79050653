"""The log's page, and the words for its events."""

import ast
import csv
import html
import io
import re
from pathlib import Path

import pytest

from db import chain, users
from db.audit.log import EventFilter, events
from db.queue import undelivered
from worker.audit import wording
from worker.web import log

ROOT = Path(__file__).parents[3]


def rows(client, query):
    """Who, and what."""
    page = client.get(f"/audit/events?{query}").raise_for_status().text
    cells = (re.findall(r"(?s)<td.*?</td>", row) for row in re.findall(r"(?s)<tr>.*?</tr>", page))
    return [
        tuple(html.unescape(re.sub(r"<[^>]*>", "", row[n])) for n in (2, 4))
        for row in cells
        if len(row) == 5
    ]


def test_every_kind_of_event_in_the_source_has_words():
    kinds = {
        node.args[1].value
        for folder in ("db", "worker")
        for path in (ROOT / folder).rglob("*.py")
        if "chain.append(" in (source := path.read_text())
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Call)
        and ast.unparse(node.func) == "chain.append"
        and isinstance(node.args[1], ast.Constant)
    }
    assert len(kinds) > 20
    assert kinds <= wording.SENTENCES.keys()


def test_account_changes_say_what_changed_and_whose_it_was(any_clinic, client_of):
    client = client_of(any_clinic)
    with any_clinic.bench.write() as session:
        users.set_role(session, "reviewer", "auditor", "root")
        users.set_password(session, "administrator", "a hash", "root")
        users.disable(session, "reviewer", "root")
    assert rows(client, "topic=accounts")[:3] == [
        ("root", "Disabled the account of reviewer."),
        ("root", "Set a new password for administrator."),
        ("root", "Changed the role of reviewer from reviewer to auditor."),
    ]
    assert [what for _, what in rows(client, "person=administrator")] == [
        "Set a new password for administrator.",
        "Added the account administrator, as administrator.",
    ]


def test_logins_and_lock_outs_are_shown_but_not_to_reviewers(clinic, client_of, cli):
    client, reviewer = client_of(clinic), client_of(clinic, "reviewer")
    for _ in range(5):
        client.post("/login", data={"name": "administrator", "password": "a guess"})
    assert rows(client, "topic=logins") == [
        ("system", "Locked out administrator for 15 minutes after failed logins."),
        *[("administrator", "Failed to log in from testclient: wrong password.")] * 5,
    ]
    assert "Locked out administrator" in cli(clinic.bench, "audit", "events", "--topic", "logins")
    assert rows(reviewer, "") == rows(reviewer, "person=administrator") == []
    assert reviewer.get("/audit/events?topic=logins").status_code == 403
    assert "locked_out" not in reviewer.get("/api/events.csv").text


def test_the_log_is_paged_filtered_and_exported_whole(clinic, client_of, monkeypatch):
    monkeypatch.setattr(log, "PAGE_ROWS", 2)
    client = client_of(clinic)
    for day in ("2026-01-01", "2026-01-02", "2026-01-03"):
        clinic.today(day)
        clinic.study()
        client.get("/api/predictions")
    sizes = lambda query: [what.split()[4] for _, what in rows(client, query)]  # noqa: E731
    assert sizes("topic=exports") == ["3", "2"]
    older = re.search(r'\?([^"]*)">Older', client.get("/audit/events?topic=exports").text)[1]
    assert sizes(html.unescape(older)) == ["1"]
    assert sizes("topic=exports&since=2026-01-02&until=2026-01-02") == ["2"]
    assert sizes("topic=exports&study=3") == ["3"]
    exported = client.get("/api/events.csv?topic=exports").content.decode("utf-8-sig")
    own, *lists = csv.DictReader(io.StringIO(exported))
    assert (own["actor"], own["what"], len(lists)) == ("auditor", "Exported the audit log.", 3)
    wrong = client.get("/audit/events?since=2026-02-01&until=2026-01-01")
    assert (wrong.status_code, "The dates are reversed" in wrong.text) == (422, True)


def test_what_an_administrator_does_to_the_outbox_has_words(bench, tiny):
    bench.receive(tiny.files())
    bench.work()
    routes, waiting = {"PACS": {"sr", "seg"}, "NEW": {"sr", "seg"}}, undelivered.Selection
    with bench.write() as session:
        undelivered.retry(session, waiting(), routes, "root")
        undelivered.reroute(session, waiting(destination="PACS"), "NEW", routes, "root")
        undelivered.cancel(session, waiting(destination="NEW"), "root")
        found = events(session, EventFilter(actor="root"))
    assert [wording.sentence(event) for event in reversed(found)] == [
        "Retried 2 unsent objects.",
        "Rerouted unsent objects from PACS to NEW.",
        "Cancelled 2 objects for NEW.",
    ]


@pytest.mark.parametrize(
    ("kind", "details", "words"),
    [
        ("login", {}, "Logged in."),
        ("login_failed", {}, "Failed to log in."),
        (
            "user_changed",
            {"user": "jo", "role": "auditor", "enabled": True},
            "Changed the account of jo: now auditor, enabled.",
        ),
        ("reviewed", {"prediction": 1, "decision": "rejected"}, "Rejected result 1."),
        ("delivered", {"outputs": 1}, "delivered: {'outputs': 1}"),
    ],
)
def test_events_of_the_first_release_and_altered_ones_can_be_read(kind, details, words):
    assert wording.sentence({"kind": kind, "details": details}) == words


def test_a_training_export_is_in_the_history_of_each_study_that_it_held(clinic, client_of):
    held, _ = clinic.study(), clinic.study()
    with clinic.bench.write() as session:
        chain.append(session, "training_exported", "root", shown=[held])
    client = client_of(clinic)
    assert rows(client, "topic=exports&study=1") == [("root", "Exported 1 result for training.")]
    assert rows(client, "topic=exports&study=2") == []
