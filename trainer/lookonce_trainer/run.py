"""The training loop, and the checkpoint from which it resumes."""

import copy
import ctypes
import logging
import platform
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from torch.utils.data import DataLoader

from lookonce_exporter.checkpoints import Checkpoint
from lookonce_models.backends.backend import Device, usable_cores
from lookonce_models.errors import DatasetError, DeviceError
from lookonce_models.evaluation.runner import detect_all
from lookonce_models.evaluation.scores import score
from lookonce_models.pipeline import Pipeline
from lookonce_models.utils.progress import progress
from lookonce_trainer.batches import Batches
from lookonce_trainer.data import read_data
from lookonce_trainer.grid_capacity import crowding_advice
from lookonce_trainer.initial_network import initial_network
from lookonce_trainer.learner import Learner, part_of
from lookonce_trainer.losses import REACH
from lookonce_trainer.resuming import Record, recipe_for, saved_run
from lookonce_trainer.schedule import Schedule
from lookonce_trainer.shrinking import shrink
from lookonce_trainer.torch_backend import TorchBackend

CHECKPOINT = "checkpoint.safetensors"
SECONDS_BETWEEN_SAVES = 180

log = logging.getLogger("lookonce")


class Run:
    def __init__(
        self,
        data: Sequence[Path],
        out: Path,
        settings: Mapping[str, object],
        *,
        resume: bool = False,
        device: Device = "auto",
    ) -> None:
        """`settings` are the fields of `Recipe` that the user gave."""
        _keep_freed_memory()
        self.out, self.device = out, _choose_device(device)
        saved = saved_run(out / CHECKPOINT, resume)
        record = Record.model_validate_json(saved.training_record) if saved else None
        self.recipe = recipe = recipe_for(settings, record)
        whole_trainval = record.whole_trainval if record else recipe.holdout == 0
        known = saved.card.labels if saved else ()
        self.training, self.validation = read_data(data, recipe, whole_trainval, known)
        labels, images = self.training.labels, len(self.training.samples)
        self.record = record or Record(recipe=recipe, images=images, whole_trainval=whole_trainval)
        self.record.recipe = recipe

        torch.manual_seed(recipe.seed)
        card, network = (saved.card, saved.network()) if saved else initial_network(recipe, labels)
        if (card.labels, self.record.images) != (labels, images):
            raise DatasetError(
                f"the run in {out} has {self.record.images} images of {', '.join(card.labels)}"
                f"; this data has {images} of {', '.join(labels)}"
            )
        if advice := crowding_advice(self.training.samples, card, REACH[recipe.loss_for(card)]):
            log.warning("%s", advice)
        self._epoch_steps = -(-images // recipe.batch)
        self._schedule = Schedule(recipe.epochs * self._epoch_steps, card)
        self._batches = Batches(self.training.samples, recipe, self._schedule)
        teacher = None
        if recipe.shrink and saved:
            teacher = Checkpoint(card, part_of(saved.training_tensors, "teacher")).network()
        elif recipe.shrink:
            teacher = copy.deepcopy(network)
            shrink(network, card, recipe.shrink, self._batches, self.device)
        self.learner = Learner(network, card, recipe, self.device, teacher)
        self._backend = TorchBackend(self.learner.average, self.device)
        if saved:
            self.learner.restore(saved.weights, saved.training_tensors)
        else:
            names = " + ".join(path.resolve().name for path in data)
            sources = filter(None, [card.training_data, f"{names} ({images} images)"])
            name = recipe.name or out.resolve().name
            update = {"name": name, "trained": True, "training_data": ", then ".join(sources)}
            card = card.model_copy(update=update)
        self.card = card

    def train(self) -> None:
        record, schedule = self.record, self._schedule
        self.out.mkdir(parents=True, exist_ok=True)
        log.info(
            "Training %s on %s: %d images, %d held out, %d classes",
            self.card.name, self.device, record.images, len(self.validation.samples),
            len(self.card.labels),
        )  # fmt: skip
        loader = DataLoader(
            self._batches,
            batch_size=None,
            sampler=range(record.step, schedule.steps),
            # On the CPU, the network already keeps every core busy.
            num_workers=min(usable_cores() - 1, 16) if self.device == "cuda" else 0,
        )
        saved_at = time.monotonic()
        bar = progress(loader, schedule.steps, "step", done=record.step)
        for images, objects in bar:
            torch.manual_seed(self.recipe.seed + record.step)  # Dropout too must resume exactly.
            rate = self.recipe.learning_rate * schedule.rate(record.step)
            teacher_share = schedule.teacher_share(record.step)
            terms = self.learner.learn(images, objects, rate, record.step, teacher_share)
            record.step += 1
            for name, term in terms.items():
                so_far = record.epoch_losses.get(name, 0)
                record.epoch_losses[name] = so_far + term / self._epoch_steps
            bar.set_postfix(loss=f"{sum(terms.values()):.2f}", refresh=False)

            if epoch_ended := record.step % self._epoch_steps == 0:
                bar.clear()
                self._end_epoch()
            if epoch_ended or time.monotonic() - saved_at > SECONDS_BETWEEN_SAVES:
                self.checkpoint().save(self.out / CHECKPOINT)
                saved_at = time.monotonic()

    def checkpoint(self) -> Checkpoint:
        weights = self.learner.average.state_dict()
        return Checkpoint(self.card, weights, self.learner.state(), self.record.model_dump_json())

    def _end_epoch(self) -> None:
        record = self.record
        row = {"loss": sum(record.epoch_losses.values()), **record.epoch_losses}
        if self.validation.samples:
            found = detect_all(self.validation, Pipeline(self.card, self._backend))
            row["map"] = score(self.validation, list(found)).map
        record.history.append({name: round(value, 4) for name, value in row.items()})
        record.epoch_losses = {}
        summary = ", ".join(f"{name} {value:.2f}" for name, value in row.items())
        log.info("Epoch %d of %d: %s", len(record.history), self.recipe.epochs, summary)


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
