"""What a header says of the patient and the acquisition, without a name or a birth date."""

import re
from pathlib import Path

from pydicom import Dataset

from cttissue.files import PathLike
from cttissue.imaging.dicom.frames import frames_of
from cttissue.imaging.dicom.headers import day, number, quietly, read_header, text
from cttissue.imaging.volume import ScanInfo

_PER_YEAR = {"D": 365.25, "W": 52.18, "M": 12, "Y": 1, "": 1}
_NO_AGENT = {"NO", "NONE", "N", "0", "NO CONTRAST", "WITHOUT"}


def info_of_file(path: PathLike) -> ScanInfo:
    """The facts in one DICOM file; none if it cannot be read."""
    with quietly():
        frames = frames_of(header) if (header := read_header(Path(path))) else []
        return info_of(frames[0].data) if frames else ScanInfo()


def info_of(data: Dataset) -> ScanInfo:
    """The facts in a frame's elements. Scanners write 0 for what was not entered."""
    sex, agent = text(data, "PatientSex").upper(), text(data, "ContrastBolusAgent").upper()
    height, studied = number(data, "PatientSize"), day(data, "StudyDate")
    return ScanInfo(
        sex=sex[0] if sex in ("F", "M", "FEMALE", "MALE") else None,
        age_years=_age_years(data),
        height_cm=(round(height * 100, 1) if height < 3 else height) if height else None,  # metres, by the standard
        weight_kg=number(data, "PatientWeight") or None,
        kvp=number(data, "KVP") or None,
        kernel=anonymous(data, "ConvolutionKernel").replace("\\", " ") or None,
        thickness_mm=number(data, "SliceThickness") or None,
        study_date=studied.isoformat() if studied else None,
        contrast_agent=agent not in _NO_AGENT if agent else "ContrastBolusAgentSequence" in data or None,
    )


def anonymous(data: Dataset, keyword: str) -> str:
    """Free text, on one line, without the patient's name or birth date, which staff sometimes type into it."""
    words = text(data, keyword)
    secrets = [re.escape(part) for part in re.split(r"[\W_]+", text(data, "PatientName")) if len(part) > 1]
    if born := day(data, "PatientBirthDate"):
        d, m, y = f"0?{born.day}", f"(0?{born.month}|{born:%b}[a-z]*)", f"({born.year // 100})?{born:%y}"
        secrets += [r"[\W_]{0,2}".join(order) for order in ((y, m, d), (d, m, y), (m, d, y))]
    for secret in sorted(secrets, key=len, reverse=True):
        words = re.sub(secret if len(secret) > 3 else rf"(?<![a-z]){secret}(?![a-z])", "*", words, flags=re.IGNORECASE)
    return " ".join("".join(letter if letter.isprintable() else " " for letter in words).split())


def _age_years(data: Dataset) -> float | None:
    match = re.fullmatch(r"(\d{1,3}) ?([DWMY]?)", text(data, "PatientAge").upper())
    if match and (int(match[1]) or match[2] == "D"):
        return round(int(match[1]) / _PER_YEAR[match[2]], 2)
    born, studied = day(data, "PatientBirthDate"), day(data, "StudyDate")
    if born and studied and born < studied and born.year > 1900:
        years = studied.year - born.year - ((studied.month, studied.day) < (born.month, born.day))
        return years or (studied - born).days * 12 // 365 / 12  # whole years, which do not give the birthday away
    return None
