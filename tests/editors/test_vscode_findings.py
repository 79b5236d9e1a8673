"""Traces and checks, in real VS Code."""

import re
import shutil

import pytest
from playwright.sync_api import expect

from tests.support import EXAMPLES

pytestmark = pytest.mark.timeout(400)
BUGS = EXAMPLES / "opencl" / "bugs.cl"
SINC, WRITE, READ = 21, 46, 47


def test_a_trace_and_then_checks(vscode, project, opencl_host):
    for file in (BUGS, opencl_host):
        shutil.copy(file, project)
    with vscode() as code:
        code.open("bugs.cl")
        code.menu(code.line_number(SINC), "Trace Values…")
        code.answer(f"Trace values at line {SINC}", "x, y, max(cell, 3)")
        code.editor.locator(".codicon-debug-breakpoint-log").wait_for()
        code.page.keyboard.press("F5")
        code.pick("host")
        code.answer("Arguments for host", "bugs.cl sinc 300000")
        view = code.view("panel")
        expect(view.locator("#status")).to_have_text(f"bugs.cl:{SINC}: 300,000 rows")
        expect(code.console).to_contain_text("The program exited with code 0")
        the_table_scrolls_sorts_and_filters(view)
        the_plot_leads_to_its_rows(code, view)
        the_rows_are_saved(code, view, project / "trace.csv")
        a_row_leads_to_its_lane(code, view)
        a_check_that_is_ticked_late_waits_for_a_restart(code)
        a_save_that_fails_keeps_the_old_file(code, view, project / "trace.csv")
        code.page.locator(".tab", has_text="Trace").click(button="middle")
        a_check_is_chosen_at_f5_and_a_race_has_two_sides(code)


def cells(view, row=0):
    return view.locator("tbody tr").nth(row).locator("td")


def narrow(view, condition):
    view.get_by_label("Filter").fill(condition)
    view.get_by_label("Filter").press("Enter")


def the_table_scrolls_sorts_and_filters(view):
    expect(view.locator("th")).to_have_text(["global id", "x", "y", "max(cell, 3)"])
    expect(cells(view)).to_have_text(["0,0,0", "-5", re.compile(r"-0\.1917"), "3"])
    assert view.locator("tbody tr").count() < 50
    view.locator("#rows").evaluate("rows => rows.scrollTop = rows.scrollHeight")
    expect(cells(view, -1).first).to_have_text("299999,0,0")
    view.get_by_role("grid").press("Home")
    view.get_by_role("grid").press("ArrowDown")
    expect(view.locator("[aria-selected=true] td").first).to_have_text("1,0,0")
    view.get_by_role("button", name="y", exact=True).click()
    expect(cells(view).first).to_have_text("4,0,0")
    view.locator("[aria-sort=ascending] button").click()
    expect(cells(view).nth(2)).to_have_text(re.compile("nan"))
    markup = 'y == "<img src=x>" || <b>bold</b>'
    narrow(view, markup)
    expect(view.locator("#notice")).to_contain_text(markup)
    expect(view.locator("img, b")).to_have_count(0)
    narrow(view, "@global(0..199) && x > -4")
    expect(view.locator("#status")).to_have_text(f"bugs.cl:{SINC}: 191 of 300,000 rows")
    expect(view.locator("#notice")).to_be_hidden()


def the_plot_leads_to_its_rows(code, view):
    view.locator("#column").select_option("y")
    expect(view.locator("#legend li")).to_have_text(["NaN"])
    expect(view.locator("#detail")).to_have_text(re.compile(r"^@global\(9,0,0\) = -0\.172"))
    code.screenshot("trace", clip={"x": 348, "y": 35, "width": 1092, "height": 543})
    narrow(view, "@global(0..199) && x > -4 && x != -3")
    expect(view.locator("#status")).to_contain_text("190 of")
    for key in ("Home", *["ArrowRight"] * 7, "Enter"):
        view.locator("canvas").press(key)
    expect(view.locator("#detail")).to_have_text("@global(16,0,0) has no row")
    for key in ("End", "Enter"):
        view.locator("canvas").press(key)
    expect(view.get_by_label("Filter")).to_have_value("@global(199,0,0) && x > -4 && x != -3")
    expect(view.locator("tbody tr")).to_have_count(1)


