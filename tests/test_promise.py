"""Everything that the manual shows is pinned in `promise.json`, and nothing pinned may go away.

Remove an entry from that file only with an upgrade step in the changelog.
"""

from promise import FILE, offered, shown
from support import read


def lacking(wanted, have):
    return {
        name: sorted(set(parts) - set(have.get(name, ())))
        for name, parts in wanted.items()
        if name not in have or set(parts) - set(have[name])
    }


def test_what_is_pinned_is_still_offered():
    assert lacking(read(FILE), offered()) == {}


def test_what_the_manual_shows_is_pinned():
    assert lacking(shown(), read(FILE)) == {}, "run `python tests/promise.py`"
