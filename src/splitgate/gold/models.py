"""The ways to ask a model: an endpoint, a command, a folder of files, or the built-in baseline."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shlex
import signal
import subprocess
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from splitgate.errors import InputError, SplitgateError, writing
from splitgate.gold.cards import FACTS, TYPES, Card, Question, Step, Transition, read_text
from splitgate.gold.languages import LANGUAGES, Language, language_file
from splitgate.gold.plan import account_in, instruction_file
from splitgate.gold.spec import InstructionRules, ModelSpec

# What every way of asking a model returns.


@dataclass(frozen=True)
class Reply:
    text: str
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    served_by: str | None = None  # the model that an endpoint says it used
    cut_off: bool = False  # by the limit on tokens


# A rule-based reader. It sees only the prompt, but it knows the templates' wording.
#
# So its score shows what the accounts allow, and says nothing about any model.

_SENTENCE = re.compile(r'(?:\([^()]*\)|"[^"]*"|«[^»]*»|[^.\n]|\.(?=\S))+\.?')
_DESCRIBED = re.compile(r"(.*?) \(((?:[^()]|\([^()]*\))*)\)")
_WAYS_ON = ("otherwise", "default", "branch", "next", "also", "instead")
_QUOTES = '"«»'


def ask_baseline(prompt: str) -> Reply:
    language = next(name for name in LANGUAGES if instruction_file(name)["task"] in prompt)
    shipped = instruction_file(language)
    reader = _Reader(
        language,
        InstructionRules(**{rule: shipped[rule] in prompt for rule in vars(InstructionRules())}),
    )
    for sentence in _SENTENCE.findall(account_in(prompt)):
        reader.read(sentence.strip())
    return Reply(json.dumps(reader.card().to_dict(), ensure_ascii=False))


@cache
def _pattern(template: str) -> re.Pattern[str]:
    return re.compile(re.sub(r"\\\{(\w+)\\\}", r"(?P<\1>.+)", re.escape(template)))


class _Reader:
    """A step's id is its name, since that is how an account points at it."""

    def __init__(self, language: Language, rules: InstructionRules) -> None:
        self.templates, self.rules = language_file(language)["account"], rules
        self.name, self.last = "", ""
        self.steps: dict[str, Step] = {}
        self.links: list[Transition] = []
        self.questions: list[Question] = []

    def read(self, sentence: str) -> None:
        if found := self._fit(sentence, "title", "actors", "systems"):
            self.name = found[1].get("name", self.name).strip(_QUOTES)
        elif found := self._fit(sentence, "corrected_actor", "corrected_system", "corrected_next"):
            step, value = (found[1][key].strip(_QUOTES) for key in ("step", "value"))
            self._correct(found[0].removeprefix("corrected_"), step, value)
        elif found := self._fit(sentence, *_WAYS_ON):
            target, condition = (
                found[1].get(k, "").strip(_QUOTES) for k in ("target", "condition")
            )
            self.links.append(Transition(self.last, target, condition or None))
        elif found := self._fit(sentence, "afterthought"):
            before, after = (found[1][key].strip(_QUOTES) for key in ("before", "after"))
            self.links = [link for link in self.links if link != Transition(before, after)]
            self._add(found[1]["clause"], before)
            self.links.append(Transition(self.last, after))
        elif found := self._fit(sentence, "linked", "unlinked"):
            self._add(found[1]["clause"], self.last if found[0] == "linked" else "")
        elif sentence:  # a real account: the best guess is a step for each sentence
            self._add(sentence.rstrip("."), self.last)

    def card(self) -> Card:
        for step in self.steps.values():
            if step.type == "decision" and sum(t.source == step.id for t in self.links) == 1:
                if self.rules.leave_empty:
                    self._ask(step.id, "branch")
                else:
                    ends = [end.id for end in self.steps.values() if end.type == "end"]
                    self.links += [Transition(step.id, id) for id in ends[-1:]]
        steps, links = tuple(self.steps.values()), tuple(self.links)
        return Card(self.name, "", steps, links, tuple(self.questions))

    def _fit(self, text: str, *kinds: str) -> tuple[str, dict[str, str]] | None:
        for kind in kinds:
            for template in self.templates[kind]:
                if found := _pattern(template).fullmatch(text):
                    return kind, found.groupdict()
        return None

    def _add(self, clause: str, after: str) -> None:
        kind, parts = self._fit(clause, *TYPES) or ("task", {"step": clause})
        told = parts["step"].split(self.templates["merged"][0])
        for text in told if self.rules.split_steps else told[:1]:
            step = self._step(text, kind)
            self.steps[step.id] = step
            self.links += [Transition(after, step.id)] if after else []
            self.last = after = step.id

    def _step(self, text: str, kind: str) -> Step:
        facts: dict[str, Any] = {}
        if described := _DESCRIBED.fullmatch(text):
            text, facts["description"] = described.groups()
        for fact in reversed(FACTS):
            for template in self.templates[fact]:
                if (cue := template.removesuffix("{value}")) in text:
                    text, _, said = text.rpartition(cue)
                    values = [v.strip(_QUOTES) for v in said.split(self.templates["plus"][0])]
                    facts[fact] = tuple(values) if fact == "documents" else values[0]
        name = text.strip(_QUOTES)
        return Step(name, name, type=kind, **facts)

    def _correct(self, fact: str, id: str, value: str) -> None:
        if self.rules.keep_original:
            self._ask(id, fact)
        elif fact == "next":
            self.links = [replace(t, target=value) if t.source == id else t for t in self.links]
        elif id in self.steps:
            corrected: dict[str, Any] = {fact: value}
            self.steps[id] = replace(self.steps[id], **corrected)

    def _ask(self, id: str, topic: str) -> None:
        self.questions.append(Question(id, self.templates[f"ask_{topic}"][0]))


# An OpenAI-compatible endpoint, through the official client.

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


# Any program that reads a prompt on stdin and writes its answer on stdout.


def ask_command(model: ModelSpec, base: Path, prompt: str) -> Reply:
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
    """With its children, since a wrapper script's would go on calling the model."""
    if hasattr(os, "killpg"):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()


# Export a prompt to a folder, and import the answer that somebody has put beside it.


def exchange(folder: Path, name: str, prompt: str) -> Reply | None:
    # With the prompt's hash in the name, an answer to an older prompt is never taken for this one.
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
