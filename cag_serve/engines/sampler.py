"""Chooses a token from logits. Needs only torch."""

import torch

from cag_serve.engines.decoder import Sampling, Token


def scored(logits: torch.Tensor, token: int, top: int) -> Token:
    logprobs = logits.log_softmax(-1)
    best = logprobs.topk(top)
    alternatives = zip(best.indices.tolist(), best.values.tolist(), strict=True)
    return Token(token, float(logprobs[token]), tuple(alternatives))


class Sampler:
    def __init__(self, sampling: Sampling, width: int) -> None:
        self._sampling = sampling
        self._bias = torch.zeros(width)
        self._bias[list(sampling.bias)] = torch.tensor(list(sampling.bias.values()))
        self._seen: set[int] = set()
        self._random = torch.Generator()
        if sampling.seed is None:
            self._random.seed()
        else:
            self._random.manual_seed(sampling.seed % 2**63)

    def choose(self, logits: torch.Tensor, allowed: torch.Tensor | None) -> int:
        sampling = self._sampling
        scores = logits + self._bias
        if allowed is not None:
            scores = torch.full_like(scores, -torch.inf).index_copy(0, allowed, scores[allowed])
        token = int(scores.argmax()) if sampling.temperature < 1e-4 else self._draw(scores)
        first_time = token not in self._seen
        self._bias[token] -= sampling.frequency_penalty + first_time * sampling.presence_penalty
        self._seen.add(token)
        return token

    def _draw(self, scores: torch.Tensor) -> int:
        chances, order = (scores / self._sampling.temperature).softmax(-1).sort(descending=True)
        chances[chances.cumsum(-1) - chances >= self._sampling.top_p] = 0
        return int(order[torch.multinomial(chances, 1, generator=self._random)])
