import numpy as np
import pandas as pd
import polars as pl
import pytest

from stream_isdr import (
    CategoryEncoder,
    ConfigError,
    CrossEncoder,
    DataError,
    GeoEncoder,
    LogEncoder,
    RecordEncoder,
    ScalarEncoder,
)


def test_a_nested_object_that_is_sometimes_null_keeps_its_codes():
    records = [{"gps": None}, {"gps": {"x": 1.5}}, {"gps": {"x": 4.5}}]
    for encoder in (RecordEncoder().calibrate(records), RecordEncoder({"gps.x": ScalarEncoder(0, 9)})):
        assert list(map(encoder.feed, records)) == list(encoder.encode_many(records))
        assert (list(encoder.fields), encoder.new_fields, encoder.stats["gps.x"].count) == (["gps.x"], [], 2)


def test_a_name_may_be_both_a_value_and_an_object():
    records = [{"a": 2.5}, {"a": {"b": 1.5}}, {"a": {"b": 4.5}}]
    encoder = RecordEncoder().calibrate(records)
    assert list(encoder.fields) == ["a", "a.b"]
    assert list(map(encoder.encode, records)) == list(encoder.encode_many(records))


@pytest.mark.parametrize("fields", [None, {"t*": {"type": "scalar"}}])
def test_endless_field_names_do_not_grow_the_encoder(fields):
    encoder, sizes = RecordEncoder(fields, warm_up=200), []
    for start in range(0, 6000, 2000):
        records = [{"t": n * 0.37 % 5, f"t-{n}": 1.5} for n in range(start, start + 2000)]
        for record in records[:1000]:
            encoder.update(record)
        encoder.update_many(records[1000:])
        sizes.append((len(encoder.new_fields), len(encoder._familiar)))
    assert list(encoder.fields) == ["t"] and encoder.new_fields[0] == "t-0" and len(set(sizes)) == 1


@pytest.mark.parametrize("fields", [None, {"*": {"type": "scalar"}}])
def test_a_real_name_with_a_star_is_no_pattern_once_saved(fields):
    records = [{"N*m": 1.5, "Nm": 2.5}, {"N*m": 2.5, "Nm": 7.5}]
    encoder = RecordEncoder(fields).calibrate(records)
    assert RecordEncoder.from_settings(encoder.settings()).encode_many(records) == encoder.encode_many(records)


def test_declared_fields_take_the_records_warm_up_unless_they_have_their_own():
    encoder = RecordEncoder({"a": ScalarEncoder(), "b": ScalarEncoder(warm_up=9)}, warm_up=3)
    encoder.update_many({"a": [1, 2, 3], "b": [1, 2, 3]})
    assert [field.ready for field in encoder.fields.values()] == [True, False]


@pytest.mark.parametrize(
    "options", [{"fields": ["a"]}, {"fields": {"a": "scalar"}}, {"zone": "Mars/Olympus"}, {"seed": -1}]
)
def test_a_records_wrong_arguments_are_named_at_once(options):
    with pytest.raises(ConfigError, match=f"^{next(iter(options))}"):
        RecordEncoder(**options)


@pytest.mark.parametrize(
    "column",
    [
        pl.Series([2**60 + 1, None]),
        pd.Series(pd.period_range("2024-01", periods=2, freq="M")),
        pd.Series(pd.interval_range(0, 2)),
        pd.Series(pd.to_datetime(["2024-01-01", None])),
        np.array([1, 2], ">i4"),
    ],
)
def test_unusual_columns_give_the_codes_of_their_cells(column):
    for encoder in (CategoryEncoder(), ScalarEncoder(0, 9)):
        assert list(encoder.encode_many(column)) == list(map(encoder.encode, column))


def test_a_long_column_of_different_categories_keeps_its_order():
    names, encoder = [f"name {n}" for n in range(70_000)], CategoryEncoder()
    assert encoder.encode_many(names)[::9999] == encoder.encode_many(names[::9999])


def test_a_sentinel_is_found_in_32_bit_floats():
    encoder = ScalarEncoder(0, 2**64, missing=[-999.9, 99_999_999, 1e300])
    narrowed, near = encoder.encode_many(np.array([-999.9, 1e8], np.float32))
    assert narrowed == encoder.missing_code != near


def test_a_calibrated_encoder_keeps_its_calibration_as_a_river_transformer():
    calibrated, declared = ScalarEncoder().calibrate(range(101)), ScalarEncoder(0, 100)
    for encoder in (calibrated, declared):
        encoder.learn_one({"t": 7})
    assert calibrated.transform_one({"t": 50}) == declared.transform_one({"t": 50}) != {}


def test_a_table_is_not_taken_for_one_record():
    with pytest.raises(DataError, match="encode_many"):
        RecordEncoder({"t": ScalarEncoder(0, 9)}).encode(pd.DataFrame({"t": [1]}))


def test_an_absent_row_and_an_early_number_are_missing():
    places = GeoEncoder(100)
    assert list(places.encode_many([None, (1, 2)])) == [places.missing_code, places.encode((1, 2))]
    assert np.isnan(LogEncoder().number_many([1, 2])).all()


def test_a_dense_form_may_be_a_list_or_a_models_outputs():
    encoder = ScalarEncoder(0, 480)
    dense = encoder.encode(77).dense
    assert encoder.decode(dense.tolist()) == encoder.decode(dense * 0.8 + 0.1) == 77


def test_distant_points_of_a_cross_share_bits_only_by_chance():
    encoder = CrossEncoder(["x", "y"], radius={"x": 1, "y": 1})
    dense = encoder.encode_many(np.indices((30, 30)).reshape(2, -1).T * 2.0).dense.astype(np.float32)
    shared = (dense @ dense.T)[np.triu_indices(900, 1)]
    assert (shared.mean(), shared.var()) == pytest.approx((0.8, 0.768), rel=0.1) and shared.max() < 10


def test_a_duration_is_its_seconds_in_every_form():
    frame = pd.DataFrame({"wait": pd.to_timedelta([1.5, 90, None, 3600], unit="s")})
    encoder = RecordEncoder().calibrate(frame)
    expected = encoder.encode_many({"wait": [1.5, 90, None, 3600]})
    assert (encoder.fields["wait"].minimum, encoder.fields["wait"].maximum) == (1.5, 3600)
    assert encoder.encode_many(frame) == expected == encoder.encode_many(pl.from_pandas(frame))
    assert [encoder.encode(record) for record in frame.to_dict("records")] == list(expected)
