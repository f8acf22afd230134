"""The processor time that the record of recent requests adds to an exact hit, rows included."""

import asyncio
import statistics
import tempfile
import time

from cag_serve.core.request import Request
from cag_serve.engines.base import AbsentEngine
from cag_serve.service import Service
from cag_serve.settings import Settings

REQUEST = Request.asking("How do I reset my password?")
ANSWER = "Open the settings page, choose the security tab, and follow the link there. " * 8
ROUNDS = 7
PACES = {"in a flood": (10_000, 0.0), "at 80 a second": (80, 1 / 80)}  # hits, and the pause


async def microseconds_a_hit(service: Service, hits: int, pause: float) -> float:
    began = time.process_time()
    for _ in range(hits):
        await service.router.answer(REQUEST)
        await asyncio.sleep(pause)
    await service.recorder.save()
    await service.store.execute()
    return (time.process_time() - began) / hits * 1e6


async def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings.from_args({"data_dir": folder, "knowledge": {"sources": []}})
        service = await Service(settings, AbsentEngine("none")).start()
        await service.operator.corrections.curate(service.finder.begin(REQUEST), ANSWER)
        for name, pace in PACES.items():
            times: dict[bool, list[float]] = {False: [], True: []}
            for is_on in [False, True] * ROUNDS:
                service.recorder.is_on = is_on
                times[is_on].append(await microseconds_a_hit(service, *pace))
            off, on = map(statistics.median, times.values())
            print(f"{name}: {off:.0f} µs without the record, {on:.0f} µs with it")
        await service.close()


if __name__ == "__main__":
    asyncio.run(main())
