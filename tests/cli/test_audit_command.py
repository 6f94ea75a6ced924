import tempfile


def test_the_header_flags_outrank_the_guess_and_exclude_each_other(cli, write):
    file = write("a.csv", "2019\n1\n")
    endings = [cli("audit", file, file, *flags).out[-14:] for flags in ([], ["--header"])]
    assert endings == ["2/2 test rows\n", "1/1 test rows\n"]
    assert cli("audit", file, file, "--header", "--no-header").code == 2


def test_shown_text_is_that_of_the_row_that_matched(cli, write):
    train = write("a.csv", "By Ann\n\nQ,Y\nwhy,a\n,\nhow,b\n")
    ran = cli("audit", train, write("b.csv", "q,y\nHow,b\n"), "--key", "q", "--show-text")
    assert " ".join(ran.out.split()[:8]) == "MATCH test[0] -> train[1] test 'How' train 'how'"


def test_names_from_a_file_reach_the_terminal_inert(cli, write):
    file = write("a.csv", {"text": ["a", "b"], "y": ["[red]\x1b]0;x\x07", "[RED]\x1b]0;x\x07"]})
    assert (
        r"'[RED]\x1b]0;x\x07' and '[red]\x1b]0;x\x07'"
        in cli("audit", file, file, "--label", "y").err
    )


def test_show_text_spills_cells_only_to_the_chosen_scratch(cli, write, tiny_pieces, monkeypatch):
    tiny_pieces()
    files = write("train.json", ["late fee", "refund"]), write("test.json", ["Refund"])
    with monkeypatch.context() as patch:
        patch.setattr(tempfile, "tempdir", "absent")
        ran = cli("audit", *files, "--show-text", "--scratch", ".")
    assert ran.code == 1
    assert "'Refund'" in ran.out
