"""The last step before the program: gdb runs this file as its exec-wrapper.

gdb can pass arguments and variables only through a shell and its own command line, and both change
text. This script takes them from a private file instead. It runs without gpu-dap on its path. With
`--after DESCRIPTOR`, it first waits for that to be closed.
"""

import marshal
import os
import sys


def main() -> None:
    import _signal  # type: ignore[import-not-found]  # `signal` would import `enum`, on every launch

    if sys.argv[2] == "--after":
        os.read(gate := int(sys.argv[3]), 1)
        os.close(gate)
    with open(sys.argv[1], "rb") as file:
        argv, cwd, env, streams = marshal.load(file)
    os.unlink(sys.argv[1])
    for descriptor, path in enumerate(streams):
        # A descriptor that was inherited is used as it is, as in a shell.
        is_file = descriptor == 0 and path != streams[1]
        # An editor's terminal, which has both outputs, controls the program.
        mode = os.O_RDONLY if is_file else os.O_RDWR
        flags = mode if path == streams[1] == streams[2] else mode | os.O_NOCTTY
        opened = path if isinstance(path, int) else os.open(path, flags)
        os.dup2(opened, descriptor)
        os.close(opened)
    for name, value in env.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    # Python ignores these two, and the program would inherit that.
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(number, _signal.SIG_DFL)
    os.chdir(cwd)
    try:
        os.execv(argv[0], argv)
    except OSError as error:
        print(f"gpu-dap: {argv[0]} can't be run: {error.strerror}. For a script, check its #! line.", file=sys.stderr)
        sys.exit(127)


if __name__ == "__main__":
    main()
