"""Training networks. Only this package, and what calls it to train, needs torch."""

from importlib.util import find_spec

from cttissue.errors import InputError

if not (find_spec("torch") and find_spec("onnx")):
    raise InputError(
        "Training a network needs torch and onnx. Install CTTissue with its `train` extra, "
        "or give `--base default` to learn on top of the shipped model without them."
    )
