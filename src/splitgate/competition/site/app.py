"""The site's routes. A page's form and the API's call do the same, and differ in their answer."""

from __future__ import annotations

import asyncio
import gc
import re
import socket
import sys
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData, UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.routing import Route
from starlette.types import Message

from splitgate.competition import judging, quota, teams
from splitgate.competition.board_store import BoardStore, RefusedError, transaction
from splitgate.competition.site import guard
from splitgate.competition.site.guard import Guard, Role, Visitor, is_api
from splitgate.competition.site.pages import Pages, public_file, templates
from splitgate.competition.standings import BoardResult, for_visitors, results_csv, standings
from splitgate.errors import InputError
from splitgate.results import Result

R = TypeVar("R")

_FORM_BYTES = 2**20  # of a form with no file
_ENVELOPE_BYTES = 2**12  # of a form, beside its file
_SCORERS = 2  # files that are scored at once, so that pages keep a share of the processor
_SWITCH_SECONDS = 0.0005
_ASSETS = {"site.css": "text/css", "site.js": "text/javascript"}


@dataclass(frozen=True)
class Call:
    """A request that the guard let in."""

    request: Request
    visitor: Visitor
    form: FormData

    def texts(self, name: str) -> list[str]:
        return [value for value in self.form.getlist(name) if isinstance(value, str)]

    def text(self, name: str) -> str:
        return next(iter(self.texts(name)), "")

    def numbers(self) -> list[int]:
        if not all(re.fullmatch(r"\s*[0-9]{1,15}\s*", text) for text in self.texts("number")):
            raise HTTPException(400, "give a submission by its number")
        return list(map(int, self.texts("number")))

    def number(self) -> int:
        if len(numbers := self.numbers()) != 1:
            raise HTTPException(400, "give the number of one submission")
        return numbers[0]

    def file(self) -> BinaryIO:
        if not isinstance(upload := self.form.get("file"), UploadFile) or not upload.filename:
            raise HTTPException(400, "choose a file, and send it as the form's field 'file'")
        return upload.file


Handler = Callable[[Call], Awaitable[Response]]


