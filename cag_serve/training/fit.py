"""Fine-tunes a cross-encoder on pairs. Needs only torch and transformers."""

import copy
import logging
import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, normalize, softplus
from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    get_linear_schedule_with_warmup,
)

from cag_serve.core.device import torch_device

log = logging.getLogger(__name__)

MAX_TOKENS = 128
PATIENCE = 2  # epochs without a gain
TEMPERATURE = 0.05


class Text(NamedTuple):
    question: str
    offer: str  # what a cache would answer it with
    topic: str  # equal for offers of one answer


Pair = tuple[Text, Text]  # the one that fits, and the one that does not


@dataclass(frozen=True, slots=True)
class Recipe:
    base: str
    batch: int = 32
    rate: float = 1e-4
    epochs: int = 3
    seed: int = 0


class FineTuning:
    def __init__(self, recipe: Recipe) -> None:
        torch.manual_seed(recipe.seed)
        self._recipe = recipe
        self._device = torch_device()
        self._tokenizer = AutoTokenizer.from_pretrained(recipe.base, model_max_length=MAX_TOKENS)
        model = AutoModelForSequenceClassification.from_pretrained(
            recipe.base, num_labels=1, ignore_mismatched_sizes=True
        )
        self._model = model.to(self._device)
        native = (
            torch.cuda.is_bf16_supported()
            if self._device == "cuda"
            else torch.cpu.get_capabilities().get("avx512_bf16")
        )
        self._precision = torch.autocast(self._device, torch.bfloat16, enabled=bool(native))

    def train(self, pairs_for_an_epoch: Callable[[], list[Pair]], tune: list[Pair]) -> None:
        """Keeps and calibrates the epoch that does best on `tune`; stops two epochs past it."""
        recipe = self._recipe
        pairs = pairs_for_an_epoch()
        size = max(1, recipe.batch // 2)
        steps = recipe.epochs * math.ceil(len(pairs) / size)
        optimiser = torch.optim.AdamW(self._model.parameters(), recipe.rate, fused=True)
        schedule = get_linear_schedule_with_warmup(optimiser, steps // 10, steps)
        best = None
        best_epoch = 0
        best_line = [1.0, 0.0]
        best_misfit = math.inf
        for epoch in range(recipe.epochs):
            self._model.train()
            batches = _batches(
                pairs_for_an_epoch() if epoch else pairs, size, random.Random(recipe.seed + epoch)
            )
            for step, batch in enumerate(batches):
                tokens, output = self._read(batch)
                scores = output.logits.float().view(-1, 2)
                states = output.hidden_states[-1].float()
                questions, offers = (_pooled(states, tokens, part) for part in (0, 1))
                (_pair_loss(scores) + _batch_loss(batch, questions, offers)).backward()
                torch.nn.utils.clip_grad_norm_(self._model.parameters(), 1.0)
                optimiser.step()
                schedule.step()
                optimiser.zero_grad()
                if step % 25 == 0:
                    log.info("Epoch %d: step %d of %d", epoch + 1, step, len(batches))
            # After calibration, since a model that gains also grows too sure of itself.
            *line, misfit = _calibration(self._evaluate(tune))
            log.info("Epoch %d: held-out loss %.3f", epoch + 1, misfit)
            if misfit < best_misfit:
                best = copy.deepcopy(self._model.state_dict())
                best_epoch = epoch
                best_line = line
                best_misfit = misfit
            elif epoch - best_epoch >= PATIENCE:
                break
        self._model.load_state_dict(best)
        self._calibrate(*best_line)

    def save(self, folder: Path) -> None:
        self._model.save_pretrained(folder)
        self._tokenizer.save_pretrained(folder)

    def _calibrate(self, slope: float, intercept: float) -> None:
        """Platt scaling, folded into the last layer so that every copy of the model has it."""
        last = [layer for layer in self._model.modules() if isinstance(layer, torch.nn.Linear)][-1]
        with torch.no_grad():
            last.weight.mul_(slope)
            last.bias.mul_(slope).add_(intercept)

    def _read(self, pairs: list[Pair]) -> tuple[Any, Any]:
        """The tokens, and the model's output for them."""
        texts = [text[:2] for pair in pairs for text in pair]
        tokens = self._tokenizer(
            texts, padding=True, truncation=True, pad_to_multiple_of=8, return_tensors="pt"
        )
        with self._precision:
            return tokens, self._model(**tokens.to(self._device), output_hidden_states=True)

    @torch.no_grad()
    def _evaluate(self, pairs: list[Pair]) -> torch.Tensor:
        self._model.eval()
        batches = _batches(pairs, 32, random.Random(0))
        logits = torch.cat([self._read(batch)[1].logits for batch in batches])
        return logits.float().view(-1, 2).cpu()


def _pooled(states: torch.Tensor, tokens: Any, part: int) -> torch.Tensor:
    within = [[each == part for each in tokens.sequence_ids(row)] for row in range(len(states))]
    return normalize((states * states.new_tensor(within)[..., None]).sum(1))


def _pair_loss(scores: torch.Tensor) -> torch.Tensor:
    """Contrastive within each pair, and pointwise so that a score means something alone."""
    targets = scores.new_tensor([1.0, 0.0]).expand_as(scores)
    pointwise = binary_cross_entropy_with_logits(scores, targets)
    return softplus(scores[:, 1] - scores[:, 0]).mean() + pointwise


def _batch_loss(pairs: list[Pair], questions: torch.Tensor, offers: torch.Tensor) -> torch.Tensor:
    """Contrasts each question with every offer in the batch, which costs no further pass."""
    topics = [text.topic for pair in pairs for text in pair]
    # An edited question has no known answer.
    wanted = [a.topic if a.question == b.question else None for a, b in pairs for _ in (a, b)]
    fits = questions.new_tensor([[topic == each for topic in topics] for each in wanted])
    targets = fits / fits.sum(1, keepdim=True).clamp(min=1)
    return cross_entropy(questions @ offers.T / TEMPERATURE, targets)


def _calibration(scores: torch.Tensor) -> tuple[float, float, float]:
    """The slope and intercept that turn pairs' scores into logits, and the loss that is left."""
    line = torch.tensor([1.0, 0.0], requires_grad=True)
    sure = (len(scores) + 1) / (len(scores) + 2)
    targets = torch.tensor([sure, 1 - sure]).expand_as(scores)
    optimiser = torch.optim.LBFGS([line], max_iter=100, line_search_fn="strong_wolfe")

    def misfit() -> torch.Tensor:
        optimiser.zero_grad()
        loss = binary_cross_entropy_with_logits(line[0] * scores + line[1], targets)
        loss.backward()
        return loss

    optimiser.step(misfit)
    slope, intercept = line.tolist()
    return slope, intercept, misfit().item()


def _batches(pairs: list[Pair], size: int, chance: random.Random) -> list[list[Pair]]:
    """Pairs of like length go together, which halves the padding."""
    by_length = sorted(
        pairs,
        key=lambda pair: max(len(t.question + t.offer) for t in pair) + 40 * chance.random(),
    )
    batches = [by_length[start : start + size] for start in range(0, len(pairs), size)]
    chance.shuffle(batches)
    return batches
