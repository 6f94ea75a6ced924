"""Dates, times, durations, amounts and measures, read from English or Russian and compared.

`parse_value` reads one whole value, and `read` finds the values in a longer text.
"""

from __future__ import annotations

import datetime as dt
import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from decimal import Context, Decimal, localcontext
from functools import cache, lru_cache
from typing import Any, Literal

from babel import Locale
from babel.dates import get_month_names
from babel.numbers import get_currency_name, list_currencies
from babel.units import format_unit
from unicode_rbnf import FormatPurpose, RbnfEngine

from splitgate.adapters import adapter
from splitgate.gold.languages import LANGUAGES, fold, language_file, language_of

Kind = Literal["number", "ordinal", "money", "percent", "measure", "duration", "date", "time"]
NEGATED = {"<": "≥", ">": "≤", "≤": ">", "≥": "<"}

_OR_EQUAL = {"<": "≤", ">": "≥", "≤": "≤", "≥": "≥"}
_SIGNS = {"<=": "≤", ">=": "≥", "==": "=", "~": "≈"} | {sign: sign for sign in "<>≤≥=≈"}
_DAY = 86400
_LONGEST_PHRASE = 4
_EXACT = Context(prec=200, traps=[])
_MEASURED = Context(prec=12)  # pint converts in floats
_UNITS = (
    "mass-microgram mass-milligram mass-gram mass-kilogram mass-tonne mass-ounce mass-pound "
    "length-millimeter length-centimeter length-meter length-kilometer length-foot length-inch "
    "length-mile volume-milliliter volume-liter volume-gallon temperature-celsius "
    "temperature-fahrenheit digital-kilobyte digital-megabyte digital-gigabyte power-kilowatt"
)
_DIGITS = (
    r"[1-9]\d{0,2}(?P<gap>[ ,.'’])(?:\d{2,3}(?P=gap))*\d{3}(?:(?!(?P=gap))[.,]\d+)?(?![.,]?\d)"
    r"|\d+(?:[.,]\d+)*(?:[eE][-+]?\d{1,2}\b)?|(?<![\w.])\.\d+"
)
_CLOCK = (
    r"(?:\d\d?(?:[:.]\d\d){0,2} ?[ap]\.?m\b\.?"
    r"|\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?:z\b| ?utc\b|(?<=:\d\d:\d\d)[+-]\d\d:?\d\d)?)"
)


@dataclass(frozen=True)
class Value:
    """One value, in a form that is equal however it was written.

    Attributes
    ----------
    amount
        Seconds for a duration, base units for a measure, and ISO text for a date or a time.
    unit
        A currency's code, a measure's base units, or the unit of a duration in working time.
    relation
        One of `< ≤ > ≥ ≈`, or "" for the value itself.
    alternative
        The other reading of a date such as 03/04/2026.
    """

    kind: Kind
    amount: Decimal | str
    unit: str = ""
    relation: str = ""
    alternative: str | None = None

    def __str__(self) -> str:
        amount = self.amount
        shown = amount if isinstance(amount, str) else f"{amount.normalize(_EXACT):f}"
        return f"{self.relation}{shown}{self.unit}"

    def as_deadline(self) -> Value:
        """A deadline is an upper limit whether or not it says so."""
        unsaid = {"duration": "<≤", "date": "≤", "time": "<≤"}.get(self.kind, "")
        return replace(self, relation="") if self.relation in unsaid else self

    def agrees(self, other: Value) -> bool | None:
        """None if a date has two readings, or only one of two equal amounts has a unit."""
        if self == other:
            return True
        readings = {self.amount, self.alternative} & {other.amount, other.alternative} - {None}
        if self.relation != other.relation or not readings:
            return False
        if self.kind == other.kind:
            return None if self.unit == other.unit else False
        return None if "number" in (self.kind, other.kind) else False


Token = str | Value


def parse_value(given: str | float | Decimal) -> Value | None:
    """The value that is the whole of `given`, or None if it is or holds anything else."""
    if not isinstance(given, str):
        finite = not isinstance(given, bool) and Decimal(str(given)).is_finite()
        return Value("number", Decimal(str(given))) if finite else None
    # Accountants put a negative amount in brackets.
    tokens = read(re.sub(r"^\((\D{0,4}\d[\d.,' ]*\D{0,4})\)$", r"-\1", given.strip()))
    first, *rest = [token for token in tokens if token not in ("the", "=")] or [""]
    return first if isinstance(first, Value) and not rest else None


