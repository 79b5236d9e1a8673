"""A real AMD code object for tests/programs/offsets.cl, from LLVM's own back end. Only its metadata matters."""

import functools

_MODULE = """
define amdgpu_kernel void @cells(ptr addrspace(1) %out, i32 %width) {{
  %hidden = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
  store volatile ptr addrspace(4) %hidden, ptr addrspace(1) %out
  ret void
}}
declare ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
!llvm.module.flags = !{{!0}}
!0 = !{{i32 1, !"amdhsa_code_object_version", i32 {version}00}}
"""
# By the version: where the ABI has the global offset, after that kernel's own 16 bytes of arguments.
OFFSET_AT = {4: 16, 5: 16 + 40}


@functools.cache
def cells(version):
    from llvmlite import binding

    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine = binding.Target.from_triple("amdgcn-amd-amdhsa").create_target_machine("gfx1100", codemodel="small")
    return machine.emit_object(binding.parse_assembly(_MODULE.format(version=version)))
