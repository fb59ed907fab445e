"""How deep to sequence, by simulation: from the papers' settings, or from a fitted pilot."""

from skmeth.design._asm import asm_power
from skmeth.design._tags import level_precision, required_depth

__all__ = ["asm_power", "level_precision", "required_depth"]
