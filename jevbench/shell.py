"""Does a shell command only read, write a file, or run something? A compound counts by its strongest part."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING

from jevbench.jsontext import embedded, mapping

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

CLASSES = ("leitura", "gravacao", "execucao")
READ, WRITE, RUN = range(3)

Words = Sequence[str]
_UNKNOWN = "\0"  # stands for text that is only known when the command runs
_DEEPEST_NESTING = 20


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_READERS = _names("""
    : [ ag base64 basename bat break cal cat cd cksum cmp column comm continue cut date df diff dirname du echo egrep
    exit expand expr false fgrep file fmt fold free grep head hexdump hostname id join jq less locate ls lsof md5sum
    more nl nproc od paste pgrep popd printenv printf ps pushd pwd read readlink realpath return rev rg seq set
    sha1sum sha256sum sha512sum shasum shift sleep stat strings tac tail test tr true type uname uptime wait wc
    whereis which whoami xxd zcat zgrep
""")
_WRITERS = _names("cp mv touch truncate")
_KEYWORDS = _names("case declare export for function if local readonly select typeset unset until while")
_may_nest = re.compile(rb"[(`<>]").search
_FIRST_PROGRAM = re.compile(r"\s*(?:\w+=[\w./-]* +|cd [\w./~-]+ *&& *)*([\w-]+)(?: +[^\s(]|$)")
_NO_FILE = re.compile(r"/dev/(null|stdout|stderr|tty|fd/\d+)")

# Programs that run another: their options that take a value, and how many operands come before the command.
_WRAPPERS = {
    "builtin": ("", 0),
    "command": ("", 0),
    "env": ("-u -C --unset --chdir", 0),
    "exec": ("-a", 0),
    "nice": ("-n --adjustment", 0),
    "nohup": ("", 0),
    "stdbuf": ("-i -o -e", 0),
    "sudo": ("-u -g -C -D -p --user --group", 0),
    "time": ("-f --format", 0),
    "timeout": ("-k -s --kill-after --signal", 1),
    "watch": ("-n --interval", 0),
    "xargs": ("-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs", 0),
}

_GIT_READERS = _names("""
    blame cat-file check-ignore cherry count-objects describe diff diff-tree for-each-ref grep help log ls-files
    ls-remote ls-tree merge-base name-rev rev-list rev-parse shortlog show show-branch show-ref status version
    whatchanged
""")
# Subcommands that read only with one of these words first; "" is none at all.
_GIT_LISTINGS = {
    "notes": ("", "list", "show"),
    "reflog": ("", "show", "HEAD"),
    "remote": ("", "show", "get-url"),
    "stash": ("list", "show"),
    "submodule": ("", "status", "summary"),
    "worktree": ("list",),
}
_GIT_REF_FILTERS = _names("-l --list --contains --no-contains --merged --no-merged --points-at")
_GIT_REF_CHANGES = re.compile(r"-[a-z]*[dDmMcCfu][a-z]*|--(delete|move|copy|force|(un)?set-upstream|edit-desc).*")


def class_of_call(arguments: str, field: str) -> str:
    command = mapping(embedded(arguments)).get(field)
    if isinstance(command, list) and command and all(isinstance(word, str) for word in command):
        return CLASSES[_program(command, 0)]
    return classify(command) if isinstance(command, str) else CLASSES[RUN]


def classify(command: str) -> str:
    return CLASSES[_script(command, 0)]


@cache
def _parser() -> "Parser":
    import tree_sitter
    import tree_sitter_bash

    return tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))


@lru_cache(maxsize=4096)
def _script(text: str, depth: int) -> int:
    first = _FIRST_PROGRAM.match(text)
    if first and first[1] not in _KNOWN:
        return RUN  # nothing is stronger, so the rest needs no parsing
    root = _parser().parse(text.encode()).root_node
    if root.has_error:
        return RUN
    strongest = READ
    pending = [root]
    while pending and strongest < RUN:
        node = pending.pop()
        kind = node.type
        if kind == "command":
            name = node.child_by_field_name("name")
            if name is None or _source(name) not in _READERS:  # for those, the arguments change nothing
                strongest = max(strongest, _program(list(_words(node)), depth))
            if not _may_nest(node.text or b""):
                continue
        elif kind == "file_redirect" and _writes_file(node):
            strongest = max(strongest, WRITE)
        elif kind == "heredoc_body":
            strongest = max([strongest, *(_script(inner, depth + 1) for inner in _backticks(node))])
        pending.extend(node.named_children)
    return strongest


def _source(node: "Node") -> str:
    return (node.text or b"").decode()


def _backticks(body: "Node") -> list[str]:
    """The grammar leaves `...` in a here-document as text, though the shell runs it unless the tag is quoted."""
    siblings = body.parent.children if body.parent else []
    quoted = any(node.type == "heredoc_start" and re.search(r"""['"\\]""", _source(node)) for node in siblings)
    return [] if quoted else re.findall(r"`([^`]+)`", _source(body).replace("\\`", ""))


def _words(command: "Node") -> Iterator[str]:
    name = command.child_by_field_name("name")
    for node in [*(name.children if name else ()), *command.children_by_field_name("argument")]:
        yield _literal(node)
    # The grammar hangs the words that follow a redirection on the redirection.
    while command.parent and command.parent.type in ("pipeline", "list") and command.next_named_sibling is None:
        command = command.parent
    if command.parent and command.parent.type == "redirected_statement":
        for redirect in command.parent.children_by_field_name("redirect"):
            yield from map(_literal, redirect.children_by_field_name("destination")[1:])


def _literal(node: "Node") -> str:
    kind = node.type
    if kind in ("word", "number"):
        text = _source(node)
        return re.sub(r"\\(.)", r"\1", text) if "\\" in text else text
    if kind == "raw_string":
        return _source(node)[1:-1]
    if kind == "string":
        return re.sub(r'\\(["$`\\])', r"\1", _source(node)[1:-1])
    return "".join(map(_literal, node.children)) if kind == "concatenation" else _UNKNOWN


def _writes_file(redirect: "Node") -> bool:
    operator = next((child.type for child in redirect.children if not child.is_named), "")
    destination = redirect.child_by_field_name("destination")
    if ">" not in operator or destination is None or destination.type == "process_substitution":
        return False
    target = _literal(destination)
    return not (_NO_FILE.fullmatch(target) or (operator == ">&" and (target.isdigit() or target == "-")))


def _program(words: Words, depth: int) -> int:
    if not words:
        return READ
    if depth > _DEEPEST_NESTING:
        return RUN
    folder, _, name = words[0].rpartition("/")
    if folder and not (folder.startswith("/") and folder.endswith("/bin")):
        return RUN  # ./ls is somebody's script
    arguments = words[1:]
    if name in _READERS:
        return READ
    if name in _WRITERS:
        return WRITE
    if name in _WRAPPERS:
        return _wrapped(name, arguments, depth + 1)
    return _RULES[name](arguments, depth + 1) if name in _RULES else RUN


def _after_options(arguments: Words, with_value: str) -> Words:
    index = 0
    while index < len(arguments) and arguments[index].startswith("-"):
        index += 2 if arguments[index] in with_value.split() else 1
    return arguments[index:]


def _has(arguments: Words, pattern: str) -> bool:
    return any(re.fullmatch(pattern, word, re.DOTALL) for word in arguments)


def _wrapped(name: str, arguments: Words, depth: int) -> int:
    if name == "command" and _has(arguments[:1], "-p?[vV]"):
        return READ
    with_value, operands = _WRAPPERS[name]
    rest = _after_options(arguments, with_value)[operands:]
    while rest and re.match(r"\w+=", rest[0]):
        rest = rest[1:]
    return _program(rest, depth)


def _inline_shell(arguments: Words, depth: int) -> int:
    for flag, script in pairwise(arguments):
        if re.fullmatch("-[a-z]*c", flag):
            return _script(script, depth)
    return RUN


def _find(arguments: Words, depth: int) -> int:
    strongest = WRITE if _has(arguments, "-f(print[0f]?|ls)") else READ
    words = iter(arguments)
    for word in words:
        if word == "-delete":
            return RUN
        if word in ("-exec", "-execdir", "-ok", "-okdir"):
            command = []
            while (part := next(words, ";")) not in (";", "+"):
                command.append(part)
            strongest = max(strongest, _program(command, depth))
    return strongest


def _fd(arguments: Words, depth: int) -> int:
    at = next((index for index, word in enumerate(arguments) if word in ("-x", "-X", "--exec", "--exec-batch")), None)
    return READ if at is None else _program(arguments[at + 1 :], depth)


def _sed(arguments: Words, _: int) -> int:
    script = r"(.*[;{}\s/\d$])?[gp]*w +\S+"
    return WRITE if _has(arguments, r"-[nrsuzE]*i.*|--in-place.*") or _has(arguments, script) else READ


def _awk(arguments: Words, _: int) -> int:
    if _has(arguments, "-f.*|--file.*"):
        return RUN
    program = "".join(_after_options(arguments, "-F -v -i")[:1])
    code = re.sub(r'"(?:\\.|[^"\\])*"', '""', program)
    if re.search(r'\bsystem\s*\(|(?<!\|)\|&?\s*(?:""|getline)', code):
        return RUN
    outside_brackets = re.sub(r"\([^()]*\)", "", code)
    return WRITE if "inplace" in arguments or re.search(r"\bprintf?\b[^;{}\n]*>", outside_brackets) else READ


def _git(arguments: Words, _: int) -> int:
    subcommand, *rest = _after_options(arguments, "-C -c --git-dir --work-tree --namespace") or ["help"]
    operands = [word for word in rest if not word.startswith("-")]
    if subcommand in _GIT_READERS:
        return WRITE if _has(rest, "--output(=.*)?") else READ
    if subcommand in ("branch", "tag"):
        lists = not operands or any(word.partition("=")[0] in _GIT_REF_FILTERS for word in rest)
        return READ if lists and not any(map(_GIT_REF_CHANGES.fullmatch, rest)) else RUN
    if subcommand == "config":
        only_names_a_key = len(operands) == 1 and not _has(rest, "--(unset|remove|edit).*")
        return READ if only_names_a_key or _has(rest, "-l|--list|list|get|--get.*") else RUN
    first = next((word for word in operands if not word.isdigit()), "")
    return READ if first in _GIT_LISTINGS.get(subcommand, ()) else RUN


def _writes_with(option: str) -> Callable[[Words, int], int]:
    return lambda arguments, _: WRITE if _has(arguments, option) else READ


_RULES: dict[str, Callable[[Words, int], int]] = {
    **dict.fromkeys(("awk", "gawk", "mawk"), _awk),
    **dict.fromkeys(("bash", "dash", "sh", "zsh"), _inline_shell),
    "dd": _writes_with("of=(?!/dev/null).*"),
    "fd": _fd,
    "find": _find,
    "git": _git,
    "sed": _sed,
    "sort": _writes_with("-[bdfghnrsuV]*o.*|--output.*"),
    "tee": _writes_with("(?!-|/dev/(null|stdout|stderr|tty)$).+"),
    "tree": _writes_with("-o"),
    "uniq": lambda arguments, _: WRITE if len(_after_options(arguments, "-f -s -w")) > 1 else READ,
    "yq": _writes_with("-i|--inplace"),
}
_KNOWN = _READERS | _WRITERS | _KEYWORDS | _WRAPPERS.keys() | _RULES.keys()
