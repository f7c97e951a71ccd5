import json

import pytest
import torch

from lookonce_trainer.grid import Predictors, overlap
from lookonce_trainer.losses import LOSSES, paper_loss

PADDING = [-1.0] * 5


def test_the_papers_loss_reproduces_the_worked_example(shared):
    example = json.loads((shared / "reference/worked-example.json").read_text())
    objects = [
        [*(edge / 448 for edge in each["box"]), each["class_id"]] for each in example["truth"]
    ]
    predictors = Predictors.of(torch.tensor([example["prediction"]]), 2)
    terms = paper_loss(predictors, torch.tensor([[*objects, PADDING]]))
    actual = {name: term.item() for name, term in terms.items()}
    assert actual | {"total": sum(actual.values())} == pytest.approx(example["loss"], abs=1e-4)


@pytest.mark.parametrize("name", LOSSES)
def test_an_image_without_objects_only_lowers_confidences(name):
    grid = torch.full((1, 3, 3, 12), 0.5, requires_grad=True)
    sum(LOSSES[name](Predictors.of(grid, 2), torch.tensor([[PADDING]])).values()).backward()
    assert (grid.grad != 0).any(dim=(0, 1, 2)).nonzero().flatten().tolist() == [4, 9]
    assert (grid.grad >= 0).all()


def test_the_tuned_loss_finds_room_for_two_classes_with_one_centre():
    torch.manual_seed(0)
    objects = torch.tensor([[[0.3, 0.1, 0.7, 0.9, 0], [0.1, 0.3, 0.9, 0.7, 1], PADDING]])
    raw = (0.1 * torch.randn(1, 5, 5, 12)).requires_grad_()
    optimiser = torch.optim.Adam([raw], 0.05)
    for _ in range(200):
        boxes = raw[..., :10].unflatten(-1, (2, 5))
        boxes = torch.cat([boxes[..., :2], boxes[..., 2:].sigmoid()], dim=-1).flatten(-2)
        predictors = Predictors.of(torch.cat([boxes, raw[..., 10:].softmax(-1)], dim=-1), 2)
        optimiser.zero_grad()
        sum(LOSSES["tuned"](predictors, objects).values()).backward()
        optimiser.step()
    scores, best = (predictors.confidence[0, :, None] * predictors.classes[0]).max(dim=0)
    assert scores.min() > 0.8
    assert overlap(predictors.xyxy[0, best], objects[0, :2, :4])[0].min() > 0.85
