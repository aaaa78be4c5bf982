import contextlib
import io
import json
import zipfile

import numpy as np
import pytest

from cttissue.errors import InputError
from cttissue.features.scan import Scan
from cttissue.imaging.phantom import torso_phantom
from cttissue.learning.modelfile import SHIPPED, load_model
from cttissue.learning.segmenter import Segmenter


@pytest.fixture(scope="module")
def members():
    with zipfile.ZipFile(SHIPPED / "tissues.cttissue") as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def with_manifest(members, change):
    manifest = json.loads(members["manifest.json"])
    change(manifest)
    return members | {"manifest.json": json.dumps(manifest)}


def test_a_model_is_saved_as_it_was_read(tmp_path):
    model = load_model(None, "l3")
    model.save(tmp_path / "copy")
    assert load_model(tmp_path / "copy", "l3").identity == model.identity


def test_the_shipped_models_fit_their_limit():
    assert 1e6 < sum(path.stat().st_size for path in SHIPPED.glob("*.cttissue")) < 15e6


def test_refusals_name_their_cause(tmp_path, members):
    with pytest.raises(InputError, match="no model file"):
        load_model(tmp_path / "absent", "tissues")
    with pytest.raises(InputError, match="is for `l3`"):
        load_model(SHIPPED / "l3.cttissue", "tissues")
    with pytest.raises(InputError, match="Update CTTissue"):
        load_model(zipped(tmp_path / "newer", with_manifest(members, lambda m: m.update(format=99))), "tissues")
    unknown = with_manifest(members, lambda m: m["stages"][1]["settings"]["features"].append("future/1"))
    with pytest.raises(InputError, match="future/1"):
        Segmenter(load_model(zipped(tmp_path / "unknown", unknown), "tissues"))


def test_a_pickle_is_not_loaded(tmp_path, members):
    np.save(buffer := io.BytesIO(), np.array([{}], object))
    with pytest.raises(InputError, match="damaged"):
        load_model(zipped(tmp_path / "pickle", members | {"1/roots.npy": buffer.getvalue()}), "tissues")


def test_a_cut_or_changed_file_is_refused(tmp_path):
    content, rng = (SHIPPED / "tissues.cttissue").read_bytes(), np.random.default_rng(0)
    for at in rng.integers(5000, len(content) - 5000, 6):
        for damaged in content[:at], content[:at] + bytes(40) + content[at + 40 :]:
            (tmp_path / "damaged").write_bytes(damaged)
            with pytest.raises(InputError, match="damaged"):
                load_model(tmp_path / "damaged", "tissues")


def test_damage_inside_a_sound_zip_is_refused_or_harmless(tmp_path, members):
    scan, rng = Scan(torso_phantom((50, 4, 4)).volume), np.random.default_rng(0)

    def leaves(value):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield value, key
            if isinstance(item, dict | list):
                yield from leaves(item)

    def garble(manifest):
        places = list(leaves(manifest))
        holder, key = places[rng.integers(len(places))]
        holder[key] = [None, -1, 300, "x", [], {}, 2.5, [[1]]][rng.integers(8)]

    refused = 0
    for trial in range(120):
        name = rng.choice(sorted(members))
        content = np.frombuffer(members[name], np.uint8).copy()
        content[rng.integers(len(content), size=3)] = rng.integers(256, size=3)
        damaged = with_manifest(members, garble) if trial % 2 else members | {name: content.tobytes()}
        refused += 1
        with contextlib.suppress(InputError):
            model = load_model(zipped(tmp_path / "fuzzed", damaged), "tissues")
            labels = Segmenter(model).label(scan, [3])
            assert set(np.unique(labels)) <= {0, *(label.value for label in model.classes)}
            assert all(label.terminology and bytes(label.colour) for label in model.classes)
            refused -= 1
    assert refused > 40
