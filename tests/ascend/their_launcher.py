"""Build the launcher that Triton-Ascend's driver generates, from a checkout of it, against the mock runtime."""

import ast
import importlib.util
import subprocess
import sysconfig
import warnings
from types import SimpleNamespace

# The least that the generated code needs of the toolkit's headers. The profiler's part never runs.
HEADER = """
#include <Python.h>
#include <algorithm>
#include <string>
#include <sys/syscall.h>
#include <vector>
typedef void *rtStream_t;
typedef int rtError_t, aclError;
enum { RT_ERROR_NONE, ACL_SUCCESS = 0, RT_MEMCPY_HOST_TO_DEVICE = 1, ACL_MEM_LOCATION_TYPE_DEVICE = 1 };
struct aclrtPtrAttributes { struct { int type; } location; };
inline int aclrtPointerGetAttributes(void *, aclrtPtrAttributes *found) { return found->location.type = 1, 0; }
struct MsprofApi;
struct MsprofCommandHandle { unsigned long long type, profSwitch; };
extern "C" {
int MsprofRegisterCallback(unsigned, int (*)(unsigned, void *, unsigned)) { return 0; }
int rtGetC2cCtrlAddr(uint64_t *, uint32_t *);
int rtMemcpy(void *, uint64_t, const void *, uint64_t, int);
int rtKernelLaunch(const void *, uint32_t, void *, uint32_t, void *, void *);
int rtStreamSynchronize(void *);
}
"""


def generate(checkout, signature, has_ffts, lock, workspace):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of an escape in a function that is not used
        tree = ast.parse((checkout / "third_party/ascend/backend/driver.py").read_text())
    tree.body = [node for node in tree.body if getattr(node, "name", "") in ("ty_to_cpp", "make_launcher")]
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign) and getattr(node.targets[0], "id", "").startswith("cpp_msprof_call_"):
            node.value = ast.Constant("")
    allocations = {
        "allocate_memory": f"workspace_addr_ptr = (void *){workspace}ull;",
        "allocate_sync_block_lock": f"syncBlockLock_ptr = (void *){lock}ull;",
        "async_launch": "launch_call();",
    }
    names = {
        "get_ascend_arch_from_env": str,
        "is_ffts_supported": lambda arch: has_ffts,
        "force_disable_ffts": bool,
        "_is_auto_map_parallel_blocks_enabled": bool,
        "NPUUtils": lambda: SimpleNamespace(get_aivector_core_num=lambda: 40, get_aicore_num=lambda: 20),
        "get_backend_func": lambda name, *rest: allocations.get(name, ""),
    }
    exec(compile(ast.fix_missing_locations(tree), "driver.py", "exec"), names)
    metadata = SimpleNamespace(
        mix_mode="mix", compile_on_910_95=not has_ffts, parallel_mode="simd", force_simt_only=False
    )
    vars(metadata).update(workspace_size=int(bool(workspace)), lock_num=int(bool(lock)))
    return names["make_launcher"]({}, dict(enumerate(signature)), metadata)


def build(source, folder, runtime):
    """Gives its `launch`."""
    (folder / "precompiled.h").write_text(HEADER)
    (folder / "launcher.cpp").write_text(source)
    flags = ["-shared", "-fPIC", "-w", f"-I{sysconfig.get_path('include')}"]
    subprocess.run(["c++", *flags, folder / "launcher.cpp", runtime, "-o", folder / "launcher.so"], check=True)
    spec = importlib.util.spec_from_file_location("__triton_launcher", folder / "launcher.so")
    return importlib.util.module_from_spec(spec).launch
