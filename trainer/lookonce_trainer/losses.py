"""The paper's loss and a tuned one.

Both take the predictors and [N, M, 5] objects: xyxy in fractions of the image, then the class,
or `PADDING` or `IGNORED` in its place. Both return named terms, whose sum is the loss.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from lookonce_trainer.grid import IGNORED, Predictors, centre_of, overlap, shared_area, size_of

Loss = Callable[[Predictors, Tensor], dict[str, Tensor]]

COORDINATE_WEIGHT, NO_OBJECT_WEIGHT = 5.0, 0.5
GIOU_WEIGHT = 4.0
MAX_PREDICTORS = 8
IOU_POWER = 3.0
# How many cells from its own an object may be predicted.
REACH = {"paper": 0, "tuned": 1}


def paper_loss(predictors: Predictors, objects: Tensor) -> dict[str, Tensor]:
    """Summed squares. A cell learns its first object, with the predictor that fits it best."""
    with torch.no_grad():
        at_home = (predictors.steps_to(objects[..., :4]) == 0) & (objects[..., 4:] >= 0)
        at_home &= at_home.cumsum(dim=1) == 1
        ious, _ = overlap(objects[:, :, None, :4], predictors.xyxy[:, None])
        image, row = at_home.any(dim=2).nonzero(as_tuple=True)
        iou, best = torch.where(at_home, ious, -1)[image, row].max(dim=1)

    xyxy, class_id = objects[image, row, :4], objects[image, row, 4].long()
    offset = centre_of(xyxy) * predictors.side - predictors.cell[best]
    classes = functional.one_hot(class_id, predictors.classes.shape[-1])
    idle = ~_in_ignored_region(predictors, objects)
    idle[image, best] = False

    def squares(predicted: Tensor, target: Tensor) -> Tensor:
        return (predicted[image, best] - target).square().sum()

    terms = {
        "xy": COORDINATE_WEIGHT * squares(predictors.offset, offset),
        "sqrt_wh": COORDINATE_WEIGHT * squares(predictors.root_size, size_of(xyxy).sqrt()),
        "responsible": squares(predictors.confidence, iou),
        "others": NO_OBJECT_WEIGHT * predictors.confidence[idle].square().sum(),
        "classes": squares(predictors.classes, classes),
    }
    return {name: term / len(objects) for name, term in terms.items()}


def tuned_loss(predictors: Predictors, objects: Tensor) -> dict[str, Tensor]:
    """GIoU for boxes, cross-entropy for classes, and for confidence against the IoU."""
    image, row, chosen = _assign(predictors, objects)
    truth = objects[image, row]
    iou, giou = overlap(predictors.xyxy[image, chosen], truth[:, :4])
    target = torch.zeros_like(predictors.confidence)
    target[image, chosen] = iou.detach()
    taught = ~_in_ignored_region(predictors, objects)
    taught[image, chosen] = True

    true_class = predictors.classes[image, chosen, truth[:, 4].long()]
    terms = {
        "boxes": GIOU_WEIGHT * (1 - giou).sum(),
        "confidence": functional.binary_cross_entropy(
            predictors.confidence, target, taught.float(), reduction="sum"
        ),
        "classes": -(true_class + 1e-9).log().sum(),
    }
    return {name: term / max(len(chosen), len(objects)) for name, term in terms.items()}


def imitation_loss(predictors: Predictors, reference: Predictors, objects: Tensor) -> Tensor:
    """The tuned loss, with another network's predictors as the truth.

    That network knows the first classes. It has no say near an object of a later one.
    """
    known = reference.classes.shape[-1]
    near = predictors.steps_to(objects[..., :4]) <= REACH["tuned"]
    taught = ~(near & (objects[..., 4:] >= known)).any(dim=1)
    weight = reference.confidence * taught

    _, giou = overlap(predictors.xyxy, reference.xyxy)
    ratios = (reference.classes + 1e-9) / (predictors.classes[..., :known] + 1e-9)
    errors = GIOU_WEIGHT * (1 - giou) + (reference.classes * ratios.log()).sum(dim=-1)
    confidence = functional.binary_cross_entropy(
        predictors.confidence, reference.confidence, taught.float(), reduction="sum"
    )
    return ((weight * errors).sum() + confidence) / weight.sum().clamp(min=len(objects))


def feature_loss(features: Tensor, target: Tensor) -> Tensor:
    """The squared error, as a share of the target's variance."""
    return (features.float() - target.float()).square().mean() / (target.float().var() + 1e-9)


@torch.no_grad()
def _in_ignored_region(predictors: Predictors, objects: Tensor) -> Tensor:
    """Which predictors have the cell of such a region's centre, or a box mostly in it: [N, P]."""
    regions, xyxy = objects[..., :4], predictors.xyxy[:, None]
    inside = shared_area(regions[:, :, None], xyxy) > size_of(xyxy).prod(dim=-1) / 2
    at_home = predictors.steps_to(regions) == 0
    return ((inside | at_home) & (objects[..., 4:] == IGNORED)).any(dim=1)


@torch.no_grad()
def _assign(predictors: Predictors, objects: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Give each object the nearby predictors that already suit it best.

    An object that many predictors fit gets more of them. The fit counts the class, so a rider
    and a horse with one centre settle in different cells. Returns indices of image, object
    and predictor.
    """
    xyxy, class_id = objects[..., :4], objects[..., 4:].long()
    near = (predictors.steps_to(xyxy) <= REACH["tuned"]) & (class_id >= 0)
    iou, giou = overlap(xyxy[:, :, None], predictors.xyxy[:, None])
    class_rows = class_id.clamp(min=0).expand_as(iou)
    score = predictors.classes.mT.gather(1, class_rows) * predictors.confidence[:, None]
    fit = near * (score + 1e-6).sqrt() * (iou + 0.05 * (1 + giou)) ** IOU_POWER

    best_ious = (iou * near).topk(min(MAX_PREDICTORS, iou.shape[2])).values
    wanted = best_ious.sum(dim=2, keepdim=True).floor().clamp(min=1)
    rank = fit.argsort(dim=2, descending=True).argsort(dim=2)
    # A contested predictor goes to the object that ranks it highest, so none is left without.
    claim = torch.where(near & (rank < wanted), MAX_PREDICTORS - rank + iou, 0)
    strength, row = claim.max(dim=1)
    image, chosen = strength.nonzero(as_tuple=True)
    return image, row[image, chosen], chosen


LOSSES: dict[str, Loss] = {"paper": paper_loss, "tuned": tuned_loss}
