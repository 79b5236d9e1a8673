"""What users do without reading the manual, in real VS Code. One window serves many checks, as it is slow to open."""

import re
import shutil

import pytest
from playwright.sync_api import expect

from tests.editors.servers import eventually
from tests.editors.workbench import colour, colour_by
from tests.support import KERNELS, LANES, PROGRAMS, RELAX, SOLVE, line_of

pytestmark = pytest.mark.timeout(400)
THEMES = {"Light Modern": "vs", "Dark High Contrast": "hc-black", "Light High Contrast": "hc-light"}


def test_cores_from_another_machine(vscode, project, core):
    (project / "src").mkdir()
    shutil.copy(LANES, project / "src")
    for name in ("diverge", "fault", "debug-containers"):
        shutil.move(core(name), project)
    with vscode() as code:
        code.menu(code.file("diverge.cudacore"), "Open GPU Core File…")
        code.expect_line(line_of(LANES, "TWICE"))
        code.show("Run and Debug")
        code.make_room()
        code.expect_readable(code.row("block 0 thread 0").locator(".name"), "block 0 thread 0")
        expect(code.call_stack).not_to_contain_text("launched from")
        the_console_keeps_the_keyboard(code)
        code.command("GPU: Show Lanes")
        view = code.view("webviewView")
        a_lanes_row_leads_the_views(code, view)
        legends_are_in_the_values_own_terms(view)
        a_second_core_with_no_source_comes_to_the_front(code, project / "src" / "lanes.cu")
        for source in (LANES, PROGRAMS / "containers.cu"):
            shutil.copy(source, project)
        a_missing_source_can_be_located(code)
        a_narrow_panel_holds_the_fault_and_the_map(code, view)
        containers_are_viewed_as_arrays(code)


def the_console_keeps_the_keyboard(code):
    code.open_console()
    code.page.keyboard.type("/focus @block(1) @thread(5) ")
    code.page.keyboard.press("Enter")
    code.expect_line(line_of(LANES, "ODD"))
    code.expect_value("gid", "53")
    for before in ("", "/across "):
        code.page.keyboard.press("Control+A")
        code.page.keyboard.insert_text(f"{before}resu")
        code.page.keyboard.press("Control+Space")
        expect(code.page.locator(".suggest-widget.visible .monaco-list-row").first).to_contain_text("result")
        code.page.keyboard.press("Tab")
        expect(code.console.locator(".repl-input-wrapper .view-line")).to_have_text(f"{before}result")
    expect(code.editor.locator(".tab.dirty")).to_have_count(0)


def a_lanes_row_leads_the_views(code, view):
    code.row("block 0 thread 2 ").click()
    expect(code.lane).to_have_text("diverge block (0,0,0) thread (2,0,0)")
    expect(view.locator("#lanes [role=option]").nth(2)).to_have_attribute("aria-selected", "true")
    code.expect_line(line_of(LANES, "TWICE"))
    view.locator("#lanes [role=option]").nth(7).click()
    code.expect_value("gid", "7")


def legends_are_in_the_values_own_terms(view):
    def legend_of(expression):
        colour_by(view, expression)
        return view.locator("#legend li")

    expect(legend_of("out + gid")).to_have_text([re.compile(r"^0x[0-9a-f]+0x[0-9a-f]+$")])
    expect(legend_of("gid % 4 * 0.75f - 2")).to_have_text([f"{value} · 12 lanes" for value in (-2, -1.25, -0.5, 0.25)])
    specials = legend_of("gid < 4 ? (gid - 1) / 0.0f : gid < 6 ? -(0 / 0.0f) : 7")
    expect(specials).to_have_text(["-∞ · 1 lane", "7 · 42 lanes", "∞ · 2 lanes", "NaN · 3 lanes"])
    colours = [colour(view.locator("#lanes [role=option]").nth(index)) for index in (0, 6, 2, 1, 4)]
    assert colours[:4] == [colour(swatch) for swatch in specials.locator(".swatch").all()]
    assert len(set(colours)) == 4
    expect(legend_of("")).to_have_count(2)
    expect(view.locator("#lanes [data-state=inactive]")).to_have_count(24)


def a_second_core_with_no_source_comes_to_the_front(code, source):
    code.show("Explorer")
    code.file(source.name).wait_for()
    source.unlink()
    code.file(source.name).wait_for(state="detached")
    code.menu(code.file("fault.cudacore"), "Open GPU Core File…")
    expect(code.lane).to_contain_text("fault block (1,0,0) thread (5,0,0)")
    code.show("Run and Debug")
    code.expect_value("target", "0x10")
    expect(code.editor).to_contain_text("lanes.cu is not there")
    expect(code.editor.locator(".exception-widget")).to_contain_text("store at address 0x10")


