"""Give numbers, durations and comparisons one spelling, so that "24 hours" is "a day"."""

from __future__ import annotations

from functools import cache

from splitgate.gold._languages import spellings, vocabulary

AT_MOST = "≤"
COMPARISONS = {"<": "≥", ">": "≤", "≤": ">", "≥": "<"}  # each with its negation
_OR_EQUAL = {"<": "≤", ">": "≥"}


@cache
def _factors(kind: str) -> dict[str, float]:
    return {word: float(factor) for word, factor in spellings(kind).items()}


def _number(token: str) -> float | None:
    return float(token.replace(",", ".")) if token[:1].isdecimal() else None


def settle_amounts(tokens: list[str]) -> list[str]:
    """Numbers in digits, a duration in minutes, and a comparison as its sign."""
    settled = _numbers(tokens)
    counted = any(_number(token) is not None for token in settled)
    settled = _durations(_comparisons(settled) if counted else settled)
    # A deadline is an upper limit whether or not it says so, and "up to the manager" is no limit.
    unsaid = ("<", AT_MOST) if "minute" in settled else () if counted else (AT_MOST,)
    return [token for token in settled if token not in unsaid]


def _numbers(words: list[str]) -> list[str]:
    settled: list[str] = []
    for before, word in zip(["", *words], words, strict=False):
        token = spellings("same").get(word, word)
        last, number = _number(settled[-1]) if settled else None, _number(token)
        if last and word in _factors("multiples"):  # "5 thousand"
            settled[-1] = f"{last * _factors('multiples')[word]:.15g}"
        elif last and number and before.isalpha() and word.isalpha() and _continues(last, number):
            settled[-1] = f"{last + number:.15g}"
        else:
            settled.append(token)
    return settled


def _continues(first: float, second: float) -> bool:
    """As "four" continues "twenty", and "fifty" continues "two hundred"."""
    return any(first % place == 0 and 1 <= second < place for place in (10, 100, 1000))


def _comparisons(tokens: list[str]) -> list[str]:
    settled: list[str] = []
    for token in tokens:
        last = settled[-1] if settled else ""
        if token in COMPARISONS and last in vocabulary("negation"):  # "not over 5"
            settled[-1] = COMPARISONS[token]
        elif token in _OR_EQUAL and _is_joined(settled, tokens):  # "5 or more"
            settled[-1] = _OR_EQUAL[token]
        elif token == "=" and (sign := _open_sign(settled)) is not None:  # "over or equal to 5"
            settled[sign:] = [_OR_EQUAL[settled[sign]]]
        else:
            settled.append(token)
    return settled


def _is_joined(settled: list[str], tokens: list[str]) -> bool:
    """Whether `settled` ends with "or", and every number stands before that."""
    before, all_told = (sum(_number(t) is not None for t in some) for some in (settled, tokens))
    return before == all_told and settled[-1] in spellings("joining")


def _open_sign(settled: list[str]) -> int | None:
    """The place of the "<" or ">" that `settled` ends with, filler aside."""
    places = [n for n, token in enumerate(settled) if token not in vocabulary("filler")]
    return places[-1] if places and settled[places[-1]] in _OR_EQUAL else None


def _durations(tokens: list[str]) -> list[str]:
    units = _factors("minutes")
    content = [token for token in tokens if token not in vocabulary("filler")]
    if len(content) == 1 and len(content[0]) > 1 and content[0] in units:
        tokens = ["1", *content]
    settled: list[str] = []
    for token, following in zip(tokens, [*tokens[1:], ""], strict=False):
        if token in ("a", "an") and following in units:
            if settled and _number(settled[-1]):  # "half an hour"
                continue
            token = "1"
        if token not in units or not _add_duration(settled, units[token]):
            settled.append(token)
    return settled


def _add_duration(settled: list[str], unit: float) -> bool:
    """Turn the number that `settled` ends with, as in "2" or "2 working", into minutes."""
    between = settled[-1:] if settled and settled[-1] in vocabulary("of_time") else []
    place = len(settled) - len(between) - 1
    if place < 0 or (count := _number(settled[place])) is None:
        return False
    minutes = count * unit
    end = place - (place > 0 and spellings("joining").get(settled[place - 1]) == "and")
    if end >= 2 and settled[end - 1] == "minute" and (more := _number(settled[end - 2])):
        minutes, place = minutes + more, end - 2  # "1 hour and 30 minutes"
    settled[place:] = [f"{min(minutes, 1e12):.0f}", "minute", *between]
    return True