def save_over(code, path):
    code.answer("Save the rows", str(path))
    expect(code.page.locator(".quick-input-widget")).to_contain_text("already exists")
    code.page.keyboard.press("Enter")


def a_save_that_fails_keeps_the_old_file(code, view, path):
    old = path.read_text()
    view.get_by_role("button", name="Save…").click()
    expect(code.page.locator(".quick-input-title")).to_contain_text("Save the rows")
    code.page.keyboard.press("Shift+F5")
    expect(view.locator("#notice")).to_have_text("The session has ended, and its trace with it.")
    save_over(code, path)
    code.notifications.locator(".codicon-error").wait_for()
    assert path.read_text() == old


def the_rows_are_saved(code, view, path):
    narrow(view, "isnan(y) || x == 0.125")
    expect(view.locator("tbody tr")).to_have_count(2)
    path.write_text("old")
    view.get_by_role("button", name="Save…").click()
    save_over(code, path)
    expect(code.notifications).to_contain_text("Saved 2 rows as trace.csv")
    assert list(path.parent.glob("trace*")) == [path]
    assert re.fullmatch(
        r'kernel,launch,x,y,z,\(x\),\(y\),"max\(cell, 3\)"\nsinc,0,40,0,0,0,nan,40\nsinc,0,41,0,0,0.125,0.997\d+,41\n',
        path.read_text(),
    )


def a_row_leads_to_its_lane(code, view):
    cells(view, 1).first.click()
    view.get_by_role("button", name="Break at Row").click()
    code.notifications.get_by_role("button", name="Restart").click()
    expect(code.lane).to_have_text("sinc item (41,0,0)")
    code.expect_value("x", "0.125")
    expect(view.locator("#status")).to_contain_text("from before the restart")


def a_check_that_is_ticked_late_waits_for_a_restart(code):
    row = code.page.locator(".debug-breakpoints .monaco-list-row", has_text="Check: the first NaN")
    row.locator("[role=checkbox], input").click()
    expect(code.console).to_contain_text("The check `nan` is off until you restart")
    expect(row.locator(".breakpoint.disabled")).to_be_visible()
    code.command("Debug: Restart")
    expect(code.editor.locator(".exception-widget")).to_contain_text("Item (40,0,0) makes a NaN")
    expect(row.locator(".breakpoint.disabled")).to_have_count(0)


def a_check_is_chosen_at_f5_and_a_race_has_two_sides(code):
    code.page.keyboard.press("F5")
    code.pick("Checks: none")
    expect(code.page.locator(".quick-input-title")).to_have_text("Checks to run")
    code.pick("race")
    code.page.get_by_role("button", name="OK").click()
    expect(code.page.locator(".quick-input-list")).to_contain_text("Checks: race")
    code.pick("host")
    code.answer("Arguments for host", "bugs.cl reverse 32 32")
    code.expect_line(WRITE)
    cursor = code.page.locator(".statusbar-item[id='status.editor.selection']")
    for text, line in ((f"race: item (16,0,0) here, item (15,0,0) at bugs.cl:{READ}", READ), ("(15,0,0) here", WRITE)):
        code.editor.locator(".codelens-decoration a", has_text=text).click()
        expect(cursor).to_contain_text(f"Ln {line},")
    code.command("GPU: Show Lanes")
    sides = code.view("webviewView").locator("#sides button")
    expect(sides).to_have_text([f"bugs.cl:{WRITE} · item (16,0,0)", f"bugs.cl:{READ} · item (15,0,0)"])
    code.screenshot("race", clip={"x": 348, "y": 35, "width": 1092, "height": 760})
    sides.last.click()
    expect(cursor).to_contain_text(f"Ln {READ},")
    code.open_console()
    code.page.keyboard.insert_text("/check ")
    code.page.keyboard.press("Enter")
    expect(code.console).to_contain_text("This run checks: race, nan.")
