"""Ask for the answers that a run lacks: several at once, within its cost, each stored at once."""

from __future__ import annotations

import re
import threading
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from queue import SimpleQueue

from splitgate.engine.progress import tracked
from splitgate.gold import store
from splitgate.gold.models import Model, Reply, as_one_text
from splitgate.gold.plan import Plan

_TEMPLATE_TOKENS = 200  # what a server may put around the prompt
# Tokenizers split a text into pieces much like these, and give each at least one token.
_PIECE = re.compile(r"[^\W\d_]+|\d{1,3}|[^\w\s]+")
_FEWEST_TOKENS_A_PIECE = 0.7
_CUT = (
    "the server cut the prompt: it counted {count} tokens {evidence}; give the model a longer "
    "context (in Ollama, OLLAMA_CONTEXT_LENGTH)"
)


class Asking:
    """One go at a run's missing answers. The caller holds the run's lock."""

    def __init__(self, plan: Plan, folder: Path, model: Model) -> None:
        self.plan, self.folder, self.model, self.settings = plan, folder, model, plan.spec.model
        self.calls = plan.calls()
        self.answers = store.read_replies(folder, plan)
        self.failed: dict[str, str] = {}  # the cause for each call that failed this time
        self.spent, self.most_output = 0.0, self.settings.most_output_tokens
        for call, reply in (*self.answers.items(), *store.read_failures(folder)):
            self._charge(call, reply)

    def run(self) -> None:
        # Format 1 kept a reply that was cut off among the answers.
        for call, stored in list(self.answers.items()):
            if stored.cut_off:
                self._keep(call, replace(stored, failure="the reply was cut off"))
        # A file costs nothing to read again, and may have been corrected since.
        pending = [call for call in self.calls if call not in self.answers or self.settings.folder]
        try:
            for call, reply in tracked(self._replies(pending), len(pending), "asking"):
                if reply:
                    self._charge(call, reply)
                    self._keep(call, self._checked(call, reply))
        finally:
            self.model.stop()
        for call in self._cut_alike():
            reply, evidence = self.answers[call], "in prompts of different lengths"
            cause = _CUT.format(count=reply.input_tokens, evidence=evidence)
            self._keep(call, replace(reply, failure=cause))

    def _replies(self, calls: Sequence[str]) -> Iterator[tuple[str, Reply | None]]:
        """After an error, the calls under way are still awaited, since they will be paid for."""
        waiting, under_way, errors = deque(calls), set[str](), list[Exception]()
        ended = SimpleQueue[tuple[str, Reply | Exception | None]]()

        def ask(call: str) -> None:
            try:
                prompt = self.plan.prompt(self.calls[call])
                ended.put((call, self.model.ask(call, self.plan.system_prompt, prompt)))
            except Exception as error:
                ended.put((call, error))

        while True:
            while waiting and not errors and self._has_room([*under_way, waiting[0]]):
                under_way.add(call := waiting.popleft())
                # A pool's threads would make Ctrl-C wait for every call under way.
                threading.Thread(target=ask, args=[call], daemon=True).start()
            if not under_way:
                break
            call, outcome = ended.get()
            under_way.remove(call)
            if isinstance(outcome, Exception):
                errors.append(outcome)
            else:
                yield call, outcome
        if errors:
            raise errors[0]

    def _keep(self, call: str, reply: Reply) -> None:
        if reply.failure:
            store.write_failure(self.folder, call, reply)
            self.answers.pop(call, None)
            self.failed[call] = reply.failure
        else:
            store.write_reply(self.folder, call, reply)
            self.answers[call] = reply
            self.failed.pop(call, None)

    def _text(self, call: str) -> str:
        return as_one_text(self.plan.system_prompt, self.plan.prompt(self.calls[call]))

    # The cost.

    def _has_room(self, calls: Sequence[str]) -> bool:
        cap = self.settings.max_cost
        within_cap = cap is None or self.spent + sum(map(self._most_cost, calls)) <= cap
        return len(calls) <= self.settings.concurrency and within_cap

    def _most_cost(self, call: str) -> float:
        """The most that a call can cost, given that no token is shorter than a byte."""
        price, read = self.settings.price, len(self._text(call).encode()) + _TEMPLATE_TOKENS
        return price.of(read, self.most_output) if price else 0.0

    def _charge(self, call: str, reply: Reply) -> None:
        # A server that has ignored the limit on tokens once will do so again.
        self.most_output = max(self.most_output, reply.output_tokens or 0)
        self.spent += self._most_cost(call) if reply.cost is None else reply.cost

    # Prompts that the server cut without saying so.

    def _checked(self, call: str, reply: Reply) -> Reply:
        if not reply.input_tokens or not self.settings.check_prompt_tokens:
            return reply
        pieces = len(_PIECE.findall(self._text(call)))
        if reply.input_tokens >= _FEWEST_TOKENS_A_PIECE * pieces:
            return reply
        cause = _CUT.format(count=reply.input_tokens, evidence="where the prompt has far more")
        return replace(reply, failure=cause)

    def _cut_alike(self) -> list[str]:
        """A smaller cut shows as one count, at the size of a context, for unequal prompts."""
        counts = {c: r.input_tokens for c, r in self.answers.items() if r.input_tokens}
        shared = Counter(counts.values())
        limits = {count for count in shared if count > 1000 and (count + 1) % 1024 < 8}
        by_chance = max((n for count, n in shared.items() if count not in limits), default=1)
        cut: list[str] = []
        for limit in limits if self.settings.check_prompt_tokens else ():
            sizes = {call: len(self._text(call)) for call in counts if counts[call] == limit}
            if len(sizes) > by_chance and max(sizes.values()) > 1.03 * min(sizes.values()):
                cut += sizes
        return cut
