"""Cache placement and vehicle selection as Gymnasium environments, registered on import."""

try:
    import gymnasium
except ImportError as error:
    raise ImportError('These environments need Gymnasium: pip install "wayside[gym]"') from error

from wayside.gym.placement import CachePlacementEnv
from wayside.gym.selection import VehicleSelectionEnv

__all__ = ["CachePlacementEnv", "VehicleSelectionEnv"]

gymnasium.register("wayside/CachePlacement-v0", "wayside.gym:CachePlacementEnv")
gymnasium.register("wayside/VehicleSelection-v0", "wayside.gym:VehicleSelectionEnv")
