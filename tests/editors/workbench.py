"""Real VS Code, served by code-server, as a user sees it in a browser."""

import contextlib
import json
import os
import re
import subprocess
from pathlib import Path

from playwright.sync_api import TimeoutError as BrowserTimeout
from playwright.sync_api import expect

from gpu_dap.targets.toolchains import cache_folder
from tests.editors.servers import eventually, free_port, running, until_listening
from tests.editors.tools import TOOLS, tool
from tests.support import ROOT

VSIX = ROOT / "build" / "gpu-dap.vsix"
PATIENCE_MS = 60_000
QUIET = {
    "workbench.startupEditor": "none",
    "workbench.colorTheme": "Default Dark Modern",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "workbench.activityBar.iconClickBehavior": "focus",
    "workbench.tips.enabled": False,
    "chat.disableAIFeatures": True,
    "editor.minimap.enabled": False,
    "extensions.ignoreRecommendations": True,
    "git.enabled": False,
    "json.schemaDownload.enable": False,
    "remote.autoForwardPorts": False,
    "telemetry.telemetryLevel": "off",
    "security.workspace.trust.startupPrompt": "never",
    "debug.toolBarLocation": "commandCenter",
    "terminal.integrated.gpuAcceleration": "off",
    "window.title": "${rootName}",
}

expect.set_options(timeout=PATIENCE_MS)


def _environment(home):
    folders = {f"XDG_{kind}_HOME": str(home / kind.lower()) for kind in ("CONFIG", "DATA", "CACHE", "STATE")}
    search = os.pathsep.join(map(str, [TOOLS.prefix / "bin", "/usr/bin", "/bin"]))
    own = {"HOME": str(home), "PATH": search, "EXTENSIONS_GALLERY": "{}", "GPU_DAP_CACHE": str(cache_folder())}
    return os.environ | folders | own


def install_extension(home):
    assert VSIX.exists(), "run `make vsix`"
    command = [tool("code-server"), "--extensions-dir", home / "extensions", "--install-extension", VSIX]
    subprocess.run(command, env=_environment(home), check=True)
    return home / "extensions"


@contextlib.contextmanager
def workbench(browser, extensions, home, folder, *, settings, trusted):
    user, port = home / "data" / "code-server" / "User", free_port()
    user.mkdir(parents=True)
    (user / "settings.json").write_text(json.dumps(QUIET | settings))
    options = ["--auth=none", f"--bind-addr=127.0.0.1:{port}", f"--extensions-dir={extensions}"]
    options += ["--disable-telemetry", "--disable-update-check", "--disable-proxy"]
    options += ["--disable-workspace-trust"] * trusted
    with running(tool("code-server"), *options, env=_environment(home), stdout=subprocess.DEVNULL) as server:
        until_listening(server, port)
        with contextlib.closing(browser.new_context(viewport={"width": 1440, "height": 900})) as context:
            page = context.new_page()
            page.set_default_timeout(PATIENCE_MS)
            bench = Workbench(page)
            page.goto(f"http://127.0.0.1:{port}/?folder={folder}")
            try:
                bench.until_ready()
                yield bench
            except BaseException:
                page.screenshot(path=home / "failure.png")
                print(f"The screen at the failure: {home / 'failure.png'}")
                raise
            assert bench.refusals == []


def colour(cell):
    return cell.evaluate("cell => getComputedStyle(cell).backgroundColor")


def colour_by(view, expression):
    view.get_by_label("Colour by").fill(expression)
    view.get_by_label("Colour by").press("Enter")


