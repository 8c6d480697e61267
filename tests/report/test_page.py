"""The HTML page, in a real browser."""

from html.parser import HTMLParser

import pytest
from kernel_text import function
from passes.kernels import kernel
from timeline.recorded import ADD, CHAIN, TILES, UNPRIMED, arguments, diamond, recorded, tasks

import ptolab
from ptolab.report.page import data

# The next trip's load does not wait for the addition.
RACY = "for i 2 {\nload v0 x 0\nset MTE2 V 0\nwait MTE2 V 0\ntadd v0 v0 v1\nbarrier V\n}"
MISS, LOAD = 69, 52  # the cycles of a load from HBM, and the mean of that and one from L2
MARKUP = "</script></pre><img src=x onerror=alert(1)>\"'&amp; $title é"


@pytest.fixture
def opened(tab, tmp_path):
    """Opens a page. Its test fails if the page logs anything, throws, or asks for another file."""
    path, trouble = tmp_path / "report.html", []
    for event in ("pageerror", "console", "dialog"):
        tab.on(event, lambda what: trouble.append(what))
    tab.on("request", lambda request: request.url == path.as_uri() or trouble.append(request.url))

    def open_page(html):
        path.write_text(html, encoding="utf-8")
        tab.goto(path.as_uri())
        tab.evaluate("document.querySelector('#data') && ready.then((view) => view?.draw())")
        return tab

    yield open_page
    assert not trouble


def view(tab, expression):
    return tab.evaluate(f"ready.then((view) => {expression})")


def point(tab, pipe, cycle):
    """Where a moment of one of the first core's pipes is in the window."""
    x = f"LABELS + ({cycle} - view.from) / (view.to - view.from) * (view.canvas.clientWidth - LABELS)"
    y = f"view.y(view.data.cores[0], view.data.tracks.indexOf('{pipe}')) + ROW / 2"
    box = tab.locator("canvas").bounding_box()
    return box["x"] + view(tab, x), box["y"] + view(tab, y)


def test_a_race_is_marked_at_the_very_ops(opened):
    tab = opened(recorded(RACY, check=True).to_html())
    assert tab.inner_text(".badge") == "error"
    assert tab.locator(".finding").first.locator(".named .t-op").all_inner_texts() == ["pto.tload", "pto.tadd"]
    marks = view(tab, "view.marks.map((mark) => [mark.pin, view.data.tracks[mark.track], mark.start, mark.end])")
    assert marks == [[1, "MTE2", LOAD, 2 * LOAD], [2, "V", LOAD + 2, LOAD + 2 + ADD]]


def test_the_timeline_answers_the_pointer(opened):
    tab = opened(recorded(CHAIN).to_html())
    assert tab.locator(".tile").count() == 2
    assert tab.is_hidden("#hang")
    assert tab.is_hidden("#tasks")
    tab.mouse.move(*point(tab, "V", 90))
    assert all(part in tab.inner_text(".tooltip") for part in ("tadd", "writes %v1, 2,048 B in UB", "40 cycles"))
    tab.mouse.dblclick(*point(tab, "V", 90))
    assert "pto.tadd" in tab.inner_text(".inspector .named")
    assert view(tab, "[view.from, view.to]") == pytest.approx([MISS + 2 - 4, MISS + 2 + ADD + 4])
    tab.keyboard.press("Escape")
    tab.click("[name=in]")
    assert view(tab, "view.to - view.from") == pytest.approx(24)
    tab.click("[name=pipes]")
    assert view(tab, "view.rows.length") == 1
    tab.locator("tr[data-file]", has_text="tstore").click()
    assert "pto.tstore" in tab.inner_text(".inspector .named")


def test_a_deadlock_has_its_graph(opened):
    tab = opened(recorded(UNPRIMED).to_html())
    assert tab.locator("#hang .node").count() == 2
    assert sorted(tab.locator(".edge-label").all_text_contents()) == ["flag MTE2→V id 0", "flag V→MTE2 id 0"]
    assert view(tab, "view.marks.length") >= 2


