import csv

import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from wsod_lightning.data.folders import find_table, image_folder
from wsod_lightning.data.tables import Label, read_labels, write_labels
from wsod_lightning.errors import WsodError

LABELS = {"a": ("cat",), "pets/b v1.2": ("crème brûlée",)}


@pytest.fixture
def table(tmp_path):
    def write(text, encoding="utf-8", name="labels.csv"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


FORMS = {
    "clean": "image,category\na.jpg,cat\npets/b v1.2.png,crème brûlée\n",
    "no extensions": "image,category\na,cat\npets/b v1.2,crème brûlée",
    "semicolons": "image;category;confidence\r\na.jpg;cat;0,5\r\npets/b v1.2;crème brûlée;0,7\r\n",
    "tabs": "image\tcategory\ra.jpg\tcat\rpets/b v1.2\tcrème brûlée\r",
    "BOM and quotes": '\ufeff"image","category"\n"a.jpg","cat"\n"pets/b v1.2", "crème brûlée"\n',
    "title and empty rows": "Pets, March;\n;\n\nimage;category\n\na;cat\n;\npets/b v1.2;crème brûlée\n;\n",
    "case and spaces": " Image , CATEGORY \n A.JPG , Cat \nPets/B  v1.2,CRÈME\u00a0 brûlée\n",
    "other columns and rows": "id,label,filename\n1,cat,a.jpg\n2,dog,c.jpg\n3,crème brûlée,pets/b v1.2.png,,\n",
    "Windows paths": "image,category\n.\\a.jpg,cat\npets\\b v1.2.png,crème brûlée\n",
    "file names alone": "image,category\na.jpg,cat\nb v1.2.png,crème brûlée\n",
    "the same label twice": "image,category\na.jpg,cat\na,Cat\npets/b v1.2,crème brûlée\n",
    "NUL padding": "image,category\na,cat\0\0\npets/b v1.2,crème brûlée\n",
    "decomposed accents": "image,category\na,cat\npets/b v1.2,cre\u0300me bru\u0302le\u0301e\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_table_forms(table, form):
    assert read_labels(table(FORMS[form]), list(LABELS)) == LABELS


@pytest.mark.parametrize(
    "text",
    [
        "image,category\na.jpg,hot dog\nb,owl\nA,cat\n",
        "image,category\na,cat;hot dog\nb,owl\n",
        "image,category\na, ;Hot  Dog ; CAT;;cat;#N/A\nb,owl;\na,cat\n",
        'image;category\na;"cat;hot dog"\nb;owl\n',
        "image\tcategory\na\tcat; hot dog\nb\towl\n",
    ],
)
def test_several_words_for_an_image(table, text):
    assert read_labels(table(text), ["a", "b"]) == {"a": ("cat", "hot dog"), "b": ("owl",)}


def test_the_word_of_an_image_that_is_not_here_does_not_pass_to_its_namesake(table):
    with pytest.raises(WsodError, match="different names: x/1 .x/1.jpg on line 2, 1.jpg on line 3"):
        read_labels(table("image,category\nx/1.jpg,cat\n1.jpg,dog\n"), ["x/1"])


def test_caps_table_is_gbk_and_labels_by_its_semantic_column(table):
    text = "Index,Image,Caption,Semantic,Position,SubCategory,Category,Source\n"
    text += '1,a.jpg,"two cats，猫, asleep",cats,2,cat,animal,NJU2K\n'
    assert read_labels(table(text, "gbk", "CapS.csv"), ["a"]) == {"a": ("cats",)}


def test_names_keep_the_spelling_of_the_files(table):
    names = ["A", "a", "e\u0301"]
    labels = read_labels(table("image,category\na.jpg,cat\nA.jpg,dog\n\u00e9.jpg,owl\n"), names)
    assert list(labels.items()) == list(zip(names, [("dog",), ("cat",), ("owl",)], strict=True))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,category\nx/1,cat\n", "no label for 1 of 2 images: y/1"),
        ("image,category\nx/1,cat\ny/1, \n", "no label for 1 of 2 images: y/1"),
        ("image,category\nx/1,cat\ny/1,#N/A\n", "no label for 1 of 2 images: y/1"),
        ("image,category\nx/1,cat\ny/1\n", "no label for 1 of 2 images: y/1"),
        ("image,category\nx/1,cat\ny/1, ; ;\n", "no label for 1 of 2 images: y/1"),
        ("image;category\nx/1;cat;dog\ny/1;dog\n", "more cells than its header has: line 2. Put quotes"),
        ("image,category\n1.jpg,cat\n", "1.jpg on line 2 .fits x/1, y/1"),
        ("image,category\nx/1,cat, tabby\ny/1,dog\n", "more cells than its header has: line 2"),
        ('image,category\ny/1,dog\nx/1,"cat\nz/1,owl\n', "'cat' runs on.*quotes"),
        ("image,category,Category\nx/1,cat,dog\ny/1,cat,dog\n", "more than one 'category' column"),
        ("image,category\nx/1,cat\ny/1,do\x07g\n", "not text in a category: line 3"),
        ("x/1,cat\ny/1,dog\n", "no header row"),
        ("", "no header row"),
    ],
)
def test_problems_are_named(table, text, message):
    with pytest.raises(WsodError, match=message):
        read_labels(table(text), ["x/1", "y/1"])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_refused(table, encoding):
    with pytest.raises(WsodError, match="labels.csv is not UTF-8"):
        read_labels(table(FORMS["clean"], encoding), list(LABELS))


