"""A graph of readers, articles and LDA topics, from the training log alone."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from broadsheet.arrays import Array
from broadsheet.data.clock import END_OF_TIME
from broadsheet.devices import sent
from broadsheet.models.neural.inputs import UNKNOWN, Inputs
from broadsheet.models.training_data import TrainingData

_SWEEPS = 50


class ClickGraph(nn.Module):
    """Edges are stored by reader only, so that clearing a row of `read` erases that reader."""

    read: Tensor  # each reader's newest clicks, as rows plus one; 0 pads
    word_topics: Tensor  # each word's shares of the topics
    topic_texts: Tensor  # the mean text vector of each topic's articles

    def __init__(self, inputs: Inputs, topics: int, most: int) -> None:
        super().__init__()
        self.inputs, self.most = inputs, most
        words, width = len(inputs.vocabulary("title")), inputs.context.text.matrix.shape[1]
        self.register_buffer("read", torch.zeros(inputs.user_count, most, dtype=torch.int64))
        self.register_buffer("word_topics", torch.zeros(words, topics))
        self.register_buffer("topic_texts", torch.zeros(topics, width))
        self._readers: Array | None = None
        if inputs.data is not None:
            self._link_readers(inputs.data)
            self._link_topics(inputs.data)

    def readers(self, rows: Array) -> Array:
        """Up to `most` of each article's readers, by number; 0 pads."""
        if self._readers is None:
            read = self.read.cpu().numpy()
            users, _ = np.nonzero(read)
            order = np.argsort(read[read > 0], kind="stable")
            users, articles = users[order], read[read > 0][order] - 1
            nth = np.arange(len(articles)) - np.searchsorted(articles, articles)
            # The last row stays empty, for articles that are newer than the graph.
            self._readers = np.zeros((read.max() + 1, self.most), np.int64)
            self._readers[articles[nth < self.most], nth[nth < self.most]] = users[nth < self.most]
        return np.take(self._readers, rows, axis=0, mode="clip")

    def reindex(self) -> None:
        """Call it when `read` has changed."""
        self._readers = None

    def topics(self, rows: Array) -> Tensor:
        """Each article's likeliest topic, by its words, so that a new article has one too."""
        words = sent(self._words(rows), self.read.device)
        return embedding_bag(words, self.word_topics, mode="sum").argmax(1)

    def reader_texts(self, users: Tensor) -> Tensor:
        """The mean text vector of each reader's articles."""
        read, texts = self.read[users].cpu(), torch.from_numpy(self.inputs.context.text.matrix)
        shares = (read > 0) / (read > 0).sum(1, keepdim=True).clamp(min=1)
        means = embedding_bag((read - 1).clamp(min=0), texts, mode="sum", per_sample_weights=shares)
        return means.to(self.topic_texts)

    def _words(self, rows: Array) -> Array:
        return np.hstack([self.inputs.numbers(field, rows) for field in ("title", "abstract")])

    def _link_readers(self, data: TrainingData) -> None:
        users = np.flatnonzero(self.inputs.user_numbers).astype(np.int32)
        read = data.activity.history(users, np.full(len(users), END_OF_TIME)).padded(self.most)
        self.read[1:, : read.shape[1]] = torch.from_numpy(read + 1)

    def _link_topics(self, data: TrainingData) -> None:
        from broadsheet.topics.lda import LDA

        rows = np.flatnonzero(data.activity.touched_items(len(data.catalog)))
        words, (size, topics) = self._words(rows), self.word_topics.shape
        known = words > UNKNOWN
        if known.any():
            cells = np.nonzero(known)[0], words[known]
            counts = sparse.csr_array((np.ones(known.sum()), cells), shape=(len(rows), size))
            lda = LDA(topics, sweeps=_SWEEPS, threads=1, seed=self.inputs.config.seed).fit(counts)
            shares = torch.from_numpy(lda.components_ / lda.components_.sum(axis=0)).T
            self.word_topics[UNKNOWN + 1 :] = shares[UNKNOWN + 1 :]
        members, texts = self.topics(rows), torch.from_numpy(self.inputs.context.text.matrix[rows])
        self.topic_texts.index_add_(0, members, texts)
        self.topic_texts /= members.bincount(minlength=topics).clamp(min=1)[:, None]
