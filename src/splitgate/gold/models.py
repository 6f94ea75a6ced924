"""The ways to ask a model: an endpoint, a command, or a folder of files."""

from __future__ import annotations

import hashlib
import os
import re
import shlex
import signal
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from splitgate.errors import InputError, SplitgateError, writing
from splitgate.gold.cards import read_text
from splitgate.gold.spec import ModelSpec

RESUME = "the answers so far are stored, so run the same command again to resume"
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_USAGE = ("prompt", "completion", "total")
_LONGEST_WAIT = 120  # seconds, which is also the client's own limit
# After these, no other call would fare better.
_HOPELESS = {401: "check the key", 403: "check the key", 404: "check model.endpoint and model.name"}
_ADVICE = {
    400: "; check model.parameters, and that the prompt fits the model's context",
    422: "; check model.parameters",
    429: "; lower model.concurrency, or raise model.retries",
}
_ENDED_WELL = ("", "stop", "eos", "eos_token", "end_turn", "stop_sequence", "complete")
_ENDED_BADLY = {
    "length": "the reply was cut off at the token limit; raise max_tokens, or the model's context",
    "content_filter": "the reply was filtered",
    "error": "the reply ended in an error",
}


@dataclass(frozen=True)
class Reply:
    """What every way of asking a model returns."""

    text: str
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    served_by: str | None = None  # the model that an endpoint says it used
    cut_off: bool = False  # by the limit on tokens
    failure: str | None = None  # why the text is no answer

    @classmethod
    def failed(cls, cause: str) -> Reply:
        """A call that brought no completion, and so no tokens to pay for."""
        return cls("", 0, 0, 0.0, failure=cause)


class Model:
    """`ask` is called from several threads. It raises if no other call should be tried."""

    def ask(self, call: str, system: str, prompt: str) -> Reply | None:
        """None if the answer is yet to be supplied."""
        raise NotImplementedError

    def stop(self) -> None:
        """End the calls that would outlive this process."""


def as_one_text(system: str, prompt: str) -> str:
    return f"{system}\n\n{prompt}" if system else prompt


class Endpoint(Model):
    """An OpenAI-compatible endpoint, asked through the official client."""

    def __init__(self, model: ModelSpec) -> None:
        try:
            import openai
        except ImportError:
            raise InputError(
                "model.endpoint: needs splitgate's `openai` extra; install it"
            ) from None
        assert model.endpoint  # without it, the client would choose an address of its own
        key = os.environ.get(model.key_env, "").strip()
        if not key and urlsplit(model.endpoint).hostname not in _LOOPBACK:
            raise InputError(f"{model.key_env}: is not set; put the endpoint's key in it")
        if not (key.isascii() and key.isprintable()):
            raise InputError(f"{model.key_env}: holds characters that no key has; copy it again")
        self.model, self.quiet_until = model, 0.0
        # The client holds back only the request that got a Retry-After. These hold back them all.
        hooks: dict[str, Any] = {"request": [self._wait], "response": [self._note_wait]}
        self.client = openai.OpenAI(
            base_url=model.endpoint,
            api_key=key or "none",
            timeout=model.timeout,
            max_retries=model.retries,
            http_client=openai.DefaultHttpxClient(event_hooks=hooks),
        )

    def _wait(self, _request: Any) -> None:
        while (left := self.quiet_until - time.monotonic()) > 0:
            time.sleep(left)

    def _note_wait(self, response: Any) -> None:
        if response.is_error and 0 < (wait := _retry_after(response)) <= _LONGEST_WAIT:
            self.quiet_until = max(self.quiet_until, time.monotonic() + wait)

    def ask(self, call: str, system: str, prompt: str) -> Reply:
        import openai

        model, where = self.model, self.model.endpoint
        messages: list[Any] = [{"role": "system", "content": system}] if system else []
        # A server's message can quote the prompt or the key, so only its status is passed on.
        try:
            completion = self.client.chat.completions.create(
                model=model.name or "",
                messages=[*messages, {"role": "user", "content": prompt}],
                extra_body=model.parameters,
            )
            return _reply(model, completion)
        except openai.APIStatusError as error:
            status = f"answered with status {error.status_code}"
            if advice := _HOPELESS.get(error.status_code):
                raise InputError(f"{where}: {status}; {advice}") from None
            if (wait := _retry_after(error.response)) > _LONGEST_WAIT:
                raise SplitgateError(f"{where}: asks to wait {wait:.0f} s; {RESUME}") from None
            return Reply.failed(f"the server {status}{_ADVICE.get(error.status_code, '')}")
        except openai.APITimeoutError:
            return _too_late(model)
        except openai.APIConnectionError as error:
            # By name, since the client's HTTP library changes with its version.
            if type(error.__cause__).__name__ in ("ConnectError", "ProxyError"):
                raise SplitgateError(f"{where}: cannot connect; {RESUME}") from None
            return Reply.failed("the connection was lost")
        except (AttributeError, LookupError, TypeError, ValueError):
            return Reply.failed("the reply is not a chat completion")


