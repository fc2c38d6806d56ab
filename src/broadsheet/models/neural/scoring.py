"""Running a network over a ragged batch, in training and in use."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from broadsheet import devices
from broadsheet.arrays import Array, grown
from broadsheet.models.batch import Batch
from broadsheet.models.neural.lookup import distinct, take
from broadsheet.models.neural.network import Block, Network

SCORING_ADVICE = "Free it, or score on the CPU: set BROADSHEET_DEVICE=cpu."
_CACHE_BYTES = 512 * 2**20
_ARTICLES_PER_PASS = 1024


class ArticleCache:
    """One role's encodings of the articles asked for so far. It starts again when it is full.

    Called with rows, where -1 is padding, it gives a table whose row 0 is zeros, and an index.
    """

    def __init__(self, encode: Callable[[Array], Tensor], shares: int) -> None:
        self._encode = encode
        self._most_bytes, self._per_pass = (
            _CACHE_BYTES * max(shares // 4, 1),
            _ARTICLES_PER_PASS * shares,
        )
        self._table = torch.zeros(0)
        self._slots = np.zeros(0, np.int64)  # by row plus one; 0 for padding and for not yet
        self._used = 1

    def __call__(self, rows: Array) -> tuple[Tensor, Array]:
        self._slots = grown(self._slots, int(rows.max(initial=0)) + 2)
        slots = self._slots[rows + 1]
        missing = rows[(slots == 0) & (rows >= 0)]
        if len(missing) or not len(self._table):
            if self._table[: self._used].nbytes > self._most_bytes:
                self._slots[:], self._used, missing = 0, 1, rows[rows >= 0]
            self._add(distinct(missing)[0] if len(missing) else np.zeros(1, np.int64))
            slots = self._slots[rows + 1]
        return self._table, slots

    def has_room_for(self, rows: Array) -> bool:
        room = self._most_bytes // self(rows[:0])[0][0].nbytes
        return rows.size <= room or len(distinct(rows + 1)[0]) <= room

    def refresh(self, rows: Array) -> None:
        self._slots[rows[rows + 1 < len(self._slots)] + 1] = 0

    def _add(self, rows: Array) -> None:
        needed = self._used + len(rows)
        for at in range(0, len(rows), self._per_pass):
            part = rows[at : at + self._per_pass]
            encoded = self._encode(part)
            if needed > len(self._table):
                table = encoded.new_empty((needed * 3 // 2, *encoded.shape[1:]))
                table[: self._used] = self._table[: self._used] if len(self._table) else 0
                self._table = table
            self._table[self._used : self._used + len(part)] = encoded
            self._slots[part + 1] = np.arange(self._used, self._used + len(part))
            self._used += len(part)


class Scorer:
    """Scores with fixed weights, caching what depends on one article alone."""

    def __init__(self, network: Network[Any]) -> None:
        self.network, self._device = network.eval(), network.device
        self._mixed = devices.is_mixed(self._device, network.config.precision, where_fast=False)
        with self.running():
            network.prepare()
        shares = devices.shares(self._device)
        self.clicks = ArticleCache(lambda rows: network.as_click(network.articles(rows)), shares)
        self.candidates = ArticleCache(
            lambda rows: network.as_candidate(network.articles(rows)), shares
        )

    def __call__(self, batch: Batch) -> Array:
        with self.running():
            history = batch.history.padded(self.network.config.history)
            if len(batch) > 1 and not (
                self.clicks.has_room_for(history) and self.candidates.has_room_for(batch.items)
            ):
                halves = np.array_split(np.arange(len(batch)), 2)
                return np.concatenate([self(batch[half]) for half in halves])
            # Articles stay in full precision, or the cache would depend on who asked first.
            clicks, candidates = self.clicks(history), self.candidates(batch.items)
            with devices.autocast(self._device, self._mixed):
                return _scores(self.network, batch, clicks, candidates).float().cpu().numpy()

    @contextmanager
    def running(self) -> Iterator[None]:
        with torch.inference_mode(), devices.running(self._device, SCORING_ADVICE):
            yield

    def block(self, query: Batch) -> tuple[Block, Array]:
        """One query as a block, and the rows of its clicks. Call it while `running`."""
        history = query.history.padded(self.network.config.history)
        (clicks, places), (candidates, slots) = self.clicks(history), self.candidates(query.items)
        users = self.network.inputs.users(query.user)
        block = _block(take(clicks, places), places, take(candidates, slots[None]), users)
        return block, history[history >= 0]


def training_scores(network: Network[Any], batch: Batch) -> Tensor:
    """Scores with gradients. Each distinct article of the batch is encoded once."""
    network.prepare()
    history = batch.history.padded(network.config.history)
    # Rows count from 1 here, and 0 is padding.
    used = [distinct(np.append(0, rows + 1)) for rows in (history, batch.items)]
    both, _ = distinct(np.concatenate([rows[1:] for rows, _ in used]))
    articles = network.articles(both - 1)

    def role(
        convert: Callable[[Tensor], Tensor], rows: Array, places: Array
    ) -> tuple[Tensor, Array]:
        table = convert(take(articles, np.searchsorted(both, rows[1:] if len(rows) > 1 else rows)))
        return torch.cat([torch.zeros_like(table[:1]), table]), places[1:]

    table, places = role(network.as_click, *used[0])
    clicks, candidates = (
        (table, places.reshape(history.shape)),
        role(network.as_candidate, *used[1]),
    )
    return _scores(network, batch, clicks, candidates)


def _scores(
    network: Network[Any],
    batch: Batch,
    clicks: tuple[Tensor, Array],
    candidates: tuple[Tensor, Array],
) -> Tensor:
    (click_table, places), (candidate_table, slots) = clicks, candidates
    users, lengths = network.inputs.users(batch.user), np.maximum((places > 0).sum(axis=1), 1)
    pairs = network.block_pairs * devices.shares(click_table.device)
    # Never bfloat16, so that joining the blocks makes their scores float32 at least.
    scores = [torch.zeros(0, device=click_table.device)]
    order, done = np.empty(len(slots), np.int64), 0
    for queries, first, counts in _blocks(lengths, batch.offsets, pairs):
        history = places[queries, : lengths[queries].max()]
        real = np.arange(counts.max()) < counts[:, None]
        at = np.where(real, first[:, None] + np.arange(counts.max()), 0)
        block = _block(
            take(click_table, history),
            history,
            take(candidate_table, slots[at] * real),
            users[queries],
        )
        scores.append(network(block).flatten())
        order[at[real]], done = done + np.flatnonzero(real), done + real.size
    return take(torch.cat(scores), order)


def _blocks(lengths: Array, offsets: Array, pairs: int) -> Iterator[tuple[Array, Array, Array]]:
    """Queries of like size, with where their candidates begin and how many there are."""
    most = np.maximum(pairs // lengths, 1)
    pieces = -(-np.diff(offsets) // most)
    query = np.repeat(np.arange(len(lengths)), pieces)
    first = (
        offsets[query] + (np.arange(len(query)) - (np.cumsum(pieces) - pieces)[query]) * most[query]
    )
    count = np.minimum(offsets[query + 1] - first, most[query])
    order = np.lexsort((count, (lengths[query] - 1) // 10))
    begin = longest = widest = real = 0
    sizes = zip(lengths[query[order]].tolist(), count[order].tolist(), strict=True)
    for at, (length, width) in enumerate(sizes):
        # A query's own work, such as attention within its history, weighs like some candidates.
        padded = (at - begin + 1) * max(longest, length) * (max(widest, width) + 2)
        if at > begin and (padded > pairs or padded - real - length * (width + 2) > pairs // 4):
            part = order[begin:at]
            yield query[part], first[part], count[part]
            begin, longest, widest, real = at, 0, 0, 0
        longest, widest, real = (
            max(longest, length),
            max(widest, width),
            real + length * (width + 2),
        )
    if len(part := order[begin:]):
        yield query[part], first[part], count[part]


def _block(clicks: Tensor, places: Array, candidates: Tensor, users: Array) -> Block:
    device = clicks.device
    return Block(clicks, devices.sent(places > 0, device), candidates, devices.sent(users, device))
