"""Reports where the statements, calls and imports of a source file lie, and its syntax tree, for `stepscope fix`.

Usage: python -I -S _locate.py FILE

The training command's own interpreter runs this, so that the file is parsed by the grammar it is written in. It prints
one JSON object. Offsets count bytes of the file as stored. It decides nothing and edits nothing.
"""

import ast
import builtins
import codecs
import io
import json
import re
import sys
import tokenize
import warnings
from typing import Any, NamedTuple

Json = dict[str, Any]
SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
LOOPS = (ast.For, ast.AsyncFor, ast.While)
ATOMS = (ast.Name, ast.Attribute, ast.Subscript, ast.Call, ast.Dict, ast.Constant)
BINDERS = (*SCOPES, ast.arg, ast.alias, ast.ExceptHandler, ast.MatchAs, ast.MatchStar, ast.MatchMapping)
TOKENS = (ast.expr_context, ast.operator, ast.unaryop, ast.boolop, ast.cmpop)
COMMENT = re.compile(rb"#[^\r\n]*")
BLANK_REST = re.compile(rb"[ \t\f]*(#[^\r\n]*)?(\r\n|\r|\n|\Z)")


class Context(NamedTuple):
    scope: Json  # the span of the enclosing function, class or module
    loop: int  # the outermost enclosing loop of that scope, or -1


def dotted(node: ast.AST) -> str | None:
    if isinstance(node, ast.Attribute):
        owner = dotted(node.value)
        return owner and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


def name_of(node: Any) -> str | None:
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    if isinstance(node, ast.Global | ast.Nonlocal):
        return " ".join(node.names)
    if hasattr(node, "op") or hasattr(node, "ops"):
        return " ".join(type(op).__name__ for op in getattr(node, "ops", None) or [node.op])
    names = (getattr(node, field, None) for field in ("id", "attr", "arg", "name", "rest"))
    return next((name for name in names if isinstance(name, str)), None)


def split(node: ast.AST) -> tuple[list[ast.AST], list[list[ast.stmt]]]:
    """The nodes of a statement itself, and the blocks under it."""
    own: list[ast.AST] = [node]
    blocks = []
    for parent in own:
        for _, value in ast.iter_fields(parent):
            children = value if isinstance(value, list) else [value]
            if children and isinstance(children[0], ast.stmt):
                blocks.append(children)
            else:
                own.extend(child for child in children if isinstance(child, ast.AST))
    return own, blocks


