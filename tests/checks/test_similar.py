"""The check for edited copies of images, on drawn pictures."""

import io
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageFont, ImageOps

import splitgate
from splitgate.checks import picture_search, similar
from splitgate.errors import InputError, SplitgateError


def scene(seed, size=(64, 48)):
    """Detail at several scales, as a photograph has."""
    rng, layers = np.random.default_rng(seed), []
    for cells, weight in ((3, 0.5), (8, 0.35), (24, 0.15)):
        noise = rng.uniform(0, 190, (cells, cells, 1)) + rng.uniform(0, 65, (cells, cells, 3))
        layers.append(weight * np.asarray(Image.fromarray(noise.astype(np.uint8)).resize(size)))
    return Image.fromarray(sum(layers).astype(np.uint8))


def form(seed):
    """A page that shares its frame, its heading and its captions with every other."""
    rng, page = np.random.default_rng(seed), Image.new("L", (420, 560), 255)
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(13)
    draw.rectangle((20, 20, 400, 70), fill=60)
    for line in range(8):
        draw.rectangle((20, 100 + 50 * line, 400, 140 + 50 * line), outline=0)
        draw.text((28, 112 + 50 * line), f"Field number {line}", 0, font)
        draw.text((200, 112 + 50 * line), str(rng.integers(10**11, 10**12)), 0, font)
    return page


def saved(picture, kind="PNG", **options):
    picture.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def jpeg(picture):
    return Image.open(io.BytesIO(saved(picture, "JPEG", quality=60)))


def scaled(picture, factor):
    return picture.resize((round(picture.width * factor), round(picture.height * factor)))


def brighter(picture):
    return ImageEnhance.Brightness(picture).enhance(1.15)


EDITS = {
    "smaller": lambda picture: scaled(picture, 0.5),
    "larger": lambda picture: scaled(picture, 1.7),
    "stretched": lambda picture: picture.resize((224, 224)),
    "jpeg": jpeg,
    "grey": lambda picture: picture.convert("L"),
    "grey by Rec. 709": lambda picture: picture.convert("L", (0.2126, 0.7152, 0.0722, 0)),
    "brighter": brighter,
    "lifted": lambda picture: picture.point(lambda value: min(value + 38, 255)),
    "mirrored": ImageOps.mirror,
    "several": lambda picture: jpeg(brighter(scaled(ImageOps.mirror(picture), 0.75))),
}


def files(pictures):
    cells = [p and {"bytes": saved(p, compress_level=1), "path": None} for p in pictures]
    return pa.array(cells, pa.struct([("bytes", pa.binary()), ("path", pa.string())]))


def table(pictures, **more):
    return pa.table({"image": files(pictures), **more})


def pairs_of(result):
    return [(match.test, match.train) for match in result.matches]


@pytest.mark.parametrize("size", [(32, 32), (64, 48), (600, 400)])
def test_every_edit_blocks_by_default_and_other_pictures_do_not(size):
    train = [scene(n, size) for n in range(len(EDITS))]
    copies = [edit(picture) for edit, picture in zip(EDITS.values(), train, strict=True)]
    result = splitgate.audit(table(train), table([*copies, scene(98, size), scene(99, size)]))
    assert pairs_of(result) == [(n, n) for n in range(len(EDITS))]
    assert {match.kind for match in result.matches} == {"similar"}
    assert result.policy["similar"] == {"threshold": 0.9, "action": "block"}


def test_pages_of_one_form_are_told_from_copies_of_a_page():
    pages = [form(n) for n in range(8)]
    copies = [jpeg(pages[0]), ImageOps.mirror(pages[1]), brighter(pages[2])]
    result = splitgate.audit(table(pages[:4]), table([*copies, *pages[4:]]))
    assert pairs_of(result) == [(0, 0), (1, 1), (2, 2)]


def test_the_flag_sets_the_threshold_or_turns_the_check_off(cli):
    for side, pictures in (("a", [scene(1), scene(2)]), ("b", [jpeg(scene(1)), scene(3)])):
        Path(side).mkdir()
        for n, picture in enumerate(pictures):
            picture.save(f"{side}/{n}.png")
    assert cli("audit", "a", "b").code == 1
    assert cli("audit", "a", "b", "--similar", "1").code == 0
    assert cli("audit", "a", "b", "--similar", "off").code == 0
    for wrong in ("6", "nan", "of"):
        assert cli("audit", "a", "b", "--similar", wrong).code == 2


def test_a_threshold_for_a_key_without_images_is_refused():
    texts = pa.table({"text": ["one", "two"]})
    with pytest.raises(InputError, match="similar: this check reads images"):
        splitgate.audit(texts, texts, similar=0.9)
    assert "similar" not in splitgate.audit(texts, texts).policy


def test_a_row_gets_its_first_partner_and_the_file_every_pair(tiny_pieces):
    one, two = scene(1), scene(2)
    train = [two, None, jpeg(one), one, Image.new("L", (9, 1)), jpeg(one)]
    test = [brighter(one), scene(3), None, brighter(one), ImageOps.mirror(two), two]
    tiny_pieces(2)
    result = splitgate.audit(table(train), table(test), matches="pairs.parquet")
    assert pairs_of(result) == [(0, 2), (3, 2), (4, 0), (5, 0)]
    listed = pq.read_table("pairs.parquet").to_pylist()
    expected = [*((t, e) for t in (0, 3) for e in (2, 3, 5)), (4, 0), (5, 0)]
    assert [(pair["test"], pair["train"]) for pair in listed] == expected
    assert [pair["kind"] == "similar" for pair in listed] == [True] * 7 + [False]


