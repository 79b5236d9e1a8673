"""The program, core or process that a configuration names: checked, and looked into."""

from __future__ import annotations

import functools
import io
import marshal
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile

from gpu_dap.control.sources import Sources
from gpu_dap.model.config import Config
from gpu_dap.model.errors import UserError
from gpu_dap.model.paths import SourceMap

_IMPORT = re.compile(r"^[ \t]*(?:from|import)[ \t]+(\w[\w., ]*)", re.MULTILINE)
_UNSET = re.compile(r"^[ \t]*unset[ \t]+(\w+)[ \t]*$", re.MULTILINE)


@dataclass
class Program:
    cwd: str
    path: str | None = None
    args: list[str] = field(default_factory=list)
    # Changes to the adapter's own environment; None unsets.
    env: dict[str, str | None] = field(default_factory=dict)
    # Its standard input, unless that is the terminal: a file, or a descriptor that the adapter has inherited.
    stdin: str | int | None = None
    core: str | None = None
    core_machine: str | None = None
    sections: frozenset[str] = frozenset()
    libraries: frozenset[str] = frozenset()
    # For a Python interpreter: what its script imports.
    modules: frozenset[str] = frozenset()
    is_script: bool = False
    # Whether it is a process of a job that we have started, taken over before it could run a kernel.
    is_followed: bool = False
    sources: Sources = field(default_factory=lambda: Sources(SourceMap({}), []))

    @property
    def is_python(self) -> bool:
        return os.path.basename(self.path or "").startswith("python")

    @property
    def has_debug_information(self) -> bool:
        return not self.sections.isdisjoint([".debug_info", ".zdebug_info", ".gnu_debuglink"])

    def links(self, *prefixes: str) -> bool:
        return any(library.startswith(prefixes) for library in self.libraries)

    def variable(self, name: str) -> str | None:
        return self.env.get(name, os.environ.get(name))

    def files_named(self) -> list[Path]:
        """The arguments that are files, such as an interpreter's script."""
        paths = (Path(self.cwd, argument) for argument in self.args)
        return [path for path in paths if os.path.isfile(path)]

    def launcher(self, streams: Sequence[str | int], scratch: Path) -> list[str]:
        """A command that becomes the program, with exactly its arguments, variables and streams."""
        orders = scratch / "launch"
        files = [self.stdin or streams[0], *streams[1:]] if streams else []
        orders.write_bytes(marshal.dumps(([self.path, *self.args], self.cwd, self.env, files)))
        return [sys.executable, "-I", "-S", str(Path(__file__).with_name("launcher.py")), str(orders)]


def examine(config: Config) -> Program:
    program = Program(cwd=os.path.abspath(os.path.expanduser(config.cwd or ".")), args=config.args)
    if not os.path.isdir(program.cwd):
        raise UserError(f"The working folder {program.cwd} does not exist. Check `cwd`.")
    program.env = _environment(config, program.cwd)
    if any("\0" in text for text in [*config.args, *program.env, *filter(None, program.env.values())]):
        raise UserError("An argument or environment variable holds a NUL character, which no program can be given.")
    if config.server_address and (config.process_id or config.core_dump_path):
        raise UserError(
            "`serverAddress` can't go with `processId` or `coreDumpPath`. "
            "For a running process, start the server as `gdbserver --attach :PORT PID`."
        )
    if config.process_id:
        _examine_process(program, config.process_id)
    elif config.core_dump_path:
        _examine_core(program, os.path.join(program.cwd, os.path.expanduser(config.core_dump_path)))
    elif not config.program and not config.server_address:
        raise UserError("Nothing to debug. Give `program`, `coreDumpPath`, `processId` or `serverAddress`.")
    if config.stdin:
        program.stdin = _input(os.path.join(program.cwd, os.path.expanduser(config.stdin)))
    if config.program:
        program.path = _find_executable(config.program, program)
    if program.path:
        _examine_executable(program, program.path, may_be_script=config.may_launch_a_job)
    return with_sources(program, config)