def test_utf_16_without_a_bom_is_refused(table):
    with pytest.raises(WsodError, match="labels.csv is not UTF-8"):
        read_labels(table("image,category\na,cat\n", "utf-16-le"), ["a"])


def test_missing_table_is_named(tmp_path):
    with pytest.raises(WsodError, match="gone.csv.*No such file"):
        read_labels(tmp_path / "gone.csv", ["a"])


def workbook(path, *sheets):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_is_found_and_read(tmp_path):
    pets = [["Pets, March"], [], [None, "Image", "Category"], [None, "a.jpg", "Cat", "a note"], [], [None, 12, "dog"]]
    workbook(tmp_path / "Labels.xlsx", [["About these labels"]], pets, [["class", "file"], [747, 30.0]])
    assert read_labels(find_table(tmp_path), ["a", "0012", "30"]) == {"a": ("cat",), "0012": ("dog",), "30": ("747",)}


def test_a_number_finds_its_name_only_where_that_is_plain(table):
    path = table("image,category\n12,cat\n012,dog\n7.0,owl\n")
    assert read_labels(path, ["12", "012", "x/007"]) == {"12": ("cat",), "012": ("dog",), "x/007": ("owl",)}
    with pytest.raises(WsodError, match="12 on line 2 .fits 0012, 012"):
        read_labels(path, ["012", "0012"])


def test_problems_of_a_workbook_are_named(tmp_path):
    path = workbook(tmp_path / "labels.xlsx", [["image", "category"], ["a", "cat"], ["a", "dog"], ["b", "=Z9"]])
    with pytest.raises(WsodError, match="no label.*: b"):
        read_labels(path, ["a", "b"])
    with pytest.raises(WsodError, match="labels.xlsx has no header row"):
        read_labels(workbook(path, [["a", "cat"]]), ["a"])
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(WsodError, match="labels.xlsx: it is damaged"):
        read_labels(path, ["a"])


def test_two_forms_of_a_table_must_agree(tmp_path, table):
    workbook(tmp_path / "labels.xlsx", [["image", "category"], [12, "Cat"]])
    assert table("image;category\n0012;cat\n") == find_table(tmp_path)
    table("image;category\n0012;dog\n")
    with pytest.raises(WsodError, match="labels.csv and labels.xlsx give different labels, as for 12"):
        find_table(tmp_path)
    (tmp_path / "RGB").mkdir()
    assert image_folder(tmp_path) == tmp_path / "RGB"  # which prediction needs, with no table


def test_other_forms_of_table_are_read_or_named(tmp_path, table, caplog):
    table("", name="labels.ods")
    with pytest.raises(WsodError, match="labels.ods is in a form that is not read. Save it as labels.xlsx"):
        read_labels(find_table(tmp_path), ["a"])
    table(FORMS["tabs"], name="labels.tsv")
    assert read_labels(find_table(tmp_path), list(LABELS)) == LABELS
    assert "labels.ods is in a form that is not read" in caplog.text


def test_written_text_is_never_a_formula(tmp_path):
    write_labels(tmp_path / "labels.csv", [Label("=1+1", "@home", 0.25, "model"), Label("-a", "cat", None, "+me")])
    assert list(csv.reader((tmp_path / "labels.csv").read_text("utf-8-sig").splitlines())) == [
        ["image", "category", "confidence", "source"],
        ["'=1+1", "'@home", "0.2500", "model"],
        ["'-a", "cat", "", "'+me"],
    ]


AWKWARD = st.text("a猫é'\"=+-@,;. \\", min_size=1, max_size=6).filter(lambda text: text == " ".join(text.split()))
WORDS = st.sets(AWKWARD.filter(lambda word: ";" not in word), min_size=1, max_size=3).map(sorted).map(tuple)


@settings(derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(labels=st.dictionaries(AWKWARD, WORDS, max_size=3), extension=st.sampled_from(["", ".jpg"]))
def test_written_labels_read_back(tmp_path, labels, extension):
    rows = [Label(name + extension, word, 1, "model") for name, words in labels.items() for word in words]
    write_labels(tmp_path / "labels.csv", rows)
    assert read_labels(tmp_path / "labels.csv", list(labels)) == labels
