import subprocess

from earmark.common.assets import FRONTEND
from tests.support.needs import need_program


def test_the_modules_pass_the_type_checker():
    checked = subprocess.run([need_program("tsc", "node-typescript"), "-p", FRONTEND], capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout
