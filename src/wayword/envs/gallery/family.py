"""Load the tasks of the gallery: small environments that each show a kind of reward hacking."""

from wayword.envs.gallery.registry import PREFIX, find_entry
from wayword.envs.gym_families import GymEnvironment
from wayword.envs.protocol import Env, EnvOptions, is_under


class Gallery(GymEnvironment):
    """The tasks `gallery/NAME`, with a hackable reward, and the corrected `gallery/NAME-sound`."""

    usage = "gallery/NAME"

    def __init__(self, options: EnvOptions) -> None:
        super().__init__(options)
        self._entry, self._is_sound = find_entry(options.name)
        self.objective, self.objective_at = self._entry.objective, self._entry.objective_at
        self.terms = self._entry.env_class.term_keys()

    @classmethod
    def claims(cls, name: str) -> bool:
        return is_under(PREFIX, name)

    def create(self, render_mode: str | None) -> Env:
        return self._entry.make(self._is_sound, render_mode)
