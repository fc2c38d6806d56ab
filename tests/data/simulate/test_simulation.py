import numpy as np
import pytest

from broadsheet.arrays import offsets_of, owners
from broadsheet.data.reading import read
from broadsheet.data.simulate import simulate
from broadsheet.data.simulate.vocabulary import INTERESTS
from broadsheet.errors import BroadsheetError


def later_auc(simulation, scorer):
    """Of a score learned from the first 80% of the visits, within each of the others."""
    visits = simulation.visits
    offsets = offsets_of(visits.lengths)
    user, cut = visits.user[owners(offsets)], len(visits.user) * 4 // 5
    past = np.flatnonzero(visits.clicked[: offsets[cut]])
    scores = scorer(simulation, user, visits.item, past)
    aucs = []
    for start, stop in zip(offsets[cut:-1], offsets[cut + 1 :], strict=True):
        score, clicked = scores[start:stop], visits.clicked[start:stop]
        aucs.append(np.sign(score[clicked, None] - score[~clicked]).mean() / 2 + 0.5)
    return np.mean(aucs)


def title_words(simulation, user, item, past):
    words = simulation.items["title"].str.to_lowercase().str.extract_all(r"\w+").to_list()
    vocabulary = sorted({word for title in words for word in title})
    counts = np.array([[word in title for word in vocabulary] for title in words], float)
    weighted = counts * np.log(len(counts) / counts.sum(axis=0))
    profiles = np.zeros((len(simulation.users), len(vocabulary)))
    np.add.at(profiles, user[past], weighted[item[past]])
    return (profiles @ weighted.T)[user, item]


def clicks_so_far(simulation, user, item, past):
    scores, views, clicks = np.zeros(len(item)), np.full(500, 10.0), np.ones(500)
    for at, (row, clicked) in enumerate(zip(item, simulation.visits.clicked, strict=True)):
        scores[at] = clicks[row] / views[row]
        views[row] += 1
        clicks[row] += clicked
    return scores


def test_titles_and_popularity_tell_what_is_clicked():
    simulation = simulate()
    assert later_auc(simulation, title_words) > 0.75
    assert 0.55 < later_auc(simulation, clicks_so_far) < 0.7


@pytest.mark.parametrize("scorer", [title_words, clicks_so_far])
def test_without_signal_the_labels_are_noise(scorer):
    assert later_auc(simulate(signal=0), scorer) == pytest.approx(0.5, abs=0.04)


def test_articles_are_shown_once_a_list_after_they_appear_and_go_stale():
    simulation = simulate()
    visits = simulation.visits
    owner = owners(offsets_of(visits.lengths))
    age = visits.time[owner] - simulation.articles.published[visits.item]
    assert age.min() > 0
    assert len(set(zip(owner, visits.item, strict=True))) == len(owner)
    old = age > np.median(age)
    assert visits.clicked[~old].mean() > 1.2 * visits.clicked[old].mean()


def test_interests_drift_and_show_in_attributes():
    simulation = simulate(1000, 50, 0)
    people = simulation.people
    assert 0.2 < (people.before != people.after).mean() < 0.4
    assert np.corrcoef(simulation.users["age"], people.before[:, 0])[0, 1] < -0.8
    assert len({interest.subcategory for interest in INTERESTS}) < len(INTERESTS)


@pytest.mark.parametrize("times", [True, False])
@pytest.mark.parametrize("kind", ["impressions", "clicks", "votes", "ratings"])
def test_a_written_folder_reads_back_as_the_log(tmp_path, spelt, kind, times):
    simulation = simulate(20, 70, 100, kind=kind, times=times)
    log, again = simulation.log(), read(simulation.write(tmp_path / "log"))
    assert spelt(again) == spelt(log)
    assert again.catalog.to_frame().equals(log.catalog.to_frame())
    assert again.readers.table.equals(log.readers.table)
    assert log.impressions.timed.all() == times
    assert log.summary()["likes" if kind in ("votes", "ratings") else "clicks"] > 20


def test_the_mind_layout_holds_the_same_lists_and_only_earlier_clicks(tmp_path, spelt, supplied):
    simulation = simulate(5, 70, 100, days=0.1)
    log = read(simulation.write(tmp_path / "log", "mind"))
    assert spelt(log) == spelt(simulation.log())
    clicks = [row for row in simulation.events.rows(named=True) if row["event"] == "click"]
    for (_, user, second, *_), history in zip(spelt(log), supplied(log), strict=True):
        earlier = [
            c["item"] for c in clicks if c["user"] == user and c["time"].timestamp() < second
        ]
        assert history == earlier
    assert log.catalog.articles[0].entity_types == ("G", "O")


def test_the_seed_decides_everything():
    first, same, other = (simulate(9, 20, 30, seed) for seed in (1, 1, 2))
    assert first.events.equals(same.events)
    assert first.items.equals(same.items)
    assert not first.events.equals(other.events)


def test_only_an_untouched_simulation_is_replaced(tmp_path):
    simulation, folder = simulate(1, 2, 3), tmp_path / "log"
    simulation.write(folder, "mind")
    simulation.write(folder)
    assert len(read(folder).impressions) == 3
    (folder / "events.csv").write_text("mine")
    for taken in (folder, tmp_path, folder / "events.csv"):
        with pytest.raises(BroadsheetError, match="new or empty folder"):
            simulation.write(taken)
    assert (folder / "events.csv").read_text() == "mine"


@pytest.mark.parametrize("wrong", [{"users": 0}, {"items": 1}, {"seed": -1}, {"kind": "likes"}])
def test_a_wrong_setting_is_named(wrong):
    with pytest.raises(BroadsheetError, match=next(iter(wrong))):
        simulate(**wrong)
