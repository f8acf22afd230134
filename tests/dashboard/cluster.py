"""Replicas in processes of their own behind one port, as under Ray but at a part of its cost."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

from tests.harness import Calls, InThread, ProcessServer


class Cluster(InThread, Calls):
    """Each new connection goes to the next replica."""

    def __init__(self, args, size):
        self.args = args
        self.turns = count()
        with ThreadPoolExecutor() as pool:
            self.replicas = list(pool.map(ProcessServer, [args] * size))

    def kill_a_replica(self):
        self.replicas[0].kill()
        del self.replicas[0]

    def add_a_replica(self):
        self.replicas.append(ProcessServer(self.args))

    async def main(self):
        listener = await asyncio.start_server(self.relay, "127.0.0.1", 0)
        _, self.port = listener.sockets[0].getsockname()
        self.ready.set()
        await self.stopping.wait()
        listener.close()
        for replica in self.replicas:
            replica.kill()

    async def relay(self, from_client, to_client):
        replicas = list(self.replicas)
        port = replicas[next(self.turns) % len(replicas)].port
        try:
            with suppress(OSError):
                from_replica, to_replica = await asyncio.open_connection("127.0.0.1", port)
                await asyncio.gather(copy(from_client, to_replica), copy(from_replica, to_client))
        finally:
            to_client.close()


async def copy(reader, writer):
    with suppress(OSError):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
    writer.close()
