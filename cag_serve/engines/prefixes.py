"""Reads prompts in one batch under transformers, and keeps their keys and values for the next."""

import os.path
from typing import Any

import torch
from cachetools import LRUCache
from torch.nn.utils.rnn import pad_sequence
from transformers import DynamicCache
from transformers.cache_utils import DynamicLayer

KEPT_BYTES = 256 << 20

Prompt = tuple[int, ...]
States = torch.Tensor  # by token, layer, keys or values, and head


def can_keep_prefixes(model: Any) -> bool:
    """A sliding window or a recurrent layer cannot go back to an earlier token."""
    return all(type(layer) is DynamicLayer for layer in DynamicCache(config=model.config).layers)


class Prefixes:
    """For one thread at a time."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._kept = LRUCache[tuple[str, Prompt], States](KEPT_BYTES, lambda states: states.nbytes)

    @torch.no_grad()
    def read(self, prompts: list[list[int]], tenant: str) -> tuple[torch.Tensor, list[int]]:
        """The logits after each prompt, and how many of its tokens were read before.

        A row is padding, the known start, more padding, and the rest of its prompt.
        """
        starts = [self._known_start(prompt[:-1], tenant) for prompt in prompts]
        known = [0 if start is None else len(start) for start in starts]
        rests = [torch.tensor(prompt[size:]) for prompt, size in zip(prompts, known)]
        inputs = _padded(rests)
        parts = (known, map(len, rests))
        mask = torch.hstack([_padded([torch.ones(n).long() for n in sizes]) for sizes in parts])
        positions = (mask.cumsum(1) - 1).clamp(min=0)[:, -inputs.shape[1] :]
        cache = self._cache_of(starts)
        device = self._model.device
        output = self._model(
            inputs.to(device),
            attention_mask=mask.to(device),
            position_ids=positions.to(device),
            past_key_values=cache,
            use_cache=True,
            logits_to_keep=1,
        )
        for row, prompt in enumerate(prompts):
            layers = [torch.stack([each.keys[row], each.values[row]]) for each in cache.layers]
            states = torch.stack(layers).movedim(3, 0)[mask[row].bool().to(device)]
            if states.nbytes <= KEPT_BYTES:
                self._kept[tenant, tuple(prompt)] = states
        return output.logits[:, -1], known

    def _known_start(self, prompt: list[int], tenant: str) -> States | None:
        """Only from the tenant's own prompts, since speed would give another's away."""
        shared = {
            key: len(os.path.commonprefix([key[1], tuple(prompt)]))
            for key in self._kept
            if key[0] == tenant
        }
        best = max(shared, key=shared.__getitem__, default=None)
        return self._kept[best][: shared[best]] if best and shared[best] else None

    def _cache_of(self, starts: list[States | None]) -> DynamicCache:
        cache = DynamicCache(config=self._model.config)
        if known := [start for start in starts if start is not None]:
            rows = _padded([known[0][:0] if start is None else start for start in starts])
            for layer, (keys, values) in enumerate(rows.permute(2, 3, 0, 4, 1, 5)):
                cache.update(keys, values, layer)
        return cache


def _padded(rows: list[torch.Tensor]) -> torch.Tensor:
    return pad_sequence(rows, batch_first=True, padding_side="left")
