"""The GPU image's pins and its RayService, against what the package asks for."""

import tomllib

import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from cag_serve.engines.hardware import gpus_a_replica
from cag_serve.settings import Settings
from tests.harness import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def expanded(lines):
    for requirement in map(Requirement, lines):
        if requirement.name != PROJECT["name"]:
            yield requirement
            continue
        for extra in requirement.extras:
            yield from expanded(PROJECT["optional-dependencies"][extra])


def test_the_pins_meet_every_requirement():
    lines = (ROOT / "configs" / "gpu-requirements.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines)
    pins["faiss-cpu"] = pins["faiss-gpu"]  # which takes its place
    unmet = [
        str(each)
        for each in expanded([*PROJECT["dependencies"], "cag-serve[gpu]"])
        if not each.specifier.contains(pins.get(canonicalize_name(each.name), "0"))
        or canonicalize_name(each.name) not in pins
    ]
    assert not unmet, "run `make gpu-pins`"


def test_the_ray_service_has_a_card_for_each_replica(monkeypatch):
    monkeypatch.setenv("CAG_API_KEY", "a-key-for-this-test-only")
    spec = yaml.safe_load((ROOT / "configs/containers/rayservice-gpu.yaml").read_text())["spec"]
    settings = Settings.from_args(yaml.safe_load(spec["serveConfigV2"])["applications"][0]["args"])
    [group] = spec["rayClusterConfig"]["workerGroupSpecs"]
    [container] = group["template"]["spec"]["containers"]
    cards = group["replicas"] * container["resources"]["limits"]["nvidia.com/gpu"]
    assert settings.replicas * gpus_a_replica(settings, cards) == cards
    assert Requirement(
        next(each for each in PROJECT["dependencies"] if each.startswith("ray"))
    ).specifier.contains(spec["rayClusterConfig"]["rayVersion"])
