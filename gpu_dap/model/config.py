"""The launch and attach configuration."""

from __future__ import annotations

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

TargetName = Literal["auto", "cuda", "rocm", "intel", "cpu"]


class Config(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, defer_build=True)

    program: str | None = Field(default=None, description="The host program, or the interpreter that runs it.")
    args: list[str] = Field(default=[], description="The program's arguments, passed as they are.")
    cwd: str | None = Field(default=None, description="The program's working folder.")
    env: dict[str, str | None] = Field(
        default={}, description="Environment variables for the program; null unsets one."
    )
    env_file: str | None = Field(default=None, description="A file of NAME=value lines, which `env` overrides.")
    console: Literal["internalConsole", "integratedTerminal", "externalTerminal"] = Field(
        default="internalConsole", description="Where the program's input and output go."
    )
    stop_at_entry: bool = Field(default=False, description="Stop in the host's `main`.")
    break_on_launch: bool = Field(default=False, description="Stop on the first line of every kernel.")
    core_dump_path: str | None = Field(default=None, description="A core file to open instead of running a program.")
    process_id: int | None = Field(default=None, gt=0, description="A running process to attach to.")
    debugger_path: str | None = Field(default=None, description="The debugger to use instead of the one found.")
    debugger_args: list[str] = Field(default=[], description="More arguments for the debugger.")
    debugger_env: dict[str, str] = Field(default={}, description="Environment variables for the debugger alone.")
    debugger_timeout: float = Field(
        default=300,
        gt=0,
        description="Seconds of silence after which a debugger that owes an answer counts as hung.",
    )
    init_commands: list[str] = Field(default=[], description="Debugger commands to run before the program starts.")
    source_file_map: dict[str, str] = Field(
        default={}, description="Source folders at build time, and where they are now."
    )
    max_lanes: int = Field(default=256, ge=1, le=10_000, description="The most lanes to list as threads.")
    log_file: str | None = Field(default=None, description="A file for the conversation with the debugger.")
    target: TargetName = Field(
        default="auto", description="The kind of debugger; `auto` works it out from the program."
    )
    on_api_error: Literal["ignore", "stop"] = Field(
        default="ignore", alias="onAPIError", description="Whether a failing CUDA API call stops the program."
    )
