"""The label values and the vertebral levels. Standard library only, so that Slicer can import it."""

from dataclasses import dataclass

UNLABELLED = 255
"""In reference labels: left out of training and scoring."""

LEVELS = ("T12", "L1", "L2", "L3", "L4", "L5")
"""Those that can be measured, from the head down."""
VERTEBRA_MM = 35
"""From the middle of an adult's lumbar vertebra to the next."""

Code = tuple[str, str]
"""A SNOMED CT code and its meaning."""

TISSUE: Code = ("85756007", "Tissue")
STRUCTURE: Code = ("123037004", "Anatomical Structure")


@dataclass(frozen=True)
class LabelClass:
    """One label value. 0 is always background and has no entry."""

    value: int
    name: str
    """A short key, as in tables and file columns."""
    title: str
    """The name that people see, as on a segment."""
    colour: tuple[int, int, int]
    category: Code = TISSUE
    type: Code = TISSUE
    region: Code | None = None
    hu_range: tuple[int, int] | None = None
    """Only voxels within these Hounsfield units, both ends included, belong to the class."""

    @property
    def terminology(self) -> str:
        """The class as Slicer's terminology entry."""
        category, kind, region = (
            f"SCT^{code[0]}^{code[1]}" if code else "^^" for code in (self.category, self.type, self.region)
        )
        return (
            f"Segmentation category and type - DICOM master list~{category}~{kind}~^^"
            f"~Anatomic codes - DICOM master list~{region}~^^"
        )


_FAT: Code = ("55603005", "Fat")
_MUSCLE: Code = ("71616004", "Muscle")

TISSUES = (
    LabelClass(1, "lung", "Lung/gas", (74, 163, 255), STRUCTURE, ("39607008", "Lung")),
    LabelClass(2, "fat", "Fat", (255, 216, 74), TISSUE, ("248300009", "Body fat")),
    LabelClass(3, "muscle", "Muscle", (224, 70, 60), TISSUE, _MUSCLE),
    LabelClass(4, "organ", "Solid organ", (62, 207, 110), STRUCTURE, ("113343008", "Organ")),
    LabelClass(5, "blood", "Blood/contrast", (214, 74, 255), TISSUE, ("87612001", "Blood")),
    LabelClass(6, "bone", "Bone", (245, 240, 225), TISSUE, ("272673000", "Bone")),
)

# The ranges are those of the L3 paper and of the Alberta protocol.
COMPOSITION = (
    LabelClass(1, "muscle", "Skeletal muscle", (224, 70, 60), STRUCTURE, ("127954009", "Skeletal muscle"),
               hu_range=(-29, 150)),
    LabelClass(2, "sat", "Subcutaneous fat", (47, 208, 224), TISSUE, ("67769002", "Subcutaneous fatty tissue"),
               hu_range=(-190, -30)),
    LabelClass(3, "vat", "Visceral fat", (255, 216, 74), TISSUE, _FAT, ("22943007", "Trunk"), (-150, -50)),
    LabelClass(4, "imat", "Intermuscular fat", (62, 207, 110), STRUCTURE, _FAT, _MUSCLE, (-190, -30)),
)  # fmt: skip
