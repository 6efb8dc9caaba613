"""The page in Chromium, by keyboard and mouse."""

import re
import signal
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest
from playwright.sync_api import expect

from tests.annotation.review.scenes import (
    GREEN,
    ON_GREEN,
    ON_RED,
    RED,
    annotated,
    decided,
    exported,
    iou,
    saved_mask,
)
from wsod_lightning.errors import WsodError

expect.set_options(timeout=60_000)

COLOUR_AT = """([x, y]) => {
    const canvas = document.querySelector("canvas"), box = canvas.getBoundingClientRect();
    return [...canvas.getContext("2d").getImageData(x - box.left, y - box.top, 1, 1).data];
}"""


def on_screen(page, point):
    """The photo is centred, and as high as its margins allow."""
    box = page.locator("canvas").bounding_box()
    height = box["height"] - 28
    return [
        box["x"] + box["width"] / 2 + (point[0] - 0.5) * height * 4 / 3,
        box["y"] + box["height"] / 2 + (point[1] - 0.5) * height,
    ]


def expect_tint(page, point, tinted):
    """No colour of the photo has both red and blue, as the tint has."""
    for _ in range(1200):
        red, _, blue, opacity = page.evaluate(COLOUR_AT, on_screen(page, point))
        if opacity and (min(red, blue) > 55) == tinted:
            return
        page.wait_for_timeout(50)
    pytest.fail(f"{point} has the colour {red}, {blue}, {opacity}")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
    expect(page.locator("#saving")).to_contain_text("Saved")


def drag(page, *points):
    page.mouse.move(*on_screen(page, points[0]))
    page.mouse.down()
    for point in points[1:]:
        page.mouse.move(*on_screen(page, point))
    page.mouse.up()
    press(page)


def test_the_keyboard_decides_least_confident_first_and_undoes(visit, folder):
    page = visit(folder)
    expect(page.locator(".tile span")).to_have_text(["0.20", "0.40", "0.60", "0.90"])
    press(page, "a", "r", "w", *"Brown bear", "Enter")
    assert decided(folder) == {
        ("a", "dog"): ("accepted", "dog", False),
        ("b", "cat"): ("rejected", "cat", False),
        ("b", "dog"): ("accepted", "brown bear", False),
    }
    press(page, "z", "Control+z", "Shift+Z")
    assert set(decided(folder)) == {("a", "dog"), ("b", "cat")}
    expect(page.locator("#place")).to_have_text("2 / 4")

    page.reload()
    expect(page.locator("#place")).to_have_text("3 / 4")
    press(page, "Enter", "a")
    expect(page.locator("#message")).to_contain_text("Done")


def test_filters_choose_the_masks_to_decide_on(visit, folder):
    page = visit(folder)
    page.select_option("#word-filter", "dog")
    expect(page.locator(".tile b")).to_have_text(["dog"] * 3)
    press(page, "r", "r")
    assert set(decided(folder)) == {("a", "dog"), ("b", "dog")}
    page.select_option("#state-filter", "open")
    expect(page.locator("#photo")).to_have_text("c.png")
    page.select_option("#state-filter", "mended")
    expect(page.locator("#placeholder")).to_contain_text("No mask fits")
    press(page, "a", "z")
    assert set(decided(folder)) == {("a", "dog")}


def test_clicks_add_and_remove_objects(visit, folder):
    page = visit(folder)
    expect_tint(page, ON_RED, True)
    expect_tint(page, ON_GREEN, False)
    drag(page, ON_GREEN)
    expect_tint(page, ON_GREEN, True)
    assert iou(saved_mask(folder), RED | GREEN) > 0.95
    drag(page, ON_RED)
    press(page, "[")  # the same click again, so one step to undo
    expect_tint(page, ON_RED, False)
    assert iou(saved_mask(folder), GREEN) > 0.9
    press(page, "z")
    expect_tint(page, ON_RED, True)
    press(page, "Delete")
    assert not saved_mask(folder).any()
    press(page, "o")
    assert not decided(folder)


