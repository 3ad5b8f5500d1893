"""Which definitions an edit of a C or C++ file changes."""

import pytest

from dispatchbench.changes.c_source import Edit, Source

FILE = """\
#include <vector>
#define LIMIT \\
  MACRO
namespace torch { namespace {
static const char* text = "a { in //STRING";  // a } in a COMMENT
int table[static_cast<int>(3)] = {TABLE, 1'000};
REGISTER(thing)
[[noreturn]] static std::vector<int> plain(int n, Options o = {}) { if (n) { PLAIN; } }
}
struct C10_API Guard final : public Base<Guard> {
 public:
  Guard(int a) : a_{a}, b_{CONSTRUCTOR} { start(); }
  bool operator<(const Guard& other) const { return LESS; }
  void declared(DECLARED);
  int a_ = FIELD;
};
template <typename T, int N = 2>
auto Parser<T>::parse(T t) -> decltype(f(t)) {
#ifdef MOBILE
  if (small) {
#else
  if (BRANCH) {
#endif
  }
}
enum { ROWS = COUNT };
enum class Key : int { CPU, ENUM };
void init() { m.def("f", [](int) { LAMBDA; }); }
}  // namespace torch
"""


def changed(old, new, source=FILE):
    assert old in source
    found = Edit(Source(source.encode()), Source(source.replace(old, new).encode())).changed()
    return found if found is None else sorted({each.name for each in found})


@pytest.mark.parametrize(
    ("word", "name"),
    [
        ("MACRO", "LIMIT"),
        ("STRING", "text"),
        ("TABLE", "table"),
        ("PLAIN", "plain"),
        ("CONSTRUCTOR", "Guard::Guard"),
        ("LESS", "Guard::operator<"),
        ("DECLARED", "Guard::declared"),
        ("FIELD", "Guard::a_"),
        ("Base", "Guard"),
        ("BRANCH", "Parser::parse"),
        ("COUNT", "ROWS"),
        ("ENUM", "Key"),
        ("LAMBDA", "init"),
    ],
)
def test_an_edit_belongs_to_the_definition_around_it(word, name):
    assert changed(word, "other") == [name]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("COMMENT", "remark\n/* and\nmore */"),
        ("\n", "\r\n"),
        ("<vector>", "<vector>\n#include <a>"),
    ],
)
def test_comments_line_endings_and_includes_change_no_definition(old, new):
    assert changed(old, new, FILE.replace("\\\n", "")) == []


def test_a_condition_around_definitions_is_a_change_and_odd_braces_give_no_answer():
    assert changed("(A)", "(B)", "#if defined(A)\nint f() { return 1; }\n#endif\n") == [
        "<top level>"
    ]
    assert changed("PLAIN;", "{") is None