class Site:
    def __init__(self, folder: Path, max_upload: int) -> None:
        self.folder, self.guard, self.pages = folder, Guard(folder), Pages(folder, max_upload)
        self._scorers = asyncio.Semaphore(_SCORERS)
        self._turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def app(self) -> Starlette:
        def get(path: str, handler: Handler, role: Role = "anyone") -> Route:
            return Route(path, partial(self._answer, handler, role, False), methods=["GET"])

        def post(path: str, handler: Handler, role: Role, *, upload: bool = False) -> Route:
            return Route(path, partial(self._answer, handler, role, upload), methods=["POST"])

        def page(name: str) -> Handler:
            return partial(self.page, name)

        routes = [
            get("/", page("task")),
            get("/files/{name:path}", self.download),
            *(get(f"/{name}", partial(self.asset, name)) for name in _ASSETS),
            get("/leaderboard", page("leaderboard")),
            get("/api/leaderboard", self.leaderboard),
            get("/sign-in", page("sign_in")),
            post("/sign-in", self.sign_in, "anyone"),
            post("/sign-out", self.sign_out, "anyone"),
            get("/submissions", page("submissions"), "team"),
            post("/repeats", self.repeat, "team", upload=True),
            get("/organiser", page("organiser"), "organiser"),
            get("/close", page("close"), "organiser"),
            get("/reveal", page("reveal"), "organiser"),
        ]
        for root in ("", "/api"):
            routes += [
                post(f"{root}/checks", self.check, "team", upload=True),
                post(f"{root}/submissions", self.submit, "team", upload=True),
                post(f"{root}/selections", self.select, "team"),
                post(f"{root}/invitations", self.invite, "organiser"),
                post(f"{root}/withdrawals", self.withdraw, "organiser"),
                post(f"{root}/close", partial(self.end, closed=True), "organiser"),
                post(f"{root}/reveal", partial(self.end, closed=True, revealed=True), "organiser"),
                get(f"{root}/results.csv", self.export, "organiser"),
            ]
        return Starlette(routes=routes, exception_handlers={HTTPException: self._no_route})

    # From a request to its answer.

    async def _answer(
        self, handler: Handler, role: Role, upload: bool, request: Request
    ) -> Response:
        visitor = Visitor()
        try:
            visitor = await self.guard.identify(request)
            self.guard.admit(request, visitor, role, upload=upload)
            async with self._limited(request, upload).form(max_files=int(upload)) as form:
                call = Call(request, visitor, form)
                if request.method == "POST" and not is_api(request):
                    guard.require_form_key(visitor, call.text("form_key"))
                response = await handler(call)
        except Exception as error:
            response = await self._failure(request, visitor, error)
        for name, value in guard.HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    def _limited(self, request: Request, upload: bool) -> Request:
        """The request, which fails once it is known to be too large. Starlette's limit would do
        so with no word of the size."""
        stated = self.pages.max_upload if upload else _FORM_BYTES
        most, received = stated + _ENVELOPE_BYTES, 0
        refusal = HTTPException(413, f"that is more than the {stated / 1e6:.3g} MB that are taken")
        if int(request.headers.get("content-length", 0)) > most:
            raise refusal

        async def receive() -> Message:
            nonlocal received
            message = await request.receive()
            if (received := received + len(message.get("body", b""))) > most:
                raise refusal
            return message

        return Request(request.scope, receive)

    async def _no_route(self, request: Request, error: Exception) -> Response:
        async def fail(call: Call) -> Response:
            assert isinstance(error, HTTPException)
            raise HTTPException(error.status_code, "there is no such page", error.headers)

        return await self._answer(fail, "anyone", False, request)

    async def _failure(self, request: Request, visitor: Visitor, error: Exception) -> Response:
        if isinstance(error, RefusedError):
            error = HTTPException(400, error.reason)
        elif isinstance(error, ClientDisconnect):
            error = HTTPException(400, "the request was cut short")
        elif not isinstance(error, HTTPException):
            error = guard.hidden(error)
        status, headers = error.status_code, error.headers
        if is_api(request):
            return JSONResponse({"error": error.detail}, status, headers)
        if status in (429, 500):  # a page would read the board
            return Response(f"{error.detail}\n", status, headers, "text/plain")
        name = "sign_in" if status == 401 else "error"
        text = await run_in_threadpool(self.pages.render, name, visitor, reason=error.detail)
        return HTMLResponse(text, status, headers)

    async def page(self, name: str, call: Call, status: int = 200, **values: Any) -> Response:
        text = await run_in_threadpool(self.pages.render, name, call.visitor, **values)
        return HTMLResponse(text, status)

    async def _told(self, call: Call, result: Result, name: str, **values: Any) -> Response:
        if is_api(call.request):
            return JSONResponse(await run_in_threadpool(result.to_dict))
        return await self.page(name, call, **values)

    async def _on_board(self, work: Callable[[BoardStore], R], *, write: bool = False) -> R:
        def run() -> R:
            with transaction(self.folder, write=write) as ledger:
                return work(ledger)

        return await run_in_threadpool(run)

    async def _changed(self, change: Callable[[BoardStore], None]) -> BoardResult:
        await self._on_board(change, write=True)
        return await self._standings()

    async def _standings(self) -> BoardResult:
        return await self._on_board(lambda ledger: for_visitors(standings(ledger)))

    async def _in_turn(self, call: Call, work: Callable[[], R]) -> R:
        """A team has one place in the queue, so many files from one delay no other by much."""
        async with self._turns[call.visitor.team], self._scorers:
            return await run_in_threadpool(work)

    # For anyone.

    async def asset(self, name: str, call: Call) -> Response:
        headers = {"Cache-Control": "max-age=3600"}
        return Response(templates().get_template(name).render(), 200, headers, _ASSETS[name])

    async def download(self, call: Call) -> Response:
        if not (path := public_file(self.folder, call.request.path_params["name"])):
            raise HTTPException(404, "there is no such file")
        return FileResponse(path, filename=path.name)

    async def leaderboard(self, call: Call) -> Response:
        return await self._told(call, await self._standings(), "leaderboard")

    async def sign_in(self, call: Call) -> Response:
        token = call.text("token").rpartition("#")[2]  # a whole link may be pasted
        visitor = await run_in_threadpool(self.guard.visitor_with, token)
        if not visitor.token:
            return await self.page("sign_in", call, 401, unknown=True)
        response = RedirectResponse("/submissions" if visitor.team else "/organiser", 303)
        self.guard.sign_in(call.request, response, visitor)
        return response

    async def sign_out(self, call: Call) -> Response:
        self.guard.sign_out(response := RedirectResponse("/", 303))
        return response

    # For a team.

    async def check(self, call: Call) -> Response:
        work = partial(judging.check, self.folder, call.file(), call.visitor.team)
        result = await self._in_turn(call, work)
        return await self._told(call, result, "submissions", checked=result)

    async def submit(self, call: Call) -> Response:
        work = partial(judging.submit, self.folder, call.file(), call.visitor.team, quota.now())
        try:
            result = await self._in_turn(call, partial(work, repeats=is_api(call.request)))
        except judging.RepeatError as repeat:
            return await self.page("submissions", call, repeated=repeat.earlier.number)
        return await self._told(call, result, "submissions", told=result)

    async def repeat(self, call: Call) -> Response:
        """The earlier file stands in for the new one, which need not be sent again."""
        team, time = call.visitor.team, quota.now()

        def work() -> judging.SubmitResult:
            with transaction(self.folder) as ledger:
                own = {entry.number: entry for entry in ledger.entries(team)}
            if call.number() not in own:
                raise HTTPException(404, "you have no submission with that number")
            # Reloading the answer, or pressing twice, must not spend another.
            if call.text("seen") != str(len(own)):
                raise HTTPException(409, "you have submitted since, so nothing more was spent")
            with ledger.kept(own[call.number()]).open("rb") as file:
                return judging.submit(self.folder, file, team, time)

        return await self.page("submissions", call, told=await self._in_turn(call, work))

    async def select(self, call: Call) -> Response:
        only = not is_api(call.request)  # the page has a box for each submission
        change = partial(judging.select, numbers=call.numbers(), team=call.visitor.team, only=only)
        result = await self._changed(change)
        return await self._told(call, result, "submissions", done="Your selection is saved.")

    # For the organiser.

    async def invite(self, call: Call) -> Response:
        names = [line for text in call.texts("team") for line in text.splitlines() if line.strip()]
        url = call.request.headers.get("origin") or str(call.request.base_url)
        work = partial(teams.invite, names=names, replace=call.text("replace") == "yes", url=url)
        result = await self._on_board(work, write=True)
        return await self._told(call, result, "organiser", invited=result)

    async def withdraw(self, call: Call) -> Response:
        number, reason = call.number(), call.text("reason")
        result = await self._changed(partial(judging.withdraw, number=number, reason=reason))
        return await self._told(
            call, result, "organiser", done=f"Submission {number} is withdrawn."
        )

    async def end(self, call: Call, **state: bool) -> Response:
        if call.text("confirm") != "yes":
            raise HTTPException(400, "this cannot be undone, so send confirm=yes with it")
        result = await self._changed(lambda ledger: ledger.change(**state))
        if is_api(call.request):
            return JSONResponse(result.to_dict())
        return RedirectResponse("/leaderboard" if result.revealed else "/organiser", 303)

    async def export(self, call: Call) -> Response:
        headers = {"Content-Disposition": 'attachment; filename="results.csv"'}
        return Response(results_csv(await self._on_board(standings)), 200, headers, "text/csv")


@contextmanager
def _pages_first() -> Iterator[None]:
    """A page gives up the interpreter at each row that it reads, and then waits a whole switch
    interval for a scorer. It would also wait while the collector walks the libraries' objects."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
        sys.setswitchinterval(usual)


def serve(
    folder: Path, host: str, port: int, max_upload: int, ready: Callable[[str], object] | None
) -> None:
    judging.draw_old_entries(folder)
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        raise InputError(
            f"{host}:{port}: cannot be listened on: {error.strerror}; change --host or --port"
        ) from None
    site = Site(folder, max_upload)
    site.pages.render("leaderboard", Visitor())  # so that no visitor waits for it to be compiled
    app = site.app()
    # No access log: someone may paste a token into an address.
    config = uvicorn.Config(app, access_log=False, log_level="error", ws="none", lifespan="off")
    with listener, _pages_first(), suppress(KeyboardInterrupt):
        if ready:
            ready(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        uvicorn.Server(config).run([listener])
