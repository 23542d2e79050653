"""Files that no row owns, as a restore or a failed commit leaves them.

After a restore they may be images that were acknowledged, so they are set aside before they go.
"""

import time
from collections.abc import Iterator
from pathlib import Path

from db import chain, files
from worker.site import Site

COMMIT_SECONDS = 120
"""A file enters the store before its transaction ends, which is well within this time."""
DAY_SECONDS = 86400


def age_s(path: Path) -> float:
    try:
        return time.time() - path.stat().st_mtime
    except FileNotFoundError:
        return 0


def in_store(site: Site) -> Iterator[str]:
    """Those whose transaction may still commit are among them."""
    for hashes in site.store.listing():
        with site.database.read() as session:
            owned = files.owned(session, hashes)
        yield from (sha256 for sha256 in hashes if sha256 not in owned)


def set_aside(site: Site) -> int:
    """Returns how many were found."""
    store = site.store
    found = [sha256 for sha256 in in_store(site) if age_s(store.path(sha256)) > COMMIT_SECONDS]
    for sha256 in found:
        store.set_aside(sha256)
    if found:
        with site.database.write() as session:
            chain.append(session, "set_aside", chain.SYSTEM, count=len(found))
    review(site)
    return len(found)


def review(site: Site) -> None:
    """Put back what has found an owner. Delete what was erased, or has waited long enough."""
    aside = {path.name: path for path in site.store.aside()}
    with site.database.read() as session:
        owned, erased = files.owned(session, aside), files.erased(session, aside)
    kept_s = site.settings.retention.unowned_days * DAY_SECONDS
    for sha256, path in aside.items():
        if sha256 in owned:
            site.store.put_back(sha256)
        elif sha256 in erased or age_s(path) > kept_s:
            path.unlink(missing_ok=True)
