"""The packaged extension, in real VS Code in a real browser."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import psutil
import pytest
from playwright.sync_api import expect

from tests.editors.servers import eventually, running
from tests.editors.workbench import colour, colour_by
from tests.support import BLUR, EXAMPLES, LANES, line_of

pytestmark = pytest.mark.timeout(400)
SAMPLES = Path(__file__).with_name("samples.c")


def test_f5_on_a_kernel_with_no_configuration(vscode, project, opencl_host):
    shutil.copy(BLUR, project)
    shutil.copy(opencl_host, project)
    with vscode() as code:
        code.open("blur.cl")
        code.menu(code.line_number(13), "Break on Work-Item…")
        code.answer("Break on a work-item at line 13", "19,13")
        code.editor.locator(".codicon-debug-breakpoint-conditional").wait_for()
        code.page.keyboard.press("F5")
        code.pick("host")
        code.answer("Arguments for host", "blur.cl blur 32x16 8x4")
        expect(code.lane).to_have_text("blur item (19,13,0)")
        expect(code.call_stack).to_contain_text("item 19,13 · blur")
        code.expect_value("cell", "435")
        code.page.keyboard.press("F10")
        code.expect_line(14)
        code.expect_value("sum", "0")

        code.menu(code.variable("in"), "View as Array")
        code.answer("How many elements", "512")
        expect(code.view("panel").locator("#statistics")).to_contain_text("shape512min0max511mean255.5")
        code.command("GPU: Show Lanes")
        lanes = code.view("webviewView")
        expect(lanes.locator("#lanes [aria-selected=true]")).to_have_attribute(
            "title", re.compile(r"global \(19,13,0\)")
        )
        expect(lanes.locator("#blocks [role=option]")).to_have_count(16)


def test_a_python_script_and_views_that_no_source_covers(vscode, project, opencl_host):
    shutil.copy(BLUR, project)
    command = [str(opencl_host), "blur.cl", "blur", "32x16", "8x4"]
    (project / "run.py").write_text(f"import subprocess\n\nsubprocess.run({command})\n")
    with vscode(launch={"program": "another"}) as code:
        code.open("run.py")
        code.command("GPU: Debug the Open File")
        expect(code.lane).to_contain_text("blur item (0,0,0)")
        code.show("Run and Debug")
        for count, shape in (("width", 32), ("width * height", 512)):
            code.menu(code.variable("in"), "View as Array")
            code.answer("How many elements", count)
            expect(code.view("panel").locator("#statistics")).to_contain_text(f"shape{shape}min0max{shape - 1}")
            code.row("host.c").click()
            expect(code.editor.locator(".tab.active")).to_contain_text("host.c")
            code.row("blur.cl").click()
            expect(code.editor.locator(".tab.active")).to_contain_text("blur.cl")
        expect(code.page.locator(".editor-group-container").last.locator(".tab")).to_have_count(2)


def test_an_accessor_opens_in_a_sycl_kernel(vscode, project, build_sycl):
    source = EXAMPLES / "sycl" / "window.cpp"
    shutil.copy(source, project)
    launch = {"program": str(build_sycl(source)), "sourceFileMap": {str(source.parent): "${workspaceFolder}"}}
    with vscode(launch=launch) as code:
        code.open("window.cpp")
        code.menu(code.line_number(16), "Break on Work-Item…")
        code.answer("Break on a work-item", "@global(1,2)")
        code.editor.locator(".codicon-debug-breakpoint-conditional").wait_for()
        code.page.keyboard.press("F5")
        expect(code.call_stack).to_contain_text("item 1,2 · main::lambda")
        code.page.keyboard.press("F10")
        code.expect_line(17)
        code.expect_value("old", "23")
        code.make_room()
        code.variable("window").click()
        code.variable("[1]").click()
        code.expect_value("[2]", "23")
        code.screenshot("accessor", clip={"x": 0, "y": 35, "width": 1440, "height": 543})


def test_the_map_of_a_cuda_core(vscode, project, core):
    shutil.copy(LANES, project)
    shutil.move(core("diverge"), project)
    defaults = {"gpu-dap.launchDefaults": {"sourceFileMap": {"/src/kernels": "${workspaceFolder}"}}}
    with vscode(settings=defaults) as code:
        code.menu(code.file("diverge.cudacore"), "Open GPU Core File…")
        expect(code.lane).to_have_text("diverge block (0,0,0) thread (0,0,0)")
        code.show("Run and Debug")
        expect(code.call_stack).to_contain_text("block 0 thread 1 [inactive] · diverge")
        code.make_room()
        code.expect_lane_counts("48 lanes", "48 lanes")
        code.command("GPU: Show Lanes")
        view = code.view("webviewView")
        lanes, legend = view.locator("#lanes [role=option]"), view.locator("#legend li")
        even, odd = line_of(LANES, "TWICE"), line_of(LANES, "ODD")
        expect(legend).to_have_text([f"lanes.cu:{even} · 24 lanes", f"lanes.cu:{odd} · 24 lanes"])
        assert colour(lanes.nth(0)) == colour(lanes.nth(2)) != colour(lanes.nth(1))

        view.locator("#blocks [role=option]").nth(1).click()
        expect(view.locator("#lanes-heading")).to_have_text("Block (1,0,0): 48 lanes")
        lanes.nth(5).click()
        expect(code.lane).to_contain_text("diverge block (1,0,0) thread (5,0,0)")
        code.expect_line(odd)
        code.expect_value("gid", "53")
        expect(lanes.nth(5)).to_have_attribute("aria-selected", "true")
        code.screenshot("lanes")

        # The keyboard stays with the map, although VS Code has opened the lane's line.
        expect(view.locator("#lanes")).to_be_focused()
        for key in ("ArrowRight", "ArrowDown", "ArrowRight", "Enter"):
            code.page.keyboard.press(key)
        code.expect_value("gid", "87")
        expect(lanes.nth(39)).to_have_attribute("aria-selected", "true")

        colour_by(view, "gid * 2")
        expect(lanes.nth(39)).to_have_attribute("title", re.compile(r"gid \* 2 = 174$"))
        assert legend.first.inner_text().split() == ["96", "190"]
        markup = '"<img src=x><b>bold</b>"'
        colour_by(view, markup)
        expect(lanes.nth(39)).to_have_attribute("title", re.compile(re.escape(markup)))
        lanes.nth(39).hover()
        expect(view.locator("#detail")).to_contain_text(markup)
        expect(view.locator("img, b")).to_have_count(0)

        code.lane.click()
        code.answer("Go to lane", "@block(0) @thread(7)")
        code.expect_value("gid", "7")
        code.lane.click()
        code.answer("Go to lane", "500")
        expect(code.notifications).to_contain_text("outside the grid")
        code.lane.click()
        code.answer("Go to lane", "@global(1) [link](command:gpu-dap.checkSetup)")
        expect(code.notifications).to_contain_text("(command:gpu-dap.checkSetup)")


def test_a_cppdbg_configuration_with_a_terminal_an_array_and_a_restart(vscode, project, samples):
    shutil.copy(SAMPLES, project)
    launch = {
        "program": str(samples),
        "MIMode": "gdb",
        "console": "integratedTerminal",
        "sourceFileMap": {str(SAMPLES.parent): "${workspaceFolder}"},
        "setupCommands": [{"text": "-enable-pretty-printing", "ignoreFailures": True}],
        "stopAtEntry": True,
    }
    with vscode(launch=launch, settings={"workbench.colorTheme": "Default Light Modern"}) as code:
        code.open("samples.c")
        code.put_cursor(line_of(SAMPLES, "READY"))
        code.page.keyboard.press("F9")
        code.editor.locator(".codicon-debug-breakpoint").wait_for()
        code.page.keyboard.press("F5")
        code.expect_line(line_of(SAMPLES, "MAIN"))
        code.page.keyboard.press("F5")
        code.expect_line(line_of(SAMPLES, "READY"))
        code.page.keyboard.press("Control+Shift+F5")
        code.expect_line(line_of(SAMPLES, "MAIN"))
        code.page.keyboard.press("F5")
        code.expect_line(line_of(SAMPLES, "READY"))

        code.menu(code.variable("wave"), "View as Array")
        array = code.view("panel")
        expect(array.locator("#statistics")).to_contain_text("12 \N{MULTIPLICATION SIGN} 16min-21max31.5")
        expect(array.locator("#statistics")).to_contain_text("NaN1, first at [2][3]infinite2")
        specials = array.locator("#legend li:not(:has(.ramp))")
        expect(specials).to_have_text(["-∞", "∞", "NaN"])
        assert len({colour(swatch) for swatch in specials.locator(".swatch").all()}) == 3
        canvas = array.locator("canvas")
        cell = canvas.bounding_box()["width"] / 16
        canvas.hover(position={"x": 3.5 * cell, "y": 2.5 * cell})
        expect(array.locator("#detail")).to_have_text("[2][3] = NaN")
        pixel = "(canvas, at) => [...canvas.getContext('2d').getImageData(...at, 1, 1).data].slice(0, 3).join(', ')"
        marked = canvas.evaluate(pixel, [3 * cell + 2, 2 * cell + 2])
        assert f"rgb({marked})" == colour(array.locator("#legend li", has_text="NaN").locator(".swatch"))
        code.command("View: Toggle Panel Visibility")
        code.screenshot("array", clip={"x": 348, "y": 35, "width": 1092, "height": 640})
        canvas.press("ArrowDown")
        expect(array.locator("#detail")).to_have_text("[3][3] = 1.5")
        array.locator("#style").select_option("Plot")
        canvas.press("End")
        expect(array.locator("#detail")).to_have_text("[11][15] = 31.5")

        code.command("Debug: Continue")
        code.command("Terminal: Focus on Terminal View")
        terminal = code.page.locator(".terminal-wrapper.active")
        expect(terminal).to_contain_text("ready")
        terminal.click()
        code.page.keyboard.type("lane\n")
        expect(terminal).to_contain_text("hello lane, on a terminal: yes")


def test_attaching_through_ssh_to_a_picked_process(vscode, project, samples, ssh, adapter):
    (project / "notes.txt").touch()
    (project / ".vscode/settings.json").write_text(json.dumps({"gpu-dap.adapterCommand": [*ssh, str(adapter)]}))
    launch = {"request": "attach", "processId": "${command:pickProcess}"}
    with (
        running(samples, "spin", stdout=subprocess.PIPE) as program,
        vscode(launch=launch, installed=False) as code,
    ):
        code.open("notes.txt")
        code.page.keyboard.press("F5")
        code.answer("Attach to a process", str(program.pid))
        code.show("Run and Debug")
        code.call_stack.locator(".monaco-list-row", has_text="samples.c").click()
        # The source is outside the workspace, so it has come over DAP.
        expect(code.editor).to_contain_text("usleep(1000);")
        expect(code.editor.locator(".monaco-editor[data-uri^='debug:']")).to_be_visible()
        code.command("Debug: Disconnect")
        eventually(lambda: "TracerPid:\t0" in Path(f"/proc/{program.pid}/status").read_text())
        eventually(lambda: psutil.Process(program.pid).status() == psutil.STATUS_SLEEPING)


def test_a_missing_adapter_is_explained_and_the_keys_are_checked(vscode, project):
    with vscode(launch={"program": "app", "maxLanes": "many"}, installed=False) as code:
        code.file(".vscode").click()
        code.open("launch.json")
        code.command("View: Focus Problems")
        expect(code.page.locator(".markers-panel")).to_contain_text('Incorrect type. Expected "integer".')
        code.page.keyboard.press("F5")
        expect(code.notifications).to_contain_text('gpu-dap was not found. Install it with "pipx install ."')


def test_a_workspace_that_is_not_trusted_cannot_choose_the_command(vscode, project):
    chosen = {"gpu-dap.adapterCommand": "/bin/echo 'the choice of the workspace'"}
    (project / ".vscode/settings.json").write_text(json.dumps(chosen))
    with vscode(trusted=False) as code:
        code.command("GPU: Check Set-Up")
        output = code.page.locator(".output-view")
        expect(output).to_contain_text("cuda-gdb")
        expect(output).not_to_contain_text("choice")
