"""Fits cag_serve/matching/priors.json: the chance of a yes.

python -m benchmarks.fit_priors DATA
It reads only the help desk's cards, Bitext's first half and the start of BANKING77.
"""

import asyncio
import json
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import logs
from benchmarks.data import shuffled
from cag_serve.commands.replay import scratch_settings
from cag_serve.commands.stand_ins import LoggedAnswers
from cag_serve.core.deltas import Delta, Usage
from cag_serve.core.request import Request
from cag_serve.engines.base import TextEngine
from cag_serve.matching import votes
from cag_serve.matching.risk import RiskModel
from cag_serve.service import Service
from cag_serve.settings import Settings

REQUESTS = 700  # of each log
WORTH = 100  # labels: what the prior counts for, beside a tenant's own
SPREAD = 1.4  # of a weight, in directions that those labels say nothing of
EVERY_HIT_CHECKED = {
    "checker": {"qualify": False},
    "cache": {"error_budget": 1e-5, "audit_rate": 0},
}


class TrueVerdicts(TextEngine):
    def __init__(self, log):
        super().__init__("labels")
        self.log = log

    async def generate(self, request):
        case = json.loads(request.question)
        verdicts = (self.log.serves(case["question"], text) for text in case["answers"])
        yield Delta("".join("NY"[serves] for serves in verdicts), finish="stop", usage=Usage(1, 0))


async def started(folder, log):
    settings = scratch_settings(Settings.from_args(EVERY_HIT_CHECKED), folder)
    settings.checker.model_extra["prices"] = {"input": 0, "output": 0}
    return await Service(settings, LoggedAnswers(), checker=TrueVerdicts(log)).start()


async def verdicts_on(log, seed):
    with tempfile.TemporaryDirectory() as folder:
        service = await started(folder, log)
        for row in shuffled(log.rows, seed)[:REQUESTS]:
            service.engine.answers[row["question"]] = row["answer"]
            await service.router.answer(Request.asking(row["question"]))
            await service.settle()
        await service.close()
    labels = service.matching.labels.calibration("default").labels["prospect"]
    return [(label.features, label.agreed) for label in labels]


def fitted(names, examples):
    features = np.array([row for row, _ in examples])
    agreed = np.array([label for _, label in examples])
    width = len(names) + 1
    model = RiskModel.prior([0] * width, [4] * width).updated(features, agreed)
    information = np.linalg.inv(model.covariance) * WORTH / len(examples)
    covariance = np.linalg.inv(information + np.eye(width) / SPREAD**2)
    weights = dict(zip([*names, "intercept"], model.weights.round(3).tolist()))
    print(len(examples), "examples:", weights)
    return {"weights": weights, "covariance": covariance.round(5).tolist()}


async def main(data):
    cards = logs.helpdesk(data, "cards")
    bitext = logs.bitext(data, part=slice(922))
    banking = logs.Log(logs.banking77(data).rows[:REQUESTS])
    verdicts = []
    for seed, log in enumerate((cards, cards, bitext, banking)):
        verdicts += await verdicts_on(log, seed)
    model = fitted(votes.FEATURES, verdicts)
    Path(votes.__file__).with_name("priors.json").write_text(json.dumps(model) + "\n")


asyncio.run(main(Path(sys.argv[1])))