@lru_cache(maxsize=2**14)
def read(text: str) -> tuple[Token, ...]:
    """The values of a text, among its folded words and the signs that compare no value."""
    with localcontext(_EXACT):
        tokens = _Reader(list(_split(text))).amounts()
    return tuple(fold(t) if isinstance(t, str) else t for t in _Reader(tokens).comparisons())


# The names of things.


@cache
def _table(name: str) -> dict[str, str]:
    """What each phrase in a table of the language files stands for."""
    tables = (language_file(language)["values"][name] for language in LANGUAGES)
    return {p: usual for table in tables for usual, ps in table.items() for p in ps.split(", ")}


@cache
def _number_words(purpose: FormatPurpose) -> dict[str, int]:
    numbers = (*range(20), *range(20, 100, 10), *range(100, 1000, 100))
    return {
        fold(word): number
        for engine in map(RbnfEngine.for_language, LANGUAGES)
        for number in numbers
        for word in engine.format_number(number, purpose).text_by_ruleset.values()
        if word.isalpha()
    }


@cache
def _currency_signs() -> dict[str, str]:
    signs = {s: code for name in LANGUAGES for code, s in Locale(name).currency_symbols.items()}
    known = {sign: code for sign, code in signs.items() if not sign.isalpha()}
    return known | {code: code for code in list_currencies()} | {"US$": "USD"}


@cache
def _currency_names() -> dict[str, str]:
    return {
        fold(get_currency_name(code, count, language)): code
        for language in LANGUAGES
        for code in map(str, Locale(language).currencies)
        for count in (1, 2, 5)
        if get_currency_name(code, count, language) != code
    } | _table("currencies")


@cache
def _unit_names() -> dict[str, str]:
    lengths: tuple[Literal["long", "short"], ...] = ("long", "short")
    names = {
        fold(format_unit(count, unit, length, locale=language)[1:]): unit.partition("-")[2]
        for unit in _UNITS.split()
        for language in LANGUAGES
        for length in lengths
        for count in (1, 2, 5)
    }
    return {name: unit for name, unit in names.items() if name != "in"} | _table("units")


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()


@cache
def _tokenizer() -> re.Pattern[str]:
    names = {
        name.rstrip(".").lower()
        for language in LANGUAGES
        for width in ("wide", "abbreviated")
        for context in ("format", "stand-alone")
        for name in get_month_names(width, context, language).values()
    }
    month = rf"(?:{'|'.join(sorted({*names, 'sept'}))})(?![^\W\d])\.?"
    day, year = r"\d\d?(?:st|nd|rd|th|-?го)?", r"\d{4}(?: ?(?:года?|г)\b\.?)?"
    date = (
        r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}(?: ?г\b\.?)?|\d\d?/\d\d?/\d\d"
        rf"|\d\d\.\d\d\.\d\d|\d\d?-{month}-\d\d(?:\d\d)?|{day}(?: of)? {month}(?:,? {year})?"
        rf"|{month} {day}(?:,? {year})?|{month},? {year}"
    )
    signs = sorted((s for s in _currency_signs() if not s.isalpha()), key=len, reverse=True)
    return re.compile(
        rf"\b(?P<date>(?:{date})(?:(?:t|,? | at | в ){_CLOCK})?)(?![.:]?\d)"
        rf"|\b(?P<time>{_CLOCK})(?!\d)"
        r"|\b(?P<period>P(?=T?\d)(?:\d{1,6}[YMWD])*(?:T(?:\d{1,6}[HMS])+)?)\b"
        r"|\b(?P<ordinal>\d+)(?:st|nd|rd|th|-(?:й|я|е|го|ый|ой|ая))\b"
        r"|(?P<fraction>(?:\d+ )?\b[1-7](?:⁄|/(?=\d [^\W\d]))[2-8]\b)"
        rf"|(?P<digits>{_DIGITS})"
        r"|(?P<range>(?<=\d)[-−–](?=\d))|(?<=\d)[/:*+×^](?=\d)"
        r"|(?P<minus>(?<![^\s(\[:=<>≤≥$€£¥₽])[-−–](?=[$€£¥₽]|\.?\d|[A-Z]{3} ?\d))"
        rf"|{'|'.join(map(re.escape, signs))}|[<>=]=|[<>≤≥=≈~%]|(?<=\d)\+(?!\w)"
        r"|(?:(?<=\d)|(?<=\d ))°?[^\W\d_]+(?:[23]\b)?(?:/[^\W\d_]+[23]?)*|[^\W\d_]+",
        re.IGNORECASE,
    )


