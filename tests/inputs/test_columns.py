import pytest

from splitgate import InputError, audit


def key_of(write, content, **flags):
    return audit(write("train.csv", content), write("test.csv", content), **flags).policy["key"]


def test_the_key_is_the_only_column_else_text_else_the_unnamed_rest(write):
    assert key_of(write, "question\nx\n") == ["question"]
    assert key_of(write, "id,text,y\n1,x,a\n") == ["text"]
    assert key_of(write, "id,a,b,y\n1,x,z,c\n", id="id", label="y") == ["a", "b"]


def test_an_inferred_key_needs_some_column_flag(write):
    with pytest.raises(InputError, match=r"splitgate audit train\.csv test\.csv --key a --key b$"):
        key_of(write, "a,b\nx,1\ny,1\nz,4\n")


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Unnamed: 0", [5, 5, 9]),
        ("", [5, 5, 9]),
        ("ticketId", ["a", "b", "c"]),
        ("position", [0, 1, 2]),
        ("ticket", [f"TCK-2024-{n * 7}" for n in range(12)]),
        ("ticket", [n * n for n in range(60)]),
    ],
)
def test_an_id_inside_an_inferred_key_stops_with_a_command_without_it(write, name, values):
    columns = {name: values, "a": ["x"] * len(values), "y": ["c"] * len(values)}
    with pytest.raises(InputError, match=r"looks like an id.*test\.csv --key a --label y$"):
        key_of(write, columns, label="y")


@pytest.mark.parametrize("role", ["id", "label"])
def test_the_key_never_holds_the_id_or_the_label(write, role):
    with pytest.raises(InputError, match=f"'b' is the {role}"):
        key_of(write, "a,b\nx,y\n", key=["a", "b"], **{role: "b"})


def test_a_missing_column_names_a_near_one_but_no_cell_of_a_headerless_file(write):
    with pytest.raises(InputError, match=r"^train\.csv: .* 'txt'; did you mean 'text'"):
        key_of(write, "text\nx\n", key="txt")
    with pytest.raises(InputError, match="read with no header") as caught:
        key_of(write, "my secret,1\nx,2\n", key="text")
    assert "secret" not in str(caught.value)


def test_a_column_that_only_tells_the_splits_apart_stops_an_inferred_key(write):
    def file(name, part):
        return write(name, {"a": list("xy") * 5, "part": [part] * 10, "label": ["c"] * 10})

    with pytest.raises(InputError, match=r"'part' only tells.*b\.csv --key a --label label$"):
        audit(file("a.csv", "train"), file("b.csv", "test"), label="label")
    assert audit(file("a.csv", "1"), file("b.csv", "1.0"), label="label").matched_test_rows == 10


def test_no_key_is_inferred_from_two_first_rows_that_may_be_cells(write):
    with pytest.raises(InputError, match="--no-header") as caught:
        audit(write("a.csv", "secret,red\nx,y\n"), write("b.csv", "secret,blue\nx,y\n"))
    assert "secret" not in str(caught.value)


def test_no_key_is_inferred_when_a_column_seems_to_be_renamed(write):
    train = write("a.csv", "text,lang,label\nhi,en,a\n")
    with pytest.raises(InputError, match=r"^b\.csv: has 'sentence' where a\.csv has 'text'"):
        audit(train, write("b.csv", "sentence,lang,label\nhi,de,a\n"), label="label")
    assert audit(train, write("b.csv", "id,lang\n1,en\n"), label="label").policy["key"] == ["lang"]
