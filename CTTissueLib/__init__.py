"""What the three modules share inside Slicer. It runs on Slicer's own packages; the core runs in the worker."""

from typing import Any, TypeAlias

Node: TypeAlias = Any
"""An MRML node, or None where that is said. Slicer's classes come without type information."""
Widget: TypeAlias = Any
"""A Qt widget or layout."""
