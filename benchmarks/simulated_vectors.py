"""Unit vectors that are spread like a sentence encoder's vectors of news headlines.

An article is the sum of a section, a subject, a story, a few names that stories share, and a large
part of its own. The sizes of the parts were set so that `profile` is near that of MiniLM's vectors
of MIND's titles. A larger catalogue has more stories and names, and the same subjects.
"""

import numpy as np

WIDTH = 384
_SECTIONS, _SUBJECTS, _ARTICLES_PER_STORY, _NAMES_EACH = 12, 300, 6, 3
_SIZES = {"all": 0.03, "section": 0.09, "subject": 0.17, "story": 0.13, "name": 0.1, "own": 0.28}


def simulated_vectors(count: int, seed: int = 0) -> np.ndarray:
    random = np.random.default_rng(seed)
    axis = np.arange(WIDTH)
    spectrum = np.sqrt((axis + 12.0) ** -0.55 * (1 - axis / WIDTH) ** 1.1)
    spectrum = (spectrum / np.linalg.norm(spectrum)).astype(np.float32)

    def directions(rows: int, part: str) -> np.ndarray:
        size = np.float32(_SIZES[part] ** 0.5)
        return random.standard_normal((rows, WIDTH), np.float32) * spectrum * size

    def skewed(among: int, *shape: int) -> np.ndarray:
        return (among * random.random(shape) ** 2).astype(np.int64)

    stories, names = count // _ARTICLES_PER_STORY + 1, int(3 * count**0.5)
    sections = directions(1, "all") + directions(_SECTIONS, "section")
    subjects = sections[skewed(_SECTIONS, _SUBJECTS)] + directions(_SUBJECTS, "subject")
    centres = subjects[skewed(_SUBJECTS, stories)] + directions(stories, "story")
    name_vectors, cast = directions(names, "name"), skewed(names, stories, _NAMES_EACH)
    turn = np.linalg.qr(random.standard_normal((WIDTH, WIDTH)))[0].astype(np.float32)
    vectors = np.empty((count, WIDTH), np.float32)
    for block in np.array_split(vectors, count // 50_000 + 1):
        story = skewed(stories, len(block))
        own = directions(len(block), "own") * random.lognormal(0, 0.45, (len(block), 1))
        block[:] = centres[story] + own
        for name in cast[story].T:
            elsewhere = random.random(len(block)) < 0.6
            block += name_vectors[np.where(elsewhere, skewed(names, len(block)), name)]
        block[:] = block @ turn
        block /= np.linalg.norm(block, axis=1, keepdims=True)
    return vectors


def profile(vectors: np.ndarray) -> dict[str, float]:
    """Mean cosines, of any pair and of the nth neighbour, and the main axes' share of variance."""
    cosines = -np.sort(-(vectors[:500] @ vectors.T), axis=1)
    variances = np.linalg.eigvalsh(np.cov(vectors.T))[::-1]
    return {
        "any pair": float(cosines.mean()),
        **{f"neighbour {rank}": float(cosines[:, rank].mean()) for rank in (1, 10, 100, 1000)},
        **{f"{n} axes": float(variances[:n].sum() / variances.sum()) for n in (8, 32, 128)},
    }
