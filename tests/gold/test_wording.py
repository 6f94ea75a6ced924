import pytest

from splitgate.gold.scorer import Scorer
from splitgate.gold.wording import opposed, similarity, states


def means(given, wanted, rivals=()):
    kinds = ("condition", "deadline", "system")
    return any(Scorer().agrees(kind, given, wanted, rivals) for kind in kinds)


OPPOSITES = [
    ("done", "not done"),
    ("done", "undone"),
    ("Refund is done", "Refund isn't done"),
    ("receipt is valid", "receipt is invalid"),
    ("size is in stock", "size is out of stock"),
    ("receipt is valid", "receipt validation failed"),
    ("${approved}", "${!approved}"),
    ("Claim approved", "Claim rejected"),
    ("Done", "Not completed"),
    ("it will fit", "it won't fit"),
    ("approved", "approved == false"),
    ("Заявка одобрена", "Заявка отклонена"),
    ("выполнено", "не выполнено"),
    ("Заказ выполнен", "Заказ невыполнен"),
    ("покупатель доволен", "покупатель недоволен"),
]


@pytest.mark.parametrize(("one", "other"), OPPOSITES)
def test_a_negation_makes_another_outcome(one, other):
    assert opposed(one, other)
    assert opposed(other, one)
    assert not means(one, other)
    assert not means(other, one)


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ("the  CLERKS", "Clerk"),
        ("CRM system", "CRM"),
        ("within one day", "1 day"),
        ("no later than two days", "2 days"),
        ("receipt invalid", "receipt is not valid"),
        ("total > 5,000", "total is over 5000"),
        ("twenty-four hours", "a day"),
        ("half an hour", "30 min"),
        ("1 hour and 30 minutes", "1.5 hours"),
        ("2 business days", "2 working days"),
        ("total >= 5k", "total is five thousand or more"),
        ("total is not over 5000", "total is at most 5000"),
        ("total is less than or equal to 5000", "total ≤ 5000"),
        ("invalid and unsigned", "not signed and not valid"),
        ("web shop", "Webshop"),
        ("сутки", "двадцать четыре часа"),
        ("сумма до 5 тысяч", "сумма не более 5000"),
        ("кассиром", "Кассир"),
        ("не позднее трёх дней", "3 дня"),
        ("чек не действителен", "чек недействителен"),
    ],
)
def test_other_wordings_of_a_value_agree(given, wanted):
    assert means(given, wanted)


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ("2 days", "3 days"),
        ("2 days", "2 hours"),
        ("days", "2 days"),
        ("total is under 5000", "total is over 5000"),
        ("purchase request approved", "purchase request postponed"),
        ("HR manager", "IT manager"),
        ("forty-eight hours", "8 hours"),
        ("2 working days", "2 calendar days"),
        ("more than 2 days", "2 days"),
        ("total is up to 5000", "total is 5000"),
        ("at least 3 bids", "more than 3 bids"),
        ("stock < demand", "demand < stock"),
        ("age > 5 and size < 3", "age < 5 and size > 3"),
        ("signed or paid", "signed and paid"),
        ("not signed and not paid", "signed and paid"),
        ("Form A", "Form B"),
        ("", "Clerk"),
    ],
)
def test_different_values_disagree(given, wanted):
    assert not means(given, wanted)


def test_a_value_that_also_fits_another_of_the_card_is_not_right():
    actors = ["Accountant", "Chief accountant", "Store manager", "Sales manager", "Cashier"]
    assert means("the chief accountant herself", "Chief accountant", actors)
    assert not means("Chief accountant", "Accountant", actors)
    assert not means("manager", "Store manager", actors)
    assert not means("Cashier or store manager", "Store manager", actors)


def test_a_text_states_a_value_in_any_form_but_only_as_whole_words():
    assert states("The chief accountants sign it", "Chief accountant")
    assert states("Количество отмечается в накладной.", "Накладная")
    assert not states("until noon", "Till")
    assert similarity("Check the receipt", "checking receipts") == 1
    assert similarity("Check the receipt", None) == 0
