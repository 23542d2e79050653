"""Heights and weights, as spreadsheets save them."""

from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dicom_io.reading.files import Identity
from worker.cohort.body_sizes import BodySize, SizesError, match_sizes, read_sizes
from worker.cohort.members import Member

NOBODY = Identity(
    study_uid="",
    patient_id="",
    issuer="",
    patient_name="",
    birth_date="",
    study_date="",
    accession="",
)
NONE, USUAL = BodySize(), BodySize(175.5, 70.2)


def member(path, patient_id=None, study_uid=""):
    identity = patient_id and replace(NOBODY, patient_id=patient_id, study_uid=study_uid)
    return Member(path=Path(path), folder=Path(path), identity=identity)


MEMBERS = [
    member("lab/a/first", "0042", "1.2"),
    member("lab/a/second", "0042", "1.3"),
    member("lab/b/first", "Jörg", "1.4"),
    member("lab/c_4d.nii.gz"),
]


@pytest.fixture(scope="module")
def matched(tmp_path_factory):
    file = tmp_path_factory.mktemp("sizes") / "sizes.csv"

    def match(text, encoding="utf-8"):
        file.write_bytes(text.encode(encoding))
        return match_sizes(read_sizes(file), MEMBERS)

    return match


@given(
    separator=st.sampled_from(",;\t|"),
    point=st.sampled_from(".,"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    above=st.sampled_from(
        [
            [],
            [["Visit 1: height, weight", "", ""], []],
            [["sep=;"]],
            [["Study, height, weight", ""]],
            [["Study", "height", "weight"]],
        ]
    ),
    heading=st.sampled_from(
        [
            ["patient_id", "height_cm", "weight_kg"],
            ["PATIENT ID", " Height (cm)", "Weight [kg] "],
            ["Patienten-ID", "Größe", "Gewicht"],
            ["MRN", "Ht", "Body mass (kg)"],
        ]
    ),
)
def test_every_way_of_saving_one_sheet_gives_the_same_sizes(
    matched, separator, point, encoding, end, above, heading
):
    rows = [*above, heading, ["", "", ""], ["JÖRG", f"175{point}5", f"70{point}2"], []]
    lines = (separator.join(f'"{c}"' if separator in c else c for c in row) for row in rows)
    assert matched(end.join(lines), encoding) == ([NONE, NONE, USUAL, NONE], [])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("id,height,weight\n42,1.755,70.2", [USUAL, USUAL, NONE, NONE]),
        ("path,height,weight\na\\second,175.5 cm,70.2kg", [NONE, USUAL, NONE, NONE]),
        ("subject,study_uid,height,weight\nS9,1.2,175.5,70.2", [USUAL, NONE, NONE, NONE]),
        ("case,Weight (lb),Height (in)\nc,200,70", [NONE, NONE, NONE, (177.8, 90.72)]),
        ("id,height,weight\nb,NA,80", [NONE, NONE, (None, 80), NONE]),
    ],
)
def test_a_row_goes_to_the_studies_that_it_names(matched, text, expected):
    assert matched(text) == (expected, [])


@pytest.mark.parametrize(
    ("row", "fits"),
    [("path\np9", 1), ("path\nlab/p9/dicom/42", 1), ("id\np9", 1), ("id\n42", 0)],
)
def test_every_folder_of_a_study_names_it_but_a_series_number_is_no_patient(tmp_path, row, fits):
    aliases = tuple(map(Path, ("lab/p9", "lab/p9/dicom", "lab/p9/dicom/42")))
    members = [MEMBERS[0], replace(member(aliases[-1], "ANON"), aliases=aliases)]
    (tmp_path / "sizes.csv").write_text(row.replace("\n", ",height\n") + ",170")
    sizes, _ = match_sizes(read_sizes(tmp_path / "sizes.csv"), members)
    assert [index for index, size in enumerate(sizes) if any(size)] == [fits]


def test_a_row_that_names_nobody_is_pointed_out(matched):
    assert matched("id,height\n\n42,170\n43,180")[1] == [4]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("id,height,weight\n42,175,5,70,2", "line 2: it has more cells"),
        ("id,height,weight\n42,tall,70", "line 2: 'tall' is not a number"),
        ("id,height,weight\n42,70,175", "line 2: 70 cm with 175 kg is not plausible"),
        ("id,height,weight\n42,170,70\n42,170,80", "lines 2 and 3 give lab/a/first different"),
        ("path,height,weight\nfirst,170,70", "fits both lab/a/first and lab/b/first"),
        ("id,study_uid,height\n42,1.4,170", "none of its rows"),
        ("42,170,70", "no line holds the headings"),
        ("PK\3\4", "Save it as CSV"),
    ],
)
def test_doubt_is_an_error_that_says_where(matched, text, words):
    with pytest.raises(SizesError, match=words):
        matched(text)
