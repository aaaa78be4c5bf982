import numpy as np
import pytest

from cttissue import InputError
from cttissue.imaging.phantom import torso_phantom
from cttissue.imaging.writing import write_labels, write_scan
from cttissue.learning.mapping import mapped_cases


@pytest.fixture(scope="module")
def phantom():
    return torso_phantom((12.0, 3.0, 3.0))


def save(folder, phantom, scan, **label_files):
    write_scan(phantom.volume, folder / "case_000" / scan)
    for name, labels in label_files.items():
        write_labels(labels, phantom.volume, folder / "case_000" / f"{name}.nii.gz", ())


def test_saros_regions_are_cut_into_our_classes(phantom, tmp_path):
    regions = np.array([0, 2, 1, 3, 2], np.uint8)[phantom.composition]
    regions[phantom.tissues == 4] = 3
    regions[::2] = 255
    save(tmp_path, phantom, "image.nii.gz", **{"body-regions": regions})
    (case,) = mapped_cases(tmp_path, "saros", "composition")
    labels = case.labels("composition", case.volume())
    assert (labels[::2] == 255).all()
    assert np.mean(labels[1::2] == phantom.composition[1::2]) > 0.999

    (case,) = mapped_cases(tmp_path, "saros", "tissues")
    labels = case.labels("tissues", phantom.volume)[1::2]
    assert (labels[phantom.composition[1::2] > 1] == 2).all()
    assert np.mean(labels[phantom.tissues[1::2] == 4] == 255) > 0.95


def test_a_mask_for_each_organ_leaves_the_rest_unscored(phantom, tmp_path):
    save(tmp_path, phantom, "ct.nii.gz", lung=(phantom.tissues == 1) * np.uint8(255), liver=phantom.tissues == 4)
    sections = {"lung": '255 = "lung"', "liver": '1 = "organ"', "absent": '1 = "bone"'}
    (tmp_path / "map.toml").write_text(
        "".join(f'[tissues."{name}.nii.gz"]\n{rule}\n' for name, rule in sections.items())
    )
    (case,) = mapped_cases(tmp_path, tmp_path / "map.toml", "tissues")
    expected = np.where(np.isin(phantom.tissues, (1, 4)), phantom.tissues, 255)
    assert np.array_equal(case.labels("tissues", phantom.volume), expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [('[tissues."a.nii"]\n1 = "liver"', "'liver' is missing or unknown"), ("[l3]", "'tissues'"), ("1 =", "line 1|end")],
)
def test_a_faulty_mapping_is_refused(tmp_path, text, cause):
    (tmp_path / "map.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        mapped_cases(tmp_path, tmp_path / "map.toml", "tissues")
