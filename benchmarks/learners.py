"""The learners beside river's: progressive accuracy, what is kept after a shift, and speed."""

import csv
import tracemalloc
import warnings
from itertools import chain, islice

import numpy as np
import pandas as pd
from river import datasets, forest, linear_model, preprocessing, tree
from river.datasets import synth

from benchmarks import harness
from stream_isdr import Classifier, RecordEncoder, Regressor

CALIBRATION = 500
MOA_ON_ELECTRICITY = {0: 0.882, 100: 0.785, 1000: 0.762}  # by delay: the best of ARF-100, SRP-100 and SAM-kNN
RIVERS = ("Scaler and linear", "Hoeffding tree", "ARF", "AMF")


def _take(stream, count=None):
    records, targets = zip(*islice(stream, count), strict=True)
    return [{str(name): value for name, value in record.items()} for record in records], list(targets)


def electricity(data):
    with (data / "electricity.csv").open() as file:
        rows = [{name: float(cell) for name, cell in row.items()} for row in csv.DictReader(file)]
    return rows, [int(row.pop("class")) for row in rows]


def classification_sets(data=None):
    """Records and targets by name. `data` is a folder with electricity.csv."""
    sets = {
        "Bananas": _take(datasets.Bananas()),
        "Phishing": _take(datasets.Phishing()),
        "ImageSegments": _take(datasets.ImageSegments()),
        "Agrawal": _take(synth.Agrawal(2, seed=7), 3000),
        "RandomRBF, drifting": _take(synth.RandomRBFDrift(7, 7, n_classes=4, change_speed=0.001), 3000),
        "Sine, four concepts": _take(chain(*(synth.Sine(concept, seed=7 + concept).take(750) for concept in range(4)))),
        "Hyperplane, drifting": _take(synth.Hyperplane(seed=7, n_drift_features=5, mag_change=0.001), 3000),
        "SEA, noisy": _take(synth.SEA(noise=0.1, seed=7), 3000),
        "Waveform": _take(synth.Waveform(seed=7), 3000),
    }
    if data:
        sets["Electricity"] = electricity(data)
    return sets


def regression_sets(data=None):
    def friedman(kind, *positions, **options):
        return _take(synth.FriedmanDrift(kind, positions, seed=7, **options), 3000)

    return {
        "TrumpApproval": _take(datasets.TrumpApproval()),
        "ChickWeights": _take(datasets.ChickWeights()),
        "WaterFlow": _take(datasets.WaterFlow()),
        "AirlinePassengers": _take(datasets.AirlinePassengers()),
        "SP500Stocks": _take(datasets.SP500Stocks()),
        "Friedman": _take(synth.Friedman(seed=7), 3000),
        "Friedman, local drift": friedman("lea", 750, 1500, 2250),
        "Friedman, abrupt drift": friedman("gra", 1000, 2000),
        "Friedman, gradual drift": friedman("gsg", 1000, 2000, transition_window=400),
        "Planes2D": _take(synth.Planes2D(seed=7), 3000),
        "Mv": _take(synth.Mv(seed=7), 3000),
    }


def progressive(model, records, targets):
    predictions = []
    for record, target in zip(records, targets, strict=True):
        predictions.append(model.predict_one(record))
        model.learn_one(record, target)
    return predictions


def as_numbers(records):
    """For river's models, which take numbers: times in days, and categories one-hot."""

    def number(name, value):
        if isinstance(value, str):
            return f"{name}={value}", 1.0
        return name, value.toordinal() + getattr(value, "hour", 0) / 24 if hasattr(value, "toordinal") else value

    rows = [dict(number(*item) for item in record.items()) for record in records]
    zeros = dict.fromkeys(chain(*rows), 0.0)
    return [zeros | row for row in rows]


def accuracy_table(title, sets, ours, rivers, score, best):
    harness.heading(title, "Data", "Records", "Ours", *RIVERS, "Best")
    for name, (records, targets) in sets.items():
        own = ours(RecordEncoder().calibrate(records[:CALIBRATION])).predict_learn_many(records, targets)
        numbers = as_numbers(records)
        scores = [score(own, targets), *(score(progressive(m, numbers, targets), targets) for m in rivers(targets))]
        harness.line(name, f"{len(targets):,}", *(f"{s:.4g}" for s in scores), ("Ours", *RIVERS)[best(scores)])


def classification(data):
    def rivers(targets):
        linear = linear_model.LogisticRegression() if len(set(targets)) == 2 else linear_model.SoftmaxRegression()
        trees = tree.HoeffdingTreeClassifier(), forest.ARFClassifier(seed=1), forest.AMFClassifier(seed=1)
        return preprocessing.StandardScaler() | linear, *trees

    def accuracy(predictions, targets):
        return np.mean([predicted == target for predicted, target in zip(predictions, targets, strict=True)])

    accuracy_table("Progressive accuracy", classification_sets(data), Classifier, rivers, accuracy, np.argmax)


def regression(data):
    def rivers(targets):
        trees = tree.HoeffdingTreeRegressor(), forest.ARFRegressor(seed=1), forest.AMFRegressor(seed=1)
        return preprocessing.StandardScaler() | linear_model.LinearRegression(), *trees

    def error(predictions, targets):
        return np.mean(abs(np.array([predicted or 0.0 for predicted in predictions]) - targets))

    accuracy_table("Progressive mean absolute error", regression_sets(data), Regressor, rivers, error, np.argmin)
    print(
        f"\nEvery record is predicted and then learned. Our encoder was calibrated on the first {CALIBRATION} records' "
        "fields, never their targets, as `isdr learn` does. All models have their default settings."
    )


