"""Whether the cards can be used, and how replicas share them. A refusal says what to do."""

import math
from collections.abc import Sequence

from cag_serve.core.errors import StartError
from cag_serve.engines.hardware import Card
from cag_serve.settings import Settings
from cag_serve.settings.access import Autoscaling

DRIVER_FOR_CUDA = {12: 525, 13: 580}
RAY_PARTS = 10_000  # of a card; Ray counts no finer


def require_driver(cards: Sequence[Card], cuda: str | None) -> None:
    """For cards that torch cannot use. `cuda` is the version that it was built for, if any."""
    needed = DRIVER_FOR_CUDA.get(int(cuda.partition(".")[0]), 0) if cuda else 0
    if cards and cards[0].driver < needed:
        raise StartError(
            f"The NVIDIA driver is version {cards[0].driver}, and CUDA {cuda} needs {needed} or "
            'newer. Update the driver, or set CUDA_VISIBLE_DEVICES="" to run on the CPU.'
        )


def gpus_a_replica(settings: Settings, cards: int, may_grow: bool = False) -> float:
    """What a replica asks of Ray. In a cluster that `may_grow`, it may wait for cards to come."""
    scaling = settings.replicas
    replicas = scaling.max if isinstance(scaling, Autoscaling) else scaling
    local = [model.gpu.tensor_parallel for model in settings.writers if model.engine != "openai"]
    if not cards:
        return 0
    if not local:
        if cards == 1 or replicas == 1:
            return 0  # nothing to spread, and the upstream may hold the card
        # Only the encoders use a card. Ray fills one before it takes the next.
        return RAY_PARTS // math.ceil(replicas / cards) / RAY_PARTS
    each = max(local)
    if replicas * each > cards and not may_grow:
        remedy = f"Set replicas to {cards // each}"
        if each > cards:
            remedy = f"Set model.gpu.tensor_parallel to {cards} and replicas to 1"
        raise StartError(
            f"{replicas * each} GPUs are needed ({each} a replica), and this machine has {cards}. "
            f"{remedy}, or use another server's model with model.base_url."
        )
    return each
