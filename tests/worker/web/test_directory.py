import json
import re

import ldap3
import pytest
from fastapi.testclient import TestClient

from db import users
from db.database import Conflict
from tests.support.bench import Bench
from tests.support.slapd import BASE, ROOT, SECRET, Slapd
from worker.settings.web import Directory
from worker.web.app import make_app
from worker.web.directory import DirectoryAway, authenticate, check, look_up

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:ldap3")

PEOPLE = f"ou=people,{BASE}"
GROUPS = {f"cn={role}s,{BASE}": role for role in users.ROLES}
PASSWORD = "pässword of the directory"


@pytest.fixture(scope="module")
def slapd(certificates):
    ca, signed, _ = certificates
    with Slapd(ca, *signed) as server:
        with server.as_root() as root:
            root.add(BASE, ["dcObject", "organization"], {"o": "Example"})
            root.add(PEOPLE, "organizationalUnit")
            for group in GROUPS:
                root.add(group, "groupOfNames", {"member": ROOT})
        yield server


def settings(slapd, **changes):
    own = {"urls": [slapd.url], "ca": slapd.ca, "bind_dn": ROOT, "bind_password": SECRET}
    return own | {"people": PEOPLE, "roles": GROUPS} | changes


@pytest.fixture
def bench(tmp_path, pacs, slapd):
    web = {"directory": settings(slapd)}
    with Bench(tmp_path, destinations=[pacs.destination], web=web) as made:
        yield made


def dn(name):
    """With the characters that a filter must escape, as in "Smith (locum)"."""
    return f"cn={name} (staff*),{PEOPLE}"


def hire(slapd, name, *roles, **attributes):
    own = {"uid": name, "sn": name, "userPassword": PASSWORD.encode()}
    with slapd.as_root() as root:
        root.add(dn(name), ["inetOrgPerson", "extensibleObject"], own | attributes)
    for role in roles:
        membership(slapd, name, role, ldap3.MODIFY_ADD)


def membership(slapd, name, role, operation):
    with slapd.as_root() as root:
        root.modify(f"cn={role}s,{BASE}", {"member": (operation, [dn(name)])})


def dismiss(slapd, name):
    with slapd.as_root() as root:
        root.delete(dn(name))


def log_in(bench, name, password=PASSWORD, expect=303):
    client = TestClient(make_app(bench.site), follow_redirects=False)
    assert client.post("/login", data={"name": name, "password": password}).status_code == expect
    if expect == 303:
        token = re.search(r'name="csrf" value="(.+?)"', client.get("/").text)[1]
        client.headers["x-csrf-token"] = token
    return client


def script(bench, name):
    with bench.write() as session:
        _, token = users.add_token(session, name, "test")
    return TestClient(make_app(bench.site), headers={"authorization": f"Bearer {token}"})


def much_later(bench):
    long_ago = "'2020-01-01 00:00:00.000000'"
    bench.sql(f"UPDATE users SET confirmed_at = {long_ago} WHERE confirmed_at IS NOT NULL")


def details(bench, kind, key):
    rows = bench.sql(f"SELECT details FROM events WHERE kind = '{kind}' ORDER BY id")
    return [json.loads(text)[key] for (text,) in rows]


def test_each_group_gives_its_role_and_the_directorys_name_signs(slapd, bench, scan, pacs):
    hire(slapd, "zoe", "auditor", "reviewer", displayName="Zoë\\O'Brien-Müller, MD")
    hire(slapd, "aud", "auditor")
    hire(slapd, "adm", "administrator")
    hire(slapd, "porter")
    bench.process(scan.files())
    may = {}
    for name in ("aud", "adm", " ZOE"):
        client = log_in(bench, name)
        decided = client.post("/api/predictions/1/decision", json={"accepted": True})
        may[name] = decided.status_code, client.post("/results/1/erase").status_code
    assert may == {"aud": (403, 403), "adm": (403, 422), " ZOE": (200, 403)}
    bench.work()
    bench.deliver()
    (observer,) = pacs.reports[-1].VerifyingObserverSequence
    assert observer.VerifyingObserverName == "Zoë O'Brien-Müller, MD"
    assert bench.sql("SELECT actor FROM events WHERE kind = 'reviewed'") == [("zoe",)]
    log_in(bench, "porter", expect=403)
    assert details(bench, "user_added", "user") == ["aud", "adm", "zoe"]
    assert details(bench, "login_failed", "user") == ["porter"]


def test_wrong_and_empty_passwords_never_log_in_however_the_name_is_spelt(slapd, bench):
    hire(slapd, "wes", "reviewer")
    spellings = ("wes", "WES", "Wes ", "\N{FULLWIDTH LATIN SMALL LETTER W}es", "wEs")
    for name, password in zip(spellings, ("wrong", "", " ", "\N{SOFT HYPHEN}", "*"), strict=True):
        log_in(bench, name, password, expect=401)
    log_in(bench, "wes", expect=429)
    log_in(bench, "w\N{ZERO WIDTH SPACE}es", expect=401)
    assert bench.sql("SELECT count(*) FROM users") == [(0,)]


