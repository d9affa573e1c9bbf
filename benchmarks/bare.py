"""The floor under any service: a FastAPI route that commits the request as one row.

It runs in place of `gridhelm serve`, on the same settings, server and durability.
"""

from typing import Any

import sqlalchemy as sa
import uvicorn
from fastapi import FastAPI

from gridhelm.runtime.settings import Settings
from gridhelm.storage.database import create_engine

settings = Settings()
engine = create_engine(settings.database)
rows = sa.Table(
    "bare", sa.MetaData(), sa.Column("id", sa.Integer, primary_key=True), sa.Column("body", sa.JSON)
)
app = FastAPI()


@app.get("/readyz")
def ready() -> None: ...


@app.post("/dispatch")
def commit(body: dict[str, Any]) -> dict[str, bool]:
    with engine.begin() as connection:
        connection.execute(rows.insert(), {"body": body})
    return {"stored": True}


if __name__ == "__main__":
    rows.create(engine, checkfirst=True)
    uvicorn.run(app, port=settings.port, access_log=False)
