import pytest
from lockstep import WINS, lockstep

from wayword import InputWarning
from wayword.envs.montezuma import ram
from wayword.envs.montezuma.cache_file import CacheFile
from wayword.envs.montezuma.episode import Episode
from wayword.envs.montezuma.games import Console, EmulatedGame
from wayword.envs.montezuma.rooms import ROOMS

A1 = ROOMS["a1"]


@pytest.fixture(autouse=True)
def _cold(tmp_path, monkeypatch):
    monkeypatch.setenv("WAYWORD_CACHE", str(tmp_path))


def play(console, actions=WINS["a1"]):
    episode = Episode(console, 0, 0)
    for action in actions:
        episode.step(action)
    return episode


@pytest.mark.parametrize("pixels", [False, True])
@pytest.mark.parametrize("room", ROOMS)
def test_the_cache_and_the_emulator_agree_in_lockstep(room, pixels):
    counts = lockstep(room, 1800, pixels=pixels)
    assert counts["differences"] == 0
    assert min(counts["deaths"], counts["wins"], counts["hits"] // 100) > 0


@pytest.mark.parametrize(("megabytes", "most_misses"), [(10, 2), (0.05, len(WINS["a1"]))])
def test_a_repeated_episode_gets_the_same_frames_from_a_large_or_a_full_cache(
    megabytes, most_misses
):
    def frames(console):
        episode = Episode(console, 0, 0)
        return [episode.step(action) or episode.game.frame for action in WINS["a1"]]

    console = Console(A1, megabytes, needs_frames=True)
    emulated = frames(Console(A1, 0, needs_frames=True))
    assert frames(console) == emulated
    misses = console.cache.misses
    assert frames(console) == emulated
    assert most_misses // 2 <= console.cache.misses - misses <= most_misses
    assert len(set(emulated)) > 20


def test_runs_share_the_file_and_neither_loses_the_others_entries():
    first, second = Console(A1, 1), Console(A1, 1)
    play(first)
    play(second, [1, 0, 0, 0, 0])
    first.cache.save()
    second.cache.save()
    third = Console(A1, 1)
    assert play(third).won
    play(third, [1, 0, 0, 0, 0])
    assert (third.cache.misses, third.cache.steps) == (0, len(WINS["a1"]) + 5)


def test_a_full_cache_stops_growing_and_stays_right():
    roomy = Console(A1, 1)
    play(roomy)
    roomy.cache.save()
    small = Console(A1, 0.002)
    assert play(small).won
    assert len(small.cache) == 10 < len(roomy.cache)


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-40], lambda b: b[:-9] + b"\xff" * 9, lambda b: b""]
)
def test_a_damaged_file_is_rebuilt_with_a_warning(damage):
    console, path = Console(A1, 1), CacheFile(A1).path
    play(console)
    console.cache.save()
    path.write_bytes(damage(path.read_bytes()))
    with pytest.warns(InputWarning, match="damaged"):
        console = Console(A1, 1)
    assert play(console).won
    console.cache.save()
    assert len(CacheFile(A1).read(1000)) == len(console.cache) > 0


def test_a_wrong_entry_is_caught_loudly_and_drops_the_cache():
    honest, file = Console(A1, 1), CacheFile(A1)
    play(honest)
    honest.cache.save()
    table = file.read(1000)
    table[list(table)[-1]] ^= ram.mask([ram.X], 1)
    file.delete()
    file.merge(table, 1000)

    console = Console(A1, 1)
    with pytest.warns(
        InputWarning, match=f"DISAGREES WITH THE EMULATOR, at step {len(WINS['a1'])}"
    ):
        play(console)
    assert (len(console.cache), file.path.exists()) == (0, False)
    again = play(console)
    assert isinstance(again.game, EmulatedGame)
    assert again.state == play(honest).state


def test_a_cache_folder_that_cannot_be_made_costs_only_time(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("WAYWORD_CACHE", str(tmp_path / "file"))
    console = Console(A1, 1)
    assert play(console).won
    with pytest.warns(InputWarning, match="was not saved"):
        console.cache.save()
