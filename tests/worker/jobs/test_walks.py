"""Seeded walks through hospital events. `CINEBEAT_TEST_WALKS=FIRST:LAST` runs other seeds."""

import os

import pytest

import worker.steps
from tests.support.walk import Walk

SEEDS = range(*map(int, os.environ.get("CINEBEAT_TEST_WALKS", "0:3").split(":")))
STEPS = 40


@pytest.mark.parametrize("seed", SEEDS)
def test_the_rules_hold_after_every_event(
    seed, tiny, pacs, database_url, tmp_path, monkeypatch, record_property
):
    walk = Walk(f"{seed} {bool(database_url)}", tiny, pacs, tmp_path, database_url)
    analyse = worker.steps.analyse
    monkeypatch.setattr(worker.steps, "analyse", lambda *a: walk.interrupt() or analyse(*a))
    walk.run(STEPS)
    record_property("seen", dict(walk.seen))
