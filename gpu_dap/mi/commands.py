"""Builds MI commands. All of the user's text is quoted here, and nowhere else."""

from __future__ import annotations

from gpu_dap.model.errors import UserError

_ESCAPES = {code: f"\\{code:03o}" for code in [*range(32), *range(127, 256)]} | {34: '\\"', 92: "\\\\"}


def quote(text: str) -> str:
    """One MI argument, which is also a C string literal, in ASCII."""
    if "\0" in text:
        raise UserError("The text holds a NUL character, which a debugger can't be given.")
    return f'"{text.encode(errors="replace").decode("latin-1").translate(_ESCAPES)}"'


def file_name(path: str) -> str:
    """For the commands that split their line as a shell would, and know no octal escapes."""
    return '"' + path.replace("\\", "\\\\").replace('"', '\\"') + '"'


def console(command: str) -> str:
    """A command for the debugger's own command line."""
    return f"-interpreter-exec console {quote(' '.join(command.splitlines()))}"


def evaluate(expression: str) -> str:
    # The space keeps an expression such as `--thread` from being taken for an option.
    return f"-data-evaluate-expression {quote(' ' + expression)}"


def write_memory(address: int, data: bytes) -> str:
    return f"-data-write-memory-bytes {address:#x} {data.hex()}"


def as_typed(command: str) -> str:
    """A command of the user's, which is MI if it begins with a dash."""
    return command if command.startswith("-") else console(command)


def with_options(command: str, options: str) -> str:
    """Put `--thread` and its relatives where MI wants them: straight after the command's name."""
    name, _, rest = command.partition(" ")
    return f"{name} {options} {rest}".rstrip()


def peek(expression: str) -> tuple[str, str]:
    """The first one's result has the value unopened, with its type, and `dynamic` if it has a pretty-printer."""
    return f"-var-create peek * {quote(' ' + expression)}", "-var-delete peek"