def with_sources(program: Program, config: Config) -> Program:
    folders = [os.path.dirname(program.path)] if program.path else []
    program.sources = Sources(SourceMap(config.source_file_map), [*folders, program.cwd])
    return program


def examine_running(pid: int, environment: Mapping[str, str]) -> Program:
    """With the changes that lead from our environment to the process's."""
    folder = Path(f"/proc/{pid}")
    cwd = os.path.realpath(folder / "cwd")
    program = Program(cwd if os.path.isdir(cwd) else "/")
    _examine_process(program, pid)
    program.args = [os.fsdecode(word) for word in (folder / "cmdline").read_bytes().split(b"\0")[1:-1]]
    names = (name for name in {*environment, *os.environ} if environment.get(name) != os.environ.get(name))
    program.env = {name: environment.get(name) for name in names}
    if program.path:
        _examine_executable(program, program.path, may_be_script=False)
    return program


def _input(path: str) -> str | int:
    if not os.access(path, os.R_OK) or os.path.isdir(path):
        raise UserError(f"The file {path} does not exist, or can't be read. Check `stdin`.")
    if not (own := re.fullmatch(r"/dev/(?:fd/(\d+)|std(?:in|out|err))", path)):
        return path
    if int(own[1] or 0) <= 2 or not os.get_inheritable(int(own[1])):
        raise UserError(f"{path} is the adapter's own, so the program can't read it. Name a file in `stdin`.")
    return int(own[1])


def _environment(config: Config, cwd: str) -> dict[str, str | None]:
    saved: dict[str, str | None] = {}
    if config.env_file:
        from dotenv import dotenv_values

        path = os.path.join(cwd, os.path.expanduser(config.env_file))
        try:
            with open(path, encoding="utf-8-sig") as file:
                text = file.read()
            # Nsight's files have `unset NAME` lines, and dotenv reads a bare name as None.
            unset = set(_UNSET.findall(text))
            values = dotenv_values(stream=io.StringIO(_UNSET.sub(r"\1", text)), interpolate=False)
            saved = {name: value for name, value in values.items() if value is not None or name in unset}
        except (OSError, UnicodeError) as error:
            raise UserError(f"`envFile` must be a readable UTF-8 file, and {path} isn't: {error}.") from None
    merged = saved | config.env
    if bad := [name for name in merged if not name or "=" in name]:
        raise UserError(f"`{bad[0]}` can't name an environment variable. Check `env`.")
    return merged


def _find_executable(name: str, program: Program) -> str:
    path = os.path.normpath(os.path.join(program.cwd, os.path.expanduser(name)))
    if not os.path.isfile(path) and "/" not in name:
        path = os.path.abspath(shutil.which(name, path=program.variable("PATH")) or path)
    if not os.path.isfile(path):
        where = " and is not on PATH. Build or install it" if "/" not in name else ". Build it first"
        raise UserError(f"The program {path} does not exist{where}, or correct `program`.")
    return path


@contextmanager
def _elf(path: str, complaint: str) -> Iterator[ELFFile]:
    try:
        with open(path, "rb") as file:
            yield ELFFile(file)
    except OSError as error:
        raise UserError(f"{path} can't be read: {error.strerror}.") from None
    except ELFError:
        raise UserError(complaint) from None


@functools.lru_cache(maxsize=256)
def _contents(path: str, changed: int) -> tuple[frozenset[str], frozenset[str]] | None:
    """The names of its sections, and of the libraries that it needs. None for a script."""
    complaint = f"{path} is not a Linux executable, nor a script that begins with #!. Make `program` its interpreter."
    if os.access(path, os.R_OK):
        with open(path, "rb") as file:
            if file.read(2) == b"#!":
                return None
    with _elf(path, complaint) as elf:
        sections = list(elf.iter_sections())
        dynamic = (section for section in sections if isinstance(section, DynamicSection))
        needed = (str(getattr(tag, "needed", "")) for section in dynamic for tag in section.iter_tags("DT_NEEDED"))
        return frozenset(section.name for section in sections), frozenset(needed)


