"""The arguments that the commands on one scan share."""

import argparse


def add_scan_arguments(parser: argparse.ArgumentParser) -> None:
    """The scan, its series, the model, the patient's sex and age, and the DICOM export."""
    parser.add_argument("scan", metavar="SCAN", help="a DICOM folder or file, or a NIfTI, NRRD or MetaImage file")
    parser.add_argument("--series", metavar="N", help="the DICOM series, as `cttissue series` lists them")
    parser.add_argument("--model", metavar="FILE", help="a model file (default: the shipped model)")
    parser.add_argument("--sex", type=_sex, choices=("F", "M"), help="default: from DICOM")
    parser.add_argument("--age", type=float, metavar="YEARS", help="default: from DICOM")
    parser.add_argument("--dicom-seg", action="store_true", help="also write the labels as a DICOM SEG")


def _sex(text: str) -> str:
    return {"FEMALE": "F", "MALE": "M"}.get(text.upper(), text.upper())
