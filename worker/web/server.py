"""Runs the application on a thread of its own."""

import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from worker.settings import ConfigError
from worker.site import Site
from worker.web.app import make_app

log = logging.getLogger(__name__)

STOP_SECONDS = 3


@contextmanager
def serving(site: Site) -> Iterator[None]:
    web = site.settings.web
    config = uvicorn.Config(
        make_app(site),
        log_config=None,
        # A search puts a patient's name in the address.
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=STOP_SECONDS,
        ssl_certfile=web.tls.certificate if web.tls else None,
        ssl_keyfile=web.tls.key if web.tls else None,
    )
    try:
        config.load()
        family = socket.AF_INET6 if ":" in web.host else socket.AF_INET
        bound = socket.create_server((web.host, web.port), family=family)
    except OSError as error:
        raise ConfigError(f"web: cannot serve on {web.host}:{web.port} ({error})") from error
    bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([bound],), name="web", daemon=True)
    thread.start()
    log.info("the worklist is at %s://%s:%d/", "https" if web.tls else "http", web.host, web.port)
    try:
        yield
    finally:
        server.should_exit = True
        thread.join(2 * STOP_SECONDS)