def a_missing_source_can_be_located(code):
    code.notifications.get_by_role("button", name="Locate File…").click()
    code.pick("lanes.cu")
    code.expect_line(line_of(LANES, "FAULT"))
    code.expect_lane_counts("32 lanes", "16 lanes")


def a_narrow_panel_holds_the_fault_and_the_map(code, view):
    code.command("GPU: Show Lanes")
    expect(view.locator("#fault")).to_contain_text("block (1,0,0) thread (5,0,0)")
    expect(view.locator("#lanes [data-state=faulted]")).to_have_id("lanes-5")
    expect(view.locator("#blocks [data-state=faulted]")).to_have_id("blocks-1")
    code.dock_panel(300)
    expect(view.locator("#lanes .row-label")).to_have_text(["x", "0", "16", "32"])
    expect(view.locator("#lanes .warp-label")).to_have_text(["w0", "w1"])
    assert view.locator("html").evaluate("page => page.scrollWidth <= page.clientWidth && innerWidth <= 300")
    code.screenshot("lanes-fault", clip={"x": 1140, "y": 35, "width": 300, "height": 410})
    for name, kind in THEMES.items():
        code.use_theme(name, kind)
        legend = view.locator("#legend .swatch").first
        assert colour(legend) not in (colour(code.page.locator(".part.panel")), "rgba(0, 0, 0, 0)")


def containers_are_viewed_as_arrays(code):
    code.show("Explorer")
    # The explorer lists new files a moment after it is shown, and so moves the rows under the pointer.
    code.file("containers.cu").wait_for()
    code.menu(code.file("debug-containers.cudacore"), "Open GPU Core File…")
    expect(code.lane).to_contain_text("hold block (0,0,0) thread (5,0,0)")
    code.show("Run and Debug")
    code.menu(code.variable("shared_cells"), "View as Array")
    array = code.view("panel")
    expect(array.locator("#statistics")).to_contain_text("shape4min50max53")
    for name, shape, second in (
        ("part", "3", "[1] = 102"),
        ("two", "2", "[1] = 6"),
        ("columns", "3 \N{MULTIPLICATION SIGN} 4", "[0][1] = 103"),
    ):
        array.locator("#expression").fill(name)
        array.locator("#expression").press("Enter")
        expect(array.locator("#statistics")).to_contain_text(f"shape{shape}min")
        for key in ("Home", "ArrowRight"):
            array.locator("canvas").press(key)
        expect(array.locator("#detail")).to_have_text(second)
    array.locator("#expression").fill("some")
    array.locator("#expression").press("Enter")
    expect(array.locator("#notice")).to_have_text("`some` is no array of numbers, but cuda::std::optional 5")


def test_f5_on_a_program_in_a_sub_folder(vscode, project, opencl_host):
    (project / "sub").mkdir()
    for file in (KERNELS, opencl_host):
        shutil.copy(file, project / "sub")
    (project / "other.c").write_text("int main(void)\n{\n    return 0;\n}\n")
    with vscode() as code:
        code.open("other.c")
        code.put_cursor(3)
        code.page.keyboard.press("F9")
        code.editor.locator(".codicon-debug-breakpoint").wait_for()
        code.file("sub").click()
        code.open("kernels.cl")
        code.page.keyboard.press("F5")
        code.pick("host")
        code.answer("Arguments for host", "kernels.cl mirror 8x4x2 8x4x2")
        expect(code.lane).to_have_text("mirror item (0,0,0)")
        code.expect_line(line_of(KERNELS, "START"))
        code.show("Run and Debug")
        a_restart_heeds_a_new_breakpoint(code)
        run_to_cursor_stays_on_the_lane(code)
        code.command("GPU: Show Lanes")
        view = code.view("webviewView")
        expect(view.locator("#blocks-heading")).to_have_text("mirror: 1 block, 1 running")
        expect(view.locator("#lanes .plane")).to_have_text(["z = 0", "z = 1"])
        expect(view.locator("#lanes [data-state='at barrier']").first).to_be_visible()
        the_launchs_frames_leave_the_views_working(code, view)
        a_slow_answer_is_seen_to_be_awaited(code, view, project / "sub" / "done")


