import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from pathlib import Path

import pytest
from xdist.scheduler import LoadFileScheduling

from earmark import Classifier, Settings
from earmark.audio.files import read
from earmark.audio.pcm import encode_mulaw
from earmark.datasets.manifest import read_manifest
from tests.support.daemon import NO_HURRY, Daemon, patched
from tests.support.needs import CORPUS, need

# The Spanish is read by the English voice, and some of her other prompts are taken for English.
PROMPTS = {
    "en": "en_US_f_Allison/vm-intro.wav",
    "es": "es_MX_f_Allison/dir-intro.wav",
    "fr": "fr_CA_f_June/vm-intro.wav",
    "it": "it_IT_m_Carlo/demo-congrats.wav",
    "ru": "ru_RU_f_IvrvoiceRU/vm-intro.wav",
}


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    """The page's tests go to one worker together. File by file, each would start the browsers and a daemon again."""

    class Scheduling(LoadFileScheduling):
        def _split_scope(self, nodeid):
            return "tests/page" if nodeid.startswith("tests/page/") else super()._split_scope(nodeid)

    return Scheduling(config, log) if config.getvalue("dist") == "loadfile" else None


@pytest.fixture(scope="session")
def corpus():
    """The `dev` clips of the recordings that lie beside the checkout."""
    need((CORPUS / "manifest.csv").exists(), f"real recordings in {CORPUS} (or set TEST_CORPUS)")
    return [clip for clip in read_manifest(CORPUS / "manifest.csv") if clip.split == "dev"]


@pytest.fixture(scope="session")
def default_classifier(tmp_path_factory):
    """With default settings, and nobody enrolled. The first use on a machine downloads Whisper."""
    return Classifier(Settings(data_dir=tmp_path_factory.mktemp("data")))


@pytest.fixture(scope="session")
def classifier(tmp_path_factory):
    """The same without the second opinion, as the tests' daemons and commands are."""
    return Classifier(Settings(data_dir=tmp_path_factory.mktemp("data"), language={"second_opinion": "none"}))


@pytest.fixture(scope="session")
def daemon(classifier):
    """One with default settings and no source, for tests that leave it as they found it."""
    with Daemon() as running:
        yield running


@pytest.fixture(scope="session")
def prompts():
    """Four seconds of a telephone prompt in each language, as μ-law."""
    paths = {code: Path("/usr/share/asterisk/sounds", prompt) for code, prompt in PROMPTS.items()}
    need(all(path.exists() for path in paths.values()), "telephone prompts (Debian: asterisk-core-sounds-*-wav)")
    return {code: encode_mulaw(read(path, 8000)[:32_000]) for code, path in paths.items()}


@pytest.fixture(scope="session")
def routed_config():
    """A route for each language."""
    routes = "".join(f'[[routes]]\nname = "queue-{code}"\nlanguage = "{code}"\n' for code in PROMPTS)
    return f"""languages = {list(PROMPTS)}
{routes}
[decision]
default_route = "operator"
"""


@pytest.fixture(scope="session")
def routed(classifier, routed_config):
    with Daemon("--audiosocket", 0, "--sip", 0, config=routed_config) as daemon:
        yield daemon


@pytest.fixture(scope="session")
def roomy(classifier, routed_config):
    """The same for bursts: it takes more calls at once than it could decide on time."""
    config = f"max_streams = 200\ncalls.idle_seconds = 200\n{routed_config}"
    with Daemon("--audiosocket", 0, "--sip", 0, config=config, command=patched(NO_HURRY)) as daemon:
        yield daemon


@pytest.fixture(scope="session")
def hasty(classifier):
    """Its timeouts run out soon."""
    config = "max_streams = 200\n[decision]\ndeadline_seconds = 0.5\n[calls]\nidle_seconds = 3"
    with Daemon("--audiosocket", 0, config=config) as daemon:
        yield daemon
