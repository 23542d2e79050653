"""Run by the first release's own code: writes a data folder in which people have done everything.

Its arguments are a folder that holds studies, the PACS as JSON, and a database URL or nothing.
"""

import json
import sys
from pathlib import Path

import db.reviews
import db.studies

from tests.support.bench import Bench

folder, destination, url = Path(sys.argv[1]), json.loads(sys.argv[2]), sys.argv[3] or None
with Bench(folder, destinations=[destination], database_url=url) as bench:

    def send(name):
        return bench.process([path.read_bytes() for path in sorted((folder / name).iterdir())])

    def decide(prediction, **decision):
        with bench.write() as session:
            db.reviews.decide(
                session, prediction, reviewer="reviewer", seen_review=None, **decision
            )
        bench.process([])

    first = send("ACCEPTED")["id"]
    with bench.write() as session:
        changes = {"height_cm": 180, "weight_kg": 80}
        corrected = db.reviews.request_correction(
            session, first, changes, actor="reviewer", seen_review=None
        )
    bench.process([])
    decide(corrected, accepted=True, label="HCM", comment="Agreed.")
    decide(send("REJECTED")["id"], accepted=False, label=None, comment="Wrong contours.")
    send("UNREVIEWED")
    erased = send("ERASED")["study_id"]
    with bench.write() as session:
        db.studies.erase(session, erased, "administrator", bench.site.store.unlink)