# From characters to tokens.


def _split(text: str) -> Iterator[Token]:
    spaced = re.sub("(?=[¼-¾⅐-⅞])", " ", text)  # else 1½ would become 11⁄2
    visible = "".join(c for c in spaced if unicodedata.category(c) != "Cf")
    plain = " ".join(unicodedata.normalize("NFKC", visible).split())
    decimal_comma = language_of(plain) == "ru"
    for found in _tokenizer().finditer(plain):
        word = found[0]
        if found["date"] or found["time"]:
            yield _moment(word, "date" if found["date"] else "time") or word
        elif found["period"]:
            period = adapter(dt.timedelta).validate_python
            try:
                yield Value("duration", Decimal(period(word.upper()).total_seconds()), "s")
            except ValueError:
                yield word
        elif found["ordinal"]:
            yield Value("ordinal", Decimal(found["ordinal"]), "th")
        elif found["fraction"]:
            *whole, above, below = map(Decimal, re.findall(r"\d+", word))
            yield Value("number", sum(whole, above / below))
        elif found["digits"]:
            yield _number(word, found["gap"], decimal_comma)
        elif clock := _table("clock").get(fold(word)):
            yield Value("time", f"{clock}:00")
        elif unit := _table("halved").get(fold(word)):
            yield from (Value("number", Decimal("0.5")), unit)
        else:
            yield "-" if found["minus"] else "to" if found["range"] else word


def _number(digits: str, gap: str | None, decimal_comma: bool) -> Token:
    """A code such as 007 or 1.2.3 stays a word."""
    lone = gap and re.fullmatch(r"\d+[.,]\d+", digits)
    if gap and not (lone and (gap == "." or decimal_comma)):
        digits = digits.replace(gap, "")
    plain = digits.replace(",", ".")
    if plain.count(".") > 1 or re.match(r"0\d", plain) or len(plain) > 100:
        return digits
    return Value("number", Decimal(plain))


def _moment(text: str, kind: Kind) -> Value | None:
    import dateparser

    def reading(order: str) -> str | None:
        # What the text leaves out is taken from the base, so two bases show which parts it has.
        bases = dt.datetime(2000, 1, 1), dt.datetime(2004, 3, 2)
        settings: list[Any] = [{"DATE_ORDER": order, "RELATIVE_BASE": base} for base in bases]
        one, other = (dateparser.parse(text, languages=[*LANGUAGES], settings=s) for s in settings)
        if not one or not other:
            return None
        if one.tzinfo:
            one, other = one.astimezone(dt.UTC), other.astimezone(dt.UTC)
        clock: str = one.timetz().isoformat()
        if kind == "time":
            return clock
        parts = zip(*(moment.date().isoformat().split("-") for moment in (one, other)), strict=True)
        date = "-".join(ours if ours == theirs else "" for ours, theirs in parts)
        return date if clock == "00:00:00" else f"{date}T{clock}"

    if iso := re.match(r"\d{4}\D(\d+)", text):
        orders = ["YMD"] * (int(iso[1]) <= 12)
    elif re.match(r"\d\d?[-/]\d", text):
        orders = ["DMY", "MDY"]
    else:
        orders = ["DMY" if text[0].isdecimal() else "MDY"]
    first, *others = dict.fromkeys(filter(None, map(reading, orders))) or [""]
    return Value(kind, first, alternative=next(iter(others), None)) if first else None


# From tokens to values.


