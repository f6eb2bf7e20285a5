"""The limits on case files and imported logs. Sizes are unpacked sizes."""

MAX_FILE_BYTES = 2**30
MAX_ROWS = 2_000_000
MAX_NESTING = 64
MAX_STATE_BYTES = 8 * 2**20
