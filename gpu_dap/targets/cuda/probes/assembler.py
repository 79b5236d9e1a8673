"""Runs ptxas and nvlink."""

from __future__ import annotations

import asyncio
import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

import anyio

from gpu_dap.targets.cuda.binaries.cubin import Cubin, Unsupported
from gpu_dap.targets.cuda.toolkit import find_tool

_DEBUG_OPTIONS = ("-g", "--dont-merge-basicblocks", "--return-at-end")
_AT_ONCE, _KEPT_BYTES = 8, 128 << 20
_recent: dict[tuple[object, ...], bytes] = {}


class Assembler:
    def __init__(self, debugger: str, folder: Path) -> None:
        self._debugger, self._folder, self._turns = debugger, folder, asyncio.Semaphore(_AT_ONCE)

    async def assemble(self, texts: Sequence[bytes], architecture: int, *options: str) -> Cubin:
        """Several are linked. A restart or a later rank that asks for the same doesn't wait again."""
        key = self._debugger, architecture, options, *(hashlib.sha256(text).digest() for text in texts)
        _recent[key] = data = _recent.pop(key, None) or await self._assembled(texts, architecture, options)
        while sum(map(len, _recent.values())) > _KEPT_BYTES:
            del _recent[next(iter(_recent))]
        return Cubin(data)

    async def _assembled(self, texts: Sequence[bytes], architecture: int, options: tuple[str, ...]) -> bytes:
        if not (target := re.search(rb"^\s*\.target\s+sm_\d+([af]?)(.*)", texts[0], re.MULTILINE)):
            raise Unsupported("it is neither a cubin nor PTX")
        arch, output = f"-arch=sm_{architecture}{target[1].decode()}", self._folder / "module.cubin"
        options += _DEBUG_OPTIONS if b"debug" in target[2] else ("--generate-line-info",) * (b".loc" in texts[0])
        sources = [self._folder / f"unit{number}.ptx" for number in range(len(texts))]
        for source, text in zip(sources, texts, strict=True):
            source.write_bytes(text)
        if len(sources) == 1:
            await self._run("ptxas", arch, *options, sources[0], "-o", output)
        else:
            runs = (
                self._run("ptxas", arch, "-c", *options, each, "-o", each.with_suffix(".cubin")) for each in sources
            )
            for failure in filter(None, await asyncio.gather(*runs, return_exceptions=True)):
                raise failure
            await self._run("nvlink", arch, "-g", *(each.with_suffix(".cubin") for each in sources), "-o", output)
        return output.read_bytes()

    async def _run(self, name: str, *arguments: str | Path) -> None:
        if not (tool := find_tool(name, self._debugger)):
            raise Unsupported(f"{name} was not found; put the CUDA Toolkit's `bin` folder on PATH")
        async with self._turns:
            done = await anyio.run_process([tool, *arguments], check=False)
        if done.returncode:
            errors = (line for line in done.stderr.decode(errors="replace").splitlines() if "warning" not in line)
            raise Unsupported(f"{name} refuses it ({next(errors, '').partition(' : ')[2].strip()})")
