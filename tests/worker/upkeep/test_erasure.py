"""An erasure takes all of one patient, and nothing of another."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from db.database import Conflict
from tests.support.bench import Bench
from worker.cli.terminal import Failure
from worker.store import Store
from worker.upkeep import unowned

BACKUP = Path(__file__).parents[3] / "deploy" / "backup"


def holds(bench, text):
    root = bench.site.store.root
    return any(text.encode() in path.read_bytes() for path in root.rglob("*") if path.is_file())


def send(bench, tiny, **values):
    bench.process(tiny.copy(slice(1)).as_study(PatientID="P1", **values).files()[:2])


def leave_unowned(bench, files, age_s=3600):
    """As a restore does, or a commit that failed."""
    for file in files:
        with bench.site.store.stage(file) as staged:
            bench.site.store.admit(staged)
            path = bench.site.store.path(staged.sha256)
            os.utime(path, (0, path.stat().st_mtime - age_s))


@pytest.fixture
def two_people(bench, tiny):
    """Studies 1 and 2 are one person's, of which only the first names an issuer."""
    send(bench, tiny, PatientName="ALPHA", PatientBirthDate="19500101", IssuerOfPatientID="H")
    send(bench, tiny, PatientName="ALPHA", PatientBirthDate="19500101")
    send(bench, tiny, PatientName="OMEGA", PatientBirthDate="19900101", IssuerOfPatientID="H")
    return bench


def test_the_page_lists_every_study_of_the_id_and_says_what_went(two_people, clients):
    client = clients(two_people.site)["administrator"]
    boxes = re.findall(r'name="study" value="(\d)" (checked)?', client.get("/results/1").text)
    assert boxes == [("1", "checked"), ("2", "checked"), ("3", "")]
    assert client.post("/results/1/erase", data={"patient_id": "P1"}).status_code == 422
    page = client.post("/results/1/erase", data={"patient_id": "P1", "study": [1, 2]}).text
    gone, left = page.split("Left as they were")
    assert (gone.count("ALPHA"), gone.count(": 2 files"), "OMEGA" in left) == (2, 2, True)
    assert (holds(two_people, "ALPHA"), holds(two_people, "OMEGA")) == (False, True)


def test_two_people_with_one_id_are_erased_apart(two_people, cli):
    with pytest.raises(Failure, match="several people"):
        cli(two_people, "erase", "P1", "--yes")
    told = cli(two_people, "erase", "P1", typed="3\ny\n")
    assert all(text in told for text in ("Erased study 3: 2 files", "Left study 1", "Left study 2"))
    assert (holds(two_people, "ALPHA"), holds(two_people, "OMEGA")) == (True, False)
    cli(two_people, "erase", "P1", "--issuer", "H", "--yes")
    assert (two_people.stored_files(), two_people.problems()) == ([], [])


def test_a_mistyped_issuer_does_not_erase_the_studies_that_name_none(two_people, cli):
    before = two_people.stored_files()
    with pytest.raises(Failure, match="None of these studies names the issuer J"):
        cli(two_people, "erase", "P1", "--issuer", "J", "--yes")
    assert two_people.stored_files() == before
    assert "Erased study 2" in cli(two_people, "erase", "P1", "--issuer", "J", typed="2\ny\n")


def test_the_copy_under_a_wrong_id_goes_too_once_it_is_withdrawn(any_bench, tiny, cli):
    for patient in ("WRONG", "RIGHT"):
        any_bench.process(tiny.update(PatientID=patient).files())
    with pytest.raises(Conflict, match="withdraw it first"):
        cli(any_bench, "erase", "RIGHT", "--yes")
    any_bench.decide(1, accepted=False)
    any_bench.process([])
    assert "Erased study 1" in cli(any_bench, "erase", "RIGHT", "--yes")
    assert (any_bench.stored_files(), holds(any_bench, "WRONG")) == ([], False)
    assert any_bench.problems() == []


