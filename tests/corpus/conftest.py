import json

import pytest

QUESTIONS = [
    "A baker sells nine loaves each morning and four more each evening, so how many loaves does "
    "she sell in a week?",
    "Which of the seven hills of the old town has the highest tower, and in which year was it "
    "first opened to visitors?",
    "一个农场有十二只鸡和五只兔子，请问这个农场里一共有多少条腿，并说明你的计算过程？",
]


@pytest.fixture
def questions():
    return QUESTIONS


@pytest.fixture
def quiz(write):
    items = ({"question": question, "answer": "B"} for question in QUESTIONS)
    return write("evals/quiz.jsonl", "".join(json.dumps(item) + "\n" for item in items))


@pytest.fixture
def texts():
    """Forty texts, of which those at 0, 17 and 39 hold the questions."""
    texts = [f'Note {n}: café, "tea" and {n * 7} biscuits' for n in range(40)]
    texts[0], texts[17], texts[39] = QUESTIONS[0], f"Quiz. {QUESTIONS[1]} Hm.", QUESTIONS[2]
    return texts
