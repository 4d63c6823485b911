"""Finds a part of a text, in any case, among all of a vocabulary's texts where they are mapped.

It is in NumPy because a regular expression would hold the interpreter's lock, and so the event loop, throughout.
"""

import operator
from functools import reduce

import numpy as np

from endcap.arrays import Bools, Ints
from endcap.vocabulary import Vocabulary

# Comparing every byte is quicker than picking out the positions left, until few are left.
SCANNED_LETTERS = 3
BLOCK_BYTES = 100_000  # so that the masks stay in the processor's cache


def contain(texts: Vocabulary, part: str) -> Bools:
    """Which of the texts hold the part."""
    if not part:
        return np.ones(len(texts), bool)
    letters = list(map(_spellings, part))
    length = sum(len(spellings[0]) for spellings in letters)
    found = np.zeros(len(texts), bool)
    for first in range(0, len(texts.letters) - length + 1, BLOCK_BYTES):
        starts = first + _starts(texts.letters[first : first + BLOCK_BYTES + length - 1], letters, length)
        rows = np.searchsorted(texts.starts, starts, "right") - 1
        found[rows[starts + length <= texts.starts[rows + 1]]] = True  # the others run on into the next text
    return found


def _starts(utf8: Ints, letters: list[list[bytes]], length: int) -> Ints:
    """Where the letters, which take `length` bytes, begin."""
    possible_starts = len(utf8) - length + 1
    offset = 0
    matching = np.ones(possible_starts, bool)
    for spellings in letters[:SCANNED_LETTERS]:
        matching &= _is_letter(utf8[offset:], slice(possible_starts), spellings)
        offset += len(spellings[0])
    starts = np.flatnonzero(matching)
    for spellings in letters[SCANNED_LETTERS:]:
        if not len(starts):
            break
        starts = starts[_is_letter(utf8[offset:], starts, spellings)]
        offset += len(spellings[0])
    return starts


def _spellings(letter: str) -> list[bytes]:
    """Its cases in UTF-8, but for the few that have another length."""
    own = letter.encode()
    cases = dict.fromkeys([own, letter.lower().encode(), letter.upper().encode()])
    return [spelling for spelling in cases if len(spelling) == len(own)]


def _is_letter(utf8: Ints, starts: Ints | slice, spellings: list[bytes]) -> Bools:
    """Whether one of the spellings begins at each start."""
    found = [utf8[offset:][starts] for offset in range(len(spellings[0]))]
    masks = (reduce(operator.iand, map(operator.eq, found, spelling)) for spelling in spellings)
    matches: Bools = reduce(operator.ior, masks)
    return matches
