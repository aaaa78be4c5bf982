"""``cttissue series``: the series in a DICOM folder, and the one that would be measured."""

import argparse


def add_parser(commands: argparse._SubParsersAction) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "series",
        help="list the series in a DICOM folder",
        description="List the series in a DICOM folder or zip, best first. Give another's number as --series.",
    )
    parser.add_argument("folder", metavar="FOLDER", help="a DICOM folder, zip or DICOMDIR")
    return parser


def run(options: argparse.Namespace) -> None:
    from cttissue.cli.progress import progress_bar
    from cttissue.imaging.dicom.loading import list_series

    with progress_bar() as progress:
        found = list_series(options.folder, progress=progress)
    rows = [("Series", "Patient", "Date", "Images", "Step mm", "Plane", "Kind", "Kernel", "Description", "Use")]
    for each in found:
        use = "chosen" if each.chosen else f"no: {each.problem}" if each.problem else ""
        facts = (each.study_date, each.images, each.step_mm, each.plane, each.kind, each.kernel, each.description)
        rows.append((each.key, str(each.patient), *(str(fact or "-") for fact in facts), use))  # type: ignore[arg-type]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    if not any(each.chosen for each in found) and not all(each.problem for each in found):
        print("None is chosen, since they are of several patients or studies. Give --series.")
