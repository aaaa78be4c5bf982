"""Support vector machines with a Gaussian kernel, as model stages. scikit-learn fits them; numpy runs them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cttissue.learning.modelfile import Stage, refusing_damage


@dataclass(frozen=True, eq=False)
class Rows:
    """Examples to learn from."""

    values: NDArray[np.float32]
    """(rows, features)."""
    labels: NDArray[np.str_]
    costs: NDArray[np.float32]
    """The price of an error on each row, known as C."""

    def __getitem__(self, chosen: NDArray) -> "Rows":
        return Rows(self.values[chosen], self.labels[chosen], self.costs[chosen])

    def __add__(self, other: "Rows") -> "Rows":
        return Rows(*(np.concatenate([getattr(self, name), getattr(other, name)]) for name in vars(self)))


@dataclass(frozen=True, eq=False)
class Svm:
    """One machine for each class against all other rows. They share the kernel ``exp(-|(a - b) / widths|²)``."""

    features: tuple[str, ...]
    classes: tuple[str, ...]
    widths: NDArray[np.float32]
    rows: Rows
    """The support vectors. They fix the boundary, so it can be fitted again from them with new rows added."""
    weights: NDArray[np.float32]
    """(rows, classes)."""
    offsets: NDArray[np.float32]

    @classmethod
    def fit(cls, rows: Rows, features: Sequence[str], classes: Sequence[str], widths: NDArray) -> "Svm":
        """Learn each of ``classes``. Rows with any other label count against all of them."""
        from sklearn.svm import SVC

        weights, offsets = np.zeros((len(rows.labels), len(classes)), np.float32), np.zeros(len(classes), np.float32)
        for index, name in enumerate(classes):
            fitted = SVC(gamma=1).fit(rows.values / widths, rows.labels == name, sample_weight=rows.costs)
            weights[fitted.support_, index], offsets[index] = fitted.dual_coef_[0], fitted.intercept_[0]
        kept = np.flatnonzero(weights.any(axis=1))
        return cls(tuple(features), tuple(classes), widths.astype(np.float32), rows[kept], weights[kept], offsets)

    def margins(self, values: NDArray) -> NDArray[np.float32]:
        """(rows, classes): above 0 for a member of the class, and beyond 1 or −1 where the case is clear."""
        distances = np.array([np.square(self.rows.values - row) @ self.widths**-2 for row in values.astype(np.float32)])
        return np.exp(-distances) @ self.weights + self.offsets

    def to_stage(self, role: str) -> Stage:
        """As a stage of a model."""
        arrays = {"widths": self.widths, "weights": self.weights, "offsets": self.offsets, **vars(self.rows)}
        return Stage("svm", role, {"features": list(self.features), "classes": list(self.classes)}, arrays)

    @classmethod
    def from_stage(cls, stage: Stage) -> "Svm":
        """Take a stage apart, and refuse one whose parts do not fit each other."""
        with refusing_damage("The model"):
            features, classes = (tuple(map(str, stage.settings[name])) for name in ("features", "classes"))
            labels = stage.arrays["labels"].astype(str).ravel()
            shapes = {
                "values": (len(labels), len(features)),
                "costs": (len(labels),),
                "widths": (len(features),),
                "weights": (len(labels), len(classes)),
                "offsets": (len(classes),),
            }
            arrays = {name: stage.arrays[name].astype(np.float32) for name in shapes}
            for name, array in arrays.items():
                positive = name not in ("costs", "widths") or (array > 0).all()
                if array.shape != shapes[name] or not (array.size and positive and np.isfinite(array).all()):
                    raise ValueError(f"its {name} are not valid")
            rows = Rows(arrays["values"], labels, arrays["costs"])
            return cls(features, classes, arrays["widths"], rows, arrays["weights"], arrays["offsets"])
