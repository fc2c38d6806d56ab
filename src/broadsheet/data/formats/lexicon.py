"""Numbering the words of a block of text without making an object of any."""

import secrets

import numpy as np
import polars as pl

from broadsheet.arrays import Array, grown, offsets_of
from broadsheet.compiled import kernel
from broadsheet.data.ids import Ids

_TAB, _LINE_FEED, _SPACE = 9, 10, 32
# Secret, so that no file can be made to fill one stretch of the table.
_MULTIPLIER = np.uint64(secrets.randbits(64) | 1)


# Words are read eight bytes at a time, and at least sixteen, so that short ones cost no branch.
_PADDING = 16
_BATCH = 256
_FIRST_BYTES = np.array([2 ** (8 * count) - 1 for count in range(9)], np.uint64)


def padded(text: bytes) -> Array:
    """The `data` that the functions here take."""
    return np.append(np.frombuffer(text, np.uint8), np.zeros(_PADDING, np.uint8))


class Lexicon:
    """Numbers each spelling in order of first appearance."""

    def __init__(self) -> None:
        self._count = 0
        self._slots = np.full(2**10, -1, np.int32)
        self._ends = np.zeros(2**8 + 1, np.int64)
        self._text = np.zeros(2**12, np.uint8)  # the spellings, each ended by a line feed

    def __len__(self) -> int:
        return self._count

    def numbers(self, data: Array, start: Array, stop: Array) -> Array:
        """The number of each `data[start:stop]`."""
        numbers, done = np.empty(len(start), np.int32), 0
        while True:
            done += self._number(data, start[done:], stop[done:], numbers[done:])
            if done == len(start):
                return numbers
            room = self._ends[self._count] + stop[done] - start[done] + _PADDING + 1
            self._text = grown(self._text, room)
            if self._count == len(self._ends) - 1:
                count, self._ends = self._count, grown(self._ends, 2 * self._count + 1)
                known, self._count = self.spans(0), 0
                self._slots = np.full(8 * count, -1, np.int32)
                self._number(*known, np.empty(count, np.int32))

    def _number(self, data: Array, start: Array, stop: Array, numbers: Array) -> int:
        tables = (self._slots, self._ends, self._text, _eights(self._text), _MULTIPLIER)
        done, self._count = _number(data, _eights(data), start, stop, numbers, self._count, *tables)
        return done

    def spans(self, first: int) -> tuple[Array, Array, Array]:
        """The spellings from number `first` on, as the arguments of `words` and `strings`."""
        ends = self._ends[first : self._count + 1]
        return self._text, ends[:-1], ends[1:] - 1


class LongColumn:
    """Adds the ids of a column's blocks to `ids`, and looks each up there only once."""

    def __init__(self, ids: Ids) -> None:
        self._ids, self._lexicon, self._rows = ids, Lexicon(), np.zeros(0, np.int32)

    def __call__(self, names: pl.Series) -> Array:
        offsets = offsets_of(names.str.len_bytes().fill_null(0).to_numpy())
        data, known = padded(names.str.join("").cast(pl.Binary)[0]), len(self._lexicon)
        numbers = self._lexicon.numbers(data, offsets[:-1], offsets[1:])
        new = self._ids.rows(names.gather(first_uses(numbers, known)).to_list(), add=True)
        self._rows = grown(self._rows, len(self._lexicon))
        self._rows[known : len(self._lexicon)] = new
        return self._rows.take(numbers)


def first_uses(numbers: Array, known: int) -> Array:
    """Where a lexicon gave out each of its numbers from `known` on."""
    highest = np.maximum.accumulate(np.append(known - 1, numbers))
    return np.flatnonzero(np.diff(highest))


def _eights(data: Array) -> Array:
    """The eight bytes from each byte on, as one number."""
    return np.ndarray(len(data) - 7, "<u8", data, strides=(1,))


def strings(data: Array, start: Array, stop: Array) -> pl.Series:
    """Each `data[start:stop]`, none of which holds a line feed."""
    if not len(start):
        return pl.Series(dtype=pl.String)
    text = pl.Series([_packed(data, start, stop)[:-1].tobytes()]).cast(pl.String)
    return text.str.split("\n").explode()


