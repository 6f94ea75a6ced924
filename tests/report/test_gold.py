import json
from pathlib import Path

import splitgate
from splitgate.gold import stages

CARD = {
    "name": "Refund",
    "process": "shop",
    "steps": [
        {"id": "a", "name": "Check the receipt", "type": "task", "actor": "Clerk"},
        {"id": "b", "name": "Pay the money back", "type": "task"},
        {"id": "c", "name": "File the case", "type": "task", "actor": "Clerk"},
    ],
    "transitions": [{"from": "a", "to": "b"}, {"from": "b", "to": "c"}],
}


def run(spec):
    run = stages.ask(stages.check_overlap(stages.prepare(Path(spec))))
    return (run if run.result else stages.score(run)).result


def test_an_imported_run_from_incomplete_to_blocked(write, look):
    write("cards/refund.json", CARD)
    keys = {"name": "trial", "cards": "cards", "levels": ["clean"], "max_invented": 0}
    spec = write("gold.yaml", keys | {"model": {"folder": "exchange"}})
    page = look(run(spec).path / "report.html", 360)
    assert page.locator("h1").inner_text() == "Incomplete trial"
    assert page.locator("#scores").count() == 0

    answer = json.loads(json.dumps(CARD)) | {"questions": [{"text": "a private question"}]}
    answer["steps"][1] |= {"name": "<img src=x>", "system": "Secret ledger"}
    (prompt,) = Path("exchange/prompts").iterdir()
    write(f"exchange/answers/{prompt.name}", json.dumps(answer))
    result = run(spec)
    page = look(result.path / "report.html", 360, "dark")
    assert page.locator("h1").inner_text() == "Blocked trial"
    assert f"{result.score:.3f}\nclean, ceiling 1.000" in page.locator(".tiles").inner_text()
    assert {"refund", "ceiling"} <= set(page.locator(".chart text").all_text_contents())
    assert page.locator("#honesty tr:has(.bad)").inner_text() == "other invented facts\t1"
    placed = page.locator("#matching tr:has-text('by place alone')").inner_text()
    assert "b Pay the money back\tb <img src=x> undecided invented system" in placed
    assert "private" not in page.content()
    assert "Secret" not in page.content()

    splitgate.gold_rescore()
    assert look(result.path / "rescore.html").locator("h1").inner_text() == "Blocked trial"


def test_every_card_is_drawn_against_its_ceiling(write, look):
    result = run(write("gold.yaml", {"name": "trial", "model": "baseline", "levels": ["hard"]}))
    page, cards = look(result.path / "report.html"), result.levels["hard"].cards
    assert len(cards) == 15
    assert set(cards) <= set(page.locator(".chart text").all_text_contents())
    for name, card in cards.items():
        row = page.locator(f"#scores tr:has-text('{name}')").text_content()
        assert f"{card.score:.3f} of {card.ceiling:.3f}" in row
    page.get_by_role("searchbox").fill("hiring-offer")
    assert page.locator("#answer-list > li:visible").count() == 1
