from pathlib import Path


def test_the_demo_can_be_run_twice(cli, prefect_client):
    first, second = cli("demo"), cli("demo")
    assert (first.code, second.code) == (0, 0)
    assert first.out.count("MATCH") == 3
    assert "PUBLISHED tickets v1" in first.out
    assert "UNCHANGED tickets v1" in second.out


def test_the_demo_overwrites_nothing(cli, write):
    write("splitgate.yaml", "mine")
    assert cli("demo", ".").code == 2
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [
        ("splitgate.yaml", "mine")
    ]
