"""Which column has which role, and which rows pair: right, or refused."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import zoo_core
from helpers import refused, zoo
from tables import (
    CLASSES,
    FEATURES,
    FILES,
    LABELS,
    NAMES,
    NUMBERS,
    SPLIT,
    VECTORS,
    X,
    Y,
    assert_clean,
    import_files,
)
from zoo_core import ZooError
from zoo_core.data.splits import validation_split

MIXED = np.random.default_rng(1).permutation(40)
HEADINGS = [
    "id",
    "ID",
    "index",
    "row",
    "",
    "img_id",
    "uid",
    "file",
    "Sample No",
    "name",
    "clé",
    "k",
    "key",
    "label",
]


def test_shuffled_rows_and_columns_and_renamed_keys_give_one_data_set_or_a_refusal():
    loaded = 0
    for seed in range(150):
        rng = np.random.default_rng(seed)
        kinds = [
            FILES,
            np.arange(40),
            np.arange(40) + 1,
            MIXED,
            rng.choice(10**6, 40, replace=False),
            10**18 + MIXED,
        ]
        keys = kinds[rng.integers(len(kinds))]

        def scrambled(frame, keys=None, rng=rng):
            frame = frame if keys is None else frame.assign(**{rng.choice(HEADINGS): keys})
            frame = frame.sample(frac=rng.integers(1, 2), random_state=rng) if rng.random() < 0.7 else frame
            frame = frame.sample(frac=1, axis=1, random_state=rng)
            return (
                frame.reset_index(drop=True).reset_index(names="Unnamed: 0") if rng.random() < 0.3 else frame
            )

        try:
            data, _ = import_files(
                features=scrambled(FEATURES, keys),
                labels=scrambled(LABELS, keys),
                split=scrambled(pd.DataFrame({"part": SPLIT}), keys),
                classes=scrambled(CLASSES, np.arange(10) + 1 if seed % 2 else None),
            )
        except ZooError as error:
            assert "--column" in str(error) or "row number" in str(error), (seed, error)
            continue
        loaded += 1
        assert sorted(data.origin["features"]) == list(FEATURES), seed
        rows = pd.DataFrame(data.features, columns=data.origin["features"])[FEATURES.columns].to_numpy()
        order = (rows[:, None] == X).all(2).argmax(1)
        assert np.array_equal(data.labels, NUMBERS[order]), seed
        assert sorted(order[data.trainval]) == np.flatnonzero(SPLIT == "train").tolist(), seed
        vectors = pd.DataFrame(data.class_vectors, columns=data.origin["attributes"])
        assert (vectors.shape[1], data.class_names) == (4, NAMES), seed
        assert np.array_equal(vectors[CLASSES.columns[1:]], VECTORS), seed
    assert (
        loaded > 100
    )  # the rest have a fresh index that fits shuffled row numbers, and are open to two readings


@pytest.mark.parametrize(
    "theirs",
    [
        [f"C:\\data\\{name.upper()}" for name in FILES],
        [name.removesuffix(".jpg") for name in FILES],
    ],
)
def test_keys_pair_whatever_the_folder_case_or_suffix(theirs):
    assert_clean(features=FEATURES.assign(photo=FILES), labels=LABELS.assign(source=theirs).iloc[MIXED])


def test_shuffled_numbers_beside_bare_features_are_rows_or_leftovers_as_the_features_show():
    assert_clean(labels=LABELS.assign(n=range(40)).iloc[MIXED])
    assert_clean(labels=LABELS.assign(n=MIXED))
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 6)))
    with pytest.raises(ZooError, match="--column row=n or --column ignore=n"):
        import_files(features=noise, labels=LABELS.assign(n=MIXED))
    data, _ = import_files(features=noise, labels=LABELS.assign(n=MIXED), columns={"row": "n"})
    assert np.array_equal(data.labels[MIXED], NUMBERS)


def test_a_split_pairs_through_the_labels_keys():
    split = pd.DataFrame({"what": FILES, "is_train": SPLIT == "train"}).iloc[MIXED]
    data, _ = assert_clean(labels=LABELS.assign(file=FILES), split=split)
    assert np.array_equal(data.trainval, np.flatnonzero(SPLIT == "train"))


@pytest.mark.parametrize(
    ("ours", "theirs", "message"),
    [
        (FILES, ["other.jpg", *FILES[1:]], "no row for img_000.jpg"),
        (FILES, [FILES[1], *FILES[1:]], "no row for img_000.jpg"),
        (MIXED + 100, MIXED + 101, "no row for 100"),
        ([MIXED[1] + 100, *MIXED[1:] + 100], MIXED + 100, "repeated, or match nothing"),
        (FILES, [f"clip{row}" for row in range(40)], "Nothing in given-features.csv matches 'b'"),
    ],
)
def test_keys_that_do_not_fit_never_give_way_to_position(ours, theirs, message):
    with pytest.raises(ZooError, match=message):
        import_files(features=FEATURES.assign(a=ours), labels=LABELS.assign(b=theirs).iloc[::-1])


def test_empty_rows_are_passed_over_unless_they_could_shift_the_rest():
    lines = FEATURES.to_csv(index=False).splitlines()
    Path("x.csv").write_text("\n".join([*lines[:5], ",,,,,", *lines[5:]]))
    Path("y.txt").write_text("\n".join([*Y[:9], "", *Y[9:]]), encoding="utf-8")
    assert_clean(features="x.csv")
    with pytest.raises(ZooError, match="empty rows in different places"):
        import_files(features="x.csv", labels="y.txt")


def test_numbers_that_count_upwards_are_left_out_with_a_note():
    _, report = assert_clean(
        features=FEATURES.assign(t=np.arange(40) ** 2), classes=CLASSES.assign(coco=np.arange(10) * 3 + 5)
    )
    assert ["'coco'" in report["notes"][0], "'t'" in report["notes"][1]] == [True, True]


GRAMS = [310, 150_000, 4200, 9000, 1500, 6100, 180_000, 2400, 1350, 170]


@pytest.mark.parametrize(
    ("role", "given"),
    [
        ("attribute", {"classes": CLASSES.assign(**{"a b": GRAMS})}),
        ("feature", {"features": FEATURES.assign(**{"a b": MIXED * 7})}),
    ],
)
def test_other_distinct_whole_numbers_are_refused_with_flags_that_settle_it(role, given):
    with pytest.raises(ZooError) as caught:
        import_files(**given)
    flags = [shlex.split(each)[0] for each in re.findall(r"--column ('.*?')", str(caught.value))]
    assert sorted(flags) == [f"{role}=a b", "ignore=a b"]
    assert_clean(**given, columns={"ignore": "a b"})
    assert import_files(**given, columns={role: "A B"})[0].origin[f"{role}s"][-1] == "a b"


def test_ratings_that_are_distinct_by_chance_are_attributes():
    ratings = pd.DataFrame(VECTORS * 64).astype(int).add_prefix("r").assign(species=NAMES)
    assert any(ratings[each].is_unique for each in ratings.columns[:4])
    assert np.array_equal(import_files(classes=ratings)[0].class_vectors, VECTORS * 64)


def test_values_and_not_headings_make_a_feature():
    assert_clean(features=FEATURES.set_axis(["no", "index", "label", "target", "name", "y"], axis=1))
    assert_clean(classes=CLASSES.rename(columns={"b": "notes", "c": "role model"}))


def test_labels_may_be_any_ids_of_the_classes():
    for ids in (np.array(GRAMS), np.array([f"n{each}" for each in GRAMS])):
        assert_clean(
            classes=CLASSES.assign(code=ids).rename(columns={"species": "name"}),
            labels=pd.DataFrame({"t": ids[NUMBERS]}),
        )
    with pytest.raises(ZooError, match="no column with those ids"):
        import_files(classes=CLASSES.reset_index(), labels=pd.DataFrame({"t": NUMBERS % 8 + 1}))


def test_names_that_differ_only_by_signs_stay_apart():
    names = dict(zip(NAMES, ["C", "C+", "C++", "Total"], strict=False))
    data, _ = import_files(classes=CLASSES.replace(names), labels=LABELS.replace(names))
    assert np.array_equal(data.class_vectors[data.labels], VECTORS[NUMBERS])


def test_a_mistyped_unseen_class_or_heading_is_refused():
    Path("unseen.txt").write_text("ibsi\njay\n")
    with pytest.raises(ZooError, match="Did you mean 'ibis'"):
        import_files(unseen="unseen.txt")
    with pytest.raises(ZooError, match=r"no table has that heading\. Did you mean 'animal'"):
        import_files(columns={"label": "animals"})


def test_a_dry_run_prints_the_reading_that_is_stored_and_writes_nothing():
    _, report = assert_clean(
        features=FEATURES.assign(photo=FILES), labels=LABELS.assign(file=FILES).iloc[MIXED]
    )
    flags = [f"--{each}=given-{each}.csv" for each in ("features", "labels", "classes")]
    command = ["data", "import", "new", *flags, "--unseen=ibis,jay", "--dry-run"]
    assert "'file' with 'photo' of given-features.csv" in zoo(*command)
    assert json.loads(zoo(*command, "--json"))[0]["reading"] == report["reading"]
    assert zoo_core.check_data(report["location"])[0]["reading"] == report["reading"]
    assert not Path("new").exists()


def test_identical_rows_stay_on_one_side_of_a_drawn_split_and_are_noted_across_a_given_one():
    twice = {"features": pd.concat([FEATURES] * 2), "labels": pd.concat([LABELS] * 2)}
    for seed in range(5):
        data, report = import_files(**twice, seed=seed)
        held = validation_split(data, seed)
        assert (len(data.test_seen), report["notes"]) == (16, [])
        assert not set(data.trainval % 40) & set(data.test_seen % 40)
        assert not set(held.train % 40) & set(held.held_out % 40)
    data, _ = import_files(**twice, split=pd.DataFrame({"split": [*SPLIT, *["test"] * 40]}))
    assert "copies of training rows" in zoo_core.run("eszsl", data.location).notes[0]


def test_importing_into_the_empty_working_folder_or_through_a_link(monkeypatch):
    data, _ = import_files()
    files = {each: Path(f"given-{each}.csv").resolve() for each in ("features", "labels", "classes")}
    for name in ("here", "there"):
        Path(name).mkdir()
    Path("link").symlink_to("there")
    Path("dangling").symlink_to("later")
    monkeypatch.chdir("here")
    for out in (".", "../link", "../dangling"):
        zoo_core.import_data(out, **files, unseen="ibis,jay")
        assert zoo_core.check_data(out)[0]["fingerprints"] == data.fingerprints
    assert sorted(path.name for path in Path().iterdir()) == ["arrays.safetensors", "dataset.json"]
    assert Path("../link").is_symlink()


def test_an_imported_folder_is_not_passed_over_for_the_built_in_set():
    earlier = zoo_core.run("eszsl", "shapes")
    Path(import_files()[0].location).rename("shapes")
    assert "./shapes" in refused("run", "eszsl", "--dataset", "shapes")
    assert zoo_core.run("eszsl", "./shapes").data.counts["seen"] == 8
    assert zoo_core.evaluate(earlier.run).harmonic == earlier.harmonic


def test_feature_columns_match_by_name_wherever_both_sides_have_names():
    model = zoo_core.Classifier("eszsl").fit(
        FEATURES[NUMBERS < 8], Y[NUMBERS < 8], CLASSES.set_index("species")
    )
    model.save("model")
    other = FEATURES.iloc[:, ::-1].rename(columns=str.upper).assign(id=MIXED * 9, remark="x")
    other.to_parquet("other.parquet")
    pd.DataFrame(X).to_csv("bare.csv")
    right, loaded = model.decision_function(X), zoo_core.load("model")
    assert np.array_equal(model.decision_function(other), right)
    for given in (
        other,
        "other.parquet",
        "bare.csv",
        pd.DataFrame(X),
        import_files(features=FEATURES.iloc[:, ::-1])[0].location,
    ):
        np.testing.assert_allclose(loaded.scores(given), right, atol=1e-5)
    for predict in (model.predict, loaded.predict):
        with pytest.raises(ZooError, match="lacks the features 'w'"):
            predict(FEATURES.rename(columns={"w": "t"}))


def test_row_numbers_in_a_split_count_from_0_whatever_else_is_numbered():
    split = pd.DataFrame({"row": range(40), "split": SPLIT}).iloc[MIXED]
    data, _ = assert_clean(labels=LABELS.assign(id=range(1, 41)), split=split)
    assert np.array_equal(data.trainval, np.flatnonzero(SPLIT == "train"))


@pytest.mark.parametrize("written", ["{} kg", "{:,}000", "({})", "${}"])
def test_numbers_with_units_or_marks_are_named_and_not_left_out(written):
    for given in ({"classes": CLASSES}, {"features": FEATURES}):
        ((key, frame),) = given.items()
        with pytest.raises(ZooError, match="the cell under 'mass' holds"):
            import_files(
                **{key: frame.assign(mass=[written.format(1001 + 7 * n) for n in MIXED[: len(frame)]])}
            )


def test_a_short_list_does_not_displace_the_features():
    with pytest.raises(ZooError, match="--column ignore=size"):
        import_files(features=FEATURES.assign(size="[640, 480]"))
    assert_clean(features=FEATURES.assign(Remarks="checked"))


def test_added_classes_match_the_models_attributes_by_name():
    model = zoo_core.load(zoo_core.run("eszsl", import_files()[0].location).run)
    CLASSES.iloc[8:, ::-1].assign(species=["kiwi", "lark"], code=[7, 3]).to_csv("more.csv")
    np.testing.assert_array_equal(model.with_classes("more.csv").model.class_vectors[-2:], VECTORS[8:])


def test_a_key_may_be_a_number_in_a_name_a_fraction_or_two_columns():
    ids = np.arange(40) * 3 + 139
    assert_clean(
        features=FEATURES.assign(id=ids),
        labels=LABELS.assign(file=[f"img_{each}.jpg" for each in ids]).iloc[MIXED],
    )
    for keys in ({"time": ids + 0.25}, {"subject": np.arange(40) // 5, "trial": np.arange(40) % 5}):
        assert_clean(features=FEATURES.assign(**keys), labels=LABELS.assign(**keys).iloc[MIXED])
    with pytest.raises(ZooError, match="'patient' columns do not hold the same values"):
        import_files(
            features=FEATURES.assign(patient=ids // 6), labels=LABELS.assign(patient=ids // 6).iloc[MIXED]
        )


def test_keys_that_a_format_keeps_apart_are_found():
    ids = np.arange(40) + 100
    FEATURES.set_index(pd.RangeIndex(100, 140, name="photo")).to_parquet("range.parquet")
    FEATURES.set_index(ids).to_json("split.json", orient="split")
    FEATURES.assign(image=[{"bytes": b"", "path": f"{each}.png"} for each in ids]).to_parquet("hub.parquet")
    np.save("stacked.npy", np.column_stack([ids, X]))
    for name in ("range.parquet", "split.json", "hub.parquet", "stacked.npy"):
        assert_clean(features=name, labels=LABELS.assign(n=ids).iloc[MIXED])


def test_shuffled_keys_that_match_nothing_pair_by_position_only_if_the_features_agree():
    assert_clean(labels=LABELS.assign(file=np.array(FILES)[MIXED]))
    with pytest.raises(ZooError, match="may be in other orders"):
        import_files(labels=LABELS.assign(file=FILES).iloc[MIXED])


def test_a_fresh_index_is_not_taken_for_the_key_that_it_fits():
    LABELS.to_csv("series.csv")
    assert_clean(features=FEATURES.assign(id=MIXED), labels="series.csv")


def test_numbered_labels_take_the_names_that_their_file_has():
    np.savez("x.npz", features=X, labels=9 - NUMBERS, class_names=NAMES[::-1])
    info = {"info": {"features": {"label": {"_type": "ClassLabel", "names": NAMES[::-1]}}}}
    table = pa.Table.from_pandas(FEATURES.assign(label=9 - NUMBERS))
    pq.write_table(table.replace_schema_metadata({"huggingface": json.dumps(info)}), "x.parquet")
    for name in ("x.npz", "x.parquet"):
        assert_clean(features=name, labels=None, classes=CLASSES.reset_index())


def test_labels_by_id_are_not_displaced_by_predictions():
    labels = pd.DataFrame({"label": NUMBERS + 1, "predicted": [*Y[5:10], *Y[5:]]})
    assert_clean(labels=labels, classes=CLASSES.assign(id=range(1, 11)))


def test_a_split_of_ones_and_zeros_must_be_explained():
    given = {"features": FEATURES.assign(split=(SPLIT == "test").astype(int))}
    with pytest.raises(ZooError, match="--column train=split or --column test=split"):
        import_files(**given)
    data, _ = assert_clean(**given, columns={"test": "split"})
    assert np.array_equal(data.trainval, np.flatnonzero(SPLIT == "train"))


def test_ids_with_repeats_are_no_numbers():
    pd.concat([FEATURES[:25], FEATURES[25:].reset_index(drop=True)]).to_csv("joined.csv")
    assert_clean(features="joined.csv", classes=CLASSES.assign(family_id=np.arange(10) // 3))


def test_small_tables_of_whole_numbers():
    few = {"features": FEATURES[NUMBERS < 4], "labels": LABELS[NUMBERS < 4], "unseen": "dog"}
    Path("names.txt").write_text(
        "\n".join(f"{n} {name}" for n, name in enumerate(NAMES[:4], 1)), encoding="utf-8"
    )
    for matrix in (
        [[5, 3, 1], [5, 1, 0], [2, 4, 0], [2, 2, 1]],
        [[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 1]],
    ):
        np.savetxt("matrix.txt", matrix, "%d")
        assert import_files(**few, classes=["matrix.txt", "names.txt"])[0].class_vectors.tolist() == matrix
    with pytest.raises(ZooError, match="--column attribute=code"):
        import_files(
            **few,
            classes=pd.DataFrame(
                {"class": NAMES[:4], "code": [1, 2, 3, 4], "a": [1, 0, 1, 0], "b": [0, 1, 1, 0]}
            ),
        )


def test_headers_of_numbers_and_of_savetxt():
    counts = np.abs(X * 8).astype(int)
    assert np.array_equal(import_files(features=pd.DataFrame(counts))[0].features, counts)
    for delimiter in " ,":
        np.savetxt("x.txt", X, delimiter=delimiter, header=delimiter.join(FEATURES))
        assert assert_clean(features="x.txt")[0].origin["features"] == list(FEATURES)


def test_labels_at_the_end_of_a_matrix_are_refused():
    np.save("x.npy", np.column_stack([X, NUMBERS]))
    with pytest.raises(ZooError, match=r"last number in each row of x\.npy gives its label away"):
        import_files(features="x.npy")