def test_a_name_stays_text_in_the_filter(slapd):
    hire(slapd, "textual", "reviewer")
    directory = Directory(**settings(slapd))
    assert authenticate(directory, "textual", PASSWORD).role == "reviewer"
    for name in ("text*", "textual)(uid=*", "*)(|(uid=textual", "\\74extual", "(", "\\", ""):
        assert authenticate(directory, name, PASSWORD) is None


@pytest.mark.parametrize("how", ["deleted", "left", "disabled", "expired", "replaced"])
def test_a_removed_person_loses_their_session_and_tokens(how, slapd, bench):
    hire(slapd, how, "reviewer", userAccountControl="512", accountExpires=str(2**63 - 1))
    browser, program = log_in(bench, how), script(bench, how)
    much_later(bench)
    assert program.get("/api/predictions").status_code == 200
    if how == "left":
        membership(slapd, how, "reviewer", ldap3.MODIFY_DELETE)
    else:
        dismiss(slapd, how)
    again = {"disabled": {"userAccountControl": "514"}, "expired": {"accountExpires": "1"}}
    if how not in ("deleted", "left"):
        hire(slapd, how, **again.get(how, {}))
    much_later(bench)
    assert [each.get("/api/predictions").status_code for each in (program, browser)] == [401, 401]
    assert bench.sql("SELECT count(*) FROM api_tokens") == [(0,)]
    assert details(bench, "user_changed", "change") == [
        "person" if how == "replaced" else "removed"
    ]
    log_in(bench, how, expect={"deleted": 401, "replaced": 303}.get(how, 403))


def test_a_live_session_follows_a_change_of_group(slapd, bench):
    hire(slapd, "moved", "reviewer", "auditor")
    client = log_in(bench, "moved")
    assert client.post("/results/1/retry").status_code != 403
    membership(slapd, "moved", "reviewer", ldap3.MODIFY_DELETE)
    much_later(bench)
    assert client.post("/results/1/retry").status_code == 403
    assert details(bench, "user_changed", "was") == ["reviewer"]


def test_while_the_directory_is_away_nobody_is_locked_or_removed(slapd, bench, accounts):
    hire(slapd, "ada", "reviewer")
    client, local_password = log_in(bench, "ada"), accounts(bench.site)
    slapd.stop()
    try:
        for _ in range(6):
            log_in(bench, "ada", expect=503)
        log_in(bench, "administrator", local_password)
        bench.sql("UPDATE users SET asked_at = NULL")
        assert client.get("/").status_code == 200
        much_later(bench)
        assert client.get("/").status_code == 503
    finally:
        slapd.start()
    assert client.get("/").status_code == 200
    log_in(bench, "ada")


def test_a_local_account_keeps_its_name_until_it_is_handed_over(
    slapd, bench, accounts, cli, monkeypatch
):
    hire(slapd, "Auditor", "administrator", displayName="Au Ditor")
    local_password, program = accounts(bench.site), script(bench, "auditor")
    for name in ("auditor", "Auditor"):
        log_in(bench, name, expect=401)
    monkeypatch.setenv("CINEBEAT_WEB__DIRECTORY", json.dumps(settings(slapd), default=str))
    assert "Au Ditor" in cli(bench, "users", "link", "auditor")
    log_in(bench, "auditor", local_password, expect=401)
    assert program.get("/api/predictions").status_code == 401
    client = log_in(bench, "auditor")
    assert bench.sql("SELECT name, role FROM users WHERE in_directory") == [
        ("auditor", "administrator")
    ]
    with pytest.raises(Conflict, match="change it there"):
        cli(bench, "users", "role", "auditor", "reviewer")
    cli(bench, "users", "disable", "auditor")
    assert client.get("/").status_code == 401
    log_in(bench, "auditor", expect=401)


def test_only_a_server_with_the_right_certificate_is_asked(slapd, certificates):
    hire(slapd, "tess", "auditor")
    other_ca = certificates[2][0]
    for url in (slapd.url, slapd.plain_url):
        other_name = url.replace("127.0.0.1", "localhost")
        for wrong in ({"urls": [url], "ca": other_ca}, {"urls": [other_name]}):
            with pytest.raises(DirectoryAway, match="certificate"):
                look_up(Directory(**settings(slapd, **wrong)), "tess")
        second_answers = Directory(**settings(slapd, urls=[other_name, url]))
        assert authenticate(second_answers, "tess", PASSWORD).role == "auditor"


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"bind_password": "stale"}, "bind_password"),
        ({"people": f"ou=folk,{BASE}"}, "ou=folk.*noSuchObject"),
        ({"roles": {f"cn=typo,{BASE}": "reviewer"}}, "cn=typo.*noSuchObject"),
    ],
)
def test_a_mistake_in_the_settings_is_not_taken_for_a_removal(mistake, message, slapd):
    hire(slapd, name := next(iter(mistake)), "reviewer")
    directory = Directory(**settings(slapd, **mistake))
    for ask in (check, lambda directory: look_up(directory, name)):
        with pytest.raises(DirectoryAway, match=message):
            ask(directory)
