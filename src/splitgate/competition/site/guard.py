"""What every request passes first: who sent it, from which site, how often and how large."""

from __future__ import annotations

import hashlib
import hmac
import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from splitgate.competition.board_store import transaction
from splitgate.competition.teams import token_hash
from splitgate.errors import SplitgateError, crash

Role = Literal["anyone", "team", "organiser"]

REQUESTS = RateLimitItemPerMinute(600)  # of a token, or else of an address
UPLOADS = RateLimitItemPerMinute(30)  # of a team
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self' data:; "
        "form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_COOKIE_SECONDS = 90 * 24 * 3600

log = logging.getLogger("splitgate.site")


@dataclass(frozen=True)
class Visitor:
    role: Role = "anyone"
    team: str = ""
    token: str = ""

    @property
    def form_key(self) -> str:
        """Each form carries it. No other site can know it, and it does not give the token away."""
        return hmac.new(self.token.encode(), b"form", "sha256").hexdigest()


def is_api(request: Request) -> bool:
    return request.url.path.startswith("/api/")


class Guard:
    def __init__(self, folder: Path) -> None:
        self._folder, self._limiter = folder, FixedWindowRateLimiter(MemoryStorage())
        # Two boards on one host share their cookies, whatever their ports.
        self._cookie = f"splitgate-{hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()[:8]}"

    def visitor_with(self, token: str) -> Visitor:
        if token := token.strip():
            with transaction(self._folder) as ledger:
                if team := ledger.team_with(hashed := token_hash(token)):
                    return Visitor("team", team, token)
                if hashed == ledger.board.organiser_sha256:
                    return Visitor("organiser", token=token)
        return Visitor()

    async def identify(self, request: Request) -> Visitor:
        """The API never takes a cookie, so no other site can make a browser use it."""
        token = request.cookies.get(self._cookie, "")
        if is_api(request):
            scheme, _, token = request.headers.get("authorization", "").partition(" ")
            token = token if scheme.lower() == "bearer" else ""
        return await run_in_threadpool(self.visitor_with, token)

    def admit(self, request: Request, visitor: Visitor, role: Role, *, upload: bool) -> None:
        address = request.client.host if request.client else ""
        self._count(REQUESTS, visitor.role, visitor.team if visitor.token else address)
        if request.method == "POST" and not is_api(request) and _is_from_elsewhere(request):
            raise HTTPException(403, "the form was sent from another site")
        if role not in ("anyone", visitor.role):
            whose = "a team's" if role == "team" else "the organiser's"
            if visitor.token:
                raise HTTPException(403, f"this needs {whose} token, and yours is not one")
            reason = f"this needs {whose} token, and none was given that this board knows"
            raise HTTPException(401, reason, {"WWW-Authenticate": "Bearer"})
        if upload:
            self._count(UPLOADS, "uploads", visitor.team)

    def _count(self, limit: RateLimitItemPerMinute, *key: str) -> None:
        if not self._limiter.hit(limit, *key):
            reason = f"that is more than {limit.amount} in a minute; wait a minute and try again"
            raise HTTPException(429, reason, {"Retry-After": "60"})

    def sign_in(self, request: Request, response: Response, visitor: Visitor) -> None:
        secure = request.url.scheme == "https" or request.headers.get("origin", "")[:6] == "https:"
        response.set_cookie(
            self._cookie, visitor.token, _COOKIE_SECONDS, secure=secure, httponly=True
        )

    def sign_out(self, response: Response) -> None:
        response.delete_cookie(self._cookie)


def _is_from_elsewhere(request: Request) -> bool:
    """Browsers send the first header only over TLS and to loopback, and the second always."""
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    return origin is not None and urlsplit(origin).netloc != request.headers.get("host")


def require_form_key(visitor: Visitor, given: str) -> None:
    if visitor.token and not hmac.compare_digest(token_hash(given), token_hash(visitor.form_key)):
        raise HTTPException(403, "the form is from an earlier sign-in; load its page again")


def hidden(error: Exception) -> HTTPException:
    """Its message may name the board's files or quote the answers, so only the log hears of it."""
    log.error("ERROR: %s", error if isinstance(error, SplitgateError) else crash(error))
    return HTTPException(500, "the board failed; tell the organiser, whose log has the cause")
