from splitgate.keys.labels import match_classes


def test_a_garbled_class_is_trains():
    assert match_classes({"cafÃ©": 9, "tea": 9}, ["café", "tea"]) == ({"cafÃ©": "café"}, None)


def test_one_class_under_another_name_is_a_doubt_and_a_new_class_is_none():
    assert "none has train's '0'" in match_classes({"-1": 6, "1": 14}, ["0", "1"])[1]
    assert match_classes({"0": 5, "1": 9, "other": 6}, ["0", "1"]) == ({}, None)
    assert match_classes({"1": 19, "rare": 1}, ["0", "1"]) == ({}, None)