def test_the_rest_of_the_key_must_match_too():
    one, two, three = scene(1), scene(2), scene(3)
    train = table([one], mask=files([two]), question=["What is it?"])
    masks, questions = [jpeg(two), three, two, None], ["what is it?", "What is it?", "Why?", "?"]
    test = table([jpeg(one)] * 4, mask=files(masks), question=questions)
    assert pairs_of(splitgate.audit(train, test, key=["image", "mask", "question"])) == [(0, 0)]
    swapped = table([three, three], mask=files([jpeg(one), scene(4)]))
    found = splitgate.audit(train, swapped, key=["image", "mask"], match="any")
    assert pairs_of(found) == [(0, 0)]


def test_a_waived_pair_no_longer_blocks_but_another_copy_does():
    train, copy = table([scene(1), scene(2)]), jpeg(scene(1))
    (match,) = splitgate.audit(train, table([copy])).matches
    splitgate.waive(waivers="waivers.yaml", match=match.id, reason="another shot")
    result = splitgate.audit(train, table([copy, brighter(scene(1))]), waivers="waivers.yaml")
    assert (pairs_of(result), result.waived) == ([(1, 0)], 1)


def test_a_split_keeps_copies_together_whatever_the_order_of_the_rows():
    pictures = [edit(scene(n)) for n in range(12) for edit in (jpeg, brighter, ImageOps.mirror)]
    pool, tests = table(pictures, scene=np.arange(36) // 3), []
    for name, order in (("a", np.arange(36)), ("b", np.arange(36)[::-1])):
        splitgate.split(pool.take(order), name, test=0.25, key="image")
        tests.append(sorted(pq.read_table(f"{name}/test")["scene"].to_pylist()))
    assert tests[0] == tests[1] == np.repeat(sorted(set(tests[0])), 3).tolist()


def test_a_cluster_of_copies_does_not_cost_its_square(monkeypatch):
    rng, base, scored = np.random.default_rng(0), np.asarray(scene(1, (32, 32))), []
    frames = [Image.fromarray(base + rng.integers(0, 2, base.shape, np.uint8)) for _ in range(400)]
    score = similar.similarities
    monkeypatch.setattr(similar, "similarities", lambda *a: scored.append(len(a[0])) or score(*a))
    result = splitgate.audit(table(frames[:200]), table(frames[200:]))
    assert pairs_of(result) == [(n, 0) for n in range(200)]
    splitgate.split(table([*frames, *map(scene, range(2, 122))]), "out", test=0.2, key="image")
    assert sum(scored) < 10 * 400


def test_unrelated_pictures_are_seldom_compared(monkeypatch):
    looked_at, close = [], picture_search._close
    monkeypatch.setattr(
        picture_search, "_close", lambda *a: looked_at.append(len(a[1])) or close(*a)
    )
    pictures = [scene(n, (32, 32)) for n in range(400)]
    assert splitgate.audit(table(pictures[:200]), table(pictures[200:])).verdict == "clean"
    assert sum(looked_at) < 200 * 200 / 100


@pytest.mark.parametrize("score", [0, 1])
def test_the_controls_catch_a_broken_confirmation(monkeypatch, score):
    monkeypatch.setattr(similar, "similarities", lambda ours, *_: np.full(len(ours), score))
    with pytest.raises(SplitgateError, match="similar check got its planted control wrong"):
        splitgate.audit(table([scene(1)]), table([scene(2)]))


def release(train, test, policy="{}", **flags):
    for name, pictures in (("train", train), ("test", test)):
        pq.write_table(table(pictures), f"{name}.parquet")
    data = "{train: train.parquet, test: test.parquet}"
    spec = f"name: shots\ndata: {data}\ncolumns: {{key: [image]}}\npolicy: {policy}\n"
    Path("splitgate.yaml").write_text(spec + "split: {holdout: 0}\n")
    return splitgate.release("splitgate.yaml", prefect=False, **flags)


def test_a_copy_of_an_image_that_has_left_train_cannot_enter_test():
    scenes = [*map(scene, range(12))]
    assert release(scenes[:8], scenes[8:]).status == "published"
    blocked = release(scenes[1:8], [*scenes[8:], jpeg(ImageOps.mirror(scenes[0]))])
    assert [(m.kind, m.split, m.row) for m in blocked.matches] == [("history", "test", 4)]
    assert release(scenes[1:8], [*scenes[8:], scene(20)]).status == "published"


def test_verify_runs_the_check_that_the_release_was_made_with(monkeypatch):
    scenes = [*map(scene, range(8))]
    leaky = scenes[:6], [*scenes[6:], jpeg(scenes[0])]
    assert splitgate.verify(release(*leaky, "{similar: off}").path).ok
    assert [m.kind for m in release(*leaky, "{similar: {action: report}}").reported] == ["similar"]
    with monkeypatch.context() as blind:
        blind.setattr(similar.EditedCopies, "controls", lambda *_: iter(()))
        blind.setattr(similar, "find_candidates", lambda *_: iter(()))
        missed = release(*leaky)
    manifest = json.loads((missed.path / "manifest.json").read_text())
    assert manifest["comparison"]["policy"]["similar"]["threshold"] == 0.9
    (problem,) = splitgate.verify(missed.path).problems
    assert "similar" in problem


def test_the_report_has_pictures_only_when_asked():
    scenes = [*map(scene, range(8))]
    pages = [
        (
            release(scenes[:6], [*scenes[6:], jpeg(scenes[0])], show_text=shown).path
            / "report.html"
        ).read_text()
        for shown in (False, True)
    ]
    assert [page.count("data:image/jpeg") for page in pages] == [0, 2]
    assert "\\x89PNG" not in pages[1]
