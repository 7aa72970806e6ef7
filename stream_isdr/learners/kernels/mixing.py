"""Weighing the experts' scores, with weights of its own for each situation that a record can be in."""

import math
from typing import NamedTuple

import numpy as np

from stream_isdr.compiling import Array, Struct, inlined, pasted
from stream_isdr.learners.kernels.arithmetic import kalman_gain

# USUAL: the record is close to the last one learned. JUMPED: it is not, so the last targets say less.
# RETURNED: it is unlike the recent records, and like some in the long-term memory, which therefore answers.
USUAL, JUMPED, RETURNED = range(3)
# Each situation has a mixture of the same number. LATE is blended in as far as the labels seem to be behind. Neither it
# nor RETURNED learns, because the records that are learned in order are not the ones that they are for.
# NOTED learns from the scores that were noted when a late label's record arrived, and is blended in as far as it helps.
LATE, NOTED, MIXTURES = 3, 4, 5
PLAIN, INFORMED = range(2)  # the weights for a record without NOTED, and those of NOTED

TOTALS = np.dtype(
    [
        ("serial", np.int64),  # labels learned, also by the models that this one took over from
        ("learned", np.int64),
        ("outputs", np.int64),  # classes so far, or 1 for a number; 0 before the first label
        ("changed_at", np.int64),  # when the concept last changed
        ("review_at", np.int64),  # the serial at which the kernel hands back to Python
        ("admission", np.float64),  # the share of records that the long-term memory takes
        ("usual_weight", np.float64),
        ("usual_step", np.float64),  # from one record to the next, in ranges
        ("usual_nearest", np.float64),  # from a record to the nearest recent one
        ("usual_remoteness", np.float64),  # and to the nearest in the long-term memory
        ("late_doubt", np.float64),  # see `lateness`
        ("memory_doubt", np.float64),  # see `memory.judge`
        ("recent_loss", np.float64),
        ("usual_loss", np.float64),
        ("late_lead", np.float64),  # by how much NOTED has helped
        ("simple_lead", np.float64),  # by how much the simple mixture of classes has been better than the full one
        # Of a numeric target. All but the origin are measured from it, and errors and spread are mean absolute ones.
        *((name, np.float64) for name in ("origin", "mean", "spread", "error", "peak_error", "line_error")),
        ("late_error", np.float64),
        ("lowest", np.float64),
        ("highest", np.float64),
        ("strays", np.float64),  # a fading count of labels far outside those two
        ("last_stray", np.float64),
        ("set_aside", np.int64),  # strays that were not learned, since Python last took the count
    ]
)
# What one key's targets have been of late, and how many of its records have gone without one.
HISTORY = np.dtype(
    [(name, np.float64) for name in ("count", "wait", "usual_wait", "last", "before", "earlier")]
    + [(name, np.float64) for name in ("error", "line_error", "steady_error", "memory_error")]
)
# What predicting a record leaves for learning it.
LATEST = np.dtype(
    [("features", np.int64), ("situation", np.int64), ("otherwise", np.int64)]  # the situation, were it not RETURNED
    + [(name, np.float64) for name in ("step", "prompt_odds", "lateness", "answer", "probability")]
)

USUAL_RECORDS = 50  # over which it is measured what is usual
CHANGE_RECORDS = 20  # about how many it takes to notice a change

_SETTLED_RECORDS = 500  # over which the usual loss is measured
_CHANGE_LOSS = 0.25  # the rise in the loss that means a change
_WAIT_FACTOR, _WAIT_SLACK = 4, 2  # labels have stopped when a key has waited this much longer than usual
_LEAD_MEMORY, _CLEAR_LEAD = 500, 3.0  # labels, and the squared lead at which a mixture has most of the say
_FAR_OFF = 10.0  # an input so large makes its weight drift less, or the drift alone would be the larger error
_MOST_VARIANCE = 3  # times the first, so that an expert that never speaks does not become ever less sure


