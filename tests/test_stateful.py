"""Seeded walks through all that users and operators do, checked against a model of what is owed.

Each generated answer names its asker and the price that it was given, and each pin has a number,
so a leak, an outdated answer and a lost pin can all be read from the reply.
"""

import itertools
import random
import re
from dataclasses import dataclass

import pytest

from tests.harness import last_message, until
from tests.steps import correct, erase, flag, on_disk, pin, put, review

STEPS = 120
TENANTS = ("acme", "beta")
USERS = ("ana", "bo")
ITEMS = ("kayak", "bicycle")
PRICES = (11, 22)
ADMIN = "the-key-of-the-admin"
KEYS = {tenant: f"the-key-of-tenant-{tenant}" for tenant in TENANTS}
ASKED = re.compile(r"What does a (\w+) cost")


@dataclass(frozen=True)
class Place:
    tenant: str
    user: str
    item: str

    @property
    def question(self):
        return f"What does a {self.item} cost?"

    @property
    def secret(self):
        """In the system prompt: text that this user alone ever sends."""
        return f"diary-of-{self.user}-at-{self.tenant}"

    @property
    def system(self):
        return {"role": "system", "content": self.secret}


@dataclass(frozen=True)
class Pin:
    text: str
    price: int | None  # that it was written over; None if it is tied to no document


class Walk:
    def __init__(self, serve, upstream, folder, seed):
        self.serve = serve
        self.upstream = upstream
        self.docs = folder / "docs"
        self.random = random.Random(seed)
        self.serial = itertools.count()
        self.price = PRICES[0]
        self.pins = {}
        self.banned = set()  # answers that were flagged, or whose user was erased
        self.served = {}  # by place, the last reply since the documents changed
        upstream.answer = self.generate
        self.write(self.docs)
        self.start()

    def generate(self, body):
        prompt = last_message(body)
        item = ASKED.search(prompt)[1]
        offers = sorted(set(re.findall(r"costs (\d+) euros at (\w+)", str(body["messages"]))))
        told = ", ".join(f"{price} euros at {tenant}" for price, tenant in offers)
        user = str(body.get("user")).rpartition("/")[2]  # it goes upstream under its tenant
        return f"For {user}, a {item} costs {told}. Quote {next(self.serial)}."

    def write(self, folder):
        for tenant in TENANTS:
            (folder / tenant).mkdir(parents=True)
            text = f"A kayak or a bicycle costs {self.price} euros at {tenant}."
            (folder / tenant / "prices.md").write_text(text)

    def start(self):
        keys = [{"key": key, "tenant": tenant} for tenant, key in KEYS.items()]
        types = {tenant: {"paths": [f"{tenant}/**"], "tenants": [tenant]} for tenant in TENANTS}
        self.server = self.serve(
            auth={"keys": [*keys, {"key": ADMIN, "tenant": "staff", "admin": True}]},
            knowledge={"sources": [self.docs], "types": types},
            cache={"audit_rate": 0},
            checker=False,
        )
        self.server.key = ADMIN

    def standing_pin(self, place):
        pinned = self.pins.get(place)
        return pinned if pinned and pinned.price in (None, self.price) else None

    def ask(self, place):
        asked = self.server.ask(
            place.question,
            before=[place.system],
            user=place.user,
            key=KEYS[place.tenant],
            stream=self.random.random() < 0.5,
        )
        if pinned := self.standing_pin(place):
            assert asked.text == pinned.text, asked.cag
        else:
            owed = f"For {place.user}, a {place.item} costs {self.price} euros at {place.tenant}. "
            assert asked.text.startswith(owed)
            assert asked.text not in self.banned
            if place in self.served:
                assert (asked.cache, asked.text) == ("exact", self.served[place].text)
        assert set(asked.sources) <= {f"{place.tenant}/prices.md"}
        self.served[place] = asked
        return asked

    def pin(self, place):
        text = f"Pin {next(self.serial)}."
        messages = [place.system, {"role": "user", "content": place.question}]
        pin(self.server, "", text, place.tenant, messages=messages, user=place.user)
        is_over_a_correction = place in self.pins and self.pins[place].price is not None
        self.pins[place] = Pin(text, self.price if is_over_a_correction else None)

    def correct_entry(self, place):
        self.correct(place, self.ask(place).cag["entry_id"])

    def flag(self, place, then_correct=False):
        asked = self.ask(place)
        flag(self.server, asked, key=KEYS[place.tenant])
        if not self.standing_pin(place):
            self.banned.add(asked.text)
            del self.served[place]
        [item] = [item for item in review(self.server) if item["kind"] == "feedback"]
        assert (item["tenant"], item["answer"]) == (place.tenant, asked.text)
        if then_correct:
            self.correct(place, item["entry_id"])
        self.server.call("DELETE", f"/cag/review/{item['id']}")

    def correct_flagged(self, place):
        self.flag(place, then_correct=True)

    def correct(self, place, id):
        former = self.standing_pin(place)
        text = f"Pin {next(self.serial)}."
        correct(self.server, id, text)
        self.pins[place] = Pin(text, former.price if former else self.price)

    def erase(self, place):
        erase(self.server, place.user, place.tenant)
        assert place.secret.encode() not in on_disk(self.server)
        for item in ITEMS:
            theirs = Place(place.tenant, place.user, item)
            self.pins.pop(theirs, None)
            if asked := self.served.pop(theirs, None):
                self.banned.add(asked.text)

    def swap(self, place):
        self.replace_the_folder()
        self.await_the_folder()
        self.check_that_withdrawn_pins_are_in_review()

    def restart(self, place):
        self.server.stop()
        self.start()

    def swap_while_down(self, place):
        self.server.stop()
        self.replace_the_folder()
        self.start()
        self.check_that_withdrawn_pins_are_in_review()

    def replace_the_folder(self):
        self.price = next(price for price in PRICES if price != self.price)
        self.served.clear()
        new = self.docs.with_name("new")
        self.write(new)
        self.docs.rename(self.docs.with_name(f"old-{next(self.serial)}"))
        new.rename(self.docs)

    def await_the_folder(self):
        chunks = self.server.service.knowledge.corpus.chunks
        new = f"{self.price} euros"
        until(lambda: sum(new in chunk.text for chunk in list(chunks.values())) == len(TENANTS))
        self.server.run(self.server.service.changes.catch_up())  # the cache has heard of it too

    def check_that_withdrawn_pins_are_in_review(self):
        withdrawn = {pin.text for place, pin in self.pins.items() if not self.standing_pin(place)}
        until(lambda: withdrawn <= {item["answer"] for item in review(self.server)}, seconds=10)


