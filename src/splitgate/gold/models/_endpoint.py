"""An OpenAI-compatible endpoint, through the official client."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from splitgate._errors import InputError, SplitgateError
from splitgate.gold._spec import ModelSpec
from splitgate.gold.models._reply import Reply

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


def most_cost(model: ModelSpec, prompt: str) -> float:
    """No token is shorter than a byte."""
    assert model.price
    return model.price.of(len(prompt.encode()) + _TEMPLATE_TOKENS, model.most_output_tokens)


class Endpoint:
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
