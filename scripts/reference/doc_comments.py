"""Rewrites the headers in a folder for Doxygen: their plain comments become its own, and each line keeps its number.

The first comment describes the file. Any other describes the declarations that follow it at its own depth, up to the
next blank line or comment. One at the end of a line describes only that line.
"""

import html
import re
import sys
from pathlib import Path

NO_DECLARATION = re.compile(r"#|\}|(public|protected|private):|static_assert|friend class|using \w+::")
# What these do is said by the class that they come from, or by the language.
NEEDS_NONE = re.compile(r"^(virtual )?~|\) (const )?(override|final)\b|= delete;")
MACRO_CALL = re.compile(r"SPOOL_\w+\(.*\)$")
# Members that mean the same in every class that has them.
CONVENTIONS = {
    r"Kind kKind\b": "Identifies the class to isa, cast and dyn_cast.",
    r"bool classof\(": "Whether the object is of this class.",
    r"auto Fields\(": "Its members, which makes it a tree that the transforms can take and give.",
    r"void Visit\(": "Names its parts to `visit`, which makes it a module.",
    r"CreateOperation\(\) (override|final)": "A new operation, which must not outlive the context.",
}
TRAILING = re.compile(r'^([^"/]*\S)  +// (.*)$')


def as_html(lines: list[str]) -> str:
    parts = []
    for line in lines:
        text = re.sub(r"([\\@#%])", r"\\\1", html.escape(line, quote=False)).replace("*/", "*&zwj;/")
        text = text.replace("/*", "/&zwj;*")
        if line.startswith("  "):
            parts.append("<br><tt>" + re.sub(r"  ", "&nbsp;&nbsp;", text) + "</tt>")
        else:
            parts.append(re.sub(r"`([^`]*)`", r"<tt>\1</tt>", text) if text else "<p>")
    return " ".join(parts)


def convert(lines: list[str]) -> list[str]:
    heading = next(number for number, line in enumerate(lines) if not line.startswith("//"))
    # The line after the heading is `#pragma once`.
    converted = ["/** @file", f"{as_html([line[3:] for line in lines[:heading]])} */"] + [""] * (heading - 1)
    comments: dict[int, list[str]] = {}
    in_comment = False
    starts_statement = True
    for line in lines[heading + 1 :]:
        code = line.strip()
        depth = len(line) - len(line.lstrip())
        if code.startswith("//"):
            if not code.startswith(("// NOLINT", "// clang-format")):
                comments[depth] = (comments[depth] if in_comment else []) + [code[3:]]
                in_comment = True
            converted.append("")
            continue
        follows_comment, in_comment = in_comment, False
        if not code or code.endswith("\\") or converted[-1].endswith("\\"):
            comments = comments if code else {}
            converted.append(line)
            continue
        comment = comments.get(depth)
        if not follows_comment:
            usual = [text for pattern, text in CONVENTIONS.items() if re.search(pattern, code)]
            comment = usual or (None if NEEDS_NONE.search(code) else comment)
        trailing = TRAILING.match(line)
        if trailing:
            line, code = trailing[1], trailing[1].strip()
            comment = None if code.startswith("}") else [trailing[2]]
        if options := re.match(r"struct (\w+)Options\b", code):
            comment = comment or [f"The options of {options[1]}."]
        if comment and (starts_statement or trailing) and not NO_DECLARATION.match(code):
            line = f"/** {as_html(comment)} */ {line}"
            if MACRO_CALL.match(code):
                line = f"/** @{{ */ {line} /** @}} */"
        converted.append(line)
        if not code.startswith("#"):
            starts_statement = code.endswith((";", "{", "}", ":")) or MACRO_CALL.match(code) is not None
    return converted


def with_inherited_members(text: str) -> str:
    """Gives a class the public members of an internal base in its header, since the reference leaves that base out."""

    def add_members(derived: re.Match[str]) -> str:
        name = derived[1]
        base = re.search(rf"(?:class|struct) {name} \{{\n(.*?)^(?: protected:| private:|\}};)", text, re.M | re.S)
        lines = base[1].splitlines() if base else []
        members = " ".join(line for line in lines if not re.search(rf"\b{name}\(", line))
        return f"{derived[0]} {members}"

    return re.sub(r" : (?:public )?internal::(\w+) \{", add_members, text)


if __name__ == "__main__":
    for header in Path(sys.argv[1]).rglob("*.h"):
        if header.name != "abi.h":
            lines = convert(header.read_text(encoding="utf-8").splitlines())
            header.write_text(with_inherited_members("\n".join(lines) + "\n"), encoding="utf-8")
