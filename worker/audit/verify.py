"""`cinebeat audit verify`: the database's own checks, then the kept models."""

from collections.abc import Iterator

from db.audit import queries, verify
from pipeline.networks.model_folder import ModelError, ModelFolder
from worker.site import Site


def problems(site: Site, saved_head: str | None = None) -> Iterator[str]:
    with site.database.scan() as session:
        yield from verify.problems(session, site.store.problem, saved_head)
        models = queries.models_used(session)
    for model in models:
        try:
            folder = ModelFolder(site.store.model_path(model))
            folder.verify()
        except ModelError as error:
            yield f"model {model}: {error}"
        else:
            if folder.id != model:
                yield f"model {model}: its manifest was altered"
