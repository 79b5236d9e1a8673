"""Tells a core file that holds an AMD GPU's state from any other."""

from __future__ import annotations

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile
from elftools.elf.segments import NoteSegment

GPU_ONLY = "EM_AMDGPU"


def has_gpu_state(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            notes = (segment for segment in ELFFile(file).iter_segments() if isinstance(segment, NoteSegment))
            return any(note["n_name"] == "AMDGPU" for segment in notes for note in segment.iter_notes())
    except (OSError, ELFError):
        return False
