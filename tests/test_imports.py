import json
import os
import subprocess
import sys

EVERY_MODULE = """
import importlib, json, pkgutil, sys, earmark
for module in pkgutil.walk_packages(earmark.__path__, "earmark."):
    if module.name != "earmark.__main__" and not module.name.endswith(("pipecat", "livekit")):
        importlib.import_module(module.name)
print(json.dumps(list(sys.modules)))
"""


def test_the_daemon_imports_no_training_library():
    modules = set(json.loads(subprocess.check_output([sys.executable, "-c", EVERY_MODULE])))
    assert {"earmark.http.routes.listen", "earmark.language.whisper.graph", "onnxruntime"} <= modules
    assert not modules & {"tensorflow", "keras", "librosa", "torch", "scipy", "sklearn", "earmark_training"}


def test_the_clients_load_no_model():
    code = "import sys; from earmark import connect, subscribe; print(*sys.modules)"
    assert not {b"onnxruntime", b"earmark.engine"} & {*subprocess.check_output([sys.executable, "-c", code]).split()}


def test_running_a_model_leaves_no_telemetry_behind(tmp_path):
    code = "import earmark.traits.model as m, earmark.common.assets as a; m.VoiceModel(a.VOICE_MODEL)"
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith(("ORT_", "XDG_")) and name != "CI"
    }
    subprocess.run([sys.executable, "-c", code], env=inherited | {"HOME": str(tmp_path)}, check=True)
    assert list(tmp_path.iterdir()) == []
