"""The server, checked by a client that isn't ours."""

import json
import subprocess
import sys

from tests.support import BLUR, PROGRAMS
from tests.test_packaging import new_environment


def test_dap_python_stops_on_a_work_item(opencl_host, tmp_path):
    python = new_environment("3.12", tmp_path)
    subprocess.run([python, "-m", "pip", "--quiet", "install", "--no-compile", "dap-python>=1.0.1,<2"], check=True)
    printed = subprocess.check_output([python, PROGRAMS / "with_dap_python.py", sys.executable, opencl_host, BLUR])
    assert json.loads(printed) == ["blur item (19,13,0)", "435", 0]