class Mixer(NamedTuple):
    weights: Array  # by mixture and expert
    covariance: Array  # by mixture
    first_variances: Array
    totals: Array  # one TOTALS
    latest: Array  # one LATEST
    rivals: Array  # the PLAIN and the INFORMED weights for the last record
    chosen: Array  # the weights for the last record
    scores: Array  # of the last record, by expert and output
    probabilities: Array  # of the last record, by class
    trial: Array  # the tiles' scores for a remembered record
    errors: Array  # by output
    inputs: Array  # by expert, for `update`
    gain: Array


def new_mixer(outputs: int, weights: Array, variances: Array) -> Mixer:
    experts = weights.shape[1]
    return Mixer(
        weights=weights.copy(),
        covariance=variances[:, None] * np.eye(experts),
        first_variances=variances,
        totals=np.zeros(1, TOTALS),
        latest=np.zeros(1, LATEST),
        rivals=np.zeros((2, experts)),
        chosen=np.zeros(experts),
        scores=np.zeros((experts, outputs)),
        probabilities=np.zeros(outputs),
        trial=np.zeros((2, outputs)),
        errors=np.zeros(outputs),
        inputs=np.zeros(experts),
        gain=np.zeros(experts),
    )


@inlined
def is_recent(history: Struct) -> bool:
    """Whether the key has last targets, and its labels have not stopped."""
    return history.count > 0 and history.wait <= _WAIT_FACTOR * history.usual_wait + _WAIT_SLACK  # type: ignore[no-any-return]


@inlined
def note_target(history: Struct, target: float) -> None:
    if not history.count:
        history.last = history.before = target
    history.last, history.before, history.earlier = target, history.last, history.before
    history.count += 1
    history.usual_wait += (history.wait - history.usual_wait) / min(history.count, USUAL_RECORDS)
    history.wait = 0.0


@inlined
def next_lead(lead: float, gain: float) -> float:
    """A fading sum of what one mixture's losses have gained over another's."""
    return lead + gain - lead / _LEAD_MEMORY


@inlined
def advantage(lead: float) -> float:
    """From -1 to 1."""
    return lead / math.sqrt(_CLEAR_LEAD + lead * lead)


@pasted
def choose_weights(mixer: Mixer, most_say: float) -> None:
    """For the last record. `most_say` is that of NOTED."""
    latest, (plain, informed) = mixer.latest[0], (mixer.rivals[PLAIN], mixer.rivals[INFORMED])
    own, say = mixer.weights[latest.situation], max(advantage(mixer.totals[0].late_lead), 0.0)
    say *= most_say * (latest.situation != RETURNED)
    for expert in range(len(own)):
        plain[expert] = own[expert] + latest.lateness * (mixer.weights[LATE, expert] - own[expert])
        informed[expert] = mixer.weights[NOTED, expert]
        mixer.chosen[expert] = plain[expert] + say * (informed[expert] - plain[expert])


@inlined
def update(mixer: Mixer, mixture: int, experts: int, error: float, noise: float, drift: float) -> None:
    """A Kalman step for the first `experts` of `inputs`. `drift` is a share of the first variances."""
    covariance, first = mixer.covariance[mixture], mixer.first_variances[mixture]
    kalman_gain(covariance, mixer.inputs, experts, noise, mixer.gain)
    for expert in range(experts):
        mixer.weights[mixture, expert] += mixer.gain[expert] * error
        if covariance[expert, expert] < _MOST_VARIANCE * first[expert]:
            covariance[expert, expert] += drift * first[expert] / (1 + (mixer.inputs[expert] / _FAR_OFF) ** 2)


@inlined
def notices_change(totals: Struct, loss: float) -> bool:
    """Whether the last few losses, each from 0 to 1, are so far above the usual that the concept must have changed."""
    since = totals.learned - totals.changed_at
    totals.recent_loss += (loss - totals.recent_loss) / min(since, CHANGE_RECORDS)
    totals.usual_loss += (loss - totals.usual_loss) / min(since, _SETTLED_RECORDS)
    if totals.recent_loss < totals.usual_loss + _CHANGE_LOSS:
        return False
    totals.changed_at = totals.learned
    return True
