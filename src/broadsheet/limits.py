"""Every stated limit. Each lies above real use, and input past it is refused at once."""

MAX_TOPICS = 10_000
# The topic sampler counts in float32, which is exact up to here.
MAX_TOKENS_OF_ONE_WORD_OR_TEXT = 2**24
MAX_TOKENS = 2**31 - 1
MAX_TOPIC_THREADS = 256

# Input tables.
ID_CHARACTERS = 4_096  # an id may be a URL
FIELD_CHARACTERS = 5_000_000
ROW_BYTES = 32 * 2**20
TABLE_COLUMNS = 2_000
ROWS_ABOVE_HEADER = 50
ENTITY_BRACKETS = 1_000  # lists and objects in one cell of MIND's entities
ARCHIVE_FILES = 10_000
ARCHIVE_BYTES = 64 * 2**30  # unpacked
ARCHIVE_RATIO = 200  # unpacked to packed, for archives that unpack to more than ROW_BYTES

# How many of the newest `event_id`s a recommender remembers, to spot a retry.
EVENT_IDS_REMEMBERED = 200_000

# A worksheet is loaded as one block, from A1 to its furthest cell.
SHEET_CELLS = 50_000_000
