import io
import socket
import time

import numpy as np
import pytest
from PIL import Image

from tests.annotation.review.scenes import GREEN, ON_GREEN, PHOTO, RED, ByColour, decided, exported, iou, saved_mask
from wsod_lightning.annotation.decisions import Decision, decide, keep_mask
from wsod_lightning.cli import main
from wsod_lightning.data.images import write_png

CLICK = {"kind": "click", "point": ON_GREEN, "reach": 2}
DOT = {"kind": "stroke", "points": [[0.9, 0.1]], "width": 0.05, "erase": False}


@pytest.fixture
def client(app_of, folder):
    return app_of(folder).test_client()


def change(client, action, seen=None, number=0, **options):
    return client.post(f"/token/items/{number}", json={"seen": seen, "start": seen, "action": action}, **options)


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "example.test"}, 400),
        ({"Origin": "http://example.test"}, 403),
        ({"Origin": "http://localhost:9"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:9", "Origin": "http://localhost:9"}, 200),  # through a forwarded port
    ],
)
def test_only_its_own_page_is_answered(client, folder, headers, status):
    assert client.get("/token/items/0/photo", headers=headers).status_code == status
    assert change(client, {"kind": "reject"}, headers=headers).status_code == status
    assert bool(decided(folder)) == (status == 200)


@pytest.mark.parametrize("path", ["/", "/items", "/other/items", "/tökén/"])
def test_the_token_is_needed_and_never_told(client, path):
    response = client.get(path)
    assert response.status_code == 403 and "token" not in response.text


@pytest.mark.parametrize("path", ["items/4/photo", "items/0/mask?mask=../../masks/0.png", "page/../app.py"])
def test_only_the_folders_own_pictures_are_served(client, path):
    assert client.get(f"/token/{path}").status_code == 404


@pytest.mark.parametrize(
    ("action", "seen"),
    [
        ({"kind": "rename", "word": "cat; dog"}, None),
        ({"kind": "rename", "word": " "}, None),
        (CLICK | {"point": [2, 0]}, None),
        (CLICK | {"reach": -1}, None),
        (DOT | {"points": []}, None),
        ({"kind": "restore"}, {"verdict": "accepted", "word": "dog", "mask": "../../masks/0.png", "drawn": True}),
        ({"kind": "restore"}, {"verdict": "accepted", "word": "dog", "mask": "0" * 32 + ".png", "drawn": True}),
    ],
)
def test_a_bad_change_is_refused_and_saves_nothing(client, folder, action, seen):
    response = change(client, action, seen)
    assert response.status_code == 400 and response.json["error"]
    assert not decided(folder)


def test_a_window_that_is_behind_overwrites_nothing(client, folder):
    first = change(client, DOT).json["decision"]
    late = change(client, {"kind": "reject"})
    assert (late.status_code, late.json["decision"]) == (409, first)
    assert decided(folder) == {("a", "dog"): ("accepted", "dog", True)}


def test_a_mask_that_was_drawn_again_meanwhile_is_not_accepted_unseen(client, folder):
    write_png(folder / "masks/1.png", GREEN * np.uint8(255))
    assert "drawn again" in change(client, {"kind": "accept"}).json["error"]
    assert not decided(folder)


def test_exports_that_a_killed_command_never_wrote_are_made_up_for(app_of, folder):
    (folder / "annotations.json").unlink()
    client = app_of(folder).test_client()
    eventually(lambda: not client.get("/token/status").json["exports"]["behind"])
    assert len(exported(folder)) == 4


def test_a_change_of_mind_keeps_the_drawing_and_the_word(client, folder):
    seen = None
    for action in DOT, {"kind": "rename", "word": " Red  Fox"}, {"kind": "reject"}, {"kind": "accept"}:
        seen = change(client, action, seen).json["decision"]
    assert decided(folder) == {("a", "dog"): ("accepted", "red fox", True)}
    assert saved_mask(folder)[12, 144]


def test_a_stroke_that_changes_nothing_is_no_decision(client):
    assert change(client, DOT | {"erase": True}).json == {"decision": None}


def test_decisions_reach_the_exports_while_it_runs_and_no_input_changes(client, folder):
    inputs = [*folder.glob("masks/*"), *folder.parent.glob("photos/*")]
    before = [path.read_bytes() for path in inputs]
    for number, action in enumerate([CLICK, {"kind": "rename", "word": "fox"}, {"kind": "reject"}]):
        change(client, action, number=number)
    eventually(lambda: not client.get("/token/status").json["exports"]["behind"])
    masks = exported(folder)
    assert set(masks) == {("a", "dog"), ("b", "fox"), ("c", "dog")}
    assert iou(masks["a", "dog"], RED | GREEN) > 0.95
    assert [path.read_bytes() for path in [*folder.glob("masks/*"), *folder.parent.glob("photos/*")]] == before


def test_a_missing_photo_is_named_and_holds_the_exports_up_only_until_it_is_back(client, folder):
    away = (photo := folder.parent / "photos/c.png").rename(folder.parent / "away.png")
    assert "c.png" in client.get("/token/items/3/photo").json["error"]
    assert "c.png" in change(client, CLICK, number=3).json["error"]
    change(client, {"kind": "reject"})
    eventually(lambda: "c.png" in (client.get("/token/status").json["exports"]["problem"] or ""))
    away.rename(photo)
    eventually(lambda: not client.get("/token/status").json["exports"]["behind"])
    assert ("a", "dog") not in exported(folder)


def test_features_are_worked_out_ahead_and_once_for_each_photo(app_of, folder):
    predictor = ByColour()
    client = app_of(folder, lambda: predictor).test_client()
    client.post("/token/upcoming", json=[1, 2, 0])
    eventually(lambda: len(predictor.asked) == 2)
    for number in range(3):
        assert change(client, CLICK, number=number).json["decision"]["drawn"]
    assert [path.stem for path in predictor.asked] == ["b", "a"]


def test_a_turned_photo_and_a_small_mask_are_shown_and_mended_upright_at_full_size(app_of, folder):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(PHOTO)).save(folder.parent / "photos/a.png", exif=exif)
    write_png(folder / "masks/1.png", RED[::2, ::2] * np.uint8(255))
    client = app_of(folder).test_client()
    photo, mask = (Image.open(io.BytesIO(client.get(f"/token/items/0/{kind}").data)) for kind in ("photo", "mask"))
    assert abs(np.array(photo, int) - PHOTO).mean() < 3
    assert iou(np.array(mask.convert("RGBA"))[..., 3] > 0, RED) > 0.99
    change(client, CLICK)
    assert iou(saved_mask(folder), RED | GREEN) > 0.95


def test_a_decision_whose_word_has_left_the_table_is_still_listed(app_of, folder):
    decide(folder, ("a", "fox"), Decision("accepted", "fox", keep_mask(folder, GREEN * np.uint8(255)), drawn=True))
    last = app_of(folder).test_client().get("/token/items").json["items"][-1]
    assert (last["photo"], last["word"], last["confidence"]) == ("a.png", "fox", None)


def test_the_command_names_what_keeps_it_from_starting(folder, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for words, cause in [
            ([folder.parent], "has no dataset.json"),
            ([folder, "--model", "none.safetensors"], "no model file"),
            ([folder, "--port", taken.getsockname()[1]], "Choose another --port"),
        ]:
            assert main(["review", *map(str, words)]) == 1
            assert cause in capsys.readouterr().err
