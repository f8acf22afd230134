"""The NVIDIA cards: which there are, whether they can be used, and how replicas share them."""

import csv
import math
import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass

from cag_serve.core.errors import StartError
from cag_serve.settings import Settings
from cag_serve.settings.access import Autoscaling

MIB = 1 << 20
GIB = 1 << 30
PATIENCE = 20  # seconds
_QUERY = "--query-gpu=index,uuid,name,memory.total,driver_version"
DRIVER_FOR_CUDA = {12: 525, 13: 580}
RAY_PARTS = 10_000  # of a card; Ray counts no finer


@dataclass(frozen=True, slots=True)
class Card:
    name: str
    size: int | None  # in bytes; None where it shares the host's memory
    driver: int


def cards() -> list[Card]:
    """Empty if nvidia-smi cannot tell. Asking it takes none of their memory."""
    command = ["nvidia-smi", _QUERY, "--format=csv,noheader,nounits"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=PATIENCE)
        return cards_in(done.stdout, os.environ.get("CUDA_VISIBLE_DEVICES"))
    except (OSError, ValueError, subprocess.SubprocessError):
        return []


def cards_in(report: str, visible: str | None) -> list[Card]:
    """`visible` names cards by index or by the start of a UUID. A MIG slice is none of them."""
    wanted = [name.strip() for name in (visible or "").split(",")]
    found = []
    for index, uuid, name, size, driver in csv.reader(report.splitlines(), skipinitialspace=True):
        is_named = any(w == index or (w.startswith("GPU-") and uuid.startswith(w)) for w in wanted)
        if visible is None or is_named:
            known_size = int(size) * MIB if size.isdigit() else None
            found.append(Card(name, known_size, int(driver.partition(".")[0])))
    return found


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
