"""Samples and answers are read leniently. Submissions never are."""

import pytest

import splitgate

FILE = "id,y\n007,1234.5\n8,-2.5\n"


@pytest.fixture
def score(write):
    def score(answers, file=FILE, sample=None, metric="mae", **options):
        return splitgate.score_submission(
            write("file.csv", file),
            answers=write("answers.csv", answers),
            sample=sample and write("sample.csv", sample),
            metric=metric,
            **options,
        )

    return score


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ("id;y\n007;1.235,5\n8;-0,5\n", "commas in column 'y' as decimal points"),
        ('id,y\n007,"1,235.5"\n8,-0.5\n', "marks between thousands"),
        ("Answers,final\n\nid,y\n007,1235.5\n8,-0.5\n", "answers.csv"),
        ("ID,Y\n007,1235.5\n8,-0.5\n", "read the column 'ID' as 'id'"),
    ],
)
def test_what_answers_may_look_like_a_submission_may_not(score, content, note):
    result = score(content, sample=FILE)
    assert result.score == 1.5
    assert note in " ".join(result.notes)
    assert not score(FILE, content, sample=FILE).valid


def test_with_no_sample_the_answers_spell_the_header(score):
    (problem,) = score(FILE, FILE.replace("id,y", "ID,Y")).problems
    assert problem.fix == "the header is not the sample's; start with id,y"
    assert score(FILE.replace("id,y", "ID,Y"), id="id", label="y").score == 0


def test_commas_in_ids_and_classes_are_not_decimal(score):
    file = 'id,y\n"1,5","2,5"\n"1,6","3,5"\n'
    assert score("id;y\n1,5;2,5\n1,6;3,5\n", file, metric="accuracy").score == 1
    assert score("id;y\n1,5;2,5\n1,6;3,5\n", 'id,y\n"1,5",2.5\n"1,6",4.5\n').score == 0.5


@pytest.mark.parametrize("rows", ["1,0.5\n2,1.5\n", "E-1,rain\nE-2,clear\nE-3,rain\n"])
def test_a_missing_header_is_not_blamed_on_the_file(score, rows):
    for files in ({"answers": rows}, {"answers": FILE, "sample": rows}):
        with pytest.raises(splitgate.InputError, match=r"\.csv: its first line looks like a row"):
            score(**files)


def test_a_specs_sample_needs_a_header_too(published, spec_file, write):
    sample = write("sample.csv", "".join(f"t{n},refund\n" for n in range(100, 120)))
    with pytest.raises(splitgate.InputError, match="looks like a row"):
        published(spec_file(submission={"sample": sample}))


def test_a_label_named_like_an_id_is_not_the_id(score):
    answers = "image,class_id\na,1\nb,1\nc,2\nd,2\n"
    file = answers.replace("d,2", "d,1")
    assert score(answers, file, sample=file, metric="accuracy").score == 0.75


@pytest.mark.parametrize(
    ("stray", "how"),
    [("Rain", "case"), ("rain ", "spaces"), ("rain\u200b", "invisible characters")],
)
def test_a_class_that_the_answers_spell_twice_is_named(score, stray, how):
    file = "id,y\n1,rain\n2,rain\n"
    result = score(f"id,y\n1,rain\n2,{stray}\n", file, metric="accuracy")
    assert result.score == 0.5
    assert f"from 'rain' in {how}, so they are scored as two classes" in result.notes[0]


@pytest.mark.parametrize(
    ("wanted", "note"),
    [(["north"], "'North' differs from 'north' in case"), (["North", "north", "sud"], "'sud'")],
)
def test_rows_that_a_subtask_misses_by_a_slip_are_named(score, write, wanted, note):
    metric = {"name": "mae", "points": {"zero_at": 1, "full_at": 0}}
    rules = {"subtasks": [{"name": "cold", "rows": {"region": wanted}, "metric": metric}]}
    answers = "id,y,region\n007,0,north\n8,0,North\n"
    assert note in score(answers, metric=None, rules=write("rules.json", rules)).notes[0]