def a_restart_heeds_a_new_breakpoint(code):
    code.expect_value("width", "8")
    code.menu(code.variable("width"), "Break on Value Change")
    expect(code.page.locator(".debug-breakpoints")).to_contain_text("width")
    code.menu(code.line_number(line_of(KERNELS, "TILE")), "Break on Work-Item…")
    code.answer("Break on a work-item", "@global(5;3)")
    expect(code.page.locator(".quick-input-message")).to_contain_text("`5;3` is not a coordinate. Write @global(19,13)")
    code.answer("Break on a work-item", "@global(1) [link](command:gpu-dap.checkSetup)")
    expect(code.page.locator(".quick-input-message")).to_contain_text("(command:gpu-dap.checkSetup)")
    code.answer("Break on a work-item", "5,3,1 && cell > 0")
    code.editor.locator(".codicon-debug-breakpoint-conditional").wait_for()
    code.page.keyboard.press("Control+Shift+F5")
    expect(code.lane).to_have_text("mirror item (5,3,1)")
    expect(code.console).to_contain_text("The data breakpoint on `width` is removed")
    code.expect_readable(code.row("item 5,3,1").locator(".name"), "item 5,3,1")
    code.expect_readable(code.row("item 5,3,1").locator(".state"), "Break")


def run_to_cursor_stays_on_the_lane(code):
    code.put_cursor(line_of(KERNELS, "BETWEEN"))
    code.command("Debug: Run to Cursor")
    code.expect_line(line_of(KERNELS, "BETWEEN"))
    code.expect_value("cell", "61")
    code.menu(code.line_number(line_of(KERNELS, "SECOND")), "Run This Lane to Line")
    code.expect_line(line_of(KERNELS, "SECOND"))
    expect(code.lane).to_have_text("mirror item (5,3,1)")


def the_launchs_frames_leave_the_views_working(code, view):
    colour_by(view, "get_local_id(2)")
    for row, tab, index in (("launched from", "kernels.cl", 2), ("host.c", "host.c", 1)):
        code.row(row).click()
        expect(code.editor.locator(".tab.active")).to_contain_text(tab)
        colour_by(view, f"get_local_id(2) + {index}")
        expect(view.locator("#legend li")).to_have_text([f"{index} · 32 lanes", f"{index + 1} · 32 lanes"])
    expect(code.editor).to_contain_text("clEnqueueNDRangeKernel")
    view.locator("#lanes [role=option]").first.click()
    expect(code.lane).to_contain_text("mirror item (0,0,0)")


def a_slow_answer_is_seen_to_be_awaited(code, view, signal):
    code.open_console()
    code.page.keyboard.insert_text(f"-exec shell until test -e {signal}; do sleep 0.1; done")
    code.page.keyboard.press("Enter")
    try:
        code.command("GPU: Show Lanes")
        expect(view.locator("#notice")).to_have_text("Reading the lanes…")
        expect(view.get_by_role("progressbar")).to_be_visible()
    finally:
        signal.touch()
    expect(view.locator("#lanes [role=option]")).to_have_count(64)
    expect(view.get_by_role("progressbar")).to_be_hidden()


def test_a_click_on_a_lane_reads_nothing_again_but_a_change_does(vscode, project, opencl_host, adapter, tmp_path):
    shutil.copy(KERNELS, project)
    requests = tmp_path / "requests"
    launch = {"program": str(opencl_host), "args": "kernels.cl nested 16 8"}
    settings = {"gpu-dap.adapterCommand": ["env", "sh", "-c", 'tee "$0" | "$1"', str(requests), str(adapter)]}

    def readings():
        return [requests.read_text().count(f'"gpu/{name}"') for name in ("grid", "across")]

    def expect_title(index, ending):
        expect(lanes.nth(index)).to_have_attribute("title", re.compile(f"{ending}$"))

    with vscode(launch=launch, settings=settings) as code:
        code.open("kernels.cl")
        code.menu(code.line_number(line_of(KERNELS, "GIVE")), "Break on Work-Item…")
        code.answer("Break on a work-item", "7")
        code.editor.locator(".codicon-debug-breakpoint-conditional").wait_for()
        code.page.keyboard.press("F5")
        code.expect_value("lid", "7")
        code.make_room()
        code.command("GPU: Show Lanes")
        view = code.view("webviewView")
        lanes = view.locator("#lanes [role=option]")
        lanes.nth(1).click()
        code.expect_value("lid", "1")
        colour_by(view, "lid")
        expect_title(3, "lid = 3")
        for index in (2, 3):
            lanes.nth(index).click()
            code.expect_value("lid", str(index))
            expect(view.locator("#lanes [aria-selected=true]")).to_have_id(f"lanes-{index}")
        assert readings() == [1, 1]

        code.menu(code.variable("lid"), "Set Value")
        code.page.locator(".debug-variables input").fill("30")
        code.page.keyboard.press("Enter")
        expect_title(3, "lid = 30")
        colour_by(view, "mine")
        expect_title(3, "mine = 9")
        code.call_stack.locator(".monaco-list-row.selected + .monaco-list-row").click()
        expect_title(3, "mine.* in current context.*")
        lanes.nth(4).click()
        expect_title(3, "mine = 9")


