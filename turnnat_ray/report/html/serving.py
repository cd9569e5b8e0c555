"""Serving a run's report on this machine, with all its audio, and saving its marks."""

import asyncio
import secrets
import socket
import threading
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Annotated, Literal

from aiohttp import web
from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from turnnat_ray.audio.source import open_audio
from turnnat_ray.corpus.recording import AudioReference
from turnnat_ray.errors import InputError
from turnnat_ray.io.redaction import redact
from turnnat_ray.report.exports import stretch_as_wav
from turnnat_ray.report.html.data import as_json, fitted, lists_data
from turnnat_ray.report.html.rendering import render
from turnnat_ray.report.page import Explorer, FinishedRun
from turnnat_ray.report.sheets import Key, Sheet
from turnnat_ray.settings import explain

LOOPBACK = "127.0.0.1"
MAX_PIECE_S = 60
"""The page asks for a longer stretch piece by piece."""
MAX_FOUND = 10
_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class _Piece(BaseModel):
    audio: str
    start_s: Annotated[float, Field(ge=0, le=1e6)]
    end_s: FiniteFloat


class _NewMark(BaseModel):
    key: Key
    kind: str
    mark: Literal["right", "wrong", ""] | None = None
    note: str | None = None


class _Report:
    """Answers the page. A request never names a file, only audio that a page was told of."""

    def __init__(self, load: Callable[[], FinishedRun], sheet: Sheet | None) -> None:
        self._load, self._run, self._sheet = load, load(), sheet
        self._audio: dict[str, AudioReference] = {}
        self._saving = threading.Lock()

    def _offer(self, explorer: Explorer) -> Explorer:
        clips = (clip for row in explorer.rows for clip in row.clips)
        self._audio |= {clip.audio.version: clip.audio for clip in clips if clip.audio}
        return explorer

    def page(self) -> web.Response:
        page = (run := self._load()).page
        self._run, page = run, replace(page, explorer=self._offer(fitted(page.explorer)))
        html = render(page, None, self._sheet)
        return web.Response(body=html, content_type="text/html")

    def recordings(self, name: str | None, search: str) -> web.Response:
        explorer = Explorer()
        if table := self._run.rows:
            rows = table.read([name] if name else table.ids_like(search, MAX_FOUND))
            explorer = self._offer(self._run.explorer_of(rows))
        return web.json_response(lists_data(explorer, self._sheet, is_served=True), dumps=as_json)

    def audio(self, piece: _Piece) -> web.Response:
        if not (reference := self._audio.get(piece.audio)):
            raise web.HTTPNotFound(text="this run has no such audio")
        span_s = piece.start_s, max(piece.start_s, min(piece.end_s, piece.start_s + MAX_PIECE_S))
        with open_audio(reference.unchanged()) as audio:
            return web.Response(body=stretch_as_wav(audio, span_s), content_type="audio/wav")

    def mark(self, new: _NewMark) -> web.Response:
        sheet = self._sheet
        if not sheet or new.kind not in sheet.questions or len(new.key) != len(sheet.key_columns):
            raise web.HTTPNotFound(text="this run has no such moment")
        with self._saving:
            sheet.put(new.key, new.kind, new.mark, new.note)
        return web.Response(status=204)


def _application(report: _Report, token: str) -> web.Application:
    Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

    @web.middleware
    async def guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
        given = request.match_info.get("token", "")
        if not secrets.compare_digest(given.encode(errors="replace"), token.encode()):
            raise web.HTTPNotFound(text="Open the whole address that turnnat report printed.")
        try:
            response = await handler(request)
        except ValidationError as error:
            response = web.Response(status=400, text=explain(error))
        except InputError as error:
            response = web.Response(status=409, text=redact(str(error)))
        response.headers.update(_HEADERS)
        return response

    async def page(_: web.Request) -> web.Response:
        return await asyncio.to_thread(report.page)

    async def recordings(request: web.Request) -> web.Response:
        asked = request.query.get("id"), request.query.get("search", "")
        return await asyncio.to_thread(report.recordings, *asked)

    async def audio(request: web.Request) -> web.Response:
        return await asyncio.to_thread(report.audio, _Piece.model_validate({**request.query}))

    async def mark(request: web.Request) -> web.Response:
        new = _NewMark.model_validate_json(await request.read())
        return await asyncio.to_thread(report.mark, new)

    application = web.Application(middlewares=[guarded])
    application.add_routes(
        [
            web.get("/{token}/", page),
            web.get("/{token}/recordings", recordings),
            web.get("/{token}/audio", audio),
            web.post("/{token}/marks", mark),
        ]
    )
    return application


def serve(
    load: Callable[[], FinishedRun],
    sheet: Sheet | None,
    port: int,
    announce: Callable[[str], None],
) -> None:
    """Serve a run until Ctrl-C. Port 0 is any that is free; `announce` gets the address."""
    report, token = _Report(load, sheet), secrets.token_urlsafe(24)
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise InputError(f"port {port} cannot be used ({error.strerror}); choose another") from None
    with listener:
        announce(f"http://{LOOPBACK}:{listener.getsockname()[1]}/{token}/")
        web.run_app(
            _application(report, token),
            sock=listener,
            shutdown_timeout=5,
            print=None,
            access_log=None,
            handle_signals=False,
        )
