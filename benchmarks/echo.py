"""The baseline: a bare Litestar route on the server that the hub uses."""

import sys

import uvicorn
from litestar import Litestar, post
from msgspec import Struct


class Letter(Struct):
    to: list[str]
    subject: str
    body: str


@post("/echo")
async def echo(data: Letter) -> Letter:
    return data


if __name__ == "__main__":
    app = Litestar([echo], openapi_config=None, logging_config=None)
    uvicorn.run(app, port=int(sys.argv[1]), loop="uvloop", access_log=False, log_level="warning")
