"""The simulated environment that all studies share: tracks, sites, radio and contacts."""
