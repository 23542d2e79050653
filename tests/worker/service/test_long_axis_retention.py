"""The long-axis cines belong to the result, so they stay for as long as its stack does."""

import hashlib

import pytest

from tests.support import forms
from tests.support.bench import Bench


@pytest.mark.parametrize("later", [False, True], ids=["with the stack", "after the result"])
def test_long_axis_cines_outlast_unused_images(later, scan, tmp_path):
    stack, views = scan.files(), forms.long_axis_views(scan).files()
    localiser = forms.duplicate(scan, slice(1)).as_series(3, ImageType=["ORIGINAL", "LOCALIZER"])
    with Bench(tmp_path, retention={"unused_days": 1e-9}) as bench:
        if later:
            bench.process(stack)
        row = bench.process([*([] if later else stack), *views, *localiser.files()])
        while bench.dispatcher.keep_house():
            pass

        def kept(files):
            return {bench.site.store.path(hashlib.sha256(f).hexdigest()).exists() for f in files}

        assert row["status"] == "analysed"
        assert (kept(stack), kept(views), kept(localiser.files())) == ({True}, {True}, {False})
        assert bench.problems() == []
