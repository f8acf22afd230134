"""Trains the verifier on the checker's verdicts, in a process of its own at the lowest priority."""

import asyncio
import logging
import os
import pickle
import sys
from dataclasses import dataclass

from sqlalchemy import func, select

from cag_serve.core import extras
from cag_serve.core.errors import StartError
from cag_serve.operating.totals import Totals
from cag_serve.settings import Settings
from cag_serve.store.counters import Counters
from cag_serve.store.schema import labels
from cag_serve.store.store import Store

log = logging.getLogger(__name__)

FEWEST_YESES = 200


@dataclass(eq=False)
class SelfTraining:
    settings: Settings
    store: Store
    counters: Counters

    async def train_if_due(self) -> None:
        """Each run comes after twice as many requests as the last, so that its cost keeps falling."""
        every = self.settings.cache.train_after
        if every is None or self.settings.cache.verifier:
            return
        totals = Totals(await self.counters.totals())
        runs = totals.count("trainings") - totals.count("verifiers_erased")
        if totals.count("requests") < every * 2**runs:
            return
        yeses = select(func.count()).where(labels.c.kind == "prospect", labels.c.agreed)
        if (await self.store.rows(yeses))[0][0] >= FEWEST_YESES:
            self.counters.add("trainings", await self._train())
            await self.counters.save()

    async def _train(self) -> str:
        try:
            extras.require("training", "Training the verifier")
        except StartError as missing:
            log.warning("%s", missing)
            return "failed"
        log.info("Training the verifier on the checker's verdicts")
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "cag_serve.training.unattended"),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},  # the card is full
        )
        try:
            output, errors = await process.communicate(pickle.dumps(self.settings))
        finally:
            if process.returncode is None:
                process.kill()
        if process.returncode:
            log.error("Training failed: %s", _last_line(errors))
            return "failed"
        result = _last_line(output)
        log.info("The new verifier is %s", result)
        return result


def _last_line(output: bytes) -> str:
    return output.decode(errors="replace").strip().rpartition("\n")[2]