class Workbench:
    def __init__(self, page):
        self.page = page
        # Whatever a view's own content security policy has blocked.
        self.refusals = []
        page.on("console", self._on_console)
        self.lane = page.locator(".statusbar-item[id$='gpu-dap.lane']")
        self.call_stack = page.locator(".debug-call-stack")
        self.notifications = page.locator(".notifications-toasts")
        self.console = page.locator(".repl")
        self.editor = page.locator(".editor-group-container").first

    def _on_console(self, message):
        if "Content Security Policy" in message.text and "nonce-" in message.text:
            self.refusals.append(message.text)

    def until_ready(self):
        """F5 and F9 do nothing until the debuggers are known, which is when the palette offers a breakpoint."""
        self.page.locator(".explorer-folders-view .monaco-list-row").first.wait_for()
        for title in ("GPU: Check Set-Up", "Debug: Toggle Breakpoint"):
            self._in_palette(title, lambda row, timeout: row.wait_for(timeout=timeout))
        self.page.keyboard.press("Escape")

    def answer(self, title, text):
        """Type into the box at the top, once it has that title."""
        expect(self.page.locator(".quick-input-title")).to_contain_text(title)
        box = self.page.locator(".quick-input-box input")

        def is_filled():
            """A file dialog puts in its own suggestion once it has listed the folder."""
            box.fill(text)
            return box.input_value() == text

        eventually(is_filled)
        self.page.keyboard.press("Enter")

    def pick(self, text):
        self.page.locator(".quick-input-list .monaco-list-row", has_text=text).first.click()

    def command(self, title):
        self._in_palette(title, lambda row, timeout: row.click(timeout=timeout))

    def _in_palette(self, title, action):
        """The palette closes if a stop or a new view takes the keyboard, and is then opened again."""

        def choose():
            with contextlib.suppress(BrowserTimeout):
                self.page.keyboard.press("F1")
                self.page.locator(".quick-input-box input").fill(">", timeout=3000)
                self.page.locator(".quick-input-box input").fill(f">{title}", timeout=3000)
                action(self.page.locator(".quick-input-list .monaco-list-row", has_text=title).first, 3000)
                return True

        eventually(choose)

    def show(self, sidebar):
        self.page.get_by_role("tab", name=sidebar).click()

    def file(self, name):
        return self.page.locator(".explorer-folders-view").get_by_role("treeitem", name=name, exact=True)

    def open(self, name):
        self.file(name).dblclick()
        expect(self.editor.locator(".tab.active")).to_contain_text(name)
        self.line_number(1).wait_for()

    def line_number(self, line):
        return self.editor.locator(".line-numbers", has_text=re.compile(f"^{line}$"))

    def menu(self, on, item):
        on.click(button="right")
        # A menu ignores the mouse for a moment after it opens.
        self.page.get_by_role("menuitem", name=item).hover()
        self.page.keyboard.press("Enter")

    def make_room(self):
        """For more lanes and variables."""
        for section in ("Watch Section", "Breakpoints Section"):
            self.page.get_by_role("button", name=section).locator("h3").click()

    def dock_panel(self, width):
        """At the right edge of the window."""
        self.command("View: Move Panel Right")
        panel, mouse = self.page.locator(".part.panel.right").bounding_box(), self.page.mouse
        mouse.move(panel["x"], 300)
        mouse.down()
        mouse.move(panel["x"] + panel["width"] - width, 300)
        mouse.up()

    def use_theme(self, name, kind):
        self.command("Preferences: Color Theme")
        self.page.get_by_placeholder("Select Color Theme").fill(name)
        self.pick(name)
        self.page.locator(f".monaco-workbench.{kind}").wait_for()

    def open_console(self):
        self.command("Debug Console: Focus on Debug Console View")
        self.page.locator(".repl-input-wrapper .monaco-editor.focused").wait_for()

    def put_cursor(self, line):
        self.line_number(line).click()
        self.page.keyboard.press("ArrowLeft")

    def row(self, text):
        return self.call_stack.locator(".monaco-list-row", has_text=text).first

    def expect_readable(self, label, text):
        """None of that start of the label's text is cut off."""
        expect(label).to_have_text(re.compile(f"^{re.escape(text)}"))
        overhang = """(label, count) => {
            const start = document.createRange();
            const text = document.createTreeWalker(label, NodeFilter.SHOW_TEXT).nextNode();
            start.setStart(text, 0), start.setEnd(text, count);
            return start.getBoundingClientRect().right - label.getBoundingClientRect().right}"""
        assert label.evaluate(overhang, len(text)) <= 0

    def variable(self, name):
        label = self.page.locator(".name", has_text=re.compile(rf"^{re.escape(name)}( =|:)?\s*$"))
        return self.page.locator(".debug-variables .monaco-list-row", has=label).first

    def expect_value(self, name, value):
        expect(self.variable(name).locator(".value")).to_have_text(value)

    def expect_line(self, line):
        """The arrow in the gutter is beside that line's number."""
        beside = """line => [...document.querySelectorAll('.line-numbers')].some(number => number.innerText == line
            && number.getBoundingClientRect().top
                == document.querySelector('.cgmr.codicon-debug-stackframe')?.getBoundingClientRect().top)"""
        self.page.wait_for_function(beside, arg=line)

    def expect_lane_counts(self, *labels):
        """They are drawn by style sheets, so they are not in the text of the page."""
        read = """labels => JSON.stringify(labels) == JSON.stringify(
            [...document.querySelectorAll('.view-line span[class*=ced-]')]
                .map(span => getComputedStyle(span, '::after').content.replaceAll('"', ''))
                .filter(text => / lanes?$/.test(text)).sort())"""
        self.page.wait_for_function(read, arg=sorted(labels))

    def view(self, purpose):
        """The page of the Lanes view (`webviewView`) or of an array (`panel`)."""
        is_editor = "[data-parent-flow-to-element-id^=webview-editor] *"
        which = f":not({is_editor})" if purpose == "webviewView" else f":is({is_editor})"
        return self.page.frame_locator(f"iframe.webview{which}").frame_locator("#active-frame")

    def screenshot(self, name, **options):
        """GPU_DAP_SCREENSHOTS=docs/images renews the manual's pictures."""
        if folder := os.environ.get("GPU_DAP_SCREENSHOTS"):
            self.page.wait_for_timeout(1500)
            self.page.screenshot(path=Path(folder, f"{name}.png"), **options)
