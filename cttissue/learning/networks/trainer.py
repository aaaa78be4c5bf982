"""The one training loop, and export to ONNX."""

import io
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from cttissue.files import whole_file
from cttissue.progress import Progress, silent

CHECKPOINT_STEPS = 200
WARM_UP_STEPS = 40
LEARNING_RATE = 8e-3

Loss = Callable[[nn.Module, np.random.Generator], Tensor]
"""Draws a batch with the generator and gives the network's loss on it."""


def fit(
    network: nn.Module,
    loss: Loss,
    steps: int,
    *,
    checkpoint: Path | None = None,
    rate: float = LEARNING_RATE,
    progress: Progress = silent,
) -> None:
    """Train in place, going on from ``checkpoint`` where it exists. The rate falls linearly to nothing.

    Hidden convolutions are trained by Muon, which gets further than Adam in the few steps that a CPU affords.
    """
    network.to(memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    hidden = [weight for weight in network.parameters() if weight.dim() == 4 and min(weight.shape[:2]) >= 16]
    others = [weight for weight in network.parameters() if all(weight is not other for other in hidden)]
    adam = torch.optim.AdamW(others, weight_decay=0.0)
    momenta = [torch.zeros_like(weight) for weight in hidden]
    done = 0
    if checkpoint and checkpoint.exists():
        state = torch.load(checkpoint)
        network.load_state_dict(state["network"])
        adam.load_state_dict(state["adam"])
        done, momenta = state["done"], state["momenta"]
    for step in range(done, steps):
        now = rate * min((step + 1) / WARM_UP_STEPS, 1 - step / steps)
        torch.manual_seed(step)
        network.zero_grad()
        value = loss(network, np.random.default_rng([steps, step]))
        value.backward()
        adam.param_groups[0]["lr"] = now
        adam.step()
        for weight, momentum in zip(hidden, momenta, strict=True):
            _muon_step(weight, momentum, now)
        if checkpoint and ((step + 1) % CHECKPOINT_STEPS == 0 or step + 1 == steps):
            state = {"network": network.state_dict(), "adam": adam.state_dict(), "done": step + 1, "momenta": momenta}
            with whole_file(checkpoint) as scratch:
                torch.save(state, scratch)
        progress((step + 1) / steps, "Training a network")
    network.eval()


@torch.no_grad()
def _muon_step(weight: Tensor, momentum: Tensor, rate: float) -> None:
    """Step along the orthogonalised Nesterov momentum. torch's own Muon takes no convolutions and uses bfloat16."""
    if weight.grad is None:
        return
    momentum.lerp_(weight.grad, 0.1)
    update = weight.grad.lerp(momentum, 0.9).reshape(len(weight), -1)
    update /= update.norm() + 1e-12
    for _ in range(4):  # Newton-Schulz, with the coefficients of Jordan et al. (2024)
        gram = update @ update.T
        update = 3.4445 * update + (-4.7750 * gram + 2.0315 * gram @ gram) @ update
    weight.mul_(1 - 0.1 * rate).sub_(update.view(weight.shape), alpha=rate * 0.2 * max(update.shape) ** 0.5)


def export(network: nn.Module, channels: int, side: int = 64) -> bytes:
    """The network as ONNX, for any number of images of any size that it takes. It must take this ``side``."""
    sizes = {0: "images", 2: "rows", 3: "columns"}
    with warnings.catch_warnings(action="ignore"):  # the newer exporter writes this machine's paths into the model
        torch.onnx.export(
            network.eval(),
            (torch.zeros(1, channels, side, side),),
            buffer := io.BytesIO(),  # type: ignore[arg-type]
            input_names=["hu"],
            dynamic_axes={"hu": sizes},
            opset_version=17,
            dynamo=False,
        )
    return buffer.getvalue()
