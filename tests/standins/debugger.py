"""What the stand-ins share: gdb's own MI commands. `-a-b` is the method `mi_a_b`, and `a` typed is `cli_a`."""

import os
import re
import select
import shlex
import sys
from dataclasses import dataclass
from typing import ClassVar

import psutil

from tests.standins import expressions, mi
from tests.standins.execution import Breakpoint, Execution, Step
from tests.standins.machine import Machine
from tests.standins.mi import Named, Refused, take_option
from tests.standins.scope import Scope

# After these, the thread and frame that `--thread` and `--frame` chose stay selected.
_KEEP_SELECTION = ("-exec-", "-thread-select", "-stack-select-frame", "-interpreter-exec")


@dataclass
class VariableObject:
    expression: str
    # None for a floating one.
    scope: Scope | None
    text: str
    in_scope: bool = True


class Debugger(Execution):
    global_options = ("--thread", "--lane", "--frame", "--language")
    lane_field = "lane"
    # Each with its built-ins.
    languages: ClassVar = {"c": (), "c++": ()}

    def __init__(self):
        self.machine, self.environment = Machine(), dict(os.environ)
        self.settings = {"scheduler-locking": "replay", "print demangle": "on"}
        self.breakpoints, self.objects, self.convenience, self.host_symbols = {}, {}, {}, {}
        self.program = self.path = self.wrapper = self.terminal = self.thread = None
        self.level = self.last_breakpoint = 0

    def serve(self):
        self.notify("=thread-group-added", id="i1")
        unread, busy = b"", False
        try:
            while True:
                sys.stdout.flush()
                if select.select([0], [], [], None if not self.running else 0 if busy else 0.01)[0]:
                    if not (more := os.read(0, 1 << 16)):
                        return
                    *lines, unread = (unread + more).split(b"\n")
                    for line in lines:
                        self.answer(line.decode())
                busy = self.running and self.tick()
        finally:
            sys.stdout.flush()
            self.end_process()

    def notify(self, head, **fields):
        print(mi.record(head, fields))

    def say(self, text, stream="~"):
        print(stream + mi.value(text))

    def answer(self, line):
        self.token, name, rest = re.fullmatch(r"(\d*)(\S*)(.*)", line).groups()
        was_running = self.running
        try:
            result = self.execute(name, mi.words(rest))
        except Refused as error:
            self.notify(f"{self.token}^error", msg=error)
        else:
            self.notify(f"{self.token}^{'running' if self.running > was_running else 'done'}", **result or {})
            if self.running > was_running:
                self.notify("*running", **{"thread-id": "all"})
        print("(gdb) ")

    def handler(self, name):
        return getattr(self, f"mi_{name.lstrip('-').replace('-', '_')}", None)

    def execute(self, name, arguments):
        if not (handler := self.handler(name)):
            raise Refused(f"Undefined MI command: {name[1:]}")
        options = {}
        while arguments[1:] and arguments[0] in self.global_options:
            options[arguments[0]] = arguments[1]
            del arguments[:2]
        if "--frame" in options and "--thread" not in options:
            raise Refused("Cannot specify --frame without --thread")
        if (language := options.get("--language", "c++")) not in self.languages:
            raise Refused(f"Invalid --language argument: {language}")
        selection, self.builtins = (self.thread, self.level), self.languages[language]
        try:
            if "--thread" in options:
                self.thread, self.level = self.find_thread(options["--thread"]), 0
            with self.lane_option(name, int(options.get("--lane", -1))):
                if "--frame" in options:
                    self.mi_stack_select_frame([options["--frame"]])
                return handler(arguments)
        finally:
            if options and not name.startswith(_KEEP_SELECTION):
                self.thread, self.level = selection

    def find_thread(self, number):
        if int(number) not in self.machine.threads:
            raise Refused(f"Invalid thread id: {number}")
        return self.machine.threads[int(number)]

    def stopped_thread(self):
        if self.running:
            raise Refused("Selected thread is running.")
        if not self.thread or self.thread.number not in self.machine.threads:
            raise Refused("No registers.")
        return self.thread

    def scope(self, thread, lane, level):
        return Scope(self, thread, lane, level)

    def here(self):
        if not self.thread or self.thread.number not in self.machine.threads:
            return self.scope(None, 0, 0)
        return self.scope(self.stopped_thread(), self.thread.lane, self.level)

    def evaluate(self, text, scope=None):
        return expressions.evaluate(expressions.parse(text), scope or self.here())

    def window(self, thread, lane, space, address, count):
        return self.machine.window(thread, lane, space, address, count)

    def owner(self, value):
        return {"thread-group": "i1"}

    def thread_created(self, thread):
        self.notify("=thread-created", id=thread.number, **{"group-id": self.inferior_of(thread)})

    def inferior_of(self, thread):
        return "i1"

    # Settings and files

    def mi_gdb_exit(self, arguments):
        self.notify(f"{self.token}^exit")
        sys.exit()

    def mi_gdb_set(self, arguments):
        self.settings[" ".join(arguments[:-1])] = arguments[-1]

    def mi_gdb_show(self, arguments):
        if " ".join(arguments) not in self.settings:
            raise Refused(f'Undefined show command: "{" ".join(arguments)}".')
        return {"value": self.settings[" ".join(arguments)]}

    def mi_fix_breakpoint_script_output(self, arguments):
        """No breakpoint here has a script."""

    def mi_list_features(self, arguments):
        return {"features": []}

    def mi_info_gdb_mi_command(self, arguments):
        return {"command": {"exists": "true" if self.handler(arguments[0]) else "false"}}

    def mi_file_exec_and_symbols(self, arguments):
        (self.path,) = arguments
        self.program = self.programs[os.path.basename(self.path)](self)

    def mi_symbol_list_lines(self, arguments):
        if not (files := self.mi_file_list_exec_source_files(arguments)["files"]):
            raise Refused("-symbol-list-lines: Unknown source file name.")
        own = (known for known in self.loaded_functions() if known.file == files[0]["fullname"])
        return {"lines": [{"pc": hex(known.address(line)), "line": line} for known in own for line in known.lines]}

    def mi_file_list_exec_source_files(self, arguments):
        files = {known.file for known in self.loaded_functions() if f"{known.file}".endswith(f"/{arguments[-1]}")}
        return {"files": [{"file": file, "fullname": file} for file in files]}

    def mi_inferior_tty_set(self, arguments):
        """The wrapper opens the streams."""

    # Breakpoints

    def describe_breakpoint(self, point):
        fields = {"number": point.number, "type": "breakpoint", "disp": "del" if point.temporary else "keep"}
        fields |= {"enabled": "ny"[point.enabled], "addr": "<PENDING>", "pending": point.location}
        for site in point.sites:
            place = {"addr": f"{site.address:#018x}", **self.describe_place(site), "thread-groups": ["i1"]}
            if self.unknown_name(point, site):
                place = {"addr": "<MULTIPLE>", "locations": [{"number": f"{point.number}.1", "enabled": "N"} | place]}
            fields |= place | {"pending": None}
        fields |= {"thread": point.thread, "lane": point.lane, "cond": point.condition, "times": point.times}
        return fields | {"original-location": point.location}

    def add_breakpoint(self, location, **more):
        self.last_breakpoint += 1
        point = self.breakpoints[self.last_breakpoint] = Breakpoint(self.last_breakpoint, location, **more)
        return point

    def mi_break_insert(self, arguments, lane=None):
        if self.running:
            raise Refused("Cannot execute this command while the target is running.")
        temporary, may_wait, _ = (take_option(arguments, flag, False) for flag in ("-t", "-f", "--qualified"))
        condition, thread, source, line, function = (
            take_option(arguments, name) for name in ("-c", "-p", "--source", "--line", "--function")
        )
        if arguments and arguments[0].startswith("-"):
            raise Refused(f"-break-insert: Unknown option ``{arguments[0][1:]}''")
        location = f"{source}:{line}" if source else function or arguments[0]
        sites = self.resolve(Breakpoint(0, location))
        if not sites and not may_wait:
            raise Refused(f'Function "{location}" not defined.')
        limits = {"condition": condition, "thread": thread and int(thread), "lane": lane}
        limits |= {"own_builtins": self.builtins, "builtins": self.builtins}
        return {
            "bkpt": self.describe_breakpoint(self.add_breakpoint(location, temporary=temporary, sites=sites, **limits))
        }

    def mi_break_condition(self, arguments):
        point = self.breakpoints[int(arguments[0])]
        before, point.condition = point.condition, " ".join(arguments[1:]) or None
        # For now it is parsed in the language of the code.
        point.builtins = self.languages.get("hip", ())
        try:
            if unknown := [name for site in point.sites if (name := self.unknown_name(point, site))]:
                raise Refused(f'No symbol "{unknown[0]}" in current context.')
        except Refused:
            point.condition = before
            raise

    def mi_break_info(self, arguments):
        return {
            "BreakpointTable": {"body": Named("bkpt", [self.describe_breakpoint(self.breakpoints[int(arguments[0])])])}
        }

    def mi_break_list(self, arguments):
        return {
            "BreakpointTable": {"body": Named("bkpt", list(map(self.describe_breakpoint, self.breakpoints.values())))}
        }

    def mi_break_delete(self, arguments):
        for number in arguments or list(self.breakpoints):
            self.breakpoints.pop(int(number), None)

    def mi_break_enable(self, arguments, enabled=True):
        for number in arguments:
            self.breakpoints[int(number)].enabled = enabled

    def mi_break_disable(self, arguments):
        self.mi_break_enable(arguments, enabled=False)

    def mi_break_watch(self, arguments):
        watched = self.evaluate(arguments[0])
        point = self.add_breakpoint(arguments[0], watched=watched, before=watched.bytes)
        return {"wpt": {"number": point.number, "exp": point.location}}

    # Running

    def mi_exec_run(self, arguments):
        self.start_process()
        self.resume()

    def mi_target_attach(self, arguments):
        """To a process that has yet to do anything."""
        self.process, self.is_attached = psutil.Process(int(arguments[0])), True
        self.mi_file_exec_and_symbols([self.process.exe()])
        self.start_model(self.process.cmdline()[1:])
        next(self.thread.code)
        self.stop(self.thread)

    def mi_exec_continue(self, arguments):
        self.resume()

    def begin_step(self, kind):
        thread = self.stopped_thread()
        if kind == "finish" and self.level == len(thread.frames) - 1:
            raise Refused('"finish" not meaningful in the outermost frame.')
        self.resume(Step(thread, kind, len(thread.frames) - self.level * (kind == "finish"), thread.lane))

    def mi_exec_next(self, arguments):
        self.begin_step("next")

    def mi_exec_step(self, arguments):
        self.begin_step("step")

    def mi_exec_finish(self, arguments):
        self.begin_step("finish")

    def mi_exec_next_instruction(self, arguments):
        self.begin_step("instruction")

    # Threads and frames

    def describe_place(self, frame):
        function = frame.function
        if not function.file:
            return {"func": function.name, "from": function.library}
        return {
            "func": function.name,
            "file": os.path.basename(function.file),
            "fullname": function.file,
            "line": frame.line,
        }

    def describe_frame(self, thread, depth, *, level, lane=None, with_arguments=True):
        scope = self.scope(thread, thread.lane if lane is None else lane, depth)
        function = scope.frame.function
        shown = self.settings.get("print frame-arguments") != "none"
        names = list(function.variables)[: function.arguments]
        arguments = [{"name": name, "value": scope.variable(name).glance() if shown else "..."} for name in names]
        fields = {"level": level, "addr": f"{scope.frame.address:#018x}", "args": arguments if with_arguments else None}
        return fields | self.describe_place(scope.frame) | {"arch": self.gpu if function.on_gpu else "i386:x86-64"}

    def mi_stack_info_frame(self, arguments):
        return {"frame": self.describe_frame(self.stopped_thread(), self.level, level=self.level, with_arguments=False)}

    def mi_stack_select_frame(self, arguments):
        if int(arguments[0]) >= len(self.stopped_thread().frames):
            raise Refused(f"Invalid frame id: {arguments[0]}")
        self.level = int(arguments[0])

    def mi_stack_list_frames(self, arguments):
        thread = self.stopped_thread()
        levels = range(len(thread.frames))
        return {
            "stack": Named("frame", [self.describe_frame(thread, n, level=n, with_arguments=False) for n in levels])
        }

    def mi_stack_list_arguments(self, arguments):
        functions = [frame.function for frame in reversed(self.stopped_thread().frames)]
        typed = [[{"name": name, "type": kind.name} for name, kind in each.variables.items()] for each in functions]
        frames = [{"level": n, "args": typed[n][: each.arguments]} for n, each in enumerate(functions)]
        return {"stack-args": Named("frame", frames)}

    def mi_stack_list_variables(self, arguments):
        self.stopped_thread()
        scope, listed = self.here(), []
        function = scope.frame.function
        for index, (name, kind) in enumerate(function.variables.items()):
            listed.append({"name": name, "arg": 1 if index < function.arguments else None})
            if arguments == ["--simple-values"]:
                listed[-1] |= {"type": kind.name, "value": scope.summary(name) if kind.code else None}
        # gdb begins with the innermost block, where a loop's counter is.
        return {"variables": sorted(listed, key=lambda entry: entry["name"] != "i")}

    def mi_thread_info(self, arguments):
        if arguments[1:] or (arguments and not arguments[0].isdecimal()):
            raise Refused("Invalid MI command")
        threads = self.machine.threads
        chosen = [threads[int(n)] for n in arguments if int(n) in threads] if arguments else threads.values()
        current = self.thread.number if self.thread and not arguments else None
        return {"threads": [self.describe_thread(thread) for thread in chosen], "current-thread-id": current}

    def describe_thread(self, thread):
        frame = None if self.running else self.describe_frame(thread, 0, level=0)
        return {"id": thread.number, "frame": frame, "state": "running" if self.running else "stopped"}

    # Values

    def mi_data_evaluate_expression(self, arguments):
        if len(arguments) != 1:
            raise Refused("-data-evaluate-expression: Usage: -data-evaluate-expression expression")
        return {"value": self.evaluate(arguments[0]).text()}

    def describe_object(self, name, value):
        try:
            text = value.glance()
        except Refused:
            text = ""
        count = value.type.length or len(value.type.members) or int(value.type.is_pointer)
        return {"name": name, "numchild": count, "value": text, "type": value.type.name}

    def create_object(self, name, expression, scope):
        if name in self.objects:
            raise Refused("Duplicate variable object name")
        try:
            fields = self.describe_object(name, self.evaluate(expression, scope))
        except Refused:
            raise Refused("-var-create: unable to create variable object") from None
        self.objects[name] = VariableObject(expression, scope, fields["value"])
        if scope and scope.thread:
            fields |= {"thread-id": scope.thread.number, self.lane_field: scope.lane if scope.thread.width else None}
        return fields | {"has_more": 0}

    def mi_var_create(self, arguments):
        if len(arguments) != 3:
            raise Refused("-var-create: Usage: NAME FRAME EXPRESSION.")
        return self.create_object(arguments[0], arguments[2], self.here() if arguments[1] == "*" else None)

    def object_value(self, name):
        if name not in self.objects:
            raise Refused("Variable object not found")
        return self.evaluate(self.objects[name].expression, self.objects[name].scope)

    def mi_var_delete(self, arguments):
        if not self.objects.pop(arguments[0], None):
            raise Refused("Variable object not found")

    def mi_var_list_children(self, arguments):
        name = arguments[-1]
        children = self.object_value(name).children().items()
        listed = [self.describe_object(f"{name}.{label}", child) | {"exp": label} for label, child in children]
        return {"numchild": len(listed), "children": Named("child", listed), "has_more": 0}

    def mi_var_assign(self, arguments):
        target, known = self.object_value(arguments[0]), self.objects[arguments[0]]
        known.text = known.scope.store(target, self.evaluate(arguments[1]), announce=False).text()
        return {"value": known.text}

    def mi_var_update(self, arguments):
        changes = []
        for name, known in reversed(self.objects.items()):
            in_scope = bool(known.scope) and known.scope.frame in known.scope.thread.frames
            text = self.object_value(name).glance() if in_scope else None
            if known.in_scope and text != known.text:
                changes.append({"name": name, "value": text, "in_scope": str(in_scope).lower()})
                changes[-1] |= {"type_changed": "false", "has_more": 0}
            known.text, known.in_scope = text, in_scope
        return {"changelist": changes}

    def mi_data_read_memory_bytes(self, arguments):
        start = self.evaluate(arguments[0])
        for count in range(int(arguments[1]), 0, -1):
            try:
                data = self.here().read(start.type.space, start.number, count)
            except Refused:
                continue
            begin = f"{start.type.space}#" * bool(start.type.space) + f"{start.number:#018x}"
            return {"memory": [{"begin": begin, "offset": "0x0", "contents": data.hex()}]}
        raise Refused("Unable to read memory.")

    def mi_data_write_memory_bytes(self, arguments):
        start = self.evaluate(arguments[0])
        self.here().write(start.type.space, start.number, bytes.fromhex(arguments[1]))

    # The console

    def mi_interpreter_exec(self, arguments):
        name, rest = re.fullmatch(r"(\w*)\S*\s*(.*)", arguments[1]).groups()
        if not (handler := getattr(self, f"cli_{name}", None)):
            raise Refused(f'Undefined command: "{name}".  Try "help".')
        handler(rest)

    def announce_selection(self, **lane):
        frame = self.describe_frame(self.thread, self.level, level=self.level)
        self.notify("=thread-selected", id=self.thread.number, **lane, frame=frame)

    def cli_handle(self, text):
        """The only signals here are faults and the adapter's interrupt, and both stop."""

    def cli_set(self, text):
        name, _, rest = text.partition(" ")
        if name == "exec-wrapper":
            self.wrapper = shlex.split(rest)
        elif name == "environment":
            self.environment |= dict([rest.split("=", 1)])
        elif name == "var":
            self.evaluate(rest)
        else:
            self.mi_gdb_set(text.split())

    def cli_with(self, text):
        setting, command = text.split(" -- ")
        before = dict(self.settings)
        self.cli_set(setting)
        self.mi_interpreter_exec(["console", command])
        self.settings = before

    def cli_output(self, text):
        self.say(self.evaluate(text).text())

    def cli_whatis(self, text):
        self.say(f"type = {self.evaluate(text).type.name}\n")

    def cli_ptype(self, text):
        kind = self.evaluate(text).type
        self.say(f"type = {kind.name}\n" if kind.element or kind.code else f"type = class {kind.name} {{\n}}\n")

    def cli_dump(self, text):
        _, kind, path, what = text.split(None, 3)
        if kind == "memory":
            start, end = (int(number, 0) for number in what.split())
            what = f"*(char*){start}@{end - start}"
        data = self.evaluate(what).bytes
        with open(path, "wb") as file:
            file.write(data)

    def cli_info(self, text):
        topic, _, argument = text.partition(" ")
        if topic not in ("symbol", "line"):
            raise Refused(f'Undefined info command: "{text}".')
        address = int(argument.lstrip("*"), 0)
        is_mangled = self.settings["print demangle"] == "off"
        if is_mangled and address in self.host_symbols:
            self.say(f"{self.host_symbols[address]} in section .data.rel.ro\n")
        for function in self.program.functions:
            # A function begins on the line before its first statement.
            start = function.address(function.lines[0] - 1)
            if start <= address < function.address(function.lines[-1] + 1):
                line = function.lines[0] - 1 + (address - start) // 16
                name = (is_mangled and function.symbol) or function.name
                found = {"symbol": f"{name} + {address - start} in section .text", "line": f"Line {line}"}
                self.say(found[topic] + f' of "{function.file}"' * (topic == "line") + "\n")
                return