def _examine_executable(program: Program, path: str, may_be_script: bool) -> None:
    if contents := _contents(path, os.stat(path).st_ctime_ns):
        program.sections, program.libraries = contents[0], program.libraries | contents[1]
    elif may_be_script:
        program.is_script = True
    else:
        raise UserError(
            f"{path} is a script, which can only be launched, with `followChildren` on. "
            "Make `program` its interpreter, and put the script in `args`."
        )
    if not program.core and not os.access(path, os.X_OK):
        raise UserError(f"{path} is not executable. Run chmod +x on it.")
    if program.is_python:
        scripts = (script for script in program.files_named() if script.suffix == ".py")
        text = "\n".join(script.read_text(encoding="utf-8-sig", errors="replace") for script in scripts)
        program.modules = frozenset(re.findall(r"\w+", " ".join(_IMPORT.findall(text))))


def own_libraries(program: Program) -> Iterator[frozenset[str]]:
    """The names of the sections of each library that it starts with, but for the system's."""
    environment = os.environ | {"LD_LIBRARY_PATH": program.variable("LD_LIBRARY_PATH") or ""}
    command = ["ldd", program.path or ""]
    listed = subprocess.run(command, env=environment, cwd=program.cwd, capture_output=True, check=False).stdout
    for path in map(os.fsdecode, re.findall(rb"^\t(?:.* => )?(.*/.*) \(0x", listed, re.MULTILINE)):
        if not path.startswith(("/lib", "/usr/lib")):
            with _elf(os.path.join(program.cwd, path), f"{path} is not a library.") as elf:
                yield frozenset(section.name for section in elf.iter_sections())


def _examine_core(program: Program, path: str) -> None:
    if not os.path.isfile(path):
        raise UserError(f"The core file {path} does not exist. Check `coreDumpPath`.")
    program.core = path
    cut_short = (
        f"The core file {path} is truncated. Copy it again, or write it again with enough disk space "
        "and time for the dump to finish."
    )
    not_a_core = f"{path} is not a core file. If it is compressed, unpack it first."
    with _elf(path, not_a_core) as elf:
        magic_is_right = elf["e_type"] == "ET_CORE"
    if not magic_is_right:
        raise UserError(not_a_core)
    with _elf(path, cut_short) as elf:
        program.core_machine = str(elf["e_machine"])
        if elf["e_shoff"] + elf["e_shnum"] * elf["e_shentsize"] > os.path.getsize(path):
            raise UserError(cut_short)


def is_installed(path: str) -> bool:
    """Whether a package has brought the file, which the user then hasn't built."""
    real = os.path.realpath(path)
    return real.startswith(("/usr/", "/bin/", "/sbin/", "/lib")) or _holds_packages(Path(real).parent)


@functools.lru_cache(maxsize=1024)
def _holds_packages(folder: Path) -> bool:
    is_root = folder.name in ("site-packages", "dist-packages", "lib-dynload") or (folder / "conda-meta").is_dir()
    return is_root or (folder != folder.parent and _holds_packages(folder.parent))


def libraries_in(maps: str) -> frozenset[str]:
    """From the text of a process's `maps`."""
    return frozenset(re.findall(r"/(lib[^/\n]+)$", maps, re.MULTILINE))


def _examine_process(program: Program, pid: int) -> None:
    try:
        maps = Path(f"/proc/{pid}/maps").read_text(errors="replace")
    except FileNotFoundError:
        raise UserError(f"There is no process {pid}. Check `processId`.") from None
    except OSError as error:
        raise UserError(f"Process {pid} can't be examined: {error.strerror}. Attach as the user who runs it.") from None
    program.libraries = libraries_in(maps)
    executable = os.path.realpath(f"/proc/{pid}/exe")
    program.path = executable if os.path.isfile(executable) else None
