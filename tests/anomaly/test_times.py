"""Time, not rows: counters, gaps and routines."""

from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from stream_isdr import AnomalyDetector
from tests.anomaly.streams import MONDAY, alerts, detect, during, every, noise

USED = (100 + 8 * noise(2000)).round()


@pytest.mark.parametrize("name", ["total", "Tariff T2 kWh", "cpu_time", "index"])
def test_a_counter_is_a_rate_per_second_whatever_its_name(name):
    columns = {"time": every(20, 2000), name: np.cumsum(USED * (1 + 4 * during(1500, 2000)))}
    findings = AnomalyDetector().judge(columns)
    assert list(alerts(findings.columns(), after=0)) == [1500]
    reading = findings.reading_of(1500, name)
    assert (reading.value, reading.expected) == pytest.approx((USED[1500] / 4, 5), rel=0.02)


@pytest.mark.parametrize(
    "total",
    [
        (np.cumsum(USED) - 3000) % 2**14,
        np.cumsum(USED) % 2**16 - 2**15,
        np.cumsum(USED.reshape(5, -1), axis=1).ravel(),
        np.cumsum(USED) * ~np.isin(np.arange(2000), [700, 1300]),
        1e6 + np.arange(2000) * 0.1,
    ],
    ids=["wraps", "wraps with a sign", "restarts", "misread as zero", "steady"],
)
def test_what_counters_do_is_no_anomaly(total):
    assert not alerts(detect(total, every(60, 2000)), after=0)


def test_a_counter_at_an_uneven_pace():
    intervals = np.random.default_rng(0).uniform(5, 100, 2000)
    total = np.cumsum(intervals * USED * ~during(1500, 2000))
    assert list(alerts(detect(total, MONDAY + np.cumsum(intervals)), after=0)) == [1500]


def test_a_meter_that_stood_still_in_its_warm_up_becomes_a_counter():
    used = USED * (np.arange(2000) > 150) * (1 + 4 * during(1500, 2000))
    assert list(alerts(detect(np.cumsum(used), every(60, 2000)), after=400)) == [1500]


def test_a_long_rise_is_not_taken_for_a_counter_for_ever():
    values = np.sin(np.arange(9000) / 200)
    values[8000:] = 5
    assert next(iter(alerts(detect(values), after=7000).items())) == (8000, "above its range")


@pytest.mark.parametrize(
    "rows",
    [
        np.r_[:1500, 1501:2000, 2002:2500, 2640:3200, 3300:4000],
        np.r_[:2000, 2120:2500, 2000:2120, 2500:4000],
        np.r_[:2000, 1850:4000],
        np.sort(np.r_[:4000, [1500] * 50, 2500:2600]),
        np.r_[:1500, 1501, 1500, 1502:4000],
    ],
    ids=["gaps", "backfill", "replay", "repeats", "swap"],
)
def test_records_that_are_lost_late_or_repeated_raise_nothing(rows):
    heat = 5 * np.sin(2 * np.pi * np.arange(4000) / 288) + 0.2 * noise(4000)
    total = np.cumsum(100 + 8 * noise(4000, 2))
    results = detect({"heat": heat[rows], "total": total[rows]}, every(300, 4000)[rows])
    assert not alerts(results)
    assert not np.isnan(results["anomaly_score"][100:]).any()


def test_stray_times_raise_nothing_and_a_disaster_after_a_gap_is_found():
    times, values = every(300, 6000), noise(6000)
    times[5000:] += 86400 * 9.3
    times[[2000, 2500, 4000, 4500]] = 4e9, times[2500] - 7200, np.nan, -1e300
    values[5000] = 30
    assert list(alerts(detect(values, times))) == [5000]


@pytest.mark.parametrize("seconds", [60, 300, 3600])
def test_a_nightly_job_is_routine_until_it_fails_to_run(seconds):
    day = 86400 // seconds
    days = max(12, 1000 // day)
    date, clock = np.divmod(seconds * np.arange(days * day), 86400)
    runs = (clock >= 3 * 3600) & (clock < 3 * 3600 + 1500) & (date != days - 2)
    found = alerts(detect(60 * runs + noise(len(runs)), every(seconds, len(runs))), after=max(4 * day, 400))
    assert found[min(found)] == "missed its routine" and all(date[row] >= days - 2 for row in found)
    assert date[min(found)] == days - 2 and 3 * 3600 <= clock[min(found)] <= 3 * 3600 + 1200


def office(times, zone="UTC", days=7):
    moments = [datetime.fromtimestamp(time, ZoneInfo(zone)) for time in times]
    return 50.0 * np.array([9 <= moment.hour < 17 and moment.weekday() < days for moment in moments])


def test_a_value_that_is_normal_only_at_another_time_of_day():
    times, morning = every(300, 288 * 12), 288 * 10 + 108
    found = alerts(detect(office(times) * ~during(morning, morning + 96, len(times)) + noise(len(times)), times))
    assert len(found) == 1 and morning <= min(found) <= morning + 2
    assert found[min(found)].startswith("unusual for the time of")


def test_weekends_are_quiet_and_a_busy_sunday_is_not():
    times, sunday = every(900, 96 * 7 * 7), 96 * 41 + 36
    values = office(times, days=5) + 50 * during(sunday, sunday + 32, len(times)) + noise(len(times))
    found = alerts(detect(values, times), after=96 * 14)
    assert len(found) == 1 and sunday <= min(found) <= sunday + 4


def test_routines_follow_the_local_clock_through_its_change():
    times = every(300, 288 * 20) + 75 * 86400
    values = office(times, "Europe/Berlin") + noise(len(times))
    by_utc, by_wall = (
        AnomalyDetector(zone=zone).judge({"v": values}, times=times).readings["severity"][288 * 14 :].max()
        for zone in ("UTC", "Europe/Berlin")
    )
    assert by_wall < 1 < by_utc


def test_a_daily_routine_in_a_fast_stream_stops_alerting():
    times = every(10, 6 * 8640)
    assert len(alerts(detect(office(times) + noise(len(times)), times), after=3 * 8640)) <= 1


def test_a_daily_cycle_in_a_fast_stream_is_no_change_in_noise():
    cycle = 25 * np.sin(2 * np.pi * np.arange(4 * 8640) / 8640)
    assert "change in noise" not in alerts(detect(cycle + noise(len(cycle)), every(10, len(cycle)))).values()


@pytest.mark.parametrize(
    ("minute", "size", "weekdays"),
    [(0, 20, range(7)), (50, 60, range(7)), (10, 60, range(5)), (10, 60, [2])],
    ids=["small", "late in its hour", "on working days", "weekly"],
)
def test_any_routine_is_missed(minute, size, weekdays):
    date, clock = np.divmod(5 * np.arange(288 * 33), 1440)
    is_due = (clock >= 180 + minute) & (clock < 190 + minute) & np.isin(date % 7, weekdays)
    results = detect(size * (is_due & (date != 30)) + noise(len(date)), every(300, len(date)))
    found = alerts(results, after=288 * 14)
    assert [(date[row], clock[row] // 60, reason) for row, reason in found.items()] == [(30, 3, "missed its routine")]


def test_a_spike_soon_after_a_gap_is_not_reported_again():
    times, values = every(60, 2000) + 86400 * during(1500, 2000), noise(2000) + 400 * during(1560, 1561)
    assert list(alerts(detect(values, times))) == [1560]
