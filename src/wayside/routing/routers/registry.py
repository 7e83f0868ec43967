"""The registry of routers by name."""

from wayside.core.registry import AlgorithmRegistry
from wayside.routing.interface import Router

ROUTERS = AlgorithmRegistry(
    Router,
    "wayside.routers",
    {
        "direct": "wayside.routing.routers.simple:Direct",
        "first-contact": "wayside.routing.routers.simple:FirstContact",
        "epidemic": "wayside.routing.routers.simple:Epidemic",
        "spray-and-wait": "wayside.routing.routers.spray:SprayAndWait",
        "spray-and-focus": "wayside.routing.routers.spray:SprayAndFocus",
        "prophet": "wayside.routing.routers.prophet:Prophet",
        "prophet-v2": "wayside.routing.routers.prophet:ProphetV2",
        "maxprop": "wayside.routing.routers.maxprop:MaxProp",
        "naive-bayes": "wayside.routing.routers.bayes.router:NaiveBayes",
        "bayes": "wayside.routing.routers.bayes.router:Bayes",
        "rendezvous": "wayside.routing.routers.rendezvous.router:Rendezvous",
        "bound": "wayside.routing.routers.bound:Bound",
    },
)
