import json

import pytest
import torch

from lookonce_trainer.grid import IGNORED, Predictors, overlap
from lookonce_trainer.losses import LOSSES, imitation_loss, paper_loss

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


@pytest.mark.parametrize("name", LOSSES)
def test_nothing_is_learnt_in_a_region_to_ignore(name):
    grid = torch.full((1, 4, 4, 12), 0.5, requires_grad=True)
    objects = torch.tensor([[[0, 0, 0.5, 1, IGNORED], [0.9, 0.9, 0.92, 0.92, IGNORED]]])
    sum(LOSSES[name](Predictors.of(grid, 2), objects).values()).backward()
    expected = torch.tensor([[False, False, True, True]] * 3 + [[False, False, True, False]])
    assert torch.equal(grid.grad[0].any(dim=-1), expected)


def test_imitation_ends_at_the_references_answers_except_near_a_new_class():
    torch.manual_seed(0)
    theirs = torch.rand(1, 5, 5, 12)
    theirs[..., 10:] = theirs[..., 10:].softmax(dim=-1)
    new_object = torch.tensor([[[0, 0, 0.2, 0.2, 2]]])

    def loss(grid):
        ours = Predictors.of(torch.cat([grid, torch.zeros(1, 5, 5, 1)], dim=-1), 2)
        return imitation_loss(ours, Predictors.of(theirs, 2), new_object).item()

    for channel in (0, 3, 4, 10):
        near, far = theirs.clone(), theirs.clone()
        near[0, :2, :2, channel] /= 2
        far[0, 2, 2, channel] /= 2
        assert loss(near) == loss(theirs) < loss(far)
