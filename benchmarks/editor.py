"""The main features in real VS Code, from the key or click to what it shows."""

import asyncio
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.features import Table, opencl_works, sycl_works
from tests.editors.servers import eventually
from tests.editors.tools import chromium
from tests.editors.workbench import colour_by, install_extension, workbench


def until_value(code, name, value):
    """Playwright's own waits look only once a second."""
    eventually(lambda: code.variable(name).locator(".value").all_inner_texts() == [str(value)])


def session(code, work, table):
    last = work.group - 1
    code.open(work.source.name)
    code.menu(code.line_number(work.load), "Break on Work-Item…")
    code.answer("Break on a work-item", work.crowded)
    code.editor.locator(".codicon-debug-breakpoint-conditional").wait_for()
    with table.timing("F5, to the variables"):
        code.page.keyboard.press("F5")
        code.show("Run and Debug")
        until_value(code, "cell", last)
    code.make_room()
    view = code.view("webviewView")
    lanes = view.locator("#lanes [role=option]")
    with table.timing("the map of lanes"):
        code.command("GPU: Show Lanes")
        eventually(lambda: lanes.count() == work.group)
    with table.timing("a click on a lane, to its variables"):
        lanes.nth(7).click()
        until_value(code, "cell", 7)
    with table.timing("colour by tile[lane]"):
        colour_by(view, "tile[lane]")
        eventually(view.locator("#lanes [title$='] = 9']").count)
    with table.timing("a click on a lane, while coloured"):
        lanes.nth(8).click()
        until_value(code, "cell", 8)
        eventually(view.locator("#lanes-8[aria-selected=true]").count)
    with table.timing("a step over the barrier"):
        code.page.keyboard.press("F10")
        code.expect_line(work.load + 2)
    with table.timing("the next step"):
        code.page.keyboard.press("F10")
        until_value(code, "sum", 0)
        eventually(view.locator(f"#lanes-8[title$=':{work.load + 3}, tile[lane] = 8']").count)
    code.menu(code.variable("in"), "View as Array")
    with table.timing("View as Array"):
        if not work.is_sycl:
            code.answer("How many elements", str(work.items))
        eventually(code.view("panel").locator("#statistics", has_text="mean").count)


def run(scratch):
    extensions, adapter = install_extension(scratch), str(Path(sys.executable).with_name("gpu-dap"))
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium(), args=["--disable-gpu", "--disable-quic"])
        for language, works in (("OpenCL", opencl_works()), ("SYCL", sycl_works())):
            table = Table(f"{language}, through VS Code")
            for work in works:
                launch = {"type": "gpu-dap", "request": "launch", "name": "Launch"} | work.configuration
                settings = {"gpu-dap.adapterCommand": [adapter], "launch": {"configurations": [launch]}}
                home = scratch / f"{language}-{work.scale}"
                with workbench(browser, extensions, home, work.source.parent, settings=settings, trusted=True) as code:
                    session(code, work, table)


async def editor_features():
    # Playwright has an event loop of its own.
    with tempfile.TemporaryDirectory() as scratch:
        await asyncio.to_thread(run, Path(scratch))


BENCHMARKS = [editor_features]