def test_the_brush_paints_under_the_pointer_at_any_zoom_even_with_no_model(visit, folder):
    def load():
        raise WsodError("No weights.")

    page = visit(folder, load=load)
    expect(page.locator("#hint")).to_contain_text("No weights.")
    drag(page, ON_GREEN)
    expect(page.locator("#message")).to_have_text("Not saved. No weights.")
    press(page, "b")
    drag(page, (0.5, 0.1), (0.9, 0.1))
    expect_tint(page, (0.7, 0.1), True)
    assert saved_mask(folder)[12, 80:144].all() and not saved_mask(folder)[20].any()

    press(page, "z", "e")
    expect_tint(page, (0.7, 0.1), False)
    page.mouse.move(*on_screen(page, ON_RED))
    page.mouse.wheel(0, -500)
    expect_tint(page, (0.5, 0.5), True)  # the red box has grown to there
    drag(page, ON_RED)
    erased = RED & ~saved_mask(folder)
    assert erased[60, 40] and erased.sum() < 20


def test_names_and_words_stay_text(visit, tmp_path):
    name, word = "<img src=x onerror=fail()> é\udcff", "<b>\"dog\" & 'co'"
    page = visit(folder := annotated(tmp_path, [(name[: None if sys.platform == "linux" else -1], word, 0.5)]))
    expect(page.locator("#photo")).to_contain_text(name[:-1])
    expect(page.locator("#word")).to_have_value(word)
    expect(page.locator("#word-filter option").last).to_have_text(f"{word} (1)")
    expect(page.locator(".tile b")).to_have_text([word])
    press(page, "a")
    assert list(decided(folder).values()) == [("accepted", word, False)]


def test_a_long_list_has_tiles_only_where_it_is_seen(visit, tmp_path):
    page = visit(annotated(tmp_path, [("a", f"word {number}", number / 100) for number in range(60)]))
    expect(page.locator(".tile").first).to_contain_text("word 0")
    page.locator("#strip").evaluate("strip => strip.scrollTo(0, strip.scrollHeight)")
    page.locator(".tile", has_text="word 59").click()
    expect(page.locator("#word")).to_have_value("word 59")
    assert page.locator(".tile").count() <= 12


@contextmanager
def command(folder):
    script = "import sys; from wsod_lightning.cli import main; sys.exit(main())"
    words = [sys.executable, "-c", script, "review", folder, "--no-browser", "--device", "cpu"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, re.search(r"http://\S+", process.stdout.readline())[0]
        finally:
            process.kill()


def test_the_command_loses_nothing_to_a_kill_and_exports_when_it_ends(tab, tmp_path):
    from tests.inference.toys import sod_network
    from wsod_lightning.inference.model_file import save_model

    save_model(sod_network("dino"), model := tmp_path / "model.safetensors")
    with command(folder := annotated(tmp_path, model=model)) as (process, address):
        assert [each.laddr.ip for each in psutil.Process(process.pid).net_connections()] == ["127.0.0.1"]
        tab.goto(address)
        expect_tint(tab, ON_RED, True)
        drag(tab, ON_GREEN)
        press(tab, "a", "r")
        process.kill()
        process.wait()
        tab.keyboard.press("a")
        expect(tab.locator("#message")).to_contain_text("Not saved")
        expect(tab.locator("#place")).to_have_text("3 / 4")

    with command(folder) as (process, address):
        tab.goto(address)
        expect(tab.locator("#tally")).to_contain_text("2 of 4")
        press(tab, "r")
        process.send_signal(signal.SIGTERM)
        assert "0 accepted, 1 mended, 2 rejected, 1 to do." in process.stdout.read()
        assert process.wait() == 0
    masks = exported(folder)
    assert set(masks) == {("a", "dog"), ("c", "dog")}
    assert masks["a", "dog"][60, 115] and not masks["c", "dog"][60, 115]
