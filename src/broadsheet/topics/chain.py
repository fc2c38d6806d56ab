"""A Gibbs chain over the topics of a corpus's tokens, on any number of threads or workers."""

from functools import partial

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from broadsheet.arrays import Array, offsets_of
from broadsheet.topics.lanes import GROUP, LANES, aligned, loop, padded
from broadsheet.topics.sampler import LOOKAHEAD, State
from broadsheet.topics.shards import Shards, Visit, visiting
from broadsheet.topics.threads import even_cuts, shard_count
from broadsheet.topics.tilt import Tilt, Workspace, no_tilt


def longest_list(n_topics: int) -> int:
    """The most tokens that a word can have and still be quicker as a list than as a row."""
    return max(0, n_topics // 3 - 50)


class Chain:
    """Starts from random topics. `counts` must have passed `checked_counts`.

    Threads take a share of the documents each, and go through the parts of the vocabulary in
    turn, never two in one part. So only the topics' totals are ever out of date, and the result
    depends on the seed and the number of threads alone. A cluster's workers act as threads.
    """

    def __init__(
        self,
        counts: sparse.csr_array,
        n_topics: int,
        alpha: float,
        beta: float,
        threads: int | None,
        seed: int | None,
        rare_up_to: int | None = None,
    ) -> None:
        self.n_topics, self.alpha, self.beta = n_topics, alpha, beta
        self.lengths, self._uses = counts.sum(axis=1), counts.sum(axis=0)
        self._offsets = offsets_of(self.lengths)
        self.tokens = int(self._offsets[-1])
        self.threads = shard_count(threads, self.tokens)
        self._cuts = even_cuts(self._offsets, self.threads).tolist()
        self._random = np.random.default_rng(seed)
        self._longest = longest_list(n_topics) if rare_up_to is None else rare_up_to
        self.state = self._lay_out(counts)
        self._totals = np.zeros(padded(n_topics), np.int32)
        _tally(self.state.topics, np.array([0, self.tokens]), self._totals[None])
        self.workspace = partial(_workspace, n_topics, self._longest)

    def sweep(self, times: int = 1, tilt: Tilt | None = None) -> None:
        """Draw every token's topic anew."""
        tilt = no_tilt() if tilt is None else tilt
        shards = Shards(self.state, tilt, self.workspace, self._cuts, self._rows, self._lists)
        count = self.threads
        with visiting(shards) as make:
            for seed in self._random.integers(2**64, size=times, dtype=np.uint64):
                for turn in range(count):
                    visits = [
                        Visit(at, (at + turn) % count, seed, self._totals) for at in range(count)
                    ]
                    self._totals += sum(make(visits))

    def assignments(self, document: int) -> tuple[Array, Array]:
        """The word and the topic of each of a document's tokens."""
        width = 2 * self.threads
        runs = self.state.runs[document * width : (document + 1) * width + 1]
        tokens, rare = slice(runs[0], runs[-1]), np.repeat(np.arange(width) % 2, np.diff(runs))
        words = self._words[self.state.words[tokens] + rare * len(self.state.rows)]
        return words, self.state.topics[tokens]

    def topic_counts(self) -> Array:
        return self._totals[: self.n_topics]

    def document_counts(self) -> Array:
        """Documents by topics: the tokens assigned."""
        counts = np.zeros((len(self.lengths), self.n_topics), np.int32)
        _tally(self.state.topics, self._offsets, counts)
        return counts

    def shares(self) -> Array:
        """The share of each document's tokens in each topic; an empty one gets the prior."""
        shares = self.document_counts().astype(np.float32)
        shares[self.lengths == 0] = 1 / self.n_topics
        shares /= np.maximum(self.lengths, 1).astype(np.float32)[:, None]
        return shares

    def word_counts(self) -> Array:
        """Words by topics: the tokens assigned."""
        state = self.state
        listed = np.zeros((len(state.list_offsets) - 1, self.n_topics), np.int32)
        _tally(state.lists, state.list_offsets, listed)
        counts = np.empty((len(self._uses), self.n_topics), np.float32)
        counts[self._words[: len(state.rows)]] = state.rows[:, : self.n_topics]
        counts[self._words[len(state.rows) :]] = listed
        return counts

    def word_probabilities(self) -> Array:
        """Words by topics: the mean of each topic's distribution, given the assignments."""
        counts = self.word_counts()
        counts += self.beta
        counts /= (self.topic_counts() + self.state.all_beta).astype(np.float32)
        return counts

    def log_likelihood(self) -> float:
        """`log p(words, topics)` per token, with both Dirichlets integrated out."""
        if not self.tokens:
            return 0.0
        state, scratch = self.state, np.zeros(self.n_topics, np.int32)
        by_document = _rising(self.alpha, np.arange(self.lengths.max() + 1))
        by_word = _rising(self.beta, np.arange(self._uses.max() + 1))
        joint = (
            _sum_over_tallies(state.topics, self._offsets, by_document, scratch)
            + _sum_over_tallies(state.lists, state.list_offsets, by_word, scratch)
            + _sum_over_rows(state.rows, by_word)
            - _rising(self.alpha * self.n_topics, self.lengths).sum()
            - _rising(self.beta * len(self._uses), self._totals).sum()
        )
        return float(joint / self.tokens)

    def _lay_out(self, counts: sparse.csr_array) -> State:
        rare, parts, width = self._uses <= self._longest, self.threads, padded(self.n_topics)
        # Dealing words out by frequency, back and forth, gives each part as many tokens.
        dealt = np.argsort(np.argsort(-self._uses, kind="stable")) % (2 * parts)
        part = np.minimum(dealt, 2 * parts - 1 - dealt)
        # Numbering them part by part keeps threads off each other's cache lines.
        self._words, frequent = np.lexsort((-self._uses, part, rare)), int((~rare).sum())
        number = (np.argsort(self._words) - rare * frequent).astype(np.uint32)
        list_offsets = offsets_of(-(-self._uses[self._words[frequent:]] // LANES) * LANES)
        self._rows = offsets_of(np.bincount(part[~rare], minlength=parts)).tolist()
        self._lists = list_offsets[offsets_of(np.bincount(part[rare], minlength=parts))].tolist()
        absent = aligned(width)
        absent[self.n_topics :] = -np.inf
        state = State(
            runs=np.zeros(2 * parts * len(self.lengths) + 1, np.int64),
            parts=parts,
            words=np.zeros(self.tokens + LOOKAHEAD, np.uint32),
            topics=self._random.integers(self.n_topics, size=self.tokens, dtype=np.uint16),
            slots=np.zeros(self.tokens, np.uint16),
            rows=aligned(frequent, width),
            list_offsets=list_offsets,
            lists=np.full(list_offsets[-1], width, np.uint16),
            n_topics=self.n_topics,
            absent=absent,
            alpha=np.float32(self.alpha),
            beta=np.float32(self.beta),
            all_beta=np.float32(self.beta * len(rare)),
        )
        filled, ends = np.zeros(len(rare), np.int32), np.zeros(2 * parts, np.int64)
        run = 2 * part + rare
        _place(state, counts.indptr, counts.indices, counts.data, run, number, filled, ends)
        return state


def _workspace(n_topics: int, longest: int) -> Workspace:
    width = padded(n_topics)
    factors = aligned(width)
    factors[:n_topics] = 1
    sums = aligned(max(width, longest) + 2 * GROUP)
    # The Hessian's pages take no memory until a second-order factor writes to them.
    hessian, known = aligned(n_topics, width), np.zeros(n_topics, np.bool_)
    return Workspace(aligned(width), factors, aligned(width + LANES), sums, hessian, known)


def _rising(prior: float, counts: Array) -> Array:
    """The log of `prior (prior + 1) ... (prior + count - 1)`."""
    return np.asarray(gammaln(counts + prior) - gammaln(prior))


@loop
def _place(
    state: State,
    offsets: Array,
    words: Array,
    counts: Array,
    run: Array,
    number: Array,
    filled: Array,
    ends: Array,
) -> None:
    """Sort each document's tokens into runs, and count their first topics by word."""
    for document in range(len(offsets) - 1):
        ends[:] = 0
        for entry in range(offsets[document], offsets[document + 1]):
            ends[run[words[entry]]] += counts[entry]
        for each in range(len(ends)):
            place = document * len(ends) + each
            state.runs[place + 1] = state.runs[place] + ends[each]
            ends[each] = state.runs[place]
        for entry in range(offsets[document], offsets[document + 1]):
            word = words[entry]
            for token in range(ends[run[word]], ends[run[word]] + counts[entry]):
                state.words[token] = number[word]
                if run[word] % 2:
                    state.slots[token] = filled[word]
                    slot = state.list_offsets[number[word]] + filled[word]
                    state.lists[slot] = state.topics[token]
                    filled[word] += 1
                else:
                    state.rows[number[word], state.topics[token]] += 1
            ends[run[word]] += counts[entry]


@loop
def _tally(topics: Array, offsets: Array, counts: Array) -> None:
    for row in range(len(counts)):
        for token in range(offsets[row], offsets[row + 1]):
            if topics[token] < counts.shape[1]:
                counts[row, topics[token]] += 1


@loop
def _sum_over_tallies(topics: Array, offsets: Array, table: Array, counts: Array) -> float:
    """The sum of `table[count]` over each segment's topics, for a table that starts with 0."""
    result = 0.0
    for row in range(len(offsets) - 1):
        for token in range(offsets[row], offsets[row + 1]):
            if topics[token] < len(counts):
                counts[topics[token]] += 1
        for token in range(offsets[row], offsets[row + 1]):
            if topics[token] < len(counts):
                result += table[counts[topics[token]]]
                counts[topics[token]] = 0
    return result


@loop
def _sum_over_rows(rows: Array, table: Array) -> float:
    result = 0.0
    for row in range(len(rows)):
        for topic in range(rows.shape[1]):
            result += table[np.uint32(rows[row, topic])]
    return result
