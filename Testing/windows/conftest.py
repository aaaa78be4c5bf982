import pytest

from cttissue.imaging.phantom import torso_phantom
from cttissue.windows.classifier import WindowClassifier
from training.window_renders import render


@pytest.fixture(scope="session")
def shown():
    """Gives a slice of the phantom in a window: 0 is its lowest slice and 1 its highest."""
    hu = torso_phantom((10, 2, 2)).volume.hu
    settings = {"bone": (400, 1800), "soft_tissue": (40, 400), "lung": (-600, 1500)}
    return lambda window, height=0.4: render(hu[round(height * (len(hu) - 1))], *settings[window])


@pytest.fixture(scope="session")
def classifier():
    return WindowClassifier()


@pytest.fixture(scope="session")
def labelled(shown, tmp_path_factory):
    """A folder like the project's figures: 12 articles to train on and 2 held out, each with two windows."""
    folder = tmp_path_factory.mktemp("figures")
    lines = ["file,window,article"]
    for article in range(14):
        part = "train" if article < 12 else "check"
        (folder / part).mkdir(exist_ok=True)
        for window, label in (("bone", "bone"), ("soft_tissue", "other")):
            shown(window, 0.05 + article / 20).save(folder / part / f"{article}{window}.png")
            lines.append(f"{part}/{article}{window}.png,{label},A{article}")
    (folder / "labels.csv").write_text("\n".join(lines))
    return folder
