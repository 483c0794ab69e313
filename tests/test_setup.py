"""`scripts/setup`, with a Python that only notes that it was asked to install."""

import json
import shutil
import subprocess

from tests.support.needs import ROOT


def test_it_installs_again_only_once_a_plain_install_has_replaced_the_editable_one(tmp_path):
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    (tmp_path / "pyproject.toml").touch()
    (programs := tmp_path / ".venv/bin").mkdir(parents=True)
    for name in ("python", "pip"):
        (programs / name).write_text('#!/bin/sh\necho "$@" >>installs\n')
        (programs / name).chmod(0o755)
    (metadata := tmp_path / ".venv/lib/python3.11/site-packages/earmark-1.dist-info").mkdir(parents=True)

    def installs(**origin):
        (metadata / "direct_url.json").write_text(json.dumps({"dir_info": origin}))
        subprocess.run([tmp_path / "scripts/setup"], check=True)
        return (tmp_path / "installs").read_text().count("--editable")

    assert [installs(editable=True), installs(editable=True), installs()] == [1, 1, 2]
