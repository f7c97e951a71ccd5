"""Muon for the hidden convolutions, and AdamW for everything else."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

WEIGHT_DECAY, MAX_GRADIENT = 0.05, 10.0
# Pretrained kernels come at any scale, so their step is set in proportion to their size.
BACKBONE_RATE = 1.5
# The share of the learning rate for the rest of a pretrained backbone.
BACKBONE_SHARE = 0.25


class Optimiser:
    def __init__(self, network: nn.Module, pretrained: nn.Module | None, bf16: bool) -> None:
        """`network` must be in channels-last form, in which a kernel can be viewed as a matrix."""
        self._parameters = [each for each in network.parameters() if each.requires_grad]
        self._pretrained = set(pretrained.parameters()) if pretrained else set()
        # Only convolutions without a bias are followed by a normalisation, and surely hidden.
        self._kernels = [
            layer.weight
            for layer in network.modules()
            if isinstance(layer, nn.Conv2d)
            and layer.weight.requires_grad
            and layer.bias is None
            and layer.groups == 1
        ]
        kernels = set(self._kernels)
        self._rest = [each for each in self._parameters if each not in kernels]
        groups = defaultdict(list)
        for each in self._rest:
            share = BACKBONE_SHARE if each in self._pretrained else 1
            groups[share, WEIGHT_DECAY * (each.ndim > 1)].append(each)
        self._adam = torch.optim.AdamW(
            [
                {"params": members, "share": share, "weight_decay": decay}
                for (share, decay), members in groups.items()
            ],
            fused=True,
        )
        self._muons = [
            torch.optim.Muon(
                [_as_matrix(kernel.detach())],
                weight_decay=0 if kernel in self._pretrained else WEIGHT_DECAY,
                momentum=0.9,
                ns_steps=4,
                adjust_lr_fn="match_rms_adamw",
            )
            for kernel in self._kernels
        ]
        self._precision = nullcontext if bf16 else WithoutBf16

    def step(self, rate: float) -> None:
        nn.utils.clip_grad_norm_(self._parameters, MAX_GRADIENT)
        for group in self._adam.param_groups:
            group["lr"] = rate * group["share"]
        # Read all at once: each read waits for a GPU.
        spreads = [_as_matrix(kernel.detach()).std() for kernel in self._kernels]
        sizes = torch.stack(spreads).tolist() if spreads else []
        for kernel, size, muon in zip(self._kernels, sizes, self._muons, strict=True):
            [group] = muon.param_groups
            [matrix] = group["params"]
            assert kernel.grad is not None
            matrix.grad = _as_matrix(kernel.grad)
            group["lr"] = rate * (BACKBONE_RATE * size if kernel in self._pretrained else 1)
        with self._precision():
            for optimiser in (self._adam, *self._muons):
                optimiser.step()
        for parameter in self._parameters:
            parameter.grad = None

    def state(self) -> dict[str, Tensor]:
        return {
            f"{place}/{name}": tensor
            for place, (optimiser, parameter) in self._places().items()
            for name, tensor in optimiser.state.get(parameter, {}).items()
        }

    def restore(self, state: Mapping[str, Tensor]) -> None:
        places = self._places()
        for key, tensor in state.items():
            place, _, name = key.rpartition("/")
            optimiser, parameter = places[place]
            # The fused step takes for granted that layouts agree.
            like = parameter if tensor.ndim else parameter.new_empty(())
            optimiser.state[parameter][name] = torch.empty_like(like).copy_(tensor)

    def _places(self) -> dict[str, tuple[torch.optim.Optimizer, Tensor]]:
        """Each parameter and its optimiser, by the name under which checkpoints keep its state."""
        places: dict[str, tuple[torch.optim.Optimizer, Tensor]] = {
            f"0/{index}": (self._adam, each) for index, each in enumerate(self._rest)
        }
        for number, muon in enumerate(self._muons, start=1):
            places[f"{number}/0"] = muon, muon.param_groups[0]["params"][0]
        return places


class WithoutBf16(TorchFunctionMode):
    """Keeps tensors in fp32 where code asks for bf16.

    PyTorch's Muon always turns to bf16, which would take most of a step where it is emulated.
    """

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        return (Tensor.clone if func is Tensor.bfloat16 else func)(*args, **(kwargs or {}))


def _as_matrix(kernel: Tensor) -> Tensor:
    return kernel.permute(0, 2, 3, 1).view(len(kernel), -1)
