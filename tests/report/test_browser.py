"""The page as its reader meets it, in Chromium and in Firefox. Each has one tab, and each report is written once."""

import ast
import io
import re
from contextlib import chdir
from functools import cache

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import lrp
from tests.report import kinds
from tests.report.conftest import BROKEN, FOOLED, GREEN, MARKED, NAMES, file_name
from tests.support.browser import chromium, firefox

pytestmark = pytest.mark.browser

SENSORS = ["pressure", "<b>flow</b>", "heat", "speed", "current"]
REPORTS = {
    "clothes": lambda out: lrp.report(kinds.clothes(), out, class_names=kinds.CLOTHES),
    "tagged": lambda out: _with_model(kinds.tagged, out, class_names=NAMES),
    "honest": lambda out: _with_model(lambda: kinds.tagged(tag_weight=0), out),
    "reviews": lambda out: lrp.report(kinds.reviews(), out),
    "sure mistakes": lambda out: lrp.report(kinds.sure_mistakes(), out),
    "anomalies": lambda out: lrp.report(kinds.anomalies(), out, channel_names=SENSORS),
    "function": lambda out: _with_model(kinds.function, out),
    "signal": lambda out: _with_model(kinds.signal, out),
    "named signal": lambda out: lrp.report(kinds.signal(steps=20, channels=5)[0], out, channel_names=SENSORS),
    "volume": lambda out: _with_model(kinds.volume, out),
    "table": lambda out: _with_model(kinds.table, out),
    "text": lambda out: _with_model(kinds.text, out),
}


def _with_model(kind, out, **options):
    maps, model = kind()
    return lrp.report(maps, out, model, **options)


@pytest.fixture(scope="session")
def report_named(written, tmp_path_factory):
    @cache
    def report_named(name):
        if name == "images":
            return written
        folder = tmp_path_factory.mktemp("kind")
        with chdir(folder):
            return REPORTS[name](folder / "report.html")

    return report_named


@pytest.fixture(scope="module", params=[chromium, firefox])
def tab(request):
    with (
        request.param() as browser,
        browser.new_context(offline=True, permissions=["clipboard-read", "clipboard-write"]) as context,
    ):
        page = context.new_page()
        page.set_default_timeout(15_000)
        expect.set_options(timeout=15_000)
        yield page


