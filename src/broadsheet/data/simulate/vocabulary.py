"""What simulated articles are about, and the sentences that they are made of."""

from typing import NamedTuple


class Interest(NamedTuple):
    category: str
    subcategory: str
    organisation: str
    subjects: list[str]


# Each section has two desks, and each desk two interests: a kind of organisation, and subjects.
_SECTIONS = """
sport | team games | Football League | football, strikers, penalties, goalkeepers, transfers
sport | team games | Cricket Club | cricket, bowlers, wickets, batting, umpires
sport | racing | Cycling Union | cycling, sprinters, velodromes, bicycles, hill climbs
sport | racing | Yacht Squadron | sailing, regattas, yachts, skippers, dinghies
science | space and earth | Observatory | telescopes, comets, planets, galaxies, astronomy
science | space and earth | Weather Office | storms, rainfall, floods, droughts, forecasts
science | living world | Wildlife Trust | otters, wetlands, songbirds, beavers, wildlife
science | living world | Medical School | vaccines, hospitals, nurses, antibiotics, surgery
business | money | Savings Bank | mortgages, savings, pensions, loans, inflation
business | money | Housing Association | rents, landlords, tenants, apartments, housing
business | industry | Power Company | turbines, electricity, batteries, solar panels, pylons
business | industry | Growers Cooperative | harvests, orchards, wheat, tractors, dairy farms
culture | stage | Philharmonic | orchestras, concerts, violins, choirs, symphonies
culture | stage | Playhouse | theatre, actors, rehearsals, comedies, playwrights
culture | page and screen | Book Society | novels, poetry, libraries, bookshops, authors
culture | page and screen | Film Institute | cinemas, documentaries, screenplays, films, animation
living | home | Cookery School | recipes, baking, soups, sourdough, spices
living | home | Garden Society | roses, compost, seedlings, gardens, pruning
living | outdoors | Ramblers | hiking, footpaths, campsites, summits, backpacks
living | outdoors | Railway | trains, timetables, fares, stations, sleeper carriages
technology | computing | Software Guild | software, programming, databases, compilers, laptops
technology | computing | Security Centre | passwords, encryption, privacy, scams, firewalls
technology | machines | Robotics Lab | robots, drones, sensors, automation, motors
technology | machines | Games Studio | video games, consoles, puzzles, arcades, controllers
"""
INTERESTS = [
    Interest(category, subcategory, organisation, subjects.split(", "))
    for category, subcategory, organisation, subjects in (
        line.split(" | ") for line in _SECTIONS.strip().splitlines()
    )
]

PLACES = [
    stem + ending
    for stem in ("Brindle", "Corrow", "Dunnel", "Eldry", "Fennick", "Harrel", "Osk", "Tavil")
    for ending in ("mouth", "wick", "stead", "haven", "moor")
]
REGIONS = ["north", "east", "south", "west"]

# {a}, {b} and {c} are subjects. No verb depends on whether they are singular or plural.
TITLES = [
    "Why {place} is rethinking {a}, {b} and {c}",
    "{place} bets on {a}, {b} and {c}",
    "What {a} can teach {place} about {b} and {c}",
    "From {a} to {b} and {c}: a busy year in {place}",
    "A guide to {a}, {b} and {c} in {place}",
    "{place} debates the future of {a}, {b} and {c}",
    "New report on {a}, {b} and {c} surprises {place}",
    "How {a} changed {b} and {c} in {place}",
    "Five questions about {a}, {b} and {c} for {place}",
    "Good news for {a}, {b} and {c} in {place}",
    "{place} takes a fresh look at {a}, {b} and {c}",
    "The quiet rise of {a}, {b} and {c} in {place}",
]
ABSTRACTS = [
    "The {organisation} has set out its plans for {a} and {c}.",
    "A study by the {organisation} links {b} with {c}.",
    "Members of the {organisation} want more attention for {c} and {a}.",
    "The {organisation} explains what comes next for {c} and {b}.",
]
OPENINGS = [
    "People in {place} have talked of little but {a} and {b} this week.",
    "For years, {place} paid little attention to {a} or {b}.",
    "A crowded meeting in {place} heard the case for {a} and {b}.",
]
MIDDLES = [
    "The {organisation} says that interest in {c} has doubled, and that it learned much from {a}.",
    "According to the {organisation}, any progress on {b} will depend on {c}.",
    "Critics of the {organisation} would rather see the money go to {c} than to {b}.",
]
ENDINGS = [
    "A further report on {a} and {c} is due next month.",
    "An open day on {b} and {c} will follow in the spring.",
    "Few expect the argument over {c} and {a} to end soon.",
]