def test_erasing_the_wrong_id_leaves_the_patient_that_the_images_came_back_to(bench, tiny, cli):
    for patient, name in (("RIGHT", "A"), ("WRONG", "A"), ("RIGHT", "B")):
        bench.receive(tiny.update(PatientID=patient, PatientName=name).files())
        bench.work()
    cli(bench, "erase", "WRONG", "--yes")
    assert (holds(bench, "WRONG"), bench.rows()[0]["patient_id"]) == (False, "RIGHT")


def test_a_copy_under_another_issuer_goes_with_its_study(bench, tiny, cli):
    for issuer in "AB":
        bench.receive(tiny.update(IssuerOfPatientID=issuer).files())
        bench.work()
    assert "misfiled copy of 2" in cli(bench, "erase", "SYNTHETIC", "--yes")
    assert bench.stored_files() == []


@pytest.mark.parametrize("swept", [False, True])
def test_erasure_reaches_what_a_restore_brought_back(swept, bench, tiny, cli, tmp_path):
    def backup(action, folder):
        subprocess.run([BACKUP, action, folder / "data", tmp_path / "backup"], check=True)

    bench.process(tiny.files())
    backup("save", tmp_path)
    bench.expire()
    backup("save", tmp_path)
    backup("restore", tmp_path / "new")
    stranger = tiny.copy(slice(1)).as_study(PatientID="STRANGER").files()[:1]
    later = tiny.copy(slice(1)).as_study().files()[:1]
    with Bench(tmp_path / "new") as new:
        leave_unowned(new, [*later, *stranger, b"a picture"])
        assert f"{len(tiny.images) + 3} file(s) that no study owns" in cli(new, "doctor")
        if swept:
            for path in new.stored_files():
                os.utime(path, (0, 0))
            assert unowned.set_aside(new.site) == len(tiny.images) + 3
        cli(new, "erase", "SYNTHETIC", "--yes")
        assert [path.read_bytes() for path in new.stored_files()] == stranger
        assert "Erased 1 files" in cli(new, "erase", "STRANGER", "--yes")
        assert (new.stored_files(), new.problems()) == ([], [])


def test_the_unowned_files_of_two_people_with_one_id_are_not_erased_together(bench, tiny, cli):
    for issuer in "AB":
        other = tiny.copy(slice(1)).as_study(PatientID="P1", IssuerOfPatientID=issuer)
        leave_unowned(bench, last := other.files()[:1])
    with pytest.raises(Failure, match="several people"):
        cli(bench, "erase", "P1", "--yes")
    cli(bench, "erase", "P1", "--issuer", "A", "--yes")
    assert [path.read_bytes() for path in bench.stored_files()] == last


def test_and_what_a_failed_commit_left(bench, tiny, cli, monkeypatch):
    files, admit = tiny.files(), Store.admit
    bench.receive(files[:1])
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
        patch.setattr(Store, "admit", lambda *arguments: admit(*arguments) or 1 / 0)
        bench.receive(files[1:2])
    assert len(bench.stored_files()) == 2
    cli(bench, "erase", "SYNTHETIC", "--yes")
    assert bench.stored_files() == []


def test_unowned_files_wait_for_the_stated_time_and_can_be_imported(bench, tiny, cli):
    owned, fresh, wanted, unwanted = tiny.files()[:4]
    bench.receive([owned])
    leave_unowned(bench, [owned, wanted, unwanted])
    leave_unowned(bench, [fresh], age_s=0)
    bench.dispatcher.keep_house()
    aside = {path.read_bytes(): path for path in bench.site.store.aside()}
    assert set(aside) == {wanted, unwanted}
    os.utime(aside[unwanted], (0, aside[unwanted].stat().st_mtime - 31 * 86400))
    unowned.set_aside(bench.site)
    assert "1 imported" in cli(bench, "import", aside[wanted].parent, listener={"min_free_mb": 1})
    unowned.set_aside(bench.site)
    assert sorted(p.read_bytes() for p in bench.stored_files()) == sorted([owned, fresh, wanted])
    assert bench.site.store.aside() == []