@pytest.fixture
def visit(tab, report_named):
    """Opens a report. No test may make it load anything, log an error or run a name as a script."""
    trouble = []

    def on_request(request):
        if not request.url.startswith("data:") and not request.is_navigation_request():
            trouble.append(request.url)

    def on_dialog(dialog):
        trouble.append(dialog.message)
        dialog.dismiss()

    def visit(name, address="", width=1100, height=700):
        tab.goto("about:blank")
        tab.set_viewport_size({"width": width, "height": height})
        tab.goto(f"{report_named(name).resolve().as_uri()}#{address}")
        return tab

    listeners = {
        "request": on_request,
        "console": lambda message: trouble.append(message.text),
        "pageerror": lambda error: trouble.append(error),
        "dialog": on_dialog,
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    yield visit
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not trouble


def move(page, address):
    """Types another address, which is quicker than loading the page again."""
    with_event = """address => new Promise(done => {
        addEventListener("hashchange", () => done(), {once: true});
        location.hash = address;
    })"""
    page.evaluate(with_event, address)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def assert_shown(page, rows):
    expect(page.locator("#found-cards .card")).to_have_count(len(rows))
    assert page.locator("#found-cards [data-row]").evaluate_all("all => all.map(box => +box.dataset.row)") == list(rows)


def copied(page):
    expect(page.locator("#names [role=status]")).to_have_text("Copied to the clipboard.")
    shown = page.locator("#names textarea").input_value()
    if page.context.browser.browser_type.name == "chromium":  # Firefox would ask the user first
        assert page.evaluate("navigator.clipboard.readText()") == shown
    return shown


# What the page says


def test_the_first_screen_names_the_model_its_rules_and_the_colours(visit):
    page = visit("clothes")
    made_by = page.locator("#made-by")
    expect(made_by).to_contain_text("the model wardrobe. Each explains the predicted class.")
    expect(made_by).to_contain_text("with the rule Z.")
    expect(page.locator("header .legend")).to_have_text("Red speaks for a map's class, blue against it.")
    expect(page.locator("#shortcuts")).to_contain_text("Nothing was tested.")
    for selector in ("#made-by", "header .legend", "#shortcuts"):
        expect(page.locator(selector)).to_be_in_viewport(ratio=1)


def test_a_proved_shortcut_leads_in_a_sentence_over_its_picture(visit):
    page = visit("tagged")
    sentence = page.locator("#view-overview section").first.locator("h3")
    expect(sentence).to_have_text(f"This corner turns 100% of other images into {NAMES[1]}.")
    expect(sentence).to_be_in_viewport(ratio=1)
    picture = page.locator(".shortcut img")
    expect(picture).to_be_in_viewport(ratio=0.5)
    assert picture.evaluate("image => image.decode().then(() => image.naturalWidth)") > 1000
    expect(page.locator(".shortcut")).to_contain_text(f"20 samples of {NAMES[1]} carry it.")
    page.locator(".shortcut a").click()
    expect(page).to_have_url(re.compile(r"#class\?class=1$"))


def test_an_honest_model_gets_no_shortcut_and_the_page_says_what_was_tried(visit):
    page = visit("honest")
    expect(page.locator("#shortcuts")).to_contain_text(re.compile(r"None was found\.\s+\d+ small parts"))
    expect(page.locator(".shortcut")).to_have_count(0)


def test_a_card_and_an_open_sample_say_which_class_the_map_explains(visit):
    page = visit("images")
    card = page.locator("#mistakes .open").first
    expect(card).to_contain_text(f"Map of {NAMES[0]}")
    expect(card).to_contain_text(f"{NAMES[1]} taken for {NAMES[0]}")
    card.click()
    expect(page.locator("#detail dt:text-is('Map of') + dd")).to_have_text(NAMES[0])
    expect(page.locator("#detail .legend")).to_be_in_viewport()


def test_a_strategy_is_on_its_class_page_and_leads_to_names_that_pick_its_samples(visit, maps, x):
    page = visit("images", width=400, height=500)
    assert "apart" not in page.inner_text("#view-overview")
    page.locator(".classes a").first.click()
    page.locator("#summary").get_by_role("link", name="strategy").click()
    strategy = page.locator("article.apart:not(.shortcut)")
    expect(strategy).to_be_focused()
    expect(strategy.locator("h3")).to_be_in_viewport()
    expect(strategy).to_contain_text("Relies on concept 2")
    strategy.get_by_text("Show all 10").click()
    assert_shown(page, MARKED)
    page.get_by_role("button", name="Select all").click()
    page.get_by_role("button", name="Copy names").click()
    np.testing.assert_array_equal(maps[ast.literal_eval(copied(page))].inputs, x[MARKED])
    page.get_by_label("Form of the names").select_option("lines")
    assert copied(page).splitlines() == maps.source[MARKED].tolist()


def test_a_class_shows_its_concepts_in_its_own_samples(visit):
    page = visit("clothes", "class?class=0")
    shared = page.locator("#concepts article", has_text=f"Concept {kinds.SHARED_CHANNEL}")
    expect(shared.locator(".explained")).to_have_text([re.compile("Map of Bag")] * 6)


def test_a_class_has_a_summary_with_one_strategy_or_several(visit):
    page = visit("reviews", "class?class=1")
    summary = page.locator("#summary")
    expect(summary).to_contain_text("16 maps in one strategy")
    expect(summary.locator(".mean")).to_contain_text("of 16 samples")
    page = visit("images", "class?class=0")
    expect(summary).to_contain_text("50 maps in 2 strategies, of which strategy 1 stands apart")
    summary.locator(".mean .open").click()
    expect(page.locator("#detail h2")).to_have_text("Mean map of 50 samples")


def test_sensors_have_names_and_a_channel_is_only_a_layers(visit):
    page = visit("named signal", "gallery")
    expect(page.locator("#found-cards .card").first.locator(".variables small")).to_have_text(SENSORS)
    page = visit("signal", "class?open=0")
    expect(page.locator("#detail .variables small")).to_have_text(["variable 0", "variable 1", "variable 2"])
    assert re.findall(r"channel.{0,13}", page.inner_text("#view-class"), re.IGNORECASE) == ["channel of the layer"]


@pytest.mark.parametrize("name", ["clothes", "reviews"])
def test_tables_and_texts_are_not_spoken_of_as_images_and_padding_is_no_word(visit, name):
    page = visit(name)
    for address in ("class", "gallery?open=1"):
        move(page, address)
    said = " ".join(page.locator("header, main, dialog").all_text_contents())
    assert not re.findall(r"image|picture|pixel|photo|watermark|\[padding]", said, re.IGNORECASE)
    if name == "reviews":
        expect(page.locator("#detail")).to_contain_text("Padding holds 16.7% of the relevance")


def test_a_word_that_dominates_is_pointed_out_and_the_texts_can_be_searched(visit):
    page = visit("reviews")
    expect(page.locator(".classes .dominant")).to_have_text(["“xyzzy” dominates 25% of them"])
    page.locator(".classes .dominant").click()
    page.locator("#summary .note").get_by_role("link", name="xyzzy").click()
    assert_shown(page, [0, 8, 16, 24])
    expect(page.locator("#found-cards .match")).to_have_text(["xyzzy"] * 4)
    page.locator("#by-class").select_option("")
    assert_shown(page, [0, 8, 16, 24])  # in quotes, it is not found in "xyzzyish"
    page.get_by_label("Name or text").fill("WITT")
    assert_shown(page, range(1, 32, 2))


def test_the_count_of_failures_leads_to_them(visit):
    page = visit("images", height=400)
    expect(page.locator("#failures")).not_to_be_in_viewport()
    page.locator(".figures .warning a").click()
    expect(page.locator("#failures dt", has_text=file_name(BROKEN))).to_be_in_viewport()


def test_a_report_of_errors_leads_with_the_largest(visit):
    page = visit("anomalies")
    worst = page.locator("#view-overview .card").first
    expect(worst).to_be_in_viewport(ratio=1)
    expect(worst).to_contain_text(re.compile(f"strongest: heat.*sample {kinds.FAULTY[0]}error"))
    expect(page.locator("header .legend")).to_have_text("Red adds to the error, blue lessens it.")
    page.get_by_text("All in this order").click()
    expect(page.locator("#found-cards .name").nth(1)).to_have_text(f"sample {kinds.FAULTY[1]}")


@pytest.mark.parametrize("name", ["anomalies", "function"])
def test_maps_of_no_class_speak_of_none(visit, name):
    page = visit(name)
    for address in ("class", "gallery?open=3", "overview"):
        move(page, address)
        expect(page.locator(".card:visible").first).to_be_visible()
        assert not re.findall(r"\bclass\w*|Map of|undefined|-1\b", page.inner_text("body"), re.IGNORECASE)


# The state is in the address


def test_back_closes_a_sample_and_stays_in_the_gallery(visit):
    page = visit("clothes")
    page.get_by_role("link", name="Gallery").click()
    page.locator("#by-class").select_option("1")
    page.locator("#found-cards .open").first.click()
    press(page, "ArrowRight")
    page.reload()
    expect(page.locator("#detail h2")).to_have_text("sample 5")
    page.locator("#detail-select input").check()
    page.go_back()
    expect(page.locator("#detail")).to_be_hidden()
    assert_shown(page, range(1, 240, 4))
    expect(page.get_by_label("Select sample 5", exact=True).first).to_be_checked()
    page.go_forward()
    page.get_by_role("button", name="Close").click()
    expect(page.locator("#detail")).to_be_hidden()
    page.go_back()  # closing has left no step behind
    expect(page.locator("#view-overview")).to_be_visible()


def test_reloading_keeps_the_selection(visit):
    page = visit("clothes", "gallery")
    for row in (2, 3, 4, 9):
        page.locator(f"[data-row='{row}']").click()
    page.get_by_role("link", name="Classes").first.click()
    page.reload()
    page.get_by_role("link", name="Gallery").click()
    page.locator("#by-only").select_option("selected")
    assert_shown(page, [2, 3, 4, 9])

    move(page, "gallery?class=3")
    page.get_by_role("button", name="Select all 75").click()
    assert len(page.evaluate("location.hash")) < 100  # where a list of the rows would take 270 characters
    page.reload()
    page.get_by_role("button", name="Copy names").click()
    assert ast.literal_eval(copied(page)) == [str(row) for row in range(3, 300, 4)]


def test_closing_a_sample_keeps_the_scroll_position_and_the_focus(visit):
    page = visit("clothes", "gallery")
    card = page.locator("#found-cards .open").nth(40)
    card.scroll_into_view_if_needed()
    scrolled = page.evaluate("scrollY")
    assert scrolled > 1000
    for close in (lambda: press(page, "Escape"), page.get_by_role("button", name="Close").click, page.go_back):
        card.click()
        press(page, "ArrowRight")
        expect(page.locator("#detail h2")).to_have_text("sample 41")
        close()
        expect(page.locator("#detail")).to_be_hidden()
        expect(card).to_be_focused()
        assert page.evaluate("scrollY") == scrolled


def test_a_cell_leads_to_its_samples_and_back(visit):
    page = visit("images", height=400)
    page.locator(".matrix .wrong a").click()
    assert_shown(page, FOOLED)
    page.get_by_label("Sort by").select_option("surest")
    assert_shown(page, FOOLED[::-1])
    page.go_back()
    expect(page.locator(".matrix")).to_be_in_viewport()


def test_an_address_with_nonsense_hides_no_sample(visit):
    page = visit(
        "clothes", "gallery?class=99&strategy=1&sort=constructor&page=x&open=__proto__&selected=298-99999999999"
    )
    assert_shown(page, range(60))
    expect(page.locator("#detail")).to_be_hidden()
    expect(page.locator("#selected")).to_have_text("2 selected")


# The gallery


def test_the_first_click_after_typing_counts_and_select_all_takes_what_was_found(visit):
    page = visit("clothes", "gallery")
    search = page.locator("#by-search")
    search.press_sequentially("14")
    page.get_by_role("button", name="Select all").click()
    found = [14, 114, *range(140, 150), 214]
    assert_shown(page, found)
    expect(page.locator("#selected")).to_have_text(f"{len(found)} selected")
    search.fill("141")
    page.locator("#found-cards .open").click()
    expect(page.locator("#detail h2")).to_have_text("sample 141")


def test_the_caret_stays_and_clearing_the_field_clears_the_filter(visit):
    page = visit("clothes", "gallery")
    search = page.locator("#by-search")
    search.press_sequentially("0")
    press(page, "Home", "1", "Enter", "4")
    expect(search).to_have_value("140")
    assert_shown(page, [140])
    press(page, "ControlOrMeta+a", "Backspace")
    assert_shown(page, range(60))
    expect(page.get_by_text("Clear filters")).to_have_count(0)

    search.fill("14")
    page.locator("#by-class").select_option("1")
    page.get_by_text("Clear filters").click()
    assert_shown(page, range(60))
    expect(search).to_have_value("")
    expect(page.locator("#by-class")).to_have_value("")


def test_typing_in_a_menu_picks_the_entry_that_starts_so(visit):
    page = visit("clothes", "gallery")
    page.locator("#by-class").focus()
    page.keyboard.type("sh", delay=50)  # "s" alone is Sandal, and "h" alone is Hat
    expect(page.locator("#found-cards .explained").first).to_contain_text("Map of Shirt")
    page.get_by_role("link", name="Classes").first.click()
    page.locator("#which").focus()
    page.keyboard.type("sh", delay=50)
    expect(page.locator("#view-class h1")).to_have_text("Shirt")


def test_a_name_is_found_as_it_is_shown_and_with_stray_spaces(visit):
    page = visit("clothes", "gallery")
    for typed, rows in {"sample 140": [140], " 141 ": [141], "Sample   142 ": [142], "  ": range(60)}.items():
        page.locator("#by-search").fill(typed)
        assert_shown(page, rows)


def test_names_and_ties_in_confidence_are_in_a_natural_order(visit):
    page = visit("sure mistakes", "gallery?sort=name")
    names = page.locator("#found-cards .name")
    expect(names).to_have_text([f"n{number}.npy" for number in (1, 2, 3, 9, 10, 11, 20)])
    page.get_by_label("Sort by").select_option("surest")
    expect(names).to_have_text([f"{name[2:]}.npy" for name in kinds.SUREST_FIRST])


def test_the_gallery_filters_sorts_and_turns_pages(visit, maps):
    page = visit("images", "gallery")
    assert_shown(page, range(60))
    page.get_by_role("button", name="Next").click()
    assert_shown(page, range(60, 90))
    page.locator("#by-class").select_option("1")
    assert_shown(page, GREEN)
    page.locator("#by-search").fill("ALERT(7")
    assert_shown(page, range(70, 80))
    page.get_by_text("Clear filters").click()
    expect(page.locator("#by-strategy")).to_be_disabled()
    move(page, "gallery?class=0&strategy=1&sort=highest")
    assert_shown(page, sorted(MARKED, key=lambda row: -maps.score[row]))


def test_the_keyboard_alone_will_do(visit, maps):
    page = visit("images")
    page.get_by_role("link", name="Overview").focus()
    press(page, "Tab", "Tab", "Enter")
    expect(page.locator("#view-gallery h1")).to_be_focused()
    for _ in range(20):
        if not page.locator(".open:focus").count():
            press(page, "Tab")
    press(page, "ArrowRight", "ArrowDown", "ArrowUp", "Enter", "ArrowRight")
    expect(page.locator("#detail h2")).to_have_text(maps.source[2])
    press(page, "Escape")
    expect(page.locator("#view-gallery .open").nth(1)).to_be_focused()
    press(page, "Tab", "Space", *["Shift+Tab"] * 4, "Enter")
    assert ast.literal_eval(copied(page)) == [maps.source[1]]


# The pictures


def test_the_slider_goes_from_the_input_to_the_map_while_a_sample_is_open(visit):
    page = visit("images", "gallery?class=1&open=40")
    slider = page.locator("#detail").get_by_label("Overlay's strength")

    def colours(*keys):
        press(page, *keys)
        image = Image.open(io.BytesIO(page.locator("#detail .layers").last.screenshot())).convert("RGB")
        return np.array([image.getpixel((image.width * at, image.height * at)) for at in (6.5 / 12, 2.5 / 12)])

    slider.click()  # in its middle
    mixed, _ = colours()
    spot, ground = colours("Home")
    heat, blank = colours("End")
    assert spot[1] == 255 > 30 > max(*spot[::2], *ground)
    assert (heat.tolist(), blank.tolist()) == ([0x90, 0x0D, 0x26], [255] * 3)
    assert mixed[1] < mixed[0] < heat[0]

    press(page, "ArrowLeft", "ArrowRight", "ArrowLeft")  # which move the slider, and not to another sample
    expect(page.locator("#position")).to_have_text("1 of 40")
    press(page, "Escape")
    expect(page.locator("header").get_by_label("Overlay's strength")).to_have_value("95")


@pytest.mark.parametrize(
    ("name", "drawn"),
    [("images", ".heat"), ("signal", "svg"), ("volume", ".heat"), ("table", ".bars"), ("text", ".words")],
)
def test_every_kind_is_drawn_and_fits_a_narrow_window(visit, name, drawn):
    page = visit(name, width=340)
    for view in ("class", "overview", "gallery"):
        move(page, view)
        expect(page.locator(f"#view-{view} .card {drawn}").first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 340
        assert page.evaluate("Promise.all([...document.images].map(image => image.decode())).then(() => true)")
        assert not re.findall(r"undefined|NaN|null|false|\[object", page.inner_text("main"))
    if name in ("table", "text"):
        assert kinds.WORDS[0] in page.inner_text("#view-gallery")
    page.locator("#view-gallery .open").first.click()
    expect(page.locator(f"#detail {drawn}").first).to_be_visible()
    assert page.locator("#detail").evaluate("dialog => dialog.scrollWidth <= dialog.clientWidth")
