"""No near miss is a free hit: neither as a rewording, nor by the vote of a friendly entry."""

import json
from pathlib import Path

import pytest

from cag_serve.encoders.models import load_embedder, load_entailment
from cag_serve.matching.fingerprint import Fingerprinter
from cag_serve.matching.novelty import adds_to
from cag_serve.matching.rewordings import Rewordings
from cag_serve.settings import Settings

DATA = Path(__file__).parents[1] / "data"
TRIPLES = [
    json.loads(line)
    for name in ("near_misses.jsonl", "near_misses_hard.jsonl")
    for line in (DATA / name).read_text().splitlines()
]
FREELY_WORDED = list(map(json.loads, (DATA / "near_misses_more.jsonl").read_text().splitlines()))
FRIENDLY = ["{}", "Hi, {}", "{} Thanks", "Quick question: {}", "{} Any idea?", "Sorry, {}"]


class Guards:
    def __init__(self):
        self.embedder = load_embedder(Settings())
        entailment = load_entailment(Settings())
        self.fingerprints = Fingerprinter(entailment.is_name, {"two-factor login": ["2FA"]})
        self.rewordings = Rewordings(self.embedder, entailment)

    def doubt(self, *texts):
        asked, known = (self.fingerprints.of(text, tenant="") for text in texts)
        ours, theirs = (self.embedder.vector(text, tenant="") for text in texts)
        return self.rewordings.compare(asked, known, float(ours @ theirs), "").doubt

    def adds(self, asked, *wordings, has_checker=True):
        served = [frame.format(wording) for frame in FRIENDLY for wording in wordings]
        asked, *known = (self.fingerprints.of(text, tenant="") for text in (asked, *served))
        return adds_to(asked, known, None if has_checker else frozenset())


@pytest.fixture(scope="module")
def guards():
    return Guards()


def test_no_near_miss_is_a_rewording(guards):
    triples = TRIPLES + FREELY_WORDED
    assert [t for t in triples if not guards.doubt(t["near_miss"], t["question"])] == []


@pytest.mark.parametrize("has_checker", [True, False])
def test_no_near_miss_wins_a_vote(guards, has_checker):
    def adds(triple):
        wordings = triple["question"], triple["rewording"]
        return guards.adds(triple["near_miss"], *wordings, has_checker=has_checker)

    assert [triple for triple in TRIPLES if not adds(triple)] == []


@pytest.mark.parametrize(
    "asked, known",
    [
        ("What is the dose for a baby?", "What is the dose for a child?"),
        ("Can my tenant end the lease?", "Can my landlord end the lease?"),
        ("Will the plan include backups?", "Does the plan include backups?"),
        (
            "The tower in Lyon was drawn by Faure and rebuilt by Marchand after the fire.",
            "The tower in Lyon was rebuilt by Faure and drawn by Marchand after the fire.",
        ),
    ],
)
def test_a_related_thing_another_time_or_a_long_reordering_is_no_rewording(guards, asked, known):
    assert guards.doubt(asked, known)


def test_most_english_rewordings_pass(guards):
    english = [t for t in TRIPLES if t.get("language", "en") == "en" and t["question"].isascii()]
    passed = [t for t in english if not guards.doubt(t["rewording"], t["question"])]
    assert len(passed) >= 0.7 * len(english)


@pytest.mark.parametrize(
    "asked, known",
    [
        ("wo ist  mein Paket", "Wo ist mein Paket?"),
        ("Où est mon colis ?", "Où est mon colis?"),
        ("¿Dónde está mi pedido?", "dónde está mi pedido"),
        ("如何重置密码？", "如何 重置密码?"),
        ("Wie aktiviere ich 2FA?", "Wie aktiviere ich two-factor login?"),
    ],
)
def test_equal_text_passes_in_any_language(guards, asked, known):
    assert guards.doubt(asked, known) is None


@pytest.mark.parametrize(
    "asked, known", [("What is 5!", "What is 5"), ("What is $?", "What is $"), ("add .", "add")]
)
def test_a_final_mark_that_means_something_counts(guards, asked, known):
    assert guards.fingerprints.of(asked, tenant="").canonical != (
        guards.fingerprints.of(known, tenant="").canonical
    )


def test_what_the_models_do_not_read_is_doubted(guards):
    pair = ("Wo ist mein Paket?", "Wo ist denn mein Paket?")
    assert guards.doubt(*pair) == "the models do not read its language"


def test_only_what_the_wordings_have_shown_not_to_matter_may_vary(guards):
    known = "How do I change my PIN?", "I want a new PIN", "I cannot remember my PIN"
    assert not guards.adds("I want to change my new PIN", *known, "I need to change it")
    assert guards.adds("Someone changed my PIN without my permission", *known)
    assert guards.adds("I do not want a new PIN", *known)
