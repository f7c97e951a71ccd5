import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from lookonce_trainer.optimiser import Optimiser


class Types(TorchDispatchMode):
    def __enter__(self):
        self.seen = set()
        return super().__enter__()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.seen |= {each.dtype for each in args if isinstance(each, torch.Tensor)}
        return func(*args, **(kwargs or {}))


def one_step(bf16):
    """The change in a hidden kernel, and the types that computed it."""
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(8, 16, 3, bias=False), nn.Conv2d(16, 2, 1))
    optimiser = Optimiser(network.to(memory_format=torch.channels_last), None, bf16)
    before = network[0].weight.detach().clone()
    network(torch.randn(4, 8, 9, 9)).square().sum().backward()
    with Types() as types:
        optimiser.step(0.01)
    return network[0].weight.detach() - before, types.seen


def test_a_processor_without_bf16_takes_the_same_step_in_fp32():
    (rounded, with_bf16), (exact, without) = one_step(True), one_step(False)
    assert (torch.bfloat16 in with_bf16, torch.bfloat16 in without) == (True, False)
    assert torch.cosine_similarity(rounded.flatten(), exact.flatten(), dim=0) > 0.8
