"""Fine-tunes a cross-encoder on pairs. Needs only torch and transformers."""

import copy
import logging
import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch.nn.functional import binary_cross_entropy_with_logits, softplus
from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    get_linear_schedule_with_warmup,
)

log = logging.getLogger(__name__)

Text = tuple[str, str]
Pair = tuple[Text, Text]  # the one that fits, and the one that does not
MAX_TOKENS = 128


@dataclass(frozen=True, slots=True)
class Recipe:
    base: str
    batch: int = 32
    rate: float = 2e-5
    epochs: int = 3
    seed: int = 0


class Fit:
    def __init__(self, recipe: Recipe) -> None:
        torch.manual_seed(recipe.seed)
        self._recipe, self._device = recipe, "cuda" if torch.cuda.is_available() else "cpu"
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
        """Keeps the epoch that does best on `tune`, and stops at the first that does worse."""
        recipe, pairs = self._recipe, pairs_for_an_epoch()
        size = max(1, recipe.batch // 2)
        steps = recipe.epochs * math.ceil(len(pairs) / size)
        optimiser = torch.optim.AdamW(self._model.parameters(), recipe.rate, fused=True)
        schedule = get_linear_schedule_with_warmup(optimiser, steps // 10, steps)
        best, best_loss = None, math.inf
        for epoch in range(recipe.epochs):
            self._model.train()
            batches = _batches(
                pairs_for_an_epoch() if epoch else pairs, size, random.Random(recipe.seed + epoch)
            )
            for step, batch in enumerate(batches):
                _loss(self._scores(batch)).backward()
                torch.nn.utils.clip_grad_norm_(self._model.parameters(), 1.0)
                optimiser.step()
                schedule.step()
                optimiser.zero_grad()
                if step % 25 == 0:
                    log.info("Epoch %d: step %d of %d", epoch + 1, step, len(batches))
            loss = float(_loss(self._evaluate(tune)))
            log.info("Epoch %d: held-out loss %.3f", epoch + 1, loss)
            if loss >= best_loss:
                break
            best, best_loss = copy.deepcopy(self._model.state_dict()), loss
        self._model.load_state_dict(best)

    def calibrate(self, tune: list[Pair]) -> None:
        """Platt scaling, folded into the last layer so that every copy of the model has it."""
        scores = self._evaluate(tune).cpu()
        line = torch.tensor([1.0, 0.0], requires_grad=True)
        sure = (len(tune) + 1) / (len(tune) + 2)
        targets = torch.tensor([sure, 1 - sure]).expand_as(scores)
        optimiser = torch.optim.LBFGS([line], max_iter=100, line_search_fn="strong_wolfe")

        def misfit() -> torch.Tensor:
            optimiser.zero_grad()
            loss = binary_cross_entropy_with_logits(line[0] * scores + line[1], targets)
            loss.backward()
            return loss

        optimiser.step(misfit)
        slope, intercept = line.tolist()
        last = [layer for layer in self._model.modules() if isinstance(layer, torch.nn.Linear)][-1]
        with torch.no_grad():
            last.weight.mul_(slope)
            last.bias.mul_(slope).add_(intercept)

    def save(self, folder: Path) -> None:
        self._model.save_pretrained(folder)
        self._tokenizer.save_pretrained(folder)

    def _scores(self, pairs: list[Pair]) -> torch.Tensor:
        texts = [text for pair in pairs for text in pair]
        tokens = self._tokenizer(
            texts, padding=True, truncation=True, pad_to_multiple_of=8, return_tensors="pt"
        )
        with self._precision:
            scores: torch.Tensor = self._model(**tokens.to(self._device)).logits
        return scores.float().view(-1, 2)

    @torch.no_grad()
    def _evaluate(self, pairs: list[Pair]) -> torch.Tensor:
        self._model.eval()
        return torch.cat([self._scores(batch) for batch in _batches(pairs, 32, random.Random(0))])


def _loss(scores: torch.Tensor) -> torch.Tensor:
    """Contrastive within each pair, and pointwise so that a score means something alone."""
    targets = torch.tensor([1.0, 0.0], device=scores.device).expand_as(scores)
    return softplus(scores[:, 1] - scores[:, 0]).mean() + binary_cross_entropy_with_logits(
        scores, targets
    )


def _batches(pairs: list[Pair], size: int, chance: random.Random) -> list[list[Pair]]:
    """Pairs of like length go together, which halves the padding."""
    by_length = sorted(
        pairs, key=lambda pair: max(len(a) + len(b) for a, b in pair) + 20 * chance.random()
    )
    batches = [by_length[start : start + size] for start in range(0, len(pairs), size)]
    chance.shuffle(batches)
    return batches
