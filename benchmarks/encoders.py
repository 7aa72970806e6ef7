"""Every encoder, through every interface, beside its fastest peer.

A peer does the nearest job that its library offers; most give one or two numbers where we give twenty bits.
"""

import warnings
from collections import deque
from datetime import datetime
from itertools import count, islice

import category_encoders
import numpy as np
import pandas as pd
import polars as pl
from river import compose, feature_extraction, linear_model, preprocessing, stats
from sklearn import preprocessing as sk
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction import FeatureHasher
from sklearn.pipeline import make_pipeline

import stream_isdr as isdr
from benchmarks.harness import arguments, cpu_seconds, heading, row
from stream_isdr.fields.times import zone_named
from stream_isdr.sklearn import SDRTransformer

MANY, FEW = 200_000, 20_000
RANDOM = np.random.default_rng(0)
SKEWED = RANDOM.lognormal(0, 2, MANY)
NAMES = [f"name {number}" for number in range(20)]
WORDS = pd.DataFrame({"a": RANDOM.choice(NAMES, MANY), "b": RANDOM.choice(NAMES[:4], MANY)})
POINTS = pd.DataFrame({"latitude": RANDOM.normal(48, 0.01, MANY), "longitude": RANDOM.normal(11, 0.01, MANY)})
TIMES = pd.Series(pd.date_range("2024-01-01", periods=MANY, freq="min", tz="UTC"))


def each(call, values):
    return lambda: deque(map(call, values), maxlen=0)


def in_turn(first, second, values):
    def work():
        for value in values:
            first(value)
            second(value)

    return work


def bins(strategy="uniform", number=480, encode="onehot"):
    return sk.KBinsDiscretizer(number, strategy=strategy, encode=encode)


def fitted(transformer, data):
    transformer.fit(data[:5000])
    return lambda: transformer.transform(data)


def batch(job, encoder, values, peers, call="encode_many"):
    encode = getattr(encoder.calibrate(values[:500]), call)
    row(job, len(values), lambda: encode(values), peers, encode(values).indices.copy, repeats=3)