def retention():
    """Learn 0 to 100, then only what lies above, up to `growth` times as far."""
    harness.heading(
        "RMSE after a shift, old range / new range", "Model", "2x", "5x", "100x", "100x, stretched", "2x, swept"
    )
    declared = {"x": {"type": "scalar", "minimum": 0, "maximum": 100, "set_bits": 20, "size": 500}}
    models = {
        "Regressor, self-calibrated": Regressor,
        "Regressor, declared range": lambda: Regressor(RecordEncoder(declared)),
        "LinearRegression, default features": lambda: RecordEncoder(declared) | linear_model.LinearRegression(),
        "LinearRegression, plain bits": lambda: (
            RecordEncoder(declared, features="bits") | linear_model.LinearRegression()
        ),
    }
    for name, make in models.items():
        cells = []
        for growth, stretch, swept in ((2, 1, 0), (5, 1, 0), (100, 1, 0), (100, 99, 0), (2, 1, 1)):

            def truth(x, stretch=stretch):
                x = np.where(x < 100, x, 100 + (x - 100) / stretch)
                return np.sin(x / 8) + x / 50

            random, model, ranges = np.random.default_rng(0), make(), ((0, 100), (100, 100 * growth))
            xs = np.concatenate([random.uniform(*ends, 20_000) for ends in ranges])
            if swept:
                xs[20_000:].sort()
            for x, y in zip(xs.tolist(), truth(xs).tolist(), strict=True):
                model.learn_one({"x": x}, y)
            probes = [random.uniform(*ends, 1000) for ends in ranges]
            errors = [[model.predict_one({"x": x}) for x in xs.tolist()] - truth(xs) for xs in probes]
            cells.append(" / ".join(f"{np.sqrt(np.mean(error**2)):.3f}" for error in errors))
        harness.line(name, *cells)
    print(
        "\nThe target is sin(x/8) + x/50. Stretched, the new range holds as many of its waves as the old. "
        "Swept, its records come in rising order."
    )


def seasons(data):
    """`data` has streams/beijing.csv, bike.csv and turbine.csv."""
    harness.heading("Mean absolute error on unseen days of the first season", "Stream", "At its end", "Five months on")
    for name, target, unused in (
        ("beijing", "TEMP", []),
        ("beijing", "DEWP", []),
        ("bike", "cnt", []),
        ("turbine", "CDP", ["CO", "NOX"]),
    ):
        X = pd.read_csv(data / "streams" / f"{name}.csv", nrows=5000).drop(columns=unused)
        y, hour = X.pop(target), np.arange(len(X))
        unseen, model, errors = (hour < 1400) & (hour // 24 % 5 == 2), Regressor(), []
        for taught in ((hour < 1400) & ~unseen, hour >= 1400):
            model.learn_many(X[taught], y[taught])
            errors.append(abs(model.predict_many(X[unseen]) - y[unseen]).mean())
        harness.line(f"{name}, {target}", *(f"{error:.3g}" for error in errors))


def late_labels(data):
    harness.heading("Accuracy on Electricity with late labels", "Records late", "Ours", "MOA's best")
    records, labels = electricity(data)
    for delay, peer in MOA_ON_ELECTRICITY.items():
        model, predicted = Classifier(), []
        for number, record in enumerate(records):
            predicted.append(model.predict_one(record))
            if number >= delay:
                model.learn_one(records[number - delay], labels[number - delay])
        harness.line(f"{delay:,}", f"{np.mean(np.equal(predicted, labels, dtype=object)[delay:]):.3f}", peer)


def sizes():
    harness.heading("Memory of a shared model", "Fields", "Allocated")
    for fields in (10, 50):
        X = np.random.default_rng(0).uniform(size=(10_000, fields))
        Classifier().learn_many(X[:1000], X[:1000, 0] > 0.5)  # loads the compiled code
        tracemalloc.start()
        model = Classifier()
        model.learn_many(X, X[:, 0] > 0.5)
        harness.line(fields, f"{tracemalloc.get_traced_memory()[0] / 1e6:.1f} MB")
        tracemalloc.stop()


def speed(fields):
    count = 10_000
    X = np.random.default_rng(0).uniform(size=(count, fields))
    y = np.sin(6 * X[:, 0]) + X[:, 1] > X[:, -1]
    records, labels = _take(zip(map(dict, map(enumerate, X.tolist())), y.tolist(), strict=True))
    encoder = RecordEncoder().calibrate(X[:CALIBRATION])
    peers = {"ARF": harness.cpu_seconds(lambda: progressive(forest.ARFClassifier(seed=1), records, labels), 1)}
    jobs = {
        "batch": lambda: Classifier(encoder).predict_learn_many(X, y),
        "single records": lambda: progressive(Classifier(encoder), records, labels),
        "into LogisticRegression": lambda: progressive(encoder | linear_model.LogisticRegression(), records, labels),
    }
    for job, work in jobs.items():
        harness.row(f"{fields} fields, {job}", count, work, peers, repeats=3 if job == "batch" else 1)


def speeds():
    harness.heading("Encoding, predicting and learning, per record, from a new model on")
    for fields in (2, 10, 50, 200):
        speed(fields)


def main():
    warnings.filterwarnings("ignore", "the record is .* bits wide")
    tables = {
        "classification": lambda: classification(options.data),
        "regression": lambda: regression(options.data),
        "retention": retention,
        "seasons": lambda: options.data and seasons(options.data),
        "speed": speeds,
        "late": lambda: options.data and late_labels(options.data),
        "size": sizes,
    }
    parser = harness.arguments(__doc__)
    parser.add_argument("--only", choices=tables)
    options = parser.parse_args()
    for name, table in tables.items():
        if options.only in (None, name):
            table()


if __name__ == "__main__":
    main()
