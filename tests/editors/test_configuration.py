"""Launch keys: other adapters', misspelt ones, and the manual's list of them."""

import json
import re
import zipfile

import pytest

from gpu_dap.client import RequestFailed
from gpu_dap.model.borrowed import Borrowed, key_names
from gpu_dap.model.config import Config
from gpu_dap.targets import toolchains
from tests.editors.workbench import VSIX
from tests.support import PROGRAMS, ROOT, line_of, session

SOURCE = PROGRAMS / "plain.c"
KEYS = [*key_names(Config), *key_names(Borrowed)]


def echoed(client):
    """The arguments and the environment that `plain echo` has printed."""
    arguments = client.seen.output("stdout").removeprefix("total 285\n").split("\x01")[:-1]
    return arguments, dict(entry.split("=", 1) for entry in client.seen.output("stderr").split("\x01")[:-1])


@pytest.mark.asyncio
async def test_a_cppdbg_configuration(plain, tmp_path):
    async with session() as client:
        await client.launch(
            name="(gdb) Launch",
            type="gpu-dap",
            request="launch",
            preLaunchTask="build",
            __sessionId="a",
            program=plain,
            args=["echo", "$HOME *"],
            stopAtEntry=True,
            environment=[{"name": "GREETING", "value": "a 'b' $c"}, {"name": "BOTH", "value": "theirs"}],
            env={"BOTH": "ours"},
            externalConsole=False,
            MIMode="gdb",
            miDebuggerPath=toolchains.OPENCL.tool("gdb"),
            miDebuggerArgs="-ex 'set listsize 7'",
            miDebuggerServerAddress="",
            additionalSOLibSearchPath="/one;/two",
            sourceFileMap={str(PROGRAMS): {"editorPath": str(tmp_path), "useForBreakpoints": True}},
            setupCommands=[
                {"description": "Enable pretty-printing", "text": "-enable-pretty-printing", "ignoreFailures": True},
                {"text": "-gdb-set disassembly-flavor intel"},
                {"text": "no such command", "ignoreFailures": True},
            ],
        )
        assert client.seen.output() == ""
        stop = await client.run()
        assert stop.frames[0]["source"]["path"] == str(tmp_path / "plain.c")
        for setting, value in (("listsize", "7"), ("disassembly-flavor", "intel"), ("solib-search-path", "/one:/two")):
            assert value in await stop.console(f"-exec show {setting}")
        await client.finish()
        arguments, variables = echoed(client)
        assert (arguments, variables["GREETING"], variables["BOTH"]) == (["$HOME *"], "a 'b' $c", "ours")


@pytest.mark.asyncio
async def test_a_nsight_configuration(plain, tmp_path):
    (tmp_path / "réglages .env").write_bytes("\ufeff# saved\r\nSAVED=é 1\r\nunset INHERITED\r\n".encode())
    async with session(env={"INHERITED": "1"}) as client:
        await client.launch(
            program=plain,
            args="echo 'two words' 3",
            cwd=tmp_path,
            envFile="réglages .env",
            debuggerPath="",
            initCommands=["set listsize 3"],
            sysroot="/",
            onAPIError="hide",
            verboseLogging=False,
            stopAtEntry=True,
        )
        assert '"/"' in await (await client.run()).console("-exec show sysroot")
        await client.finish()
        arguments, variables = echoed(client)
        assert (arguments, variables["SAVED"], "INHERITED" in variables) == (["two words", "3"], "é 1", False)
        assert client.seen.output() == ""


@pytest.mark.asyncio
async def test_debugger_env_reaches_the_debugger_alone(plain, tmp_path):
    async with session() as client:
        await client.launch(
            program=plain, args=["echo"], debuggerEnv={"SECRET": "s3cret"}, stopAtEntry=True, logFile=tmp_path / "log"
        )
        stop = await client.run()
        assert "s3cret" not in (tmp_path / "log").read_text()
        assert await stop.console("-exec show environment SECRET") == "SECRET = s3cret"
        await client.finish()
        assert "SECRET" not in echoed(client)[1]


@pytest.mark.asyncio
async def test_keys_without_effect_are_reported_and_the_session_goes_on(plain):
    async with session() as client:
        with pytest.raises(RequestFailed, match=r"Nothing to debug.*`progam`.*Did you mean `program`\?"):
            await client.launch(progam=plain)
        with pytest.raises(RequestFailed, match=r"`args`: No closing quotation"):
            await client.launch(program=plain, args="'open")
        with pytest.raises(RequestFailed, match=r"`environment\.0\.name`"):
            await client.launch(program=plain, environment=[{"value": "1"}])
        with pytest.raises(RequestFailed, match=r"`nonsense` in `setupCommands` failed: Undefined command"):
            await client.launch(program=plain, setupCommands=[{"text": "nonsense"}])
        await client.launch(
            program=plain,
            args=["<", "input.txt"],
            stopOnEntry=True,
            pipeTransport={"pipeProgram": "ssh"},
            visualizerFile="a.natvis",
            MIMode="lldb",
            console="integratedTerminal",
        )
        said = client.seen.output()
        assert "`stopOnEntry` is not a launch key, and has no effect. Did you mean `stopAtEntry`?" in said
        for subject in ("`pipeTransport` is not", "`visualizerFile` is not", "`MIMode` lldb", "`<` in", "no terminal"):
            assert subject in said
        await client.set_breakpoints(SOURCE, line_of(SOURCE, "PRINT"))
        assert await (await client.run()).value("total") == "285"


@pytest.mark.asyncio
async def test_restart_takes_the_edited_configuration(plain):
    async with session() as client:
        await client.launch(program=plain, stopAtEntry=True)
        stop = await client.run()
        with pytest.raises(RequestFailed, match="does not exist"):
            await client.request("restart", arguments={"program": "/no/such/program"})
        assert await stop.value("argc") == "1"
        await client.request("restart", arguments={"program": str(plain), "args": "a b", "stopAtEntry": True})
        assert await (await client.stopped()).value("argc") == "3"


def test_the_extension_describes_every_key():
    manifest = json.loads(zipfile.ZipFile(VSIX).read("extension/package.json"))
    (debugger,) = manifest["contributes"]["debuggers"]
    for request in ("launch", "attach"):
        keys = debugger["configurationAttributes"][request]["properties"]
        assert [key for key in KEYS if not keys[key]["description"]] == []
        assert "$ref" not in json.dumps(keys)
    for snippet in debugger["configurationSnippets"]:
        assert set(snippet["body"]) <= {"type", "request", "name", *KEYS}


def test_the_manual_lists_every_key():
    listed = re.findall(r"`(\w+)`", (ROOT / "docs" / "configuration.md").read_text())
    assert [key for key in KEYS if key not in listed] == []