def scalars():
    heading("One number, in batch: time for each value")
    uniform = RANDOM.uniform(0, 100, 1_000_000)
    for job, encoder, values in [
        ("1M values, 20 of 500 bits", isdr.ScalarEncoder(0, 100), uniform),
        ("1,000 values", isdr.ScalarEncoder(0, 100), uniform[:1000]),
        ("heavy tails", isdr.ScalarEncoder(), RANDOM.standard_cauchy(MANY)),
        ("an ever-growing counter", isdr.ScalarEncoder(), np.arange(1e6)),
        ("the same, a new bucket for each value", isdr.ScalarEncoder(resolution=1), np.arange(1e6)),
        ("values that always fall in new buckets, far apart", isdr.ScalarEncoder(resolution=1), uniform[:MANY] * 1e12),
    ]:
        batch(job, encoder, values, {"KBinsDiscretizer": fitted(bins(), values[:, None])})

    heading("One number at a time")
    values, bits, encoder = uniform[:FEW].tolist(), list(range(500)), isdr.ScalarEncoder(0, 100)

    def bare(value):
        start = round(value * 4.8)
        return bits[start : start + 20]

    known = cpu_seconds(each(lambda value: encoder.encode(value).indices, values))
    row("`encode` with its indices", FEW, known, floor=each(lambda value: bare(value), values))
    for job, step in [("a new bucket each time", 1.0), ("new buckets far apart", 1e6)]:
        fresh, encode = count(0.0, step), isdr.ScalarEncoder(resolution=1).encode
        seconds = cpu_seconds(lambda fresh=fresh, encode=encode: each(encode, islice(fresh, FEW // 10))())
        row(f"{job}: {seconds * 10 / known:.0f} times a known bucket", FEW // 10, seconds)
    row("`decode`", 1000, each(encoder.decode, list(encoder.encode_many(values[:1000]))))


def clock_parts(times):
    local = times.dt.tz_convert("Europe/Berlin").dt
    return np.column_stack([local.hour, local.dayofweek, local.dayofweek >= 5, local.month])


def carried_changes():
    """pandas' changes by key, with each key's last reading carried over to the next batch."""
    last = pd.Series(dtype=float)

    def changes(frame):
        nonlocal last
        groups = frame.groupby("key", sort=False)["value"]
        before = groups.shift()
        before = before.fillna(frame["key"][before.isna()].map(last))
        last = groups.last().combine_first(last)
        return (frame["value"] - before).fillna(0).to_frame()

    return sk.FunctionTransformer(changes)


def family_in_batch():
    heading("The family, in batch: time for each value")
    a, column, skewed = WORDS["a"], WORDS[["a"]], SKEWED[:, None]
    one_hot = {"scikit-learn OneHotEncoder": fitted(sk.OneHotEncoder(), column)}
    ordinal = {
        "scikit-learn OrdinalEncoder": fitted(sk.OrdinalEncoder(), column),
        "category_encoders OrdinalEncoder": fitted(category_encoders.OrdinalEncoder(), column),
    }
    for job, words in [("category", a), ("category, 1M distinct", pd.Series(np.arange(1_000_000)).astype(str) + "x")]:
        listed = [[word] for word in words]
        batch(job, isdr.CategoryEncoder(), words, {"FeatureHasher": fitted(FeatureHasher(input_type="string"), listed)})
    batch("label", isdr.LabelEncoder(), a, ordinal)
    batch("one_hot", isdr.OneHotEncoder(), a, one_hot)
    batch("ordinal", isdr.OrdinalEncoder(NAMES), a, ordinal)
    counting = {"CountEncoder": lambda: category_encoders.CountEncoder().fit_transform(column)}
    batch("frequency", isdr.FrequencyEncoder(), a, counting, "feed_many")
    joined = make_pipeline(sk.FunctionTransformer(lambda words: (words.a + words.b).to_frame()), sk.OneHotEncoder())
    batch("cross of categories", isdr.CrossEncoder(["a", "b"]), WORDS, {"OneHotEncoder": fitted(joined, WORDS)})
    cell = sk.FunctionTransformer(lambda places: places @ [[120], [1]])
    cells = make_pipeline(bins(number=120, encode="ordinal"), cell, sk.OneHotEncoder(handle_unknown="ignore"))
    grid = {"KBinsDiscretizer, OneHotEncoder": fitted(cells, POINTS)}
    batch("cross, smooth", isdr.CrossEncoder(list(POINTS)), POINTS, grid)
    batch("geo", isdr.GeoEncoder(500), POINTS, grid)
    logged = make_pipeline(sk.FunctionTransformer(np.log1p), bins())
    batch("log", isdr.LogEncoder(), SKEWED, {"log1p, KBinsDiscretizer": fitted(logged, skewed)})
    ranked = {"QuantileTransformer": sk.QuantileTransformer(n_quantiles=63), "KBinsDiscretizer": bins("quantile")}
    batch("quantile", isdr.QuantileEncoder(), SKEWED, {name: fitted(peer, skewed) for name, peer in ranked.items()})
    splines = fitted(sk.SplineTransformer(extrapolation="periodic"), skewed)
    batch("periodic", isdr.PeriodicEncoder(24), SKEWED, {"SplineTransformer": splines})
    for keys in (1, 100, 100_000):
        readings = pd.DataFrame({"value": SKEWED, "key": RANDOM.integers(keys, size=MANY)})
        changes = sk.FunctionTransformer(lambda frame: frame.groupby("key").diff().fillna(0))
        peer = {"pandas diff, KBinsDiscretizer": fitted(make_pipeline(changes, bins()), readings)}
        batch(f"delta, keys: {keys:,}", isdr.DeltaEncoder(key="key"), readings, peer, "feed_many")
    peer = {"pandas diff, KBinsDiscretizer": fitted(make_pipeline(carried_changes(), bins()), readings)}
    batch("the same, if the peer too remembers its keys", isdr.DeltaEncoder(key="key"), readings, peer, "feed_many")
    clock = make_pipeline(sk.FunctionTransformer(clock_parts), sk.OneHotEncoder(handle_unknown="ignore"))
    batch("datetime", isdr.DatetimeEncoder("Europe/Berlin"), TIMES, {"pandas, OneHotEncoder": fitted(clock, TIMES)})


def steps_of(peer):
    return ", ".join(type(step).__name__ for step in getattr(peer, "steps", {"": peer}).values())


def family_singly():
    heading("The family, one value at a time: `update` and `encode` against river's `learn_one` and `transform_one`")
    words, numbers = WORDS["a"][:FEW].tolist(), SKEWED[:FEW].tolist()
    pairs, places = (list(frame[:FEW].itertuples(index=False, name=None)) for frame in (WORDS, POINTS))
    zone = zone_named("Europe/Berlin")

    def clock(x):
        local = datetime.fromtimestamp(x["0"], zone)
        return {"hour": local.hour, "day": local.weekday(), "weekend": local.weekday() >= 5, "month": local.month}

    def prepared(function, peer):
        return compose.FuncTransformer(function) | peer

    one_hot, scaler = preprocessing.OneHotEncoder(drop_zeros=True), preprocessing.StandardScaler()
    joined = prepared(lambda x: {0: x["0"] + x["1"]}, one_hot)
    shifted = feature_extraction.Agg("0", None, stats.Shift(fill_value=0.0)) | scaler
    radial = feature_extraction.RBFSampler(n_components=10, seed=0)
    for job, encoder, values, peer in [
        ("scalar", isdr.ScalarEncoder(), numbers, scaler),
        ("category", isdr.CategoryEncoder(), words, preprocessing.FeatureHasher()),
        ("label", isdr.LabelEncoder(), words, preprocessing.OrdinalEncoder()),
        ("one_hot", isdr.OneHotEncoder(), words, one_hot),
        ("ordinal", isdr.OrdinalEncoder(NAMES), words, preprocessing.OrdinalEncoder()),
        ("frequency", isdr.FrequencyEncoder(), words, feature_extraction.Agg("0", "0", stats.Count())),
        ("cross of categories", isdr.CrossEncoder(["a", "b"]), pairs, joined),
        ("cross, smooth", isdr.CrossEncoder(["a", "b"]), places, radial),
        ("geo", isdr.GeoEncoder(500), places, radial),
        ("log", isdr.LogEncoder(), numbers, prepared(lambda x: {0: np.log1p(x["0"])}, scaler)),
        ("quantile", isdr.QuantileEncoder(), numbers, preprocessing.RobustScaler()),
        ("periodic", isdr.PeriodicEncoder(24), numbers, prepared(lambda x: {0: int(x["0"] % 24)}, one_hot)),
        ("delta", isdr.DeltaEncoder(), numbers, shifted),
        ("datetime", isdr.DatetimeEncoder(zone.key), (1.7e9 + 60 * np.arange(FEW)).tolist(), prepared(clock, one_hot)),
    ]:
        rows = values if isinstance(values[0], tuple) else zip(values)
        records = [{str(number): cell for number, cell in enumerate(cells)} for cells in rows]
        peer, encoder = peer.clone(), encoder.calibrate(values[:500])
        learn = getattr(peer, "learn_one", id)  # some have nothing to learn
        theirs = {steps_of(peer): in_turn(learn, peer.transform_one, records)}
        row(job, FEW, in_turn(encoder.encode, encoder.update, values), theirs, repeats=2)


def records():
    heading("Records: time for each")
    for numbers, words, rows in [(1, 1, 100_000), (8, 2, 100_000), (160, 40, 5000)]:
        columns = {f"x{n}": RANDOM.normal(size=rows) for n in range(numbers)}
        numeric, named = list(columns), [f"c{n}" for n in range(words)]
        frame = pd.DataFrame(columns | {name: RANDOM.choice(NAMES, rows) for name in named})
        dicts, fields = frame[: rows // 20].to_dict("records"), f"{numbers + words} fields"
        encoder = isdr.RecordEncoder().calibrate(frame[:500])

        union = compose.Select(*numeric) | preprocessing.StandardScaler()
        union += compose.Select(*named) | preprocessing.OneHotEncoder(drop_zeros=True)
        peer = {"river StandardScaler, OneHotEncoder": in_turn(union.learn_one, union.transform_one, dicts)}
        row(f"{fields}, `update` and `encode`", len(dicts), in_turn(encoder.update, encoder.encode, dicts), peer)

        def learning(model, dicts=dicts):
            return in_turn(model.predict_one, lambda record: model.learn_one(record, record["x0"] > 0), dicts)

        ours = learning(isdr.RecordEncoder.from_settings(encoder.settings()) | linear_model.LogisticRegression())
        peer = {"the same with river's encoders": learning(union.clone() | linear_model.LogisticRegression())}
        row(f"{fields}, a river pipeline with its model", len(dicts), ours, peer)

        columnwise = make_column_transformer((bins(number=50), numeric), (sk.OneHotEncoder(), named))
        peer = {"scikit-learn ColumnTransformer": fitted(columnwise, frame)}
        for name, data in [("pandas", frame), ("polars", pl.from_pandas(frame))]:
            batch(f"{fields}, {name}", encoder, data, peer)
        row(f"{fields}, scikit-learn `transform`", rows, fitted(SDRTransformer(), frame), peer, repeats=3)


SECTIONS = {section.__name__: section for section in (scalars, family_in_batch, family_singly, records)}

if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--only", choices=SECTIONS)
    only = parser.parse_args().only
    warnings.simplefilter("ignore")
    for section in [SECTIONS[only]] if only else SECTIONS.values():
        section()
