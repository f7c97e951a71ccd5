"""Build `stand_in.c`, and run Python on the cards that it pretends to have."""

import json
import os
import re
import subprocess
import sys
from collections import namedtuple
from pathlib import Path

import onnxruntime

from tests.support import lacking, program

SITE = Path(onnxruntime.__file__).parent.parent
PROVIDER = SITE / "onnxruntime/capi/libonnxruntime_providers_cuda.so"
# PyTorch's wheels bring these.
HEADERS = [
    SITE / each / "include" for each in ("nvidia/cu13", "nvidia/cudnn", "triton/backends/nvidia")
]
LIBRARY, PRELOADED = "libcudnn.so.9", "preloaded.so"

# `held` is the process's bytes on the current card, after the call.
Call = namedtuple("Call", "pid thread name bytes holds_gil held")


def build(folder, library=LIBRARY):
    """By default it takes the place of cuDNN too, by bearing that name."""
    if not all(path.exists() for path in (PROVIDER, *HEADERS)):
        lacking("onnxruntime-gpu, and the CUDA build of PyTorch")
    # The provider names each function that it links to or looks up.
    named = subprocess.check_output(
        [
            program("grep"),
            "-aoP",
            r"(?<=\x00)(__cuda|cuda|cudnn|cublas|cu)[A-Z]\w+(?=\x00)",
            PROVIDER,
        ],
        env={"LC_ALL": "C"},
        text=True,
    )
    rest = (f"__attribute__((weak)) int {name}() {{ return 0; }}\n" for name in set(named.split()))
    (folder / "rest.c").write_text("".join(rest))
    sources = [Path(__file__).with_suffix(".c"), folder / "rest.c"]
    flags = ["-w", "-shared", "-fPIC", f"-Wl,-soname,{library}", *(f"-I{each}" for each in HEADERS)]
    subprocess.run([program("gcc"), *flags, *sources, "-o", folder / library], check=True)
    for name in ("libcuda.so.1", "libnvidia-ml.so.1", PRELOADED):
        (folder / name).symlink_to(library)
    return folder


class Machine:
    """Has `gpus` cards of `mib` each, with a compute `capability`, and a `driver` for that CUDA."""

    def __init__(self, libraries, folder, gpus=1, mib=8192, capability=86, driver=13000):
        self._folder = folder
        cards = {
            "GPUS": gpus,
            "MIB": mib,
            "CAPABILITY": capability,
            "DRIVER": driver,
            "FOLDER": folder,
        }
        self.env = {f"STAND_IN_{name}": str(value) for name, value in cards.items()}
        self.env |= {"LD_LIBRARY_PATH": str(libraries), "LD_PRELOAD": str(libraries / PRELOADED)}

    def python(self, code, *arguments, **env):
        """Run code, which must leave standard error empty, and return the JSON that it prints."""
        command = [sys.executable, "-c", f"import json, sys\n{code}", *map(str, arguments)]
        run = subprocess.run(
            command, env=os.environ | self.env | env, capture_output=True, text=True
        )
        assert (run.returncode, run.stderr) == (0, ""), run.stderr
        return json.loads(run.stdout)

    def kill_context(self, pid):
        """From now on, that process gets CUDA's error 700."""
        (self._folder / f"dead.{pid}").touch()

    @property
    def busy(self):
        """While this file exists, no launch of a graph ends."""
        return self._folder / "busy.0"

    def calls(self):
        rows = re.findall(
            r"(\d+) (\d+) (\S+) (\d+) (\d) (\d+)\n", (self._folder / "trace.0").read_text()
        )
        return [Call(*(int(each) if each.isdecimal() else each for each in row)) for row in rows]
