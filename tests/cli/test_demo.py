from pathlib import Path


def test_the_demo_can_be_run_twice(cli, prefect_client, repository):
    first, second = cli("demo", "build/demo"), cli("demo", "build/demo")
    assert (first.code, second.code) == (0, 0)
    assert first.out.count("MATCH") == 3
    quoted = (repository / "README.md").read_text().split("```text\n")[1].split("```")[0]
    assert set(quoted.splitlines()) <= set(first.out.splitlines())
    for name in ("train.csv", "test.csv"):
        example = repository / "examples/tickets" / name
        assert Path("build/demo", name).read_bytes() == example.read_bytes()
    assert "UNCHANGED tickets v1" in second.out


def test_the_demo_overwrites_nothing(cli, write):
    write("splitgate.yaml", "mine")
    assert cli("demo", ".").code == 2
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [
        ("splitgate.yaml", "mine")
    ]
