"""Every scheme by name, and the pairing of a selector with an aggregator."""

from typing import TypeVar

from wayside.core.errors import InputError
from wayside.core.memory import MemoryBudget
from wayside.core.randomness import create_rng
from wayside.core.registry import Algorithm, AlgorithmEntry, AlgorithmRegistry
from wayside.ml.federated.interface import Aggregator, Scheme, Selector

T = TypeVar("T", bound=Scheme)

_BUILTIN_SCHEMES = {
    "central": "simple:Central",
    "all": "simple:All",
    "random": "simple:RandomSelector",
    "staying": "simple:Staying",
    "k-center": "simple:KCenter",
    "ddqn": "ddqn:Ddqn",
    "oort": "oort:Oort",
    "pacer": "pacer:Pacer",
    "optimal": "simple:Optimal",
    "fedavg": "aggregators:FedAvg",
    "fedprox": "aggregators:FedProx",
    "fedasync": "aggregators:FedAsync",
    "fedbuff": "aggregators:FedBuff",
    "mobility-async": "aggregators:MobilityAsync",
}
SCHEMES = AlgorithmRegistry(
    Scheme, "wayside.schemes", {name: f"wayside.ml.schemes.{path}" for name, path in _BUILTIN_SCHEMES.items()}
)


def resolve_selector_and_aggregator(
    scheme: Algorithm, default_aggregation: AlgorithmEntry
) -> tuple[Selector, Aggregator]:
    """Return the selector and the aggregator, of which `scheme` is one and names the other.

    A selector that names no aggregator gets `default_aggregation`.
    """
    if isinstance(scheme, Selector):
        return scheme, _create_component(scheme.aggregation or default_aggregation, Aggregator)
    if not isinstance(scheme, Aggregator):
        raise InputError(
            f"{type(scheme).__name__} is neither a selector nor an aggregator",
            "Subclass wayside.learning.Selector or wayside.learning.Aggregator",
        )
    selector = _create_component(scheme.selection, Selector)
    if selector.sees_future:
        raise InputError(
            f'`selection` is "{scheme.selection.label}", which sees the future, '
            "but the scheme would not be labelled a bound",
            "List that selector as the algorithm, and set its `aggregation` parameter",
        )
    return selector, scheme


def set_up_scheme(
    components: tuple[Selector, Aggregator], vehicle_count: int, seed: int, warmup: float
) -> None:
    """Bind the selector and the aggregator to a run, each with its own random stream, and call `setup`."""
    for index, component in enumerate(components):
        component._bind_to_run(
            warmup, create_rng(seed, "algorithm", index), MemoryBudget("Use fewer vehicles")
        )
        component.vehicles = vehicle_count
        component.setup()


def _create_component(entry: AlgorithmEntry, base_class: type[T]) -> T:
    component = SCHEMES.create_algorithm(entry)
    if not isinstance(component, base_class):
        raise InputError(f'"{entry.label}" is not a subclass of {base_class.__name__}', "See `wayside list`")
    for key in entry.parameters.keys() & {"selection", "aggregation"}:
        raise InputError(
            f'`{key}` has no effect inside "{entry.label}", which is a component of another scheme',
            "Remove it, or set that component in the outer scheme",
        )
    if component.privacy or component.compression:
        raise InputError(
            f'`privacy` and `compression` cannot be set on the component "{entry.label}"',
            "Set them on the outer scheme",
        )
    return component
