import pytest

from cag_serve.matching.fingerprint import Fingerprinter
from cag_serve.matching.guards import conflict

FINGERPRINTS = Fingerprinter(lambda word: word == "turkey", {})


def reason(*texts):
    return conflict(*(FINGERPRINTS.of(text, tenant="") for text in texts))


@pytest.mark.parametrize(
    "a, b, expected",
    [
        ("Is 5 enough?", "Is six enough?", "number"),
        ("Yes, please", "No, please", "negation"),
        ("Is it mit milk?", "Is it ohne milk?", "negation"),
        ("Is it in Leeds?", "Is it in York?", "name"),
        ("Translate: good day", "Translate: good evening all", "differs"),
        ("When is the sale?", "Where is the sale?", "kind of question"),
        ("How do I lock it?", "How do I unlock it?", "opposite"),
        ("Do cats chase dogs?", "Do dogs chase cats?", "roles"),
        ("Can I call you?", "Can you call me?", "roles"),
        ("A letter for my doctor", "A letter from my doctor", "roles"),
        ("Do you deliver to turkey?", "Do you deliver turkey?", "roles"),
        ("Can my wife use my card?", "Can I use my wife's card?", "roles"),
        ("Why can I not pay but browse?", "Why can I pay but not browse?", "roles"),
        ("Can you cancel my order?", "Have you cancelled my order?", "tense"),
        ("Can my card be blocked?", "Is my card blocked?", "can or must"),
        ("你能取消订单吗？", "你取消了订单吗？", "tense"),
        ("我的电话是多少？", "你的电话是多少？", "person"),
        ("What is the operator fee?", "What is the operating fee?", "the place of another"),
    ],
)
def test_each_guard_names_its_difference(a, b, expected):
    assert expected in reason(a, b)
    assert expected in reason(b, a)


@pytest.mark.parametrize(
    "a, b",
    [
        ("How do I pay?", "How can I pay?"),
        ("Is twelve enough?", "Is 12 enough?"),
        ("When will it arrive?", "When does it arrive?"),
        ("如何开启双重验证？", "怎么开启双重验证？"),
    ],
)
def test_a_rewording_has_no_conflict(a, b):
    assert reason(a, b) is None