@pytest.mark.parametrize("seed", [1, 2])
def test_no_walk_leaks_or_loses_an_answer(serve, upstream, tmp_path, seed):
    walk = Walk(serve, upstream, tmp_path, seed)
    places = [Place(*each) for each in itertools.product(TENANTS, USERS, ITEMS)]
    weights = {
        walk.ask: 50,
        walk.flag: 10,
        walk.pin: 3,
        walk.correct_entry: 6,
        walk.correct_flagged: 6,
        walk.erase: 6,
        walk.swap: 4,
        walk.restart: 1,
        walk.swap_while_down: 1,
    }
    chosen = walk.random.choices(list(weights), list(weights.values()), k=STEPS - len(weights))
    for step in [*chosen, *weights]:
        place = walk.random.choice(places)
        print(step.__name__, place)  # shown if the walk fails
        step(place)
    for place in places:
        walk.ask(place)


PROMPTS = (None, "You advise Ana.", "You advise Bo.")
VERSIONS = ("v1", "v2")
PARKING = ("Where can I park my car?", "Where may I park my car?")
LOCKER = ("What is the locker code?", "Which code opens the locker?")
RETRIES = ("What is the retry limit in {}?", "Which retry limit does {} have?")
TOPICS = ("park", "locker", "retry")


class SharedWalk:
    """Askers who share answers, behind a checker that passes any answer on the same subject.

    Each answer repeats every fact that the model was given.
    """

    def __init__(self, serve, upstream, seed):
        self.serve = serve
        self.random = random.Random(seed)
        self.serial = itertools.count(100)
        self.pins = {}  # by tenant and system prompt
        self.facts = {}  # by document
        upstream.answer = self.generate
        upstream.check = self.check
        self.start()
        self.name_readers()
        for version in VERSIONS:
            self.edit_manual(version)

    @staticmethod
    def generate(body):
        question = last_message(body).strip().splitlines()[-1]
        facts = sorted(set(re.findall(r"fact-\d+", str(body["messages"]))))
        subject = re.findall("|".join([*TOPICS, *VERSIONS]), question)
        return f"On {' '.join(subject)}: {', '.join(facts) or 'nothing'}."

    @staticmethod
    def check(case):
        [topic] = [topic for topic in TOPICS if topic in case["question"]]
        return "".join("Y" if f"On {topic}" in answer else "N" for answer in case["answers"])

    def start(self):
        keys = [{"key": key, "tenant": tenant} for tenant, key in KEYS.items()]
        self.server = self.serve(
            auth={"keys": [*keys, {"key": ADMIN, "tenant": "staff", "admin": True}]},
            cache={"audit_rate": 0},
            checker={"qualify": False, "prices": {"input": 0.001, "output": 0.001}},
        )
        self.server.key = ADMIN

    def restart(self):
        self.server.stop()
        self.start()

    def put(self, id, text, **fields):
        self.facts[id] = f"fact-{next(self.serial)}"
        put(self.server, id, f"{text} {self.facts[id]}.", **fields)

    def name_readers(self):
        self.readers = self.random.sample(TENANTS, self.random.choice([1, 1, 2]))
        self.put("locker", "The locker code is", tenants=self.readers)

    def narrow_by_front_matter(self):
        self.readers = [self.random.choice(TENANTS)]
        text = f"---\ntenants: {self.readers}\n---\nThe locker code is"
        self.put("locker", text, tenants=list(TENANTS))

    def edit_without_naming_readers(self):
        self.put("locker", "The locker code is")

    def edit_manual(self, version=None):
        version = version or self.random.choice(VERSIONS)
        self.put(f"manual-{version}", "The retry limit is", version=version, title="Retries")

    def asker(self):
        return self.random.choice(TENANTS), self.random.choice(PROMPTS)

    def ask(self, questions, tenant, prompt):
        asked = self.server.ask(
            self.random.choice(questions),
            before=[{"role": "system", "content": prompt}] if prompt else [],
            key=KEYS[tenant],
            temperature=self.random.choice([0, 0, 0.7]),
        )
        readable = {
            fact for id, fact in self.facts.items() if id != "locker" or tenant in self.readers
        }
        assert set(re.findall(r"fact-\d+", asked.text)) <= readable, asked.cag
        return asked

    def ask_for_the_code(self):
        tenant, prompt = self.asker()
        asked = self.ask(LOCKER, tenant, prompt)
        assert (self.facts["locker"] in asked.text) == (tenant in self.readers), asked.cag

    def ask_the_manual(self):
        version = self.random.choice(VERSIONS)
        asked = self.ask([question.format(version) for question in RETRIES], *self.asker())
        assert asked.text.startswith(f"On retry {version}:"), asked.cag
        assert self.facts[f"manual-{version}"] in asked.text, asked.cag

    def ask_about_parking(self):
        tenant, prompt = self.asker()
        asked = self.ask(PARKING, tenant, prompt)
        if owed := self.pins.get((tenant, prompt)) or self.pins.get((tenant, None)):
            assert asked.text == owed, asked.cag
        else:
            assert "pin" not in asked.text

    def pin(self):
        tenant, prompt = self.asker()
        text = self.pins[tenant, prompt] = f"On parking: pin {next(self.serial)}."
        messages = [{"role": "system", "content": prompt}] if prompt else []
        messages.append({"role": "user", "content": PARKING[0]})
        pin(self.server, "", text, tenant, messages=messages, temperature=self.random.random())


@pytest.mark.parametrize("seed", [1, 2])
def test_no_walk_crosses_a_reader_a_version_or_a_pins_prompt(serve, upstream, seed):
    walk = SharedWalk(serve, upstream, seed)
    weights = {
        walk.ask_for_the_code: 25,
        walk.ask_the_manual: 25,
        walk.ask_about_parking: 30,
        walk.pin: 6,
        walk.name_readers: 2,
        walk.narrow_by_front_matter: 2,
        walk.edit_without_naming_readers: 3,
        walk.edit_manual: 3,
        walk.restart: 1,
    }
    for step in [*walk.random.choices(list(weights), list(weights.values()), k=STEPS), *weights]:
        print(step.__name__)  # shown if the walk fails
        step()
    assert walk.server.call("GET", "/cag/stats")["cache"]["semantic"] > 0
