from types import SimpleNamespace

import pytest

from earmark.errors import AudioError
from earmark.ingest.microphone import devices

CHANNELS = {"HDMI": 0, "USB Headset": 1, "USB Headset Pro": 2, "pulse": 32}


@pytest.fixture(autouse=True)
def portaudio(monkeypatch):
    listed = [
        {"index": index, "name": name, "default_samplerate": 44100.0, "max_input_channels": channels}
        for index, (name, channels) in enumerate(CHANNELS.items())
    ]
    module = SimpleNamespace(query_devices=lambda: listed, default=SimpleNamespace(device=[3, 0]))
    monkeypatch.setattr(devices, "portaudio", lambda: module)


def test_outputs_are_not_listed_and_a_sound_server_is_stereo():
    assert {d.name: d.channels for d in devices.inputs()} == {"USB Headset": 1, "USB Headset Pro": 2, "pulse": 2}


@pytest.mark.parametrize(("name", "index"), [(None, 3), ("usb headset", 1), ("PRO", 2)])
def test_an_input_is_the_default_or_is_found_by_all_or_part_of_its_name(name, index):
    assert devices.find_input(name).index == index


@pytest.mark.parametrize(("name", "fault"), [("usb", "several inputs match"), ("HDMI", "no input matches")])
def test_a_name_that_does_not_pick_one_gets_the_choices(name, fault):
    with pytest.raises(AudioError, match=f"{fault}.*'USB Headset', 'USB Headset Pro'"):
        devices.find_input(name)


def plugged_in(monkeypatch, *names):
    monkeypatch.setattr(devices, "inputs", lambda: [devices.Input(0, name, 48000, 1, False) for name in names])


@pytest.mark.parametrize("name", ["yeti", "Yeti: USB Audio (hw:1,0)"])
def test_an_input_that_comes_back_as_another_card_is_found_again_and_no_other_takes_its_place(monkeypatch, name):
    before = "Yeti: USB Audio (hw:1,0)"
    plugged_in(monkeypatch, "Yeti Nano: USB Audio (hw:1,0)")
    with pytest.raises(AudioError, match="is not connected"):
        devices.find_input(name, like=before)
    plugged_in(monkeypatch, "Yeti Nano: USB Audio (hw:1,0)", "Yeti: USB Audio (hw:2,0)")
    assert devices.find_input(name, like=before).name == "Yeti: USB Audio (hw:2,0)"
