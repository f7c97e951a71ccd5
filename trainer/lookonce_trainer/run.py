"""The training loop, and the checkpoint from which it resumes."""

import ctypes
import logging
import platform
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch

from lookonce_exporter.checkpoints import Checkpoint
from lookonce_models.backends.backend import Device
from lookonce_models.datasets import Dataset, Sample, merge, read_photos
from lookonce_models.errors import DatasetError, DeviceError, OptionError
from lookonce_models.evaluation.runner import detect_all
from lookonce_models.evaluation.scores import score, too_few_images
from lookonce_models.pipeline import Pipeline
from lookonce_models.utils.progress import progress
from lookonce_trainer.batches import Batches
from lookonce_trainer.data import read_data
from lookonce_trainer.grid_capacity import crowding_advice
from lookonce_trainer.initial_network import initial_network, reference_for
from lookonce_trainer.learner import REFERENCE, Learner, part_of
from lookonce_trainer.losses import REACH
from lookonce_trainer.recipe import Recipe
from lookonce_trainer.resuming import Record, recipe_for, saved_run
from lookonce_trainer.schedule import Schedule
from lookonce_trainer.shrinking import check_shrinking, lighten_stem, shrink
from lookonce_trainer.teaching import ask_teacher, checksum_of, with_answers, without_classes
from lookonce_trainer.torch_backend import TorchBackend

CHECKPOINT = "checkpoint.safetensors"
SECONDS_BETWEEN_SAVES = 180
# The tensor in which a checkpoint keeps what the teacher saw, so that it is asked only once.
ANSWERS = "answers"
UNCHECKED = "No image is held out, so nothing will show whether the run has worked"

log = logging.getLogger("lookonce")