class _Reader:
    """A cursor over tokens. Each method consumes what it recognises, and else nothing."""

    def __init__(self, tokens: list[Token]) -> None:
        self.tokens, self.at = tokens, 0

    def _peek(self, ahead: int = 0) -> Token:
        return self.tokens[self.at + ahead] if 0 <= self.at + ahead < len(self.tokens) else ""

    def _next(self) -> Token:
        self.at += 1
        return self._peek(-1)

    def _take(self, table: Mapping[str, Any] | str, *, exact: bool = False) -> Any:
        """What the longest phrase here stands for, or None."""
        phrases = _table(table) if isinstance(table, str) else table
        words: list[str] = []
        for token in self.tokens[self.at : self.at + _LONGEST_PHRASE]:
            if not isinstance(token, str):
                break
            words.append(token if exact else fold(token))
        while words and " ".join(words) not in phrases:
            words.pop()
        self.at += len(words)
        return phrases.get(" ".join(words))

    def _sees(self, *tables: str, ahead: int = 0) -> bool:
        word = self._peek(ahead)
        return isinstance(word, str) and any(fold(word) in _table(table) for table in tables)

    def amounts(self) -> list[Token]:
        found: list[Token] = []
        while (start := self.at) < len(self.tokens):
            if value := self._amount():
                found.append(value)
                continue
            self.at = start
            rank = self._take(_number_words(FormatPurpose.ORDINAL))
            found.append(self._next() if rank is None else Value("ordinal", Decimal(rank), "th"))
        return found

    def _amount(self) -> Value | None:
        minus = self._take({"-": "-"}) or self._take("minus")
        currency = self._take(_currency_signs(), exact=True)
        minus = self._take({"-": "-"}) or minus
        if (count := self._count()) is None:
            return None if minus or currency else self._one_period()
        if currency and self._take({"m": True}):
            count *= 10**6
        count = -count if minus else count
        currency = currency or self._take(_currency_signs(), exact=True)
        if currency := currency or self._take(_currency_names()):
            return Value("money", count, currency)
        if self._take({"%": "%"}) or self._take("percent"):
            return Value("percent", count, "%")
        return self._duration(count) or self._measure(count) or Value("number", count)

    def _count(self) -> Decimal | None:
        """A number, as in "5 thousand", "two hundred and six" or "three quarters"."""
        if self._sees("articles") and self._sees("fractions", "multiples", ahead=1):
            self.at += 1
            part = self._fraction() or Decimal(1)
        elif (first := self._digits() or self._word() or self._fraction()) is None:
            if not self._sees("multiples") or len(str(self._peek())) < len("dozen"):
                return None
            part = Decimal(1)
        else:
            part = Decimal(first)
        total, place = Decimal(0), 10 if 20 <= part < 100 else 100 if part >= 100 else 0
        while True:
            start = self.at
            if multiple := self._take("multiples"):
                part, place = part * Decimal(multiple), int(Decimal(multiple))
                total, part = (total + part, Decimal(0)) if place >= 1000 else (total, part)
            elif fraction := self._fraction():
                part *= fraction
            elif half := self._and_a_half():
                part += half
            else:
                spelled = isinstance(self._peek(-1), str)
                self.at += place >= 100 and self._peek() == "and"
                if not spelled or not 0 < (more := int(self._word() or 0)) < place:
                    self.at = start
                    return total + part
                part, place = part + more, 10 if 20 <= more < 100 else 100 if more >= 100 else 0

    def _digits(self) -> str | None:
        token = self._peek()
        return str(self._next()) if isinstance(token, Value) and token.kind == "number" else None

    def _word(self) -> str | None:
        number = self._take(_number_words(FormatPurpose.CARDINAL))
        word: str | None = self._take("collective") if number is None else str(number)
        return word

    def _fraction(self) -> Decimal | None:
        """Only of something that follows, since a quarter is also a part of the year."""
        start, fraction = self.at, self._take("fractions")
        while fraction and self._take("between") is not None:
            pass
        if fraction and self._sees("seconds", "months", "multiples", "calendars", "currencies"):
            return Decimal(fraction)
        self.at = start
        return None

    def _and_a_half(self) -> Decimal | None:
        start = self.at
        if self._take("joining") == "and":
            self._take("articles")
            if fraction := self._take("fractions"):
                return Decimal(fraction)
        self.at = start
        return None

    def _one_period(self) -> Value | None:
        """A unit of time that counts as one: "an hour", "за сутки", or the unit alone."""
        before = [fold(str(token)) for token in self.tokens[max(self.at - 2, 0) : self.at]]
        phrases = " ".join(before), "".join(before[-1:])
        bounded = any(p in _table(t) for p in phrases for t in ("bounds", "comparisons", "spans"))
        alone = self.at == 0 and len(self.tokens) == 1 + self._sees("calendars")
        counted = self._take("articles") or bounded or alone
        word = str(self._peek())
        # "Days" is no count, and "a second" is mostly not a time.
        vague = word.lower().endswith(("s", "second")) or len(word) < 3 or word.lower() == "min"
        return self._duration(Decimal(1)) if counted and not vague else None

    def _duration(self, count: Decimal) -> Value | None:
        if not (value := self._period(count)):
            return None
        while value.unit == "s":  # "1 hour and 30 minutes"
            start = self.at
            self.at += _table("joining").get(fold(str(self._peek()))) == "and"
            more = (count_ := self._count()) and self._period(count_)
            if not more or more.unit != "s" or Decimal(more.amount) >= Decimal(value.amount):
                self.at = start
                break
            value = replace(value, amount=Decimal(value.amount) + Decimal(more.amount))
        return value

    def _period(self, count: Decimal) -> Value | None:
        start, calendar = self.at, self._take("calendars")
        seconds = self._take("seconds")
        if not seconds and not (months := self._take("months")):
            self.at = start
            return None
        count += self._and_a_half() or 0
        if not seconds:
            years, rest = divmod(count * Decimal(months), 12)
            count, seconds = years * 365 + rest * 30, _DAY
        # Nothing says how many working hours make a working day.
        if calendar and int(seconds) >= _DAY:
            return Value("duration", count, f" working {int(seconds) // _DAY}d")
        return Value("duration", count * Decimal(seconds), " working s" if calendar else "s")

    def _measure(self, count: Decimal) -> Value | None:
        start, word = self.at, self._peek()
        # A symbol's case matters, as in mW and MW. pint also knows words such as "units" and "at".
        symbol = isinstance(word, str) and re.fullmatch(r".*[/\dμ°].*|[a-z]?[A-Z].{,2}|mmHg", word)
        if not (unit := self._take(_unit_names())) and not symbol:
            return None
        parts = (_unit_names().get(fold(part), part) for part in str(word).split("/"))
        spelled = unit or re.sub(r"(?<=\D)([23])\b", r"**\1", "/".join(parts))
        try:
            base = _registry().Quantity(float(count), spelled).to_base_units()
        except Exception:  # pint raises many types for what is no unit
            self.at = start
            return None
        self.at += not unit
        return Value("measure", _MEASURED.create_decimal(base.magnitude), f" {base.units:~C}")

    def comparisons(self) -> list[Token]:
        found: list[Token] = []
        while (start := self.at) < len(self.tokens):
            relation = self._relation()
            if isinstance(value := self._peek(), Value):
                self.at += 1
                found.append(replace(value, relation=(relation or self._trailing()).strip("=")))
            elif relation:
                found.append(relation)
            else:
                self.at = start
                found.append(self._next())
        return found

    def _relation(self) -> str:
        start, negated = self.at, self._take("negation")
        after = self.at
        for table, kinds in (("date_bounds", ("date", "time")), ("bounds", None), ("", None)):
            self.at = after
            relation = self._take(table) if table else self._sign()
            while relation and self._take("between") is not None:
                pass
            relation = relation and self._or_equal(relation)
            value = self._peek()
            fits = isinstance(value, Value) and value.kind in (kinds or (value.kind,))
            if relation and (fits or not table) and (not negated or relation in NEGATED):
                return NEGATED[relation] if negated else str(relation)
        self.at = start
        return ""

    def _sign(self) -> str | None:
        sign: str | None = self._take(_SIGNS) or self._take("comparisons")
        return sign

    def _or_equal(self, relation: str) -> str:
        start = self.at
        if relation in _OR_EQUAL and self._take("joining") == "or" and self._sign() == "=":
            self._take("between")
            return _OR_EQUAL[relation]
        self.at = start
        return relation

    def _trailing(self) -> str:
        """As in "5 or more", but not in "5 or more than 9"."""
        start, relation = self.at, self._take("trailing") or self._take({"+": "≥"})
        if relation and not isinstance(self._peek(), Value) and self._peek() not in ("than", "чем"):
            return str(relation)
        self.at = start
        return ""
