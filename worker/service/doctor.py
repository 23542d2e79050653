"""`cinebeat doctor`: checks each thing that the service needs, and says how to mend it."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from kombu.exceptions import OperationalError as BrokerError
from sqlalchemy.exc import SQLAlchemyError

from db.queue import undelivered, vitals
from pipeline.networks.model_folder import ModelError, ModelFolder
from worker.ingest.remotes import Fault, probe
from worker.logs import safe_text
from worker.service.broker import make_app
from worker.settings import ConfigError, Settings
from worker.site import Site, open_site, open_store
from worker.store import SET_ASIDE
from worker.upkeep import unowned


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    text: str


def _disk(settings: Settings) -> str:
    store = open_store(settings)
    with tempfile.TemporaryFile(dir=settings.data_dir):
        free_mb = store.free_bytes() / 1e6
    if free_mb < settings.listener.min_free_mb:
        raise OSError(f"only {free_mb:,.0f} MB are free, so the listener refuses images")
    return f"{free_mb / 1000:,.1f} GB free in {settings.data_dir}"


def _database(settings: Settings) -> str:
    site = open_site(settings)
    database = site.database
    with database.read() as session:
        now = vitals.vitals(session)
    return (
        f"{database.engine.name}; {now.workers} worker(s) running, {now.jobs['queued']} job(s) "
        f"queued, {now.jobs['failed']} failed, {sum(now.undelivered.values())} object(s) unsent"
        f"{_unowned(site)}"
    )


def _unowned(site: Site) -> str:
    if not (count := len(site.store.aside()) + sum(1 for _ in unowned.in_store(site))):
        return ""
    days = site.settings.retention.unowned_days
    return f"; {count} file(s) that no study owns, kept in {SET_ASIDE}/ for {days:g} days"


def _broker(settings: Settings) -> str:
    with make_app(settings).connection() as connection:
        connection.ensure_connection(max_retries=0, timeout=5)
        return str(connection.transport.driver_name)


def _weights(settings: Settings) -> str:
    folder = ModelFolder(settings.model_dir)
    folder.verify()
    return f"model {folder.id[:12]} matches its hashes"


def _device(settings: Settings) -> str:
    from pipeline.networks.models import choose_device, fast_precision

    device = choose_device(settings.worker.device)
    return f"{device}, {'float32' if settings.worker.float32 else fast_precision(device)}"


def _outbox(settings: Settings) -> str:
    with open_site(settings).database.read() as session:
        if problems := undelivered.problems(session, settings.routes):
            raise Fault(f"{'; '.join(problems)}. Use `cinebeat outbox retry|reroute|cancel`.")
    return "nothing is stranded or refused"


def checks(settings: Settings) -> Iterator[Check]:
    plan: list[tuple[str, Callable[[Settings], str], str]] = [
        ("disk", _disk, "Free some space, or point data_dir at a folder that this user can write."),
        (
            "database",
            _database,
            "Start the server, and check the host and password in database_url.",
        ),
        ("outbox", _outbox, "It needs the database."),
        ("broker", _broker, "Start Redis, and check the host and password in broker_url."),
        ("weights", _weights, "Reinstall cinebeat, or correct model_dir."),
        ("device", _device, ""),
    ]
    plan += [(f"destination {d.ae_title}", partial(probe, d), "") for d in settings.destinations]
    plan += [(f"source {s.ae_title}", partial(probe, s), "") for s in settings.sources]
    yield Check("configuration", True, "every key is known and valid")
    for name, check, remedy in plan:
        try:
            yield Check(name, True, check(settings))
        except SQLAlchemyError as error:
            yield Check(name, False, f"{safe_text(error)}. {remedy}")
        except (ConfigError, Fault) as error:
            yield Check(name, False, str(error))
        except (OSError, ModelError, BrokerError) as error:
            yield Check(name, False, f"{str(error).rstrip('.')}. {remedy}".strip())