def test_a_plane_of_an_accessor_and_vectors_are_viewed_as_arrays(vscode, build_sycl):
    source = PROGRAMS / "containers.cpp"
    stops = [f"tbreak {source.name}:{line_of(source, marker)}" for marker in ("HOST", "RANGED")]
    with vscode(launch={"program": str(build_sycl(source)), "initCommands": stops}) as code:
        code.page.keyboard.press("F5")
        code.expect_line(line_of(source, "HOST"))
        code.command("GPU: View as Array")
        code.answer("View as array", "&quad,1")
        expect(code.view("panel").locator("#statistics")).to_contain_text("shape1 \N{MULTIPLICATION SIGN} 4min1max4")
        code.page.locator(".tab", has_text="&quad,1").click(button="middle")
        code.command("Debug: Continue")
        code.expect_line(line_of(source, "RANGED"))
        code.show("Run and Debug")
        code.make_room()
        code.variable("block").click()
        code.menu(code.variable("[1]"), "View as Array")
        array = code.view("panel")
        expect(array.locator("#statistics")).to_contain_text("shape2 \N{MULTIPLICATION SIGN} 2min46max52")


def test_a_jobs_ranks_are_on_the_map_and_in_a_tree(vscode, project, mpi):
    helper = "float halved(float cell) {\n    return cell / 2;\n}\n"
    (project / "relax.cl").write_text(helper + RELAX.read_text().replace("cell /= 2", "cell = halved(cell)"))
    launch = mpi.job(3, "hang")
    launch["args"][launch["args"].index(str(RELAX))] = "relax.cl"
    with vscode(launch=launch) as code:
        code.open("relax.cl")
        code.menu(code.line_number(2), "Break on Work-Item…")
        code.answer("Break on a work-item", "@rank(2) && isinf(cell)")
        code.editor.locator(".codicon-debug-breakpoint-conditional").wait_for()
        code.page.keyboard.press("F5")
        expect(code.lane).to_contain_text("rank 2 relax item")
        code.command("GPU: Show Lanes")
        view = code.view("webviewView")
        ranks = view.locator("#ranks [role=option]")
        expect(view.locator("#ranks [aria-selected=true]")).to_have_attribute("title", "rank 2, at relax.cl:2")
        ranks.first.click()
        expect(code.lane).to_contain_text("rank 0")
        expect(ranks.first).to_have_attribute("aria-selected", "true")
        ranks.last.click()
        code.expect_value("cell", "inf")
        the_later_of_two_quick_clicks_holds(code, view)
        the_merged_stacks_lead_to_a_rank(code)


def the_later_of_two_quick_clicks_holds(code, view):
    """The second is on a rank whose top frame has no source."""
    clicks = """async ranks => {
        ranks.querySelector('#ranks-2').click();
        await new Promise(resolve => setTimeout(resolve, 250));
        ranks.querySelector('#ranks-0').click()}"""
    view.locator("#ranks").evaluate(clicks)
    code.expect_value("argc", "3")
    expect(code.lane).to_contain_text("rank 0")


def the_merged_stacks_lead_to_a_rank(code):
    def node(text):
        return code.page.get_by_role("tree", name="Job Stacks").get_by_role("treeitem").filter(has_text=text).first

    def others_wait():
        expect(node("halved")).to_contain_text("rank 2 · relax.cl:2 · 1 lane")
        if node("MPI_Allreduceranks 0..1").is_visible():
            return True
        code.command("Debug: Continue")
        return False

    eventually(others_wait)
    node(re.compile("^rank 1")).click()
    expect(code.lane).to_contain_text("rank 1 host 1")
    code.expect_value("argc", "3")
    expect(code.editor.locator(".tab.active")).to_contain_text("solve.c")
    node(f"mainranks 0..1 · solve.c:{line_of(SOLVE, 'REDUCE')}").click()
    expect(code.lane).to_contain_text("rank 0 host 1")
    node("relaxrank 2").click()
    code.expect_value("tolerance", "1")
    expect(code.page.get_by_role("tree", name="Job Stacks")).to_be_focused()
    code.screenshot("job", clip={"x": 348, "y": 578, "width": 1092, "height": 240})
