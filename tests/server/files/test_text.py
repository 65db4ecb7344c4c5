"""Each promised encoding gives back the text that was saved, however short, long or unlike prose it is."""

import contextlib
import io

import pytest

from server.files import InputError
from server.files.manifests import read_manifests
from server.files.text import MIB, read_text

WORDS = ["plain", "é", "€", "Œuvre™", "ÅÄÖ", "“a” … ±½", "İstanbul", "研究团队", "Команда", "فريق", "🚀"]
FRAMES = [
    "{{apiVersion: v1, kind: Node, metadata: {{name: {0}}}}}",
    "name,quota,submit,duration,cpu\n{0},q,0,1,1\n",
    "name\tquota\tsubmit\tduration\tcpu\n" + "{0}-1\t{0}\t86400\t3600\t1\n" * 300,
    "#-=*#-=*#-=*#-=*\n# coding: cp1252 {0}\nkind: Node\n",
]
MARKED = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]
UNMARKED = ["utf-8", "utf-16-le", "utf-16-be", "cp1252"]
SAVED = [*((each, "\ufeff") for each in MARKED), *((each, "") for each in UNMARKED)]


def read(data):
    return "".join(read_text(io.BytesIO(data), "in", 64 * MIB))


@pytest.mark.parametrize(("encoding", "mark"), SAVED)
def test_text_comes_back_as_it_was_saved(encoding, mark):
    # An even number of bytes could be UTF-16 too, so each text comes in both lengths.
    texts = [frame.format(word) + end for frame in FRAMES for word in WORDS for end in ("", "\n")]
    for text in ["", "\n", "{}", "---\n", *texts]:
        with contextlib.suppress(UnicodeEncodeError):
            assert read((mark + text).encode(encoding)) == text


@pytest.mark.parametrize("encoding", MARKED)
@pytest.mark.parametrize("text", ["é", "研究团队", "🚀"])
def test_text_with_a_mark_needs_no_ascii(encoding, text):
    assert read(f"\ufeff{text}".encode(encoding)) == text


@pytest.mark.parametrize(
    "files",
    [
        [("", "utf-8-sig"), ("a: é\n", "cp1252")],
        [("a: b\n", "utf-8-sig"), ("c: é\n", "cp1252")],
        [("a: é\n", "cp1252"), ("c: d\n", "utf-8-sig")],
        [("a: é\n" + "# a line\n" * (MIB // 8), "cp1252"), ("c: d\n", "utf-8-sig")],
        [("a: b\n", "ascii"), ("c: é\n", "utf-8-sig")],
        [("a: é\n", "utf-16"), ("c: é\n", "utf-16")],
        [("", "utf-8-sig"), ("", "utf-8-sig")],
    ],
    ids=lambda files: " then ".join(encoding for _, encoding in files),
)
def test_files_that_were_joined_lose_their_marks(files):
    joined = b"".join(text.encode(encoding) for text, encoding in files)
    assert read(joined) == "".join(text for text, _ in files)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_the_first_accent_may_come_late_in_a_large_file(encoding):
    text = "# a line\n" * (MIB // 4) + "café\n"
    assert read(text.encode(encoding)) == text


@pytest.mark.parametrize(("encoding", "letters"), [("utf-8", MIB), ("utf-16-le", MIB // 2)])
@pytest.mark.parametrize("before", [1, 2, 3])
def test_a_character_or_a_line_end_may_lie_across_two_pieces(encoding, letters, before):
    start = "a" * (letters - before)
    assert read(f"{start}🚀🚀\n".encode(encoding)) == f"{start}🚀🚀\n"
    assert read(f"{start}\r\nb".encode(encoding)) == f"{start}\nb"


@pytest.mark.parametrize(
    "data",
    [
        b"kind: Node\0\n",
        b"kind: Node\n\n" * 3 + "kind: Pod\n".encode("utf-16"),
    ],
    ids=["a stray zero", "mixed with UTF-16"],
)
def test_what_is_in_no_promised_encoding_is_refused_and_not_read_as_nonsense(data):
    with pytest.raises(InputError, match=r"in: not a text file in UTF-8, .*; save it as UTF-8"):
        read(data)


@pytest.mark.parametrize(
    "comment",
    [
        "チーム、研究".encode("shift-jis"),
        "チーム、研究 ".encode("shift-jis"),
        "é".encode() + "é".encode("cp1252"),
        "é".encode() + b"." * 2 * MIB + "é".encode("cp1252"),
    ],
    ids=["another encoding", "at an even length", "mixed", "mixed far apart"],
)
def test_a_comment_in_some_other_encoding_keeps_no_file_from_loading(tmp_path, comment):
    (tmp_path / "a.yaml").write_bytes(
        b"# " + comment + b"\n{apiVersion: v1, kind: Node, metadata: {name: n1}}\n"
    )
    assert [each.object.metadata.name for each in read_manifests([str(tmp_path / "a.yaml")])] == ["n1"]