def test_the_task_graph_leads_to_the_timeline(opened):
    tab = opened(tasks(diamond).to_html())
    assert (tab.locator("#tasks .node").count(), tab.locator("#tasks .edge").count()) == (4, 4)
    tab.locator("#tasks .node").last.click()
    assert view(tab, "view.from < view.data.tasks.findLast((task) => task.blocks).start && view.from > 3000")


def test_a_task_shows_its_cores_and_its_busiest_pipe(opened):
    tab = opened(tasks(lambda graph, launch: launch(blocks=9, after=launch(blocks=20))).to_html())
    tab.locator("tr[data-task]").last.click()
    assert "9 blocks on device 0: aiv 0 to 8" in tab.inner_text(".inspector")
    assert "busiest pipe: " in tab.inner_text(".inspector")
    assert view(tab, "view.data.cores.filter((core) => core.open).map((core) => core.name)") == ["aiv0"]


def test_a_wide_task_graph_fits_the_page_at_full_size(opened):
    tab = opened(tasks(lambda graph, launch: launch(after=[launch() for _ in range(30)])).to_html())
    graph, drawing = tab.locator("#tasks .graph").bounding_box(), tab.locator("#tasks svg").bounding_box()
    assert drawing["width"] <= graph["width"]
    assert tab.locator("#tasks .node rect").first.bounding_box()["height"] >= 38
    assert tab.locator("#tasks .critical").count() == 2


def test_the_critical_path_stays_in_view(opened):
    tab = opened(recorded(CHAIN, blocks=48).to_html())
    view(tab, "view.scroller.scrollTop = 400")
    box = tab.locator("canvas").bounding_box()
    tab.mouse.move(box["x"] + 120, box["y"] + 30)
    assert tab.inner_text(".tooltip").startswith("tload")


def test_a_note_does_not_hide_the_run(opened):
    tab = opened(recorded(f"for i 50 {{{CHAIN}barrier ALL\n}}\nbarrier V", check=True, notes=True).to_html())
    assert tab.locator(".finding.note [data-finding]").count()
    assert view(tab, "[view.from, view.to >= view.data.cycles, view.marks.length]") == [0, True, 0]


def test_the_source_opens_in_place_and_closes(opened):
    tab = opened(recorded(RACY, check=True).to_html())
    line = tab.locator(".finding .named").first
    before = line.bounding_box()
    line.click()
    assert "pto.tload" in tab.inner_text(".inspector .named")
    assert line.bounding_box() == before
    assert tab.locator(".inspector").bounding_box()["y"] > before["y"] + before["height"]
    tab.keyboard.press("Escape")
    assert tab.is_hidden(".inspector")


def test_a_wait_that_never_ends_has_its_line(opened):
    tab = opened(recorded(UNPRIMED).to_html())
    tab.mouse.click(*point(tab, "MTE2", 10))
    tab.mouse.move(*point(tab, "MTE2", 11))
    assert "for ever" in tab.inner_text(".tooltip")
    assert "pto.wait_flag" in tab.inner_text(".inspector .named")


def test_the_keyboard_reaches_everything(opened):
    tab = opened(recorded(CHAIN).to_html())
    while tab.evaluate("document.activeElement.tagName") != "CANVAS":
        tab.keyboard.press("Tab")
    assert tab.evaluate("getComputedStyle(document.activeElement).outlineStyle") == "solid"
    for key in ("ArrowDown", "ArrowDown", "ArrowDown", "Enter"):
        tab.keyboard.press(key)
    assert "pto.tload" in tab.inner_text(".inspector .named")
    tab.keyboard.press("ArrowRight")
    assert tab.inner_text(".tooltip").startswith("set_flag")
    tab.keyboard.press("+")
    assert view(tab, "(view.to - view.from) / view.limit") == pytest.approx(0.5)
    tab.locator("tr[data-file]", has_text="tstore").press("Enter")
    assert "pto.tstore" in tab.inner_text(".inspector .named")


WIDE, WINDOW = "!pto.tile_buf<vec, 8x512xf32>", "!pto.tile_buf<vec, 8x64xf32>"
SHARED_BYTES = f"""
    %zero = arith.constant 0 : i64
    %wide = pto.alloc_tile addr = %zero : {WIDE}
    %window = pto.subview %wide[%c0, %c0] sizes [8, 64] : {WIDE} -> {WINDOW}
    pto.texpands ins(%one : f32) outs(%window : {WINDOW})
    tabs v0 v0
"""


