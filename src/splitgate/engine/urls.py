"""Open an fsspec URL, and say why a request to it failed."""

from __future__ import annotations

import re
from typing import Any
from urllib.parse import quote, urlsplit

from splitgate.errors import InputError, SplitgateError, TransientError, without_credentials

_NO_CREDENTIALS = ("NoCredentialsError", "PartialCredentialsError", "ProfileNotFound")
_EXPIRED = ("TokenRetrievalError", "UnauthorizedSSOTokenError", "SSOTokenLoadError")
_EXPIRED_CODES = ("ExpiredToken", "InvalidToken", "TokenRefreshRequired")
_WEB_ADDRESS = r"(?:^|(?<=::))(https?)://.*"  # alone, or at the end of a chain
_CONNECT_SECONDS, _SILENT_SECONDS = 30, 300
_LOOPBACK = r"(.*\.)?localhost|127(\.\d+){3}|::1"


def is_remote(location: str) -> bool:
    return bool(re.match(r"(?!file://)(\w+::)*[a-z][a-z0-9+]+://", location))


def is_s3(location: str) -> bool:
    return location.startswith(("s3://", "s3a://"))


def open_url(url: str) -> tuple[Any, str]:
    """The file system, and the path within it."""
    from fsspec.core import url_to_fs

    if is_s3(url) and without_credentials(url.partition("?")[0]) != url.partition("?")[0]:
        raise InputError(f"{url}: S3 takes its credentials from the environment, not the URL")
    try:
        web = re.search(_WEB_ADDRESS, url)
        options: dict[str, Any] = {web[1]: _web_options(web[0])} if web else {}
        if is_s3(url):  # check each answer's ETag here, since a server may ignore If-Match
            options["local_expiry_check"] = True
        system, path = url_to_fs(re.sub(_WEB_ADDRESS, _quoted, url), **options)
    except ImportError:
        package = "splitgate's `s3` extra" if is_s3(url) else "the fsspec package for this scheme"
        raise InputError(f"{url}: to open this URL, install {package}") from None
    except Exception as error:
        unknown = str(error).startswith("Protocol not known")
        cause = "fsspec knows no such scheme" if unknown else type(error).__name__
        raise InputError(f"{url}: cannot be opened: {cause}") from None
    system.invalidate_cache()  # fsspec remembers listings for as long as the process lives
    return system, path


def _quoted(address: re.Match[str]) -> str:
    """Escape what cannot be sent, such as a space. A signature covers the rest as it is spelled."""
    return quote(re.sub(r"%(?![0-9A-Fa-f]{2})", "%25", address[0]), safe="%/:?#[]@!$&'()*+,;=")


def _web_options(address: str) -> dict[str, Any]:
    from aiohttp import ClientTimeout

    # A download may take any time, as long as it moves.
    patience = ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS, sock_read=_SILENT_SECONDS)
    # A proxy cannot reach this machine's loopback.
    by_proxy = not re.fullmatch(_LOOPBACK, urlsplit(address).hostname or "")
    client = {"timeout": patience, "requote_redirect_url": False, "trust_env": by_proxy}
    return {"encoded": True, "client_kwargs": client}


def explained(error: BaseException, url: str) -> SplitgateError:
    """Why a request failed. A library's own words may hold credentials, and are dropped."""
    is_web = re.search(_WEB_ADDRESS, url)
    if is_web and isinstance(error, FileNotFoundError):  # fsspec's word for every failure there
        error = error.__cause__ or error
    name, status = type(error).__name__, getattr(error, "status", None)
    answer = getattr(error.__cause__, "response", None)  # S3's, behind the error that s3fs raises
    code = answer.get("Error", {}).get("Code") if isinstance(answer, dict) else None
    if isinstance(error, FileNotFoundError) or status in (404, 410):
        return InputError(f"{url}: no such file or bucket answers; check the URL")
    if name in _EXPIRED or code in _EXPIRED_CODES:
        return InputError(f"{url}: the credentials have expired or are not valid; renew them")
    if code == "400":  # an answer to HEAD has no body to say more
        return InputError(
            f"{url}: the server refuses the request (HTTP 400); renew the credentials if they "
            "have expired, and check the region"
        )
    if isinstance(error, PermissionError) or name in _NO_CREDENTIALS or status in (401, 403):
        return InputError(f"{url}: access is denied; check the credentials")
    if name == "ParamValidationError":
        return InputError(f"{url}: is not a valid bucket and key; check the URL")
    if is_web and name.startswith("InvalidU"):
        return InputError(f"{url}: is not a valid web address; check the URL")
    if status in range(400, 500) and status not in (408, 429):
        return InputError(f"{url}: the server refuses the request (HTTP {status}); check the URL")
    cause = f"HTTP {status}" if status in range(400, 600) else name
    return TransientError(f"{url}: the server did not answer, or failed ({cause})")
