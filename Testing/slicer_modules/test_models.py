import pytest

from cttissue.errors import InputError


@pytest.fixture
def library(lib, tmp_path):
    return lib.models.ModelLibrary(tmp_path / "models")


def retrain(library, name, content):
    path = library.nextVersion(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)


def test_revert_goes_back_a_version_at_a_time_and_old_ones_make_room(lib, library):
    for version in range(1, 26):
        retrain(library, "Liver", str(version))
    assert library.versionCount("Liver") == lib.models.KEPT_VERSIONS
    assert library.revert("Liver") == "Liver" and library.file("Liver").read_text() == "24"


def test_names_are_safe_as_folders_and_never_replace_a_model(library):
    retrain(library, "My model", "mine")
    assert [library.freeName(name) for name in ("my model", "default", "a/b: c.", "")] == [
        "my model 2",
        "default 2",
        "a b c",
        "My model 2",
    ]
    retrain(library, "Other", "other")
    for name in "../up", "default", "", "My model":
        with pytest.raises(InputError):
            library.rename("Other", name)
    assert [library.file(name).read_text() for name in library.names()] == ["mine", "other"]
