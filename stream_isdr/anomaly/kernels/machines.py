"""A machine's state, as context for its fields: on or off, or the mode that a field of categories names."""

import numpy as np

from stream_isdr.anomaly.kernels.categories import is_mode
from stream_isdr.anomaly.kernels.flats import FLATS, observe_flats
from stream_isdr.anomaly.kernels.series import CATEGORICAL, unsettle
from stream_isdr.anomaly.kernels.shifts import observe_level
from stream_isdr.anomaly.kernels.signals import FLAT, MISSED, NOISE, OUTLINE, RUNNING_LEVEL, SPIKE, TEXTURE
from stream_isdr.compiling import Array, Struct, kernel

# On and off need no modes of their own, since the fields' relations hold in both.
MACHINE = np.dtype([("spell", FLATS), ("mode", "u1"), ("switches", "u1"), ("is_off", "?")], align=True)

_FAMILIAR_SWITCHES = 3
_REGULAR_SWITCHES = 40  # fewer say too little about how long the machine may run
_GRAINS = 4  # a level that has moved less has moved by one step of the sensor


@kernel
def observe_machine(machine: Struct, pool: Array, measures: Array) -> None:
    """Find the mode, and take off the signals that it explains."""
    is_off, has_been_off = _is_off(pool, measures)
    machine.switches = min(machine.switches + (has_been_off != machine.is_off), _REGULAR_SWITCHES)
    is_familiar, is_regular = machine.switches >= _FAMILIAR_SWITCHES, machine.switches == _REGULAR_SWITCHES
    has_switched, has_mode = has_been_off != machine.is_off and is_familiar, False
    runs_on = is_familiar and not (has_been_off or machine.is_off)
    overrun = observe_flats(machine.spell, runs_on, False, is_regular) * is_regular
    machine.is_off = has_been_off
    for measure in measures:
        series = pool[measure.place]
        if series.stage == CATEGORICAL and is_mode(series.shared.categories):
            machine.mode = machine.mode if has_mode else series.shared.categories.current
            has_switched, has_mode = has_switched or measure.has_changed, True
    for measure in measures:
        series, ratios = pool[measure.place], measure.ratios
        series.flats.is_off = is_off
        ratios[FLAT] *= not (is_off or (measure.is_flag and series.flats.is_at_bottom and series.flats.has_rested))
        # No field need say just that the machine is on, so the relations blur one that follows only that.
        if is_familiar and measure.is_learned:
            if not machine.is_off:
                observe_level(series.scaled.running, measure.distance, _GRAINS * measure.grain)
            ratios[RUNNING_LEVEL] = series.scaled.running.ratio  # a pause does not end a fault
            if series.flats.has_rested and overrun > abs(ratios[MISSED]):
                ratios[MISSED] = overrun
        if has_switched and len(measures) > 1:  # the switch of a lone field may as well be a rare event
            unsettle(series)
            series.ranges.step = measure.usual_step if measure.is_learned else series.ranges.step
            ratios[SPIKE] = ratios[NOISE] = ratios[TEXTURE] = ratios[OUTLINE] = measure.novelty = 0


@kernel
def _is_off(pool: Array, measures: Array) -> tuple[bool, bool]:
    """Whether half of the fields that move rest at the bottom of their range; and whether they did so before."""
    moving, resting, familiar = 0, 0, 0
    for measure in measures:
        series = pool[measure.place]
        if series.flats.has_moved and not measure.is_flag:
            moving += 1
            resting += series.flats.is_at_bottom and series.flats.run > 1
            familiar += series.flats.is_at_bottom and series.flats.has_rested
    # One field that rests for the first time may as well be a dead sensor.
    is_off = 2 * resting >= moving and (resting > 1 or familiar > 0)
    return is_off, 2 * familiar >= moving and familiar > (moving != 1)
