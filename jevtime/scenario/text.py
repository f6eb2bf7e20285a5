from jevtime.tables.text import open_text as open_text
