"""`wayside init` writes a scenario that runs without edits."""

import os
import tomllib
from pathlib import Path

import numpy as np
import pytest
import samples
from worlds import build_world

import wayside

FILES = {"t.xml": samples.FCD, "t.tcl": samples.NS2, "c.csv": samples.CONTACTS, "gps.csv": samples.GPS}
FILES |= {"s.geojson": samples.GEOJSON, "log.csv": "time,item\n1,x\n2,y\n3,x\n"}


@pytest.mark.parametrize("name", FILES)
def test_generated_scenario_runs_for_each_input_format(write_file, run_command, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    assert run_command("init", write_file(name, FILES[name]))[0] == 0
    assert f'"{name}"' in Path("scenario.toml").read_text()
    assert all(table.height for table in wayside.run("scenario.toml", changes={"seeds": 1}).values())
    assert run_command("init", name)[0] == 2


def test_init_defaults_to_city_and_writes_no_file_on_error(write_file, tmp_path):
    wayside.init(out=tmp_path / "city.toml")
    assert list(wayside.load_scenario(tmp_path / "city.toml").get_studies()) == [
        "routing",
        "caching",
        "learning",
    ]
    with pytest.raises(wayside.InputError, match="snapshot"):
        wayside.init(write_file("t.csv", "vehicle,time,x,y\na,1,5,5\nb,2,9,9"), tmp_path / "no.toml")
    assert not (tmp_path / "no.toml").exists()


def test_inspect_writes_png_map(write_file, run_command, tmp_path):
    for name in ("gps.csv", "s.geojson"):
        assert (
            run_command("inspect", write_file(name, FILES[name]), "--map", tmp_path / f"{name}.png")[0] == 0
        )
        assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")


@pytest.fixture
def convert_sample(write_file, tmp_path):
    def convert_settings(extra_settings=""):
        for name, text in samples.THE_ONE.items():
            write_file(name, text + (extra_settings if name == "settings.txt" else ""))
        return wayside.init(tmp_path / "settings.txt", tmp_path / "town.toml"), tmp_path / "town.toml"

    return convert_settings


def test_the_one_settings_are_converted(convert_sample):
    warnings, path = convert_sample()
    assert warnings == []
    routing = tomllib.loads(path.read_text())["routing"]
    assert (routing["ttl"], routing["buffer"], routing["buffers"]) == (
        "20 min",
        "5000000 B",
        {"4-4": "50000000 B"},
    )
    messages = wayside.run(path).tables["routing_messages"]
    assert (set(messages["source"]), set(messages["destination"])) == ({"0", "1", "2", "3"}, {"3", "4"})
    assert (messages["source"] != messages["destination"]).all()
    assert 125 <= messages["created_s"].min() < messages["created_s"].max() < 1000
    tracks = build_world(wayside.load_scenario(path).model_dump(exclude_none=True)).tracks
    tram_points = tracks.points[tracks.offsets[4] : tracks.offsets[5]]
    assert tram_points[:7].tolist() == [
        [0, 0, 0],
        [5, 0, 0],
        [15, 100, 0],
        [25, 100, 100],
        [30, 100, 100],
        [40, 100, 0],
        [50, 0, 0],
    ]
    x, y = tracks.interpolate_positions(np.repeat(np.arange(4), 200), np.tile(np.arange(200) * 10.0, 4)).T
    assert (np.isclose(x, 0) | np.isclose(y, 0) | np.isclose(x, 100) | np.isclose(x + y, 200)).all()
    assert (tracks.points[tracks.offsets[5] :, 1:] <= (300, 200)).all()


def test_unsupported_settings_are_reported_in_warnings(convert_sample):
    warnings, path = convert_sample(
        "Group1.movementModel = WorkingDayMovement\nGroup3.router = WaveRouter\nGroup.initialEnergy = 5\n"
    )
    for name in ("WorkingDayMovement", "WaveRouter", "Group.initialEnergy"):
        assert name in " ".join(warnings)
        assert name in path.read_text()


def test_run_arrays_become_algorithms_seeds_and_a_sweep(convert_sample):
    run_arrays = "Group.router = SprayAndWaitRouter\nSprayAndWaitRouter.nrofCopies = [2; 8]\n"
    run_arrays += (
        "Group.msgTtl = [5;10;20]\nradio.transmitRange = [30;40;50]\nMovementModel.rngSeed = [1;2]\n"
    )
    warnings, path = convert_sample(run_arrays)
    rows = wayside.run(path, jobs=1)["routing"]
    assert (warnings, rows.height) == ([], 12)
    assert set(rows["algorithm"]) == {"spray-and-wait (copies 2)", "spray-and-wait (copies 8)"}
    assert set(rows["radio.range", "routing.ttl"].rows()) == {
        ("30 m", "5 min"),
        ("40 m", "10 min"),
        ("50 m", "20 min"),
    }


@pytest.mark.skipif(
    "WAYSIDE_THE_ONE" not in os.environ, reason="WAYSIDE_THE_ONE does not name a copy of The ONE"
)
def test_default_scenario_matches_delivery_ratio_of_the_one(tmp_path):
    warnings = wayside.init(
        Path(os.environ["WAYSIDE_THE_ONE"], "default_settings.txt"), tmp_path / "stock.toml"
    )
    assert warnings == ["Group4.interface2 = highspeedInterface: a node has one radio."]
    delivery_ratios = wayside.run(tmp_path / "stock.toml", changes={"seeds": 3})["routing"]["delivery_ratio"]
    assert delivery_ratios.mean() == pytest.approx(0.256, abs=0.045)