def _too_late(model: ModelSpec) -> Reply:
    return Reply.failed(f"no answer in {model.timeout:g} s; raise model.timeout")


def _retry_after(response: Any) -> float:
    """The seconds in the header, which holds either those or a date."""
    given = response.headers.get("retry-after", "")
    with suppress(ValueError):
        return float(given)
    with suppress(ValueError):
        return float(parsedate_to_datetime(given).timestamp() - time.time())
    return 0.0


def _reply(model: ModelSpec, completion: Any) -> Reply:
    """The client checks no types, and compatible servers differ in what they send."""
    choice = completion.choices[0]
    text = getattr(choice.message, "content", None) or ""
    if isinstance(text, list):
        text = "".join(part["text"] for part in text if part.get("type") == "text")
    counts = (getattr(completion.usage, f"{kind}_tokens", None) for kind in _USAGE)
    read, written, total = (n if type(n) is int and n >= 0 else None for n in counts)
    reply = Reply(
        str(text),
        served_by=str(completion.model) if completion.model else None,
        cut_off=choice.finish_reason == "length",
        failure=_failure(completion, choice),
    )
    if not read or written is None:  # no prompt has 0 tokens: the server does not count
        return reply
    written = max(written, (total or 0) - read)  # some leave reasoning out of the completion's
    cost = model.price.of(read, written) if model.price else None
    return replace(reply, input_tokens=read, output_tokens=written, cost=cost)


def _failure(completion: Any, choice: Any) -> str | None:
    reason, content = str(choice.finish_reason or "").lower(), getattr(choice.message, "content", 0)
    parts = content if isinstance(content, list) else []
    if getattr(choice.message, "refusal", None) or any(part.get("refusal") for part in parts):
        return "the model refused"
    if getattr(choice, "error", None) or getattr(completion, "error", None):
        reason = "error"
    if reason in _ENDED_WELL:
        return None if isinstance(content, str | list) else "the reply has no content"
    shown = reason if re.fullmatch(r"[a-z_]{1,40}", reason) else "unknown"
    return _ENDED_BADLY.get(reason, f"the reply ended early, with the finish_reason {shown}")


class Command(Model):
    """A program that reads a prompt on stdin and writes its answer on stdout."""

    def __init__(self, model: ModelSpec, base: Path) -> None:
        self.model, self.base = model, base
        self.running: set[subprocess.Popen[bytes]] = set()

    def ask(self, call: str, system: str, prompt: str) -> Reply:
        command, pipe = self.model.command, subprocess.PIPE
        try:
            words = shlex.split(command[0]) if len(command) == 1 else command
            process = subprocess.Popen(
                words, stdin=pipe, stdout=pipe, cwd=self.base, start_new_session=True
            )
        except (OSError, ValueError, IndexError) as error:
            cause = getattr(error, "strerror", "check its quotes")
            raise InputError(f"model.command: cannot be started: {cause}") from None
        self.running.add(process)
        with process:
            try:
                sent = as_one_text(system, prompt).encode()
                output, _ = process.communicate(sent, self.model.timeout)
            except subprocess.TimeoutExpired:
                _kill(process)
                return _too_late(self.model)
            finally:
                self.running.discard(process)
        if process.returncode:
            return Reply.failed(f"the command exited with {process.returncode}")
        return Reply(output.decode(errors="replace"))

    def stop(self) -> None:
        for process in list(self.running):
            _kill(process)


def _kill(process: subprocess.Popen[bytes]) -> None:
    """Stop a command and its children, since a wrapper script's would go on calling the model."""
    if hasattr(os, "killpg"):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()


class Folder(Model):
    """Exports each prompt, and imports the answer that somebody has put beside it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def ask(self, call: str, system: str, prompt: str) -> Reply | None:
        folder, data = self.folder, as_one_text(system, prompt).encode()
        # With the hash in the name, an answer to an older prompt is never taken for this one.
        name = f"{call}.{hashlib.sha256(data).hexdigest()[:8]}"
        with writing(folder):
            for part in ("prompts", "answers"):
                (folder / part).mkdir(parents=True, exist_ok=True)
            (folder / "prompts" / f"{name}.txt").write_bytes(data)
        choices = (folder / "answers" / f"{name}{suffix}" for suffix in (".txt", ".json", ".md"))
        found = [path for path in choices if path.exists()]
        if len(found) > 1:
            raise InputError(f"{found[0]}: {found[1].name} answers the same prompt; keep one")
        return Reply(read_text(found[0])) if found else None
