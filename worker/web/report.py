"""A result's report, as a PDF."""

import io

from fastapi import APIRouter, Response
from PIL import Image

from worker.web.access import CurrentSite, Id, Viewer
from worker.web.files import opened

router = APIRouter(prefix="/results/{job_id}", include_in_schema=False)


@router.get("/report.pdf")
def pdf(site: CurrentSite, login: Viewer, job_id: Id) -> Response:
    document = io.BytesIO()
    with Image.open(opened(site, login.name, "exported", job_id, "report.png")) as picture:
        picture.save(document, "PDF", resolution=200, quality=95, title=f"cinebeat result {job_id}")
    name = {"Content-Disposition": f'attachment; filename="cinebeat-{job_id}.pdf"'}
    return Response(document.getvalue(), media_type="application/pdf", headers=name)