def test_the_buffer_map_shows_strides_sharing_and_capacity(opened):
    tab = opened(recorded(SHARED_BYTES).to_html())
    tab.locator(".buffer svg").scroll_into_view_if_needed()
    box = tab.locator(".buffer svg").bounding_box()
    tab.mouse.click(box["x"] + 1, box["y"] + 5)
    rows = tab.locator(".tile-list tr.active:visible").all_inner_texts()
    assert len(rows) == 2
    assert any("%window" in row and "2 KiB, strided in 8 runs" in row for row in rows)
    tab.mouse.move(box["x"] + box["width"] * 1024 / (192 << 10), box["y"] + 5)
    assert "1 tile\n%v0" in tab.inner_text(".tooltip")
    assert tab.locator(".tile.strided").bounding_box()["width"] < box["width"] / 12


def test_each_finding_has_its_own_marks_among_several_devices(opened):
    body = f"{RACY}\nstore v1 y 0"
    x, y, *scalars = arguments()
    report = ptolab.load(kernel(TILES + body)).check([x, x.copy()], [y, y.copy()], *scalars, devices=2, record=True)
    tab = opened(report.to_html())
    assert view(tab, "view.rows.filter((row) => row.kind === 'core').map((row) => row.name)") == ["d0 aiv0", "d1 aiv0"]
    pipes = []
    for button in tab.locator("[data-finding]").all()[:2]:
        button.click()
        pipes.append(set(view(tab, "view.marks.map((mark) => view.data.tracks[mark.track])")))
    assert sorted(pipes, key=sorted) == [{"MTE2", "V"}, {"MTE3", "V"}]


def test_a_long_run_is_cut_and_paints_no_more_than_fits(opened, monkeypatch):
    monkeypatch.setattr(data, "MAX_STEPS", 20_000)
    tab = opened(recorded("for i 30000 {\ntadd v0 v0 v1\n}").to_html())
    assert "only the first 20,000 steps" in tab.inner_text("#timeline")
    count = "(calls = 0, view.canvas.getContext('2d').fillRect = () => calls++, view.draw(), calls)"
    assert 100 < view(tab, count) < 2 * 1100  # for the pipe and for the critical path


def hostile(tmp_path, **options):
    path = tmp_path / "<b>&'.pto"
    path.write_text(kernel(TILES + RACY).replace("\n", f" // {MARKUP}\n"), encoding="utf-8")
    report = ptolab.load(path).check(*arguments(), **options)
    report.printed.append(MARKUP)
    return report


def test_the_users_text_stays_text(opened, tmp_path):
    tab = opened(hostile(tmp_path, record=True).to_html(MARKUP))
    tab.locator("tr[data-file]").first.click()
    assert tab.locator("img, b:not(.pin)").count() == 0
    for part in ("h1", ".finding", ".inspector", ".remarks"):
        assert MARKUP in tab.locator(part).first.text_content()


@pytest.mark.parametrize("record", [False, True])
def test_a_notebook_gets_the_page_in_a_frame(opened, tmp_path, record):
    frame = opened(hostile(tmp_path, record=record)._repr_html_()).frame_locator("iframe")
    frame.locator(".tile" if record else ".t-op").first.wait_for()
    assert "can overwrite %v0" in frame.locator(".finding summary").first.inner_text()
    assert frame.locator("canvas").count() == record


def test_the_findings_need_no_script(tmp_path):
    parser, tags, texts = HTMLParser(), [], []
    parser.handle_starttag, parser.handle_data = lambda tag, attributes: tags.append(tag), texts.append
    parser.feed(hostile(tmp_path).to_html("caf\udce9"))
    assert (tags.count("script"), tags.count("img")) == (2, 0)
    assert any(text.startswith("pto.tadd") and text.endswith(MARKUP) for text in texts)


def test_the_page_says_how_to_see_a_finding_again():
    body = "%bad = arith.cmpi eq, %n, %c3 : index\nscf.if %bad {\npto.wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]\n}"
    page = ptolab.load(function(body, "%n: index", kind="vector")).check().to_html()
    assert "when n == 3" in page and "--arg n=3" in page and "What the search covered" in page
