import asyncio
import os
import signal
import time

import pytest
from sqlalchemy import event, func, select

from cag_serve.core.errors import DatabaseDown, DatabaseLocked, Unavailable
from cag_serve.store import changelog, database, postgres
from cag_serve.store import store as store_module
from cag_serve.store.database import Database
from cag_serve.store.schema import head, plans, replicas

LOCK = head.update().values(position=head.c.position)
on_postgres = pytest.mark.parametrize("address", ["postgres"], indirect=True)
on_sqlite = pytest.mark.parametrize("address", ["sqlite"], indirect=True)


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(database, "LOCK_WAIT", 0.5)
    monkeypatch.setitem(postgres.TIMEOUTS, "lock_timeout", 0.5)
    monkeypatch.setattr(store_module, "STALL", 0.3)


async def test_a_lock_is_named_and_waited_for_once_and_no_write_is_lost(replica, address):
    store, changes = await replica()
    tries = []
    event.listen(store._database.engine, "handle_error", tries.append)
    other = Database(address)
    with other.engine.begin() as stuck:
        stuck.execute(LOCK)
        store.insert(plans, id=1)
        waiting = [store.execute(LOCK) for _ in range(30)]
        failures = await asyncio.gather(*waiting, return_exceptions=True)
        assert {type(failure) for failure in failures} == {DatabaseLocked} and len(tries) < 10
        await changes.poll()
        with pytest.raises(DatabaseDown, match="another session has locked the database"):
            changes.require_current()
    other.close()
    await asyncio.sleep(0.6)
    await changes.poll()
    assert changes.is_current and len(await store.rows(select(plans))) == 1


@on_postgres
async def test_a_replica_that_freezes_in_a_transaction_loses_its_locks(
    replica, address, monkeypatch
):
    monkeypatch.setitem(postgres.TIMEOUTS, "lock_timeout", 20)
    store, _ = await replica()
    monkeypatch.setitem(postgres.TIMEOUTS, "idle_in_transaction_session_timeout", 0.3)
    frozen = Database(address).engine.connect()
    frozen.execute(LOCK)
    await store.execute(LOCK)
    frozen.invalidate()


@on_postgres
async def test_a_server_process_that_freezes_is_given_up(replica, monkeypatch):
    monkeypatch.setitem(postgres.TIMEOUTS, "statement_timeout", 1)
    monkeypatch.setattr(postgres, "SILENCE", 1)
    store, _ = await replica()
    frozen = []

    def freeze_and_write(connection):
        frozen.append(connection.scalar(select(func.pg_backend_pid())))
        os.kill(frozen[0], signal.SIGSTOP)
        connection.execute(plans.insert(), [{"id": 1}, {"id": 2}])

    try:
        with pytest.raises(DatabaseDown, match="silent"):
            await asyncio.wait_for(store.run(freeze_and_write), 30)
        await store.execute(LOCK)
    finally:
        os.kill(frozen[0], signal.SIGCONT)


@on_postgres
def test_a_timeout_in_the_address_is_kept(address):
    ours = Database(f"{address}?options=-c%20statement_timeout%3D5min")
    with ours.engine.connect() as connection:
        assert connection.scalar(select(func.current_setting("statement_timeout"))) == "5min"
    ours.close()


@on_sqlite
async def test_the_lease_outlasts_a_long_change_only_while_no_other_waits(replica, monkeypatch):
    store, changes = await replica()
    other, _ = await replica()
    begun = asyncio.Event()

    async def never_done(ids, position):
        begun.set()
        await asyncio.Event().wait()

    def change(by):
        return by.run(lambda db: by.announce(db, by.next_position(db), {"documents": ["a"]}))

    changes.follow("documents", never_done)
    await change(store)
    reading = asyncio.create_task(changes.catch_up())
    await begun.wait()
    monkeypatch.setattr(changelog, "LEASE", 600)
    await changes.keep_lease()
    assert changes.is_current

    changes._last_read -= 600
    await change(other)
    await changes.keep_lease()
    with pytest.raises(Unavailable, match="still applying a change"):
        changes.require_current()
    reading.cancel()


async def test_a_dead_leader_is_replaced_after_the_clock_has_stepped_back(replica, monkeypatch):
    for name, seconds in {"LEASE": 0.3, "GONE": 0.6, "HEARTBEAT": 0}.items():
        monkeypatch.setattr(changelog, name, seconds)
    store, changes = await replica()
    await store.execute(replicas.insert().values(id=1, started=0, seen=time.time() + 3600))
    async with asyncio.timeout(30):
        while len(await store.rows(select(replicas.c.id).where(replicas.c.id == 1))):
            await asyncio.sleep(0.05)
            await changes.poll()
    assert changes.is_leader