class Index:
    def __init__(self, source: bytes) -> None:
        self.source = source
        self.encoding = tokenize.detect_encoding(io.BytesIO(source).readline)[0].removesuffix("-sig")
        self.lines = source.removeprefix(codecs.BOM_UTF8).splitlines(keepends=True)
        self.starts = [len(codecs.BOM_UTF8) if source.startswith(codecs.BOM_UTF8) else 0]
        for line in self.lines:
            self.starts.append(self.starts[-1] + len(line))
        self.statements: list[Json] = []
        self.calls: list[Json] = []
        self.imports: list[Json] = []
        self.defined = set(dir(builtins))
        self.nodes: list[Json] = []
        self.numbers: dict[ast.AST, int] = {}
        tree, whole = ast.parse(source), {"start": 0, "end": len(source)}
        self.add_block(tree.body, Context(whole, -1))
        self.add_nodes(tree, whole)
        self.resolve_calls()

    def offset(self, line: int, column: int) -> int:
        """`ast` counts columns in UTF-8, whatever the file's encoding."""
        if self.encoding != "utf-8":
            column = len(self.lines[line - 1].decode(self.encoding).encode()[:column].decode().encode(self.encoding))
        return self.starts[line - 1] + column

    def span(self, node: Any) -> Json:
        start, end = self.offset(node.lineno, node.col_offset), self.offset(node.end_lineno, node.end_col_offset)
        return {"start": start, "end": end}

    def indent(self, node: Any) -> str | None:
        """None unless the node is first on its line."""
        before = self.source[self.starts[node.lineno - 1] : self.span(node)["start"]]
        return None if before.strip() else before.decode()

    def line_end(self, offset: int) -> int:
        """Where the next line starts, or -1 if there is more code before it."""
        rest = BLANK_REST.match(self.source, offset)
        return rest.end() if rest else -1

    def add_block(self, block: list[ast.stmt], context: Context) -> None:
        first = len(self.statements)
        for node in block:
            number = self.numbers[node] = len(self.statements)
            own, blocks = split(node)
            place = {"block": first, "block_size": len(block), "loop": context.loop, "compound": bool(blocks)}
            self.statements.append(self.statement(node, own) | place)
            self.calls += [self.call(call, node) | {"statement": number} for call in own if isinstance(call, ast.Call)]
            self.add_names(node, context)
            inner = context
            if isinstance(node, SCOPES):
                inner = Context(self.span(node), -1)
            elif isinstance(node, LOOPS) and context.loop < 0:
                inner = Context(context.scope, number)
            for child in blocks:
                self.add_block(child, inner)

    def add_nodes(self, tree: ast.AST, whole: Json) -> None:
        """Each before its children. One with no place of its own, or inside an f-string, has its parent's."""
        waiting: list[tuple[Any, str, int, Json, bool]] = [(tree, "", -1, whole, False)]
        while waiting:
            node, role, parent, place, in_text = waiting.pop()
            if hasattr(node, "lineno") and not in_text:
                place = self.span(node) | {"line": node.lineno, "last_line": node.end_lineno}
            binds = isinstance(node, BINDERS) or isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)
            facts = {"kind": type(node).__name__, "role": role, "name": name_of(node), "binds": binds}
            waiting += [
                (child, field, len(self.nodes), place, in_text or isinstance(node, ast.JoinedStr))
                for field, value in ast.iter_fields(node)
                for child in (value if isinstance(value, list) else [value])
                if isinstance(child, ast.AST) and not isinstance(child, TOKENS)
            ][::-1]
            self.nodes.append(place | facts | {"parent": parent, "statement": self.numbers.get(node, -1)})

    def statement(self, node: ast.stmt, own: list[Any]) -> Json:
        span = self.span(node)
        texts = (part for part in own if isinstance(part, ast.Constant | ast.JoinedStr))
        targets = node.targets if isinstance(node, ast.Assign) else []
        return span | {
            "assigns": isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign),
            "targets": [name for name in map(dotted, targets) if name],
            "indent": None if self.source.startswith(b"elif", span["start"]) else self.indent(node),
            "line_start": self.starts[node.lineno - 1],
            "line_end": self.line_end(span["end"]),
            "has_long_string": any(text.lineno != text.end_lineno for text in texts),
        }

    def argument(self, node: ast.expr | ast.keyword) -> Json:
        value = node.value if isinstance(node, ast.keyword | ast.Starred) else node
        return self.span(value) | {
            "keyword": (node.arg or "**") if isinstance(node, ast.keyword) else None,
            "starred": isinstance(node, ast.Starred),
            "is_atom": isinstance(value, ATOMS),
            "is_literal": isinstance(value, ast.Constant),
            "is_name": dotted(value) is not None,
        }

    def call(self, node: ast.Call, statement: ast.stmt) -> Json:
        span = self.span(node)
        arguments: list[ast.expr | ast.keyword] = [*node.args, *node.keywords]
        last = max(arguments, key=lambda argument: self.span(argument)["end"], default=None)
        # Only brackets, a comma, white space and comments can follow the last argument.
        after = self.span(last or node.func)["end"]
        rest = COMMENT.sub(lambda match: b" " * len(match[0]), self.source[after : span["end"] - 1])
        rest = rest.rstrip(b" \t\f\r\n\\")
        items = statement.items if isinstance(statement, ast.With) else []
        return span | {
            "line": node.lineno,
            "last_line": node.end_lineno,
            "callee": dotted(node.func),
            "name": getattr(node.func, "attr", getattr(node.func, "id", "")),
            "arguments": [self.argument(argument) for argument in arguments],
            "tail": after + len(rest),
            "trailing_comma": rest.endswith(b","),
            "tail_line_end": self.line_end(after + len(rest)),
            "argument_indent": last and self.indent(last),
            "is_statement": isinstance(statement, ast.Expr) and statement.value is node,
            "is_context": any(item.context_expr is node for item in items),
        }

    def add_names(self, node: ast.stmt, context: Context) -> None:
        if isinstance(node, SCOPES):
            self.defined.add(node.name)
        if not isinstance(node, ast.Import | ast.ImportFrom):
            return
        for alias in node.names:
            name = alias.asname or alias.name.partition(".")[0]
            origin = alias.name if alias.asname else name
            if isinstance(node, ast.ImportFrom):
                origin = f"{'.' * node.level}{node.module or ''}.{alias.name}"
            self.imports.append({"name": name, "origin": origin, "end": self.span(node)["end"], "scope": context.scope})

    def resolve_calls(self) -> None:
        origins = {entry["name"]: entry["origin"] for entry in self.imports}
        for call in self.calls:
            root, dot, rest = (call["callee"] or "").partition(".")
            call["origin"] = origins[root] + dot + rest if root in origins else None
            call["is_variable"] = bool(root) and root not in origins and root not in self.defined
            if call["origin"]:
                call["name"] = call["origin"].rpartition(".")[2]


def describe(source: bytes) -> Json:
    try:
        with warnings.catch_warnings(action="ignore"):
            # Some mistakes, such as a repeated keyword, get past the parser.
            compile(source, "source", "exec", dont_inherit=True)
            index = Index(source)
    except (SyntaxError, ValueError, RecursionError) as error:
        return {"error": str(error)}
    return {"statements": index.statements, "calls": index.calls, "imports": index.imports, "nodes": index.nodes}


if __name__ == "__main__":
    with open(sys.argv[1], "rb") as file:
        sys.stdout.write(json.dumps(describe(file.read())))
