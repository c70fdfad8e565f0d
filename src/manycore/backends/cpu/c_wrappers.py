"""Finds the kernels of a preprocessed C program, and writes the C that loops over a grid and calls each of them.

The compiler itself tells the parameters' types, so that typedefs mean what they mean to it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

# Comes before every program. As in OpenCL C, dimension 0 is x: the last axis of the grid.
PRELUDE = """\
static _Thread_local struct { long long id[3], size[3], group[3]; } manycore_item;
#define MANYCORE_QUERY static inline __attribute__((unused)) long long
MANYCORE_QUERY get_global_id(unsigned d) { return d < 3 ? manycore_item.id[d] : 0; }
MANYCORE_QUERY get_global_size(unsigned d) { return d < 3 ? manycore_item.size[d] : 1; }
MANYCORE_QUERY get_local_size(unsigned d) { return d < 3 ? manycore_item.group[d] : 1; }
MANYCORE_QUERY get_local_id(unsigned d) { return get_global_id(d) % get_local_size(d); }
MANYCORE_QUERY get_group_id(unsigned d) { return get_global_id(d) / get_local_size(d); }
MANYCORE_QUERY get_num_groups(unsigned d) { return get_global_size(d) / get_local_size(d); }
#undef MANYCORE_QUERY
"""

# C's types and NumPy's letters for them. A plain `char *` stands for any bytes, so it is left out of the pointers.
_LETTERS = {
    **{"_Bool": "?", "signed char": "b", "unsigned char": "B", "short": "h", "unsigned short": "H", "int": "i"},
    **{"unsigned": "I", "long": "l", "unsigned long": "L", "long long": "q", "unsigned long long": "Q"},
    **{"float": "f", "double": "d", "float _Complex": "F", "double _Complex": "D"},
}
_OF_SCALAR = ", ".join(f"{name}: '{letter}'" for name, letter in _LETTERS.items()) + ", char: (char)-1 < 0 ? 'b' : 'B'"
_OF_POINTER = ", ".join(f"{name} *: '{letter}', const {name} *: '{letter}'" for name, letter in _LETTERS.items())
_POINTER_CLASS = 5  # of __builtin_classify_type

FACTS = 4  # about each parameter: whether it is a pointer, whether to const, NumPy's letter or 0, and its size
HEADER_WORDS = 6  # the grid and the group come before the arguments, each of which starts on a word

_TOKEN = re.compile(r"""^[ \t]*#.*$|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|[\w\\$]+|\.\.\.|\S""", re.MULTILINE)
_PARAMETER = re.compile(r"([^\[]+) ([\w\\$]+)( \[[^\[]*\])?")
_SYSTEM_HEADER = re.compile(r'\s*# \d+ ".*"(?: [12])? 3')


def _heads(text: str) -> Iterator[list[str]]:
    """The tokens before each top-level brace, outside the system's headers."""
    head: list[str] = []
    depth, in_system = 0, False
    for token in _TOKEN.findall(text):
        if token.lstrip().startswith("#"):
            in_system = bool(_SYSTEM_HEADER.match(token)) if re.match(r"\s*# \d", token) else in_system
        elif token in "{};":
            if token == "{" and not depth and not in_system:
                yield _without_attributes(head)
            depth += (token == "{") - (token == "}")
            head = []
        elif not depth:
            head.append(token)


def _without_attributes(tokens: list[str]) -> list[str]:
    kept, depth = [], None
    for token in tokens:
        if depth is not None:
            depth = depth + (token == "(") - (token == ")") or None
        elif token == "__attribute__":
            depth = 0
        elif token not in ("extern", "register"):
            kept.append(token)
    return kept


def find_kernels(text: str) -> dict[str, list[tuple[str, str]]]:
    """The type and name of each parameter, of each function that is defined as `void name(...)` and isn't static."""
    kernels = {}
    for head in _heads(text):
        if head[:1] != ["void"] or head[2:3] != ["("] or head[-1] != ")" or {"(", "..."} & set(head[3:]):
            continue
        inside = " ".join(head[3:-1])
        declared = [] if inside in ("", "void") else inside.split(",")
        matches = [_PARAMETER.fullmatch(each.strip()) for each in declared]
        if all(matches):
            kernels[head[1]] = [(match[1] + " *" * bool(match[3]), match[2]) for match in matches if match]
    return kernels


def wrappers(kernels: dict[str, list[tuple[str, str]]]) -> str:
    """Writes `manycore_run_n` and `manycore_facts_n` for kernel n, and `manycore_names`, a line of names for each."""
    names = "\\n".join(" ".join([name, *(each for _, each in found)]) for name, found in kernels.items())
    parts = ['# 1 "<manycore>" 3', "#pragma GCC visibility push(default)", f'const char *manycore_names = "{names}";']
    parts += [_wrapper(number, name, found) for number, (name, found) in enumerate(kernels.items())]
    return "\n".join([*parts, "#pragma GCC visibility pop", ""])


def _wrapper(number: int, kernel: str, parameters: list[tuple[str, str]]) -> str:
    types, facts, loads, values = [], [], [], []
    for index, (declared, _) in enumerate(parameters):
        type, value = f"manycore_type_{number}_{index}", f"manycore_value_{index}"
        is_pointer = f"(__builtin_classify_type(*({type} *)8) == {_POINTER_CLASS})"
        pointer = f"__builtin_choose_expr({is_pointer}, *({type} *)8, (void *)8)"
        types.append(f"typedef {declared} {type};")
        facts += [
            is_pointer,
            f"_Generic(1 ? {pointer} : (void *)8, const void *: 1, default: 0)",
            f"_Generic(*({type} *)8, {_OF_SCALAR}, {_OF_POINTER}, default: 0)",
            f"sizeof({type})",
        ]
        loads += [
            f"union {{ char bytes[sizeof({type})]; {type} value; }} {value};",
            f"__builtin_memcpy({value}.bytes, manycore_next, sizeof({type}));",
            f"manycore_next += (sizeof({type}) + 7) / 8;",
        ]
        values.append(f"{value}.value")
    newline = "\n"
    return f"""
{newline.join(types)}
const long long manycore_facts_{number}[] = {{{", ".join([*facts, "0"])}}};
void manycore_run_{number}(const long long *manycore_words, const long long *manycore_start,
                           const long long *manycore_stop) {{
    const long long *manycore_next = manycore_words + {HEADER_WORDS};
    {newline.join(loads)}
    for (int d = 0; d < 3; d++) {{
        manycore_item.size[d] = manycore_words[2 - d];
        manycore_item.group[d] = manycore_words[5 - d];
    }}
    for (long long manycore_z = manycore_start[0]; manycore_z < manycore_stop[0]; manycore_z++)
        for (long long manycore_y = manycore_start[1]; manycore_y < manycore_stop[1]; manycore_y++) {{
            manycore_item.id[2] = manycore_z;
            manycore_item.id[1] = manycore_y;
            for (long long manycore_x = manycore_start[2], manycore_end = manycore_stop[2];
                 manycore_x < manycore_end; manycore_x++) {{
                manycore_item.id[0] = manycore_x;
                {kernel}({", ".join(values)});
            }}
        }}
}}"""
