"""Local differential privacy: each vehicle clips its update and adds noise, so the server is untrusted."""

import warnings
from functools import cache
from importlib.util import find_spec

import numpy as np

from wayside.core.arrays import Array
from wayside.core.errors import InputError
from wayside.ml.settings import PrivacySettings

# Opacus's own orders stop at 63, which overstates a small ε.
_RENYI_ORDERS = (1 + np.geomspace(1e-3, 4096, 200)).tolist()


def require_accountant() -> None:
    """Raise an `InputError` if Opacus is not installed."""
    if find_spec("opacus") is None:
        raise InputError(
            "`privacy` requires Opacus to compute ε, and it is not installed",
            'Install Wayside with the extra "[privacy]"',
        )


def privatize_update(change: Array, settings: PrivacySettings, rng: np.random.Generator) -> Array:
    """Clip a finite update to the norm `clip`, and add Gaussian noise to every entry."""
    clipped = change * (settings.clip / max(settings.clip, float(np.linalg.norm(change.astype(float)))))
    return clipped + settings.noise * settings.clip * rng.standard_normal(len(change), np.float32)


@cache
def compute_epsilon(settings: PrivacySettings, update_count: int) -> float:
    """Return the ε that `update_count` updates spend on all of one vehicle's data, by Rényi accounting.

    There is no amplification by sampling, since the server knows the participants and selects by resources.
    The sensitivity is twice `clip`, since different data could reverse a clipped update.
    """
    if not update_count:
        return 0.0
    from opacus.accountants import RDPAccountant

    accountant = RDPAccountant()
    accountant.history = [(settings.noise / 2, 1.0, update_count)]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Optimal order")
        return max(0.0, float(accountant.get_epsilon(settings.delta, alphas=_RENYI_ORDERS)))
