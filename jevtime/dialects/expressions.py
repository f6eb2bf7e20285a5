"""Parts of regular expressions that search long replies quickly."""

import re


def at_word_start(word: str, letters: str) -> str:
    """For the word in any letter case, where none of `letters` stands before it.

    `re` skips ahead to an expression's first character only if that comes first and has no case to ignore.
    """
    first = word[0]
    spellings = "".join(sorted({first, first.lower()[0], first.upper()[0]}))
    return f"(?-i:[{re.escape(spellings)}])(?<!{letters}.)(?i:{re.escape(word[1:])})"
