"""One run's model: local training, evaluation and serialization."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

import numpy as np
import torch
from safetensors.torch import save
from torch import Tensor
from torch.nn.functional import cross_entropy

from wayside.core.arrays import Array, FloatArray, IntArray
from wayside.core.errors import InputError
from wayside.core.memory import MemoryBudget
from wayside.core.randomness import SeededGlobalGenerators
from wayside.ml.models import build_model
from wayside.ml.settings import TrainingSettings
from wayside.ml.task import LearningTask, Samples
from wayside.ml.training.buffers import VehicleBuffers, classify_buffers
from wayside.ml.training.local_sgd import (
    BatchedTrainer,
    ClientBatches,
    SequentialTrainer,
    TrainingConfig,
    has_batch_normalization,
)
from wayside.ml.training.model_checks import can_train_on_one_sample, check_outputs, check_parameters
from wayside.ml.training.perceptron import CompiledMlpTrainer
from wayside.ml.training.weight_layout import WeightLayout

_EVALUATION_CHUNK_VALUES = 200_000
_PROBE_BATCH_SIZE = 5
_LocalTrainer: TypeAlias = SequentialTrainer | BatchedTrainer | CompiledMlpTrainer


def create_generators(seed: int, device_name: str = "cpu") -> SeededGlobalGenerators:
    """Return the global random state of a run that trains on `device_name`; other GPUs are not touched."""
    device = _resolve_device(device_name)
    if device.type != "cuda":
        return SeededGlobalGenerators(seed)
    torch.cuda.init()
    index = torch.cuda.current_device() if device.index is None else device.index
    return SeededGlobalGenerators(seed, [torch.cuda.default_generators[index]])


@contextmanager
def use_deterministic_torch(generators: SeededGlobalGenerators) -> Iterator[None]:
    """Within the context, use `generators`, one PyTorch thread and deterministic cuDNN convolutions."""
    thread_count = torch.get_num_threads()
    # A model may call `torch.manual_seed`, which reseeds every GPU, not only those in `generators`.
    cuda_states = [(generator, generator.get_state()) for generator in torch.cuda.default_generators]
    torch.set_num_threads(1)
    try:
        with generators, torch.backends.cudnn.flags(True, deterministic=True, allow_tf32=False):
            yield
    finally:
        torch.set_num_threads(thread_count)
        for generator, state in cuda_states:
            generator.set_state(state)


class _DeviceSamples:
    def __init__(self, samples: Samples, device: torch.device) -> None:
        self._features, self._labels = (
            torch.from_numpy(array).to(device) for array in (samples.features, samples.labels)
        )
        self._scale = samples.feature_scale

    def fetch_samples(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        features = self._features.index_select(0, rows)
        return features.float().mul_(self._scale) if self._scale else features, self._labels[rows]


def _compute_cross_entropy(outputs: Tensor, labels: Tensor) -> Tensor:
    return cross_entropy(outputs, labels, reduction="none")


def _compute_squared_errors(outputs: Tensor, inputs: Tensor) -> Tensor:
    return (outputs - inputs).square().sum(1)


class Trainer:
    """Trains and scores one model, whose federated state is a flat float32 vector of weights.

    The first `parameter_count` entries are the trainable parameters, and the rest are running statistics.
    `is_non_negative`, with one entry for each statistic, marks those that must not fall below zero.
    """

    def __init__(self, task: LearningTask, settings: TrainingSettings) -> None:
        self._task, self._settings, self._device = task, settings, _resolve_device(settings.device)
        self.epochs, self.learning_rate = settings.epochs, settings.learning_rate
        self._train_samples, self._test_samples = (
            _DeviceSamples(task.train_set, self._device),
            _DeviceSamples(task.test_set, self._device),
        )
        module = build_model(
            settings.model, task.train_set.features.shape[1:], task.class_count, settings.hidden
        )
        self._module = module.to(self._device, torch.float32)
        with self._fork_generators():
            self._inspect_module()
            self.initial_weights = self._layout.read_weights()
            self._sequential_trainer = SequentialTrainer(module, self._layout, self._buffers)
            self._local: _LocalTrainer = self._sequential_trainer
            self.fallback_reason = self._select_batched_trainer() if settings.batched else ""

    def replace_samples(self, samples: Samples) -> None:
        """Train on `samples` from now on. Not for a model that is trained in compiled code."""
        assert not isinstance(self._local, CompiledMlpTrainer)
        self._train_samples = _DeviceSamples(samples, self._device)

    def create_batches(
        self,
        start_weights: Array,
        sample_indices: IntArray,
        rng: np.random.Generator,
        passes: int = 1,
        vehicle: int | None = None,
    ) -> ClientBatches:
        """Shuffle `sample_indices` into batches for `passes` × `epochs` epochs.

        If the model cannot train on one sample and the last batch would have only one, a random sample is
        repeated.
        """
        batch_size = min(self._settings.batch_size, len(sample_indices))
        if self._needs_two_samples and len(sample_indices) % self._settings.batch_size == 1:
            sample_indices = np.append(sample_indices, rng.choice(sample_indices))
            batch_size = max(batch_size, 2)
        padding = np.full(-len(sample_indices) % batch_size, -1)
        epoch_parts = [
            part for _ in range(passes * self.epochs) for part in (rng.permutation(sample_indices), padding)
        ]
        return ClientBatches(start_weights, np.concatenate(epoch_parts).reshape(-1, batch_size), vehicle)

    def train_clients(
        self, clients: Sequence[ClientBatches], learning_rate: float, proximal_weight: float = 0.0
    ) -> tuple[Array, FloatArray]:
        """Return the weight changes, shape (clients, weights), and each client's root-mean-square loss."""
        budget = MemoryBudget("Train fewer vehicles at once, or a smaller model")
        changes = budget.allocate_zeros((len(clients), len(self.initial_weights)), np.float32)
        self._local.module.train()
        with np.errstate(invalid="ignore", over="ignore"):  # The server counts non-finite updates.
            return changes, self._local.train_clients(
                clients, self._create_training_config(learning_rate, proximal_weight), changes
            )

    @torch.no_grad()
    def evaluate_weights(self, weights: Array) -> tuple[float, float]:
        """Return the accuracy and mean loss on the test set, of the module that `serialize_weights` saves."""
        module, sample_count = self.load_module(weights).eval(), len(self._task.test_set)
        correct_count, loss = 0, 0.0
        chunk_size = max(1, _EVALUATION_CHUNK_VALUES // self._task.test_set.features[0].size)
        for rows in torch.split(torch.arange(sample_count, device=self._device), chunk_size):
            features, labels = self._test_samples.fetch_samples(rows)
            with self._buffers.use_values(None):
                outputs = module(features)
            correct_count += int(((outputs.argmax(1) == labels) & ~outputs.isnan().any(1)).sum())
            loss += float(_compute_cross_entropy(outputs, labels).sum())
        return correct_count / sample_count, loss / sample_count

    def load_module(self, weights: Array) -> torch.nn.Module:
        """Load `weights` into the trainer's module, and return that module, not a copy."""
        self._layout.load_weights(weights)
        return self._module

    def serialize_weights(self, weights: Array) -> bytes:
        """Return the module's `state_dict` with `weights` loaded, in the safetensors format."""
        return save(
            {
                name: tensor.cpu().clone().contiguous()
                for name, tensor in self.load_module(weights).state_dict().items()
            }
        )

    def _create_training_config(self, learning_rate: float, proximal_weight: float) -> TrainingConfig:
        input_size = self._task.train_set.features[0].size
        if self._task.class_count:
            return TrainingConfig(
                self._train_samples.fetch_samples,
                _compute_cross_entropy,
                input_size,
                learning_rate,
                proximal_weight,
            )
        return TrainingConfig(
            lambda rows: (self._train_samples.fetch_samples(rows)[0],) * 2,
            _compute_squared_errors,
            input_size,
            learning_rate,
            proximal_weight,
        )

    @contextmanager
    def _fork_generators(self) -> Iterator[None]:
        with torch.random.fork_rng(devices=[self._device] if self._device.type == "cuda" else []):
            yield

    def _draw_probe_batches(self) -> Iterator[Tensor]:
        rng = np.random.default_rng(0)
        while True:
            rows = torch.from_numpy(rng.integers(len(self._task.train_set), size=_PROBE_BATCH_SIZE))
            yield self._train_samples.fetch_samples(rows.to(self._device))[0]

    def _inspect_module(self) -> None:
        """Check the module and classify its state, on copies so that no sample leaves a trace in it."""
        module, inputs = self._module, next(self._draw_probe_batches())
        check_outputs(module, inputs[:2], self._task)
        check_parameters(module)
        accepts_one_sample = can_train_on_one_sample(module, inputs)
        if self._settings.batch_size == 1 and not accepts_one_sample:
            raise InputError(
                "`batch_size` is 1, but the model normalises over the batch and one sample has no variance",
                "Set `batch_size` to 2 or more, or use a per-sample layer such as `nn.LayerNorm`",
                location="learning.batch_size",
            )
        self._needs_two_samples = has_batch_normalization(module) or not accepts_one_sample
        self.buffer_roles = roles = classify_buffers(module, self._draw_probe_batches())
        self._layout = WeightLayout(module, roles.statistic_names)
        self._buffers = VehicleBuffers(module, roles.statistic_names, roles.stateful_names)
        self.parameter_count = self._layout.parameter_count
        is_non_negative = np.zeros(self._layout.size, np.bool_)
        for weight_slice in self._layout.slices:
            is_non_negative[weight_slice.span] = weight_slice.name in roles.non_negative_names
        self.is_non_negative = is_non_negative[self.parameter_count :]

    def _select_batched_trainer(self) -> str:
        """Use a batched or compiled trainer if it matches the sequential update on a probe batch.

        Return the reason for keeping the sequential trainer, or an empty string.
        """
        if self.buffer_roles.stateful_names:
            return f"each vehicle keeps its own `{self.buffer_roles.stateful_names[0]}`"
        rng, weights = np.random.default_rng(0), self.initial_weights
        starts = weights, (weights * rng.uniform(0.8, 1.2, len(weights))).astype(np.float32)
        clients = [
            ClientBatches(start_weights, rng.integers(len(self._task.train_set), size=(1, _PROBE_BATCH_SIZE)))
            for start_weights in starts
        ]
        expected, actual = np.zeros((2, len(clients), len(weights)), np.float32)
        for training in (True, False):
            self._module.train(training)
            for changes in (expected, actual):
                self._sequential_trainer.train_clients(
                    clients, self._create_training_config(1.0, 0.0), changes
                )
            if np.allclose(expected, actual, atol=1e-6):  # Otherwise it is stochastic, as dropout is.
                break
        if not np.isfinite(expected).all():
            return "its update on a trial batch is not finite"
        factories: list[Callable[[], _LocalTrainer]] = [lambda: BatchedTrainer(self._module, self._layout)]
        if CompiledMlpTrainer.supports_module(self._module, self._task.train_set):
            factories.insert(0, lambda: CompiledMlpTrainer(self._module, self._layout, self._task.train_set))
        for factory in factories:
            reason = "its samples or its weights are not independent of each other"
            try:
                (batched_trainer := factory()).train_clients(
                    clients, self._create_training_config(1.0, 0.0), actual
                )
            except Exception as error:  # A module may do anything with its layers.
                reason = str(error).partition("\n")[0] or type(error).__name__
                continue
            if np.linalg.norm(actual - expected) <= 1e-3 * np.linalg.norm(expected):
                self._local = batched_trainer
                return ""
        return reason


def _resolve_device(name: str) -> torch.device:
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(
            f'PyTorch finds no "{name}" device',
            'Use "cpu", or install a CUDA build',
            location="learning.device",
        )
    return device