@kernel()
def cell_spans(data: Array, lines: int, width: int) -> tuple[Array, Array, Array]:
    """Where the first `width` cells of each line start and stop, and how many cells it has.

    Empty cells past `width` do not count, and a line of only blanks has none.
    """
    start, stop = np.zeros((width, lines), np.int64), np.zeros((width, lines), np.int64)
    counts, at = np.zeros(lines, np.int64), 0
    for line in range(lines):
        cell, filled = 0, False
        while True:
            first = at
            while data[at] == _SPACE:
                at += 1
            blank = at
            while data[at] != _TAB and data[at] != _LINE_FEED:
                at += 1
            filled |= at > blank
            if cell < width:
                start[cell, line], stop[cell, line] = first, at
            if cell < width or at > blank:
                counts[line] = cell + 1
            cell, at = cell + 1, at + 1
            if data[at - 1] == _LINE_FEED:
                break
        counts[line] *= filled
    return start, stop, counts


@kernel()
def words(data: Array, start: Array, stop: Array) -> tuple[Array, Array, Array]:
    """Where the words between the spaces of each cell start and stop, and how many each has."""
    room = (stop - start).sum() // 2 + len(start) + 1
    starts, stops = np.empty(room, np.int64), np.empty(room, np.int64)
    lengths, found = np.empty(len(start), np.int64), 0
    for cell in range(len(start)):
        before, first = found, start[cell]
        for at in range(start[cell], stop[cell]):
            if data[np.uint64(at)] == _SPACE:
                starts[found], stops[found] = first, at
                found, first = found + (at > first), at + 1
        starts[found], stops[found] = first, stop[cell]
        found += stop[cell] > first
        lengths[cell] = found - before
    return starts[:found], stops[:found], lengths


@kernel()
def _packed(data: Array, start: Array, stop: Array) -> Array:
    packed, filled = np.full((stop - start).sum() + len(start), _LINE_FEED, np.uint8), 0
    for span in range(len(start)):
        for at in range(start[span], stop[span]):
            packed[filled] = data[at]
            filled += 1
        filled += 1
    return packed


@kernel()
def _number(
    data: Array,
    eights: Array,
    start: Array,
    stop: Array,
    numbers: Array,
    count: int,
    slots: Array,
    ends: Array,
    text: Array,
    text_eights: Array,
    multiplier: np.uint64,
) -> tuple[int, int]:
    """Returns early when a table is full. Unsigned indices spare Numba a check of their sign."""
    shift, last = np.uint64(64 - int(np.log2(len(slots)) + 0.5)), np.uint64(len(slots) - 1)
    homes = np.empty(_BATCH, np.uint64)
    for word in range(len(start)):
        if word % _BATCH == 0:
            batch = slice(word, word + _BATCH)
            _hash(eights, start[batch], stop[batch], multiplier, shift, homes)
            _touch(homes, slots, ends, text, numbers[batch])
        first, length, slot = start[word], stop[word] - start[word], homes[word % _BATCH]
        while True:
            number = slots[slot]
            if number < 0:
                break
            stored = ends[np.uint64(number)]
            if ends[np.uint64(number + 1)] - stored == length + 1:
                differs = np.uint64(0)
                for step in range(max(2, (length + 7) >> 3)):
                    used = _FIRST_BYTES[np.uint64(min(max(length - 8 * step, 0), 8))]
                    one, other = np.uint64(stored + 8 * step), np.uint64(first + 8 * step)
                    differs |= (text_eights[one] ^ eights[other]) & used
                if not differs:
                    break
            slot = (slot + np.uint64(1)) & last
        if number < 0:
            stored = ends[count]
            if count + 1 == len(ends) or stored + length + _PADDING >= len(text):
                return word, count
            for at in range(length):
                text[stored + at] = data[first + at]
            text[stored + length] = _LINE_FEED
            slots[slot], number, count = count, count, count + 1
            ends[count] = stored + length + 1
        numbers[word] = number
    return len(start), count


@kernel()
def _hash(
    eights: Array, start: Array, stop: Array, multiplier: np.uint64, shift: np.uint64, homes: Array
) -> None:
    for word in range(len(start)):
        length = stop[word] - start[word]
        hashed = np.uint64(length)
        for step in range(max(2, (length + 7) >> 3)):
            used = _FIRST_BYTES[np.uint64(min(max(length - 8 * step, 0), 8))]
            hashed = (hashed ^ eights[np.uint64(start[word] + 8 * step)] & used) * multiplier
            hashed ^= hashed >> np.uint64(32)
        homes[word] = hashed * multiplier >> shift


@kernel()
def _touch(homes: Array, slots: Array, ends: Array, text: Array, scratch: Array) -> None:
    """Bring a batch's entries into the cache. In a loop this short, the waits overlap."""
    for word in range(len(scratch)):
        scratch[word] = text[np.uint64(ends[np.uint64(max(slots[homes[word]], 0))])]
