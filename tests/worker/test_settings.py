from pathlib import Path

import pytest

from worker.settings import ConfigError, Settings, load_settings

DEPLOY = Path(__file__).parents[2] / "deploy"


def load(tmp_path, text):
    (tmp_path / "c.toml").write_text(text, encoding="utf-8")
    return load_settings(tmp_path / "c.toml")


def test_the_defaults_stay_on_this_machine():
    settings = load_settings()
    assert (settings.listener.host, settings.listener.port, settings.web.host) == (
        "127.0.0.1",
        11112,
        "127.0.0.1",
    )
    assert (settings.destinations, settings.broker_url) == ((), None)


def test_a_variable_overrides_one_key_of_a_file_saved_on_windows(tmp_path, monkeypatch):
    monkeypatch.setenv("CINEBEAT_LISTENER__PORT", "104")
    listener = load(tmp_path, '\ufeff[listener]\r\nport = 1\r\nae_title = "HEART"\r\n').listener
    assert (listener.port, listener.ae_title) == (104, "HEART")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[listener]\nquiet_secs = 5", "listener.quiet_secs: unknown key"),
        ("datadir = 'x'", "datadir: unknown key"),
        ("_env_file = 'x'", "_env_file: unknown key"),
        ("[listener]\nhost = '0.0.0.0'", "needs listener.allowed_callers"),
        ("[web]\nhost = '0.0.0.0'", "needs web.tls or web.tls_proxy"),
        ("[[destinations]]\nae_title = 'A'\nhost = 'h'", "destinations.0.port"),
        ("database_url = 'mysql://u:secret@h/d'", "database_url: it must start with"),
        ("broker_url = 'redis://:secret/x@h'", "percent-encode"),
        ("port = = 3", "cannot be read as TOML"),
    ],
)
def test_a_mistake_is_named_and_no_password_is(text, message, tmp_path):
    with pytest.raises(ConfigError, match=message) as error:
        load(tmp_path, text)
    assert "secret" not in str(error.value)


@pytest.mark.parametrize("name", ["CINEBEAT_DATADIR", "CINEBEAT_LISTENER__PROT"])
def test_a_misspelt_variable_is_named(name, monkeypatch):
    monkeypatch.setenv(name, "1")
    with pytest.raises(ConfigError, match=f"(?i){name[-4:]}: unknown key"):
        load_settings()


def test_the_example_shows_the_true_defaults():
    example = load_settings(DEPLOY / "cinebeat.toml")
    assert example.model_copy(update={"data_dir": Settings().data_dir}) == Settings()
