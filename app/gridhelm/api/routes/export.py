"""Decisions as a file for a spreadsheet."""

from collections.abc import AsyncIterator
from functools import partial

from fastapi import APIRouter
from fastapi.responses import StreamingResponse

from gridhelm.api.dependencies import ReadableSite, Since, TheService, Until
from gridhelm.storage.export import CsvExport

router = APIRouter(tags=["decisions"])


class CsvResponse(StreamingResponse):
    media_type = "text/csv"


@router.get("/sites/{site}/decisions.csv", response_class=CsvResponse)
async def export_decisions(
    served: ReadableSite, service: TheService, since: Since = None, until: Until = None
) -> CsvResponse:
    """Oldest first, and streamed. Should the database fail midway, the transfer breaks off with an error."""
    export = await service.ledger.read(partial(CsvExport, site=served.name, since=since, until=until))

    async def pages() -> AsyncIterator[str]:
        yield export.header()
        while page := await service.ledger.read(export.next_page):
            yield page

    headers = {"Content-Disposition": f'attachment; filename="{served.name}-decisions.csv"'}
    if service.ledger.store.spool_depth:
        headers["Gridhelm-Warning"] = "decisions that wait in the spool are not included"
    return CsvResponse(pages(), headers=headers)
