"""A load generator for a server on 127.0.0.1, light enough not to be what is measured."""

import asyncio
import itertools
import json
import random
import re
import time
from collections import Counter

import numpy as np
import uvloop

_LENGTH = re.compile(rb"(?i)content-length: (\d+)")


def request(path, body=None, verb="GET"):
    if body is None:
        return f"{verb} {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
    content = json.dumps(body)
    return (
        f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        f"Content-Length: {len(content)}\r\n\r\n{content}"
    ).encode()


class Load:
    """`reads` go from `connections` clients back to back, or else at a `rate` per second.

    At a rate, latency counts from when a request was due, so a stall cannot hide its victims.
    """

    def __init__(self, port, reads, writes=(), writes_per_second=0):
        self._port, self._reads, self._writes = (
            port,
            itertools.cycle(reads),
            itertools.cycle(writes),
        )
        self._write_rate = writes_per_second

    def run(self, seconds, connections=16, rate=None, poisson=False):
        self._idle, self._statuses, self._waits = [], Counter(), {}
        started = time.perf_counter()
        uvloop.run(self._run(started + seconds, connections, rate, poisson))
        result = {"per_second": len(self._waits[200]) / (time.perf_counter() - started)}
        for status, waits in self._waits.items():
            name = "" if status == 200 else f"{status}_"
            median, p99 = 1000 * np.quantile(waits, [0.5, 0.99])
            result |= {f"{name}median_ms": median, f"{name}p99_ms": p99}
        return result | {"statuses": dict(self._statuses)}

    async def _run(self, end, connections, rate, poisson):
        async with asyncio.TaskGroup() as group:
            if self._write_rate:
                group.create_task(self._paced(group, self._writes, self._write_rate, end, True))
            if rate:
                group.create_task(self._paced(group, self._reads, rate, end, poisson))
            for _ in range(0 if rate else connections):
                group.create_task(self._back_to_back(end))
        for _, writer in self._idle:
            writer.close()

    async def _back_to_back(self, end):
        while (now := time.perf_counter()) < end:
            await self._send(self._reads, now)

    async def _paced(self, group, requests, rate, end, poisson):
        chance, due = random.Random(int(rate)), time.perf_counter()
        while (due := due + (chance.expovariate(rate) if poisson else 1 / rate)) < end:
            if requests is self._writes:
                await asyncio.sleep(due - time.perf_counter())
            # Timers are a millisecond coarse, which would pass for latency.
            while time.perf_counter() < due:
                await asyncio.sleep(0)
            group.create_task(self._send(requests, due))

    async def _send(self, requests, due):
        pair = self._idle.pop() if self._idle else None
        reader, writer = pair or await asyncio.open_connection("127.0.0.1", self._port)
        writer.write(next(requests))
        head = await reader.readuntil(b"\r\n\r\n")
        await reader.readexactly(int(_LENGTH.search(head)[1]))
        self._statuses[status := int(head[9:12])] += 1
        if requests is self._reads:
            self._waits.setdefault(status, []).append(time.perf_counter() - due)
        if b"connection: close" in head.lower():
            writer.close()
        else:
            self._idle.append((reader, writer))
