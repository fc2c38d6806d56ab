"""Every stated limit. Each lies above real use, and input past it is refused at once."""

MAX_TOPICS = 10_000
# The topic sampler counts in float32, which is exact up to here.
MAX_TOKENS_OF_ONE_WORD_OR_TEXT = 2**24
MAX_TOKENS = 2**31 - 1
MAX_TOPIC_THREADS = 256

WORKERS = 1_024  # Ray workers for one command

# Input tables.
ID_CHARACTERS = 4_096  # an id may be a URL
FIELD_CHARACTERS = 5_000_000
ROW_BYTES = 32 * 2**20
TABLE_COLUMNS = 2_000
ROWS_ABOVE_HEADER = 50
BLOCK_CELLS = 20_000_000  # rows times columns in 4 MB of text, if empty and short rows are filled
HISTORY_ENTRIES = 1_000_000  # one reader's clicks and votes in a file, or one supplied history
WORKBOOK_BYTES = 2 * 2**30  # an xlsx file, unpacked
DECODED_BYTES = 256 * 2**20  # what a Parquet or xlsx file of any size may decode to
DECODED_RATIO = 1_000  # past that, how many times its own size it may decode to
ENTITY_BRACKETS = 1_000  # lists and objects in one cell of MIND's entities
ARCHIVE_FILES = 10_000
ARCHIVE_BYTES = 64 * 2**30  # unpacked
ARCHIVE_RATIO = 200  # unpacked to packed, for archives that unpack to more than ROW_BYTES

# How many of the newest `event_id`s a recommender remembers, to spot a retry.
EVENT_IDS_REMEMBERED = 200_000
# How far after the rest of its log an event may lie, if it is also in the future.
DAYS_AHEAD = 30

# A worksheet is loaded as one block, from A1 to its furthest cell.
SHEET_CELLS = 50_000_000

# A saved model. Its arrays and tables must fit in the memory that is free.
MANIFEST_BYTES = 16 * 2**20
MODEL_STATE_BYTES = 2**30  # vocabularies, trees and all else that is no array
MODEL_FILE_BYTES = 2**40

# Comparisons and searches.
COMPARED_SEEDS = 1_000
TIMED_CANDIDATES = 100_000
TUNING_TRIALS = 10_000

# The server's requests.
REQUEST_BYTES = 16 * 2**20
PUBLIC_REQUEST_BYTES = 64 * 2**10
HEADER_BYTES = 128 * 2**10  # a request's address and headers together
JSON_VALUES = 250_000  # the members of all lists and objects in one body
EVENTS_PER_REQUEST = 10_000
ARTICLES_PER_REQUEST = 1_000
FIELDS_PER_REQUEST = 100  # different field names among the rows
IDS_PER_LIST = 5_000  # candidates, a history, or articles to leave out
FEED_LENGTH = 1_000  # k
FEED_DEPTH = 10_000  # k times the page
PUBLIC_FEED_LENGTH = 20
PUBLIC_HISTORY = 50
SECONDS_AHEAD = 300  # how far an event's time may lie in the future
OPEN_REQUESTS = 1_024  # per worker
RSS_BYTES = 16 * 2**20

# What a server loads from before its window of events.
CLICKS_RECALLED = 200  # per reader
ARTICLES_RECALLED = 20_000  # besides all that are young enough to serve
