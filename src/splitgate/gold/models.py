"""The ways to ask a model: an endpoint, a command, or a folder of files."""

from __future__ import annotations

import hashlib
import os
import shlex
import signal
import subprocess
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from splitgate.errors import InputError, SplitgateError, writing
from splitgate.gold.cards import read_text
from splitgate.gold.spec import ModelSpec

RESUME = "the answers so far are stored, so run the same command again to resume"
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_TEMPLATE_TOKENS = 200  # what a server may put around the prompt
_USAGE = ("prompt", "completion", "total")
_OUR_FAULT = {
    400: "check model.parameters, and that the prompt fits the model's context",
    401: "check the key",
    403: "check the key",
    404: "check model.endpoint and model.name",
    422: "check model.parameters",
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


def most_cost(model: ModelSpec, prompt: str) -> float:
    """The most that a call can cost, given that no token is shorter than a byte."""
    assert model.price
    return model.price.of(len(prompt.encode()) + _TEMPLATE_TOKENS, model.most_output_tokens)


class Endpoint:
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
        self.model = model
        self.client = openai.OpenAI(
            base_url=model.endpoint,
            api_key=key or "none",
            timeout=model.timeout,
            max_retries=model.retries,
        )

    def ask(self, prompt: str) -> Reply:
        import openai

        model, where = self.model, self.model.endpoint
        # A server's message can quote the prompt or the key, so only its status is passed on.
        try:
            completion = self.client.chat.completions.create(
                model=model.name or "",
                messages=[{"role": "user", "content": prompt}],
                extra_body=model.parameters,
            )
            return _reply(model, completion)
        except openai.APIStatusError as error:
            status = f"{where}: answered with status {error.status_code}"
            if advice := _OUR_FAULT.get(error.status_code):
                raise InputError(f"{status}; {advice}") from None
            raise SplitgateError(f"{status}; {RESUME}") from None
        except openai.APITimeoutError:
            raise SplitgateError(f"{where}: no answer in {model.timeout:g} s; {RESUME}") from None
        except openai.APIConnectionError:
            raise SplitgateError(f"{where}: cannot connect; {RESUME}") from None
        except (AttributeError, LookupError, TypeError, ValueError):
            raise SplitgateError(f"{where}: its reply is not a chat completion; {RESUME}") from None


def _reply(model: ModelSpec, completion: Any) -> Reply:
    """The client checks no types, and compatible servers differ in what they send."""
    choice = completion.choices[0]
    text = choice.message.content or ""
    if isinstance(text, list):
        text = "".join(part["text"] for part in text if part.get("type") == "text")
    counts = (getattr(completion.usage, f"{kind}_tokens", None) for kind in _USAGE)
    read, written, total = (n if type(n) is int and n >= 0 else None for n in counts)
    reply = Reply(
        str(text),
        served_by=str(completion.model) if completion.model else None,
        cut_off=choice.finish_reason == "length",
    )
    if not read or written is None:  # no prompt has 0 tokens: the server does not count
        return reply
    written = max(written, (total or 0) - read)  # some leave reasoning out of the completion's
    cost = model.price.of(read, written) if model.price else None
    return replace(reply, input_tokens=read, output_tokens=written, cost=cost)


def ask_command(model: ModelSpec, base: Path, prompt: str) -> Reply:
    """Ask a program that reads a prompt on stdin and writes its answer on stdout."""
    try:
        words = shlex.split(model.command[0]) if len(model.command) == 1 else model.command
        process = subprocess.Popen(
            words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=base, start_new_session=True
        )
    except (OSError, ValueError, IndexError) as error:
        cause = getattr(error, "strerror", "check its quotes")
        raise InputError(f"model.command: cannot be started: {cause}") from None
    with process:
        try:
            output, _ = process.communicate(prompt.encode(), model.timeout)
        except BaseException as error:
            _stop(process)
            if isinstance(error, subprocess.TimeoutExpired):
                late = f"model.command: no answer in {model.timeout:g} s; {RESUME}"
                raise SplitgateError(late) from None
            raise
    if process.returncode:
        raise SplitgateError(f"model.command: exited with {process.returncode}; {RESUME}")
    return Reply(output.decode(errors="replace"))


def _stop(process: subprocess.Popen[bytes]) -> None:
    """Stop a command and its children, since a wrapper script's would go on calling the model."""
    if hasattr(os, "killpg"):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()


def exchange(folder: Path, name: str, prompt: str) -> Reply | None:
    # With the prompt's hash in the name, an answer to an older prompt is never taken for this one.
    """Export a prompt to a folder, and import the answer that somebody has put beside it."""
    name = f"{name}.{hashlib.sha256(prompt.encode()).hexdigest()[:8]}"
    with writing(folder):
        for part in ("prompts", "answers"):
            (folder / part).mkdir(parents=True, exist_ok=True)
        (folder / "prompts" / f"{name}.txt").write_bytes(prompt.encode())
    choices = (folder / "answers" / f"{name}{suffix}" for suffix in (".txt", ".json", ".md"))
    found = [path for path in choices if path.exists()]
    if len(found) > 1:
        raise InputError(f"{found[0]}: {found[1].name} answers the same prompt; keep one")
    return Reply(read_text(found[0])) if found else None
