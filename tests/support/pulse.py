"""A private PulseAudio, whose only microphone hears what is played into its null sink."""

import subprocess
from contextlib import contextmanager
from ctypes.util import find_library

from tests.support.daemon import environment, wait_for
from tests.support.needs import need, need_program


def private_sound(folder, alsa_config="pcm.unplugged { type hw card NoSuchCard }"):
    """Variables that hide the machine's own sound cards and servers. PortAudio aborts if ALSA defines nothing."""
    need(find_library("portaudio"), "PortAudio (Debian: libportaudio2)")
    (folder / "alsa.conf").write_text(alsa_config)
    return {
        "ALSA_CONFIG_PATH": str(folder / "alsa.conf"),
        "PULSE_SERVER": f"unix:{folder}/socket",
        "PULSE_COOKIE": str(folder / "cookie"),
        "JACK_DEFAULT_SERVER": folder.name,
        "JACK_NO_START_SERVER": "1",
    }


def pulse_client(folder):
    """The variables for the clients of `null_sink(folder)`, whether it runs or not."""
    return private_sound(folder, "pcm.default { type pulse }\nctl.default { type pulse }\n")


@contextmanager
def null_sink(folder):
    """Yields the server's process."""
    need_program("paplay", "pulseaudio-utils")
    variables = pulse_client(folder)
    (folder / "socket").unlink(missing_ok=True)
    private = dict.fromkeys(("HOME", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR", "PULSE_RUNTIME_PATH"), str(folder))
    private |= {f"DBUS_{bus}_BUS_ADDRESS": f"unix:path={folder}/no-bus" for bus in ("SESSION", "SYSTEM")}
    command = [
        need_program("pulseaudio", "pulseaudio"),
        *("-n", "--daemonize=no", "--exit-idle-time=-1", "--realtime=no", "--high-priority=no", "--disable-shm"),
        "--load=module-null-sink rate=44100 channels=2 norewinds=1",
        f"--load=module-native-protocol-unix auth-anonymous=1 socket={folder}/socket",
    ]
    with subprocess.Popen(command, env=environment(**private | variables)) as server:
        try:
            wait_for((folder / "socket").exists, "PulseAudio")
            yield server
        finally:
            server.terminate()
