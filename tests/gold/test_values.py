import datetime as dt
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from unicode_rbnf import RbnfEngine

from splitgate.gold.values import Value, parse_value, read


def same_value(one, other):
    """None if telling takes more than parsing."""
    first, second = parse_value(one), parse_value(other)
    return first.agrees(second) if first and second else None


def rows(text):
    return [line.strip().split(" | ") for line in text.strip().splitlines()]


# The values on a line are all equal, and differ from those on every other line.
VALUES = rows("""
    2026-03-04 | 4 March 2026 | March 4th, 2026 | 04.03.2026 | 4 марта 2026 г. | 4-Mar-26
    2026-04-03 | the 3rd of April 2026 | 2026/4/3 | 2026-04-03T00:00:00
    2026-04-13 | 13/04/2026 | 4/13/2026
    4 March | Mar 4 | 4 марта
    March 2026 | март 2026 года
    by 4 March 2026 | no later than 2026-03-04 | on or before 4 March 2026 | не позднее 04.03.2026
    before 4 March 2026 | ранее 04.03.2026
    after 4 March 2026 | после 4 марта 2026
    2026-03-04T10:00:00+02:00 | 2026-03-04T08:00:00Z
    2026-03-04 17:30 | 4 March 2026 at 5:30 pm
    17:00 | 5 pm | 5:00 p.m.
    5 am | 05:00
    noon | 12:00
    15 minutes | a quarter of an hour | четверть часа | PT15M | 900 seconds | 0.25 h | ¼ hour
    45 min | three quarters of an hour
    half an hour | полчаса | 1/2 hour | thirty minutes
    90 minutes | an hour and a half | 1 hour and 30 minutes | полтора часа | 1½ hours | 1h 30min
    two and a half days | 60 hours | два с половиной дня
    a day | сутки | twenty-four hours | P1D
    3 days | трое суток | 72 hours | 3 calendar days
    3 working days | three business days | 3 рабочих дня
    72 working hours
    within 3 days | в течение трёх дней | no more than 3 days | 3 days at most | <= 3 days
    after 3 days | через 3 дня | more than 72 hours
    a year | 12 months | 365 days | 1 год
    полгода | six months
    a fortnight | 2 weeks
    500 | 500.00 | five hundred | пятьсот | 5e2 | exactly 500
    -500 | −500 | minus 500 | (500) | минус пятьсот
    1,250.50 | 1 250,5 | 1.250,50 | 1'250.5 | 1250.5
    1,250 | one thousand two hundred and fifty | тысяча двести пятьдесят
    1.250 | 1,25
    0,250 | .25
    1,25,000 | 125k | 125 тыс.
    12345678901234567890123456789012
    12345678901234567890123456789013
    $500 | 500 dollars | USD 500 | 500 US dollars | 500 долларов | US$500
    -$500 | $-500 | ($500.00) | -500 USD
    €500 | 500 EUR | 500 евро
    CA$500 | 500 Canadian dollars
    500 ₽ | 500 руб. | пятьсот рублей
    over $500 | more than 500 dollars | > $500
    over €500
    at least $500 | $500 or more | not under $500 | greater than or equal to $500 | не менее $500
    about $500 | ~$500
    $1.5m | 1.5 million dollars | полтора миллиона долларов
    5% | five per cent | 5 процентов
    2 kg | 2000 g | 2 кг | two kilograms | 2KG
    2 mg
    2 km | 2000 метров
    2 m² | 20000 cm2
    100 mg/dL | 1 g/L | 1 г/л
    5 mmol/L
    20 °C | 68°F
    -20 °C
    5 mW
    5 MW | 5000 kW
    third | 3rd | третий
""")


@pytest.mark.parametrize("line", VALUES, ids=lambda line: line[0])
def test_a_value_equals_its_other_spellings_and_nothing_else(line):
    assert {spelling: same_value(spelling, line[0]) for spelling in line} == dict.fromkeys(
        line, True
    )
    assert [other for other in VALUES if same_value(line[0], other[0])] == [line]


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("1,250.50", 1250.5, True),
        ("0.1", 0.1, True),
        ("500", -500, False),
        ("over $500", "over €500", False),
        ("03/04/2026", "03/04/2026", True),
        ("03/04/2026", "04/03/2026", None),
        ("03/04/2026", "2026-03-04", None),
        ("03/04/2026", "2026-03-05", False),
        ("$500", 500, None),
        ("$500", 501, False),
        ("007", 7, None),
        ("1", True, None),
        ("Clerk", "Clerk", None),
    ],
)
def test_what_parsing_cannot_decide_is_not_called_equal(one, other, same):
    assert same_value(one, other) is same_value(other, one) is same


@pytest.mark.parametrize(
    "text", ["", "days", "31 February 2026", "2026-13-01", "1.2.3", "A-5", "5 bids", float("nan")]
)
def test_other_things_are_no_value(text):
    assert parse_value(text) is None


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Balance is -500", "balance is -500"),
        ("form A-5 has 10-15 units in stock", "form a 5 has 10 to 15 units in stock"),
        ("total is not over 5k", "total is ≤5000"),
        ("stock is lower than the demand", "stock is < demand"),
        ("it is up to the manager", "it is up to the manager"),
        ("2 days after delivery", "172800s after delivery"),
        ("one two", "1 2"),
    ],
)
def test_values_are_found_among_words(text, tokens):
    assert " ".join(map(str, read(text))) == tokens


@settings(max_examples=20)
@given(st.integers(0, 10**9), st.sampled_from(["en", "ru"]))
def test_any_number_is_read_from_its_words_and_its_digits(number, language):
    words = RbnfEngine.for_language(language).format_number(number).text
    assert parse_value(words) == parse_value(f"{number:,}") == Value("number", Decimal(number))


@settings(max_examples=25)
@given(st.dates(dt.date(1900, 1, 1), dt.date(2100, 1, 1)))
def test_any_date_is_read(date):
    for form in ("%Y-%m-%d", "%d %B %Y", "%b %d, %Y", "%d.%m.%Y"):
        assert parse_value(date.strftime(form)) == Value("date", date.isoformat())


@settings(max_examples=150)
@given(st.lists(st.sampled_from([t for v in VALUES for s in v for t in (*s.split(), " ")])))
def test_no_text_is_an_error(pieces):
    assert all(map(str, read("".join(pieces)) + read(" ".join(pieces))))
