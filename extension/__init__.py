"""What turns a checkout into a Slicer extension: the archive, the icons and the catalogue entry."""
