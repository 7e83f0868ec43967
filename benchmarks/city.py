"""Time twelve hours of the built-in city with 1,000 and 10,000 vehicles, at equal density."""

from measure import measure_min_cpu_time, measure_peak_memory, report_target

from wayside.world.contacts.intervals import find_contacts
from wayside.world.mobility.city.generator import generate_city_tracks
from wayside.world.settings import CitySettings

RADIO_RANGE = 200.0


def time_tracks_and_contacts(vehicle_count):
    settings = CitySettings.parse({"vehicles": vehicle_count, "end": "12 h"})
    track_seconds, tracks = measure_min_cpu_time(
        lambda: generate_city_tracks(settings, 0)[0].clip_to_interval(0.0, settings.end)
    )
    contact_seconds, contacts = measure_min_cpu_time(lambda: find_contacts(tracks, RADIO_RANGE))
    print(
        f"{vehicle_count:,} vehicles: tracks {track_seconds:.2f} s, "
        f"{len(contacts):,} contacts {contact_seconds:.2f} s"
    )
    return track_seconds + contact_seconds


def main():
    (small_seconds, _), (large_seconds, peak_memory_gb) = (
        measure_peak_memory(time_tracks_and_contacts, vehicle_count) for vehicle_count in (1000, 10_000)
    )
    report_target("peak memory of 10,000 vehicles", peak_memory_gb, " GB", at_most=4)
    report_target("time for ten times the vehicles", large_seconds / small_seconds, "×", at_most=12)


if __name__ == "__main__":
    main()