class Run:
    def __init__(
        self,
        data: Sequence[Path],
        out: Path,
        settings: Mapping[str, object],
        *,
        background: Sequence[Path] = (),
        empty: Sequence[Path] = (),
        resume: bool = False,
        device: Device = "auto",
    ) -> None:
        """`settings` are the fields of `Recipe` that the user gave."""
        _keep_freed_memory()
        self.out, self.device = out, _choose_device(device)
        saved = saved_run(out / CHECKPOINT, resume)
        record = Record.model_validate_json(saved.training_record) if saved else None
        self.recipe = recipe = recipe_for(settings, record)
        _check_photos(recipe, background, empty)
        whole_trainval = record.whole_trainval if record else recipe.holdout == 0
        known = saved.card.labels if saved else ()
        self.training, self.validation = read_data(data, recipe, whole_trainval, known)
        if recipe.keep_classes:
            kept = Dataset(known or Checkpoint.load(recipe.start).card.labels, [])
            self.training, self.validation = (
                merge([kept, each]) for each in (self.training, self.validation)
            )
        self._background, self._empty = (
            [photo for folder in folders for photo in read_photos(folder)]
            for folders in (background, empty)
        )
        labelled = {class_id for each in self.training.samples for class_id in each.class_id}
        images = len(self.training.samples)
        self.record = record or Record(
            recipe=recipe,
            images=images,
            background_images=len(self._background) + len(self._empty),
            whole_trainval=whole_trainval,
        )
        self.record.recipe = recipe
        self._epoch_steps = -(-images // recipe.batch)
        self._steps = recipe.epochs * self._epoch_steps

        torch.manual_seed(recipe.seed)
        if saved:
            self._resume(saved)
        else:
            self._begin(" + ".join(path.resolve().name for path in data), sorted(labelled))
        self._backend = TorchBackend(self.learner.average, self.device)
        reach = REACH[recipe.loss_for(self.card)]
        for warning in (
            crowding_advice(self.training.samples, self.card, reach),
            too_few_images(self.validation, labelled) if self.validation.samples else UNCHECKED,
        ):
            if warning:
                log.warning("%s", warning)

    def _begin(self, data: str, labelled: Sequence[int]) -> None:
        recipe, labels, photos = self.recipe, self.training.labels, self._background
        card, network = initial_network(recipe, labels)
        sources = filter(None, [card.training_data, f"{data} ({self.record.images} images)"])
        name = recipe.name or self.out.resolve().name
        update = {"name": name, "trained": True, "training_data": ", then ".join(sources)}
        self.card = card = card.model_copy(update=update)
        reference = reference_for(recipe, card, network)
        self.record.reference = reference.card if reference else None
        # Labelling is slow, so whatever else may be refused comes first.
        recipe.loss_for(card)
        check_shrinking(network, card, recipe)

        self.record.taught_checksum = checksum_of(self._for_teacher)
        answers = ask_teacher(Dataset(labels, self._for_teacher), recipe, self.device)
        self._answers = without_classes(answers, labelled, first_image=len(photos))
        batches = self._batches()
        if recipe.light_stem:
            lighten_stem(network, card, batches, self.device)
        if recipe.shrink:
            shrink(network, card, recipe.shrink, batches, self.device)
        self.learner = Learner(network, card, batches, self.device, reference)

    def _resume(self, saved: Checkpoint) -> None:
        record, card, state = self.record, saved.card, saved.training_tensors
        labels, images = self.training.labels, len(self.training.samples)
        if (card.labels, record.images) != (labels, images):
            raise DatasetError(
                f"the run in {self.out} has {record.images} images of {', '.join(card.labels)}"
                f"; this data has {images} of {', '.join(labels)}"
            )
        if record.background_images != (photos := len(self._background) + len(self._empty)):
            raise DatasetError(
                f"the run in {self.out} has {record.background_images} background and empty photos"
                f"; got {photos}"
            )
        if record.taught_checksum != checksum_of(self._for_teacher):
            raise DatasetError(
                f"the teacher of the run in {self.out} labelled other photos; "
                "pass the same --background and --data, in the same order"
            )
        self.card, self._answers = card, state.get(ANSWERS, torch.empty(0, 7)).numpy()
        weights = part_of(state, REFERENCE)
        reference = Checkpoint(record.reference or card, weights) if weights else None
        self.learner = Learner(saved.network(), card, self._batches(), self.device, reference)
        self.learner.restore(saved.weights, state)

    @property
    def _for_teacher(self) -> list[Sample]:
        return self._background + (self.training.samples if self.recipe.keep_classes else [])

    def _batches(self) -> Batches:
        count, sure = len(self._background), self.recipe.teacher_confidence
        taught = with_answers([*self._background, *self.training.samples], self._answers, sure)
        background, samples = [*taught[:count], *self._empty], taught[count:]
        return Batches(samples, background, self.recipe, Schedule(self._steps, self.card))

    def train(self) -> None:
        record = self.record
        self.out.mkdir(parents=True, exist_ok=True)
        log.info(
            "Training %s on %s: %d images, %d in the background, %d held out, %d classes",
            self.card.name, self.device, record.images, record.background_images,
            len(self.validation.samples), len(self.card.labels),
        )  # fmt: skip
        saved_at = time.monotonic()
        bar = progress(self.learner.steps(record.step), self._steps, "step", done=record.step)
        for step in bar:
            torch.manual_seed(self.recipe.seed + record.step)  # Dropout too must resume exactly.
            terms = self.learner.learn(step)
            record.step += 1
            for name, term in terms.items():
                so_far = record.epoch_losses.get(name, 0)
                record.epoch_losses[name] = so_far + term / self._epoch_steps
            bar.set_postfix(loss=f"{sum(terms.values()):.2f}", refresh=False)

            is_checked = record.step % (self.recipe.check_every * self._epoch_steps) == 0
            is_checked |= record.step == self._steps
            if record.step % self._epoch_steps == 0:
                bar.clear()
                self._end_epoch(is_checked)
            if is_checked or time.monotonic() - saved_at > SECONDS_BETWEEN_SAVES:
                self.checkpoint().save(self.out / CHECKPOINT)
                saved_at = time.monotonic()

    def checkpoint(self) -> Checkpoint:
        weights, state = self.learner.average.state_dict(), self.learner.state()
        state[ANSWERS] = torch.from_numpy(self._answers)
        return Checkpoint(self.card, weights, state, self.record.model_dump_json())

    def _end_epoch(self, is_checked: bool) -> None:
        record = self.record
        row = {"loss": sum(record.epoch_losses.values()), **record.epoch_losses}
        if is_checked and self.validation.samples:
            found = detect_all(self.validation, Pipeline(self.card, self._backend))
            row["map"] = score(self.validation, list(found)).map
        record.history.append({name: round(value, 4) for name, value in row.items()})
        record.epoch_losses = {}
        summary = ", ".join(f"{name} {value:.2f}" for name, value in row.items())
        log.info("Epoch %d of %d: %s", len(record.history), self.recipe.epochs, summary)


def _check_photos(recipe: Recipe, background: Sequence[Path], empty: Sequence[Path]) -> None:
    if recipe.keep_classes and not (background and recipe.background_ratio):
        raise OptionError(
            "--keep-classes needs --background, some 200 ordinary photos that show the old "
            "classes, and a --background-ratio over 0; they would otherwise be forgotten"
        )
    if recipe.teacher and not background:
        raise OptionError("--teacher needs --background, the photos that it is to label")
    if (background or empty) and not recipe.background_ratio:
        raise OptionError("--background and --empty need a --background-ratio over 0")


def _keep_freed_memory() -> None:
    """Stop glibc from returning each step's tensors to the kernel, only to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_max, 0)
        libc.mallopt(trim_threshold, -1)


def _choose_device(device: Device) -> str:
    if device == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    if device != "cpu" and not torch.cuda.is_available():
        raise DeviceError("CUDA is unavailable: PyTorch finds no GPU")
    return "cpu" if device == "cpu" else "cuda"
