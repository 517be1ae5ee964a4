"""Hide common credential shapes in text that is about to leave the machine."""

import re

MASK = "[MASKED]"

_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))"  # a word's start, also after an escape inside JSON text
_QUOTE = r"""\\*["']"""
_HIDDEN = re.escape(MASK)
_BACKSLASH = r"""\\\\(?!\\{0,8}")|\\(?![nrtu"'\\])"""  # one that is part of the value, and no escape of JSON's
_QUOTED = rf"""(?P<secret>(?!\$[{{(A-Z]|{_HIDDEN})(?:[^"'\\\n]|{_BACKSLASH})+)"""
_BARE = rf"""(?P<secret>(?![$=]|{_HIDDEN})(?:[^\s"'\\]|{_BACKSLASH})+)"""
# Where code looks the same as a setting, a secret is told from a name or a call by its digit.
_RANDOM = r"""(?=[^\s"'\\(\[]{0,80}\d)(?![\w.]{1,80}[(\[]|\d{1,5}\b)"""
_VARIABLE = r"(?:KEY|TOKEN|SECRET|PASSWORD|PASSWD|(?<![A-Z])PASS|_PWD|CREDENTIALS?|_AUTH|_DSN)(?:_[A-Z0-9_]{0,30})?"
_FIELD = (
    r"(?i:password|passwd|passphrase|secret|(?:api|secret|access|private|account)[_-]?key"
    r"|(?:access|auth|api|refresh|session|bot)[_-]?token)"
)
_FIELD_HINTS = ("pass", "secret", "key", "token")
_VARIABLE_HINTS = (*_FIELD_HINTS, "_pwd", "credential", "_auth", "_dsn")

# Each pattern runs only on text that holds one of its lower-case hints: most text holds none.
_SHAPES = [
    (hints, re.compile(pattern))
    for hints, pattern in (
        (("private key",), r"(?s)(?P<secret>-----BEGIN [A-Z ]*PRIVATE KEY(?:.{0,9000}?-----END [A-Z ]*-----|[^\"]*))"),
        (("sk-", "k_live_", "k_test_"), _START + r"(?P<secret>sk-[\w-]{16,}|[sr]k_(?:live|test)_\w{10,})"),
        (("ghp_", "gho_", "ghu_", "ghs_", "ghr_"), r"(?P<secret>gh[pousr]_[A-Za-z0-9]{20,})"),
        (("github_pat_", "glpat-", "xox"), r"(?P<secret>(?:github_pat_|glpat-|xox[abeprs]-)[\w-]{10,})"),
        (("akia", "asia", "aiza"), r"(?P<secret>A[KS]IA[A-Z0-9]{16}|AIza[\w-]{30,})"),
        (("hf_", "npm_", "gsk_", "xai-"), _START + r"(?P<secret>(?:hf_|npm_|gsk_|xai-)[A-Za-z0-9]{30,})"),
        (("eyj",), _START + r"(?P<secret>eyJ[\w-]{10,}(?:\.[\w.-]+|$))"),
        (("bearer ",), r"(?i:bearer) +(?P<secret>(?=[\w.~+/-]{0,80}[\d_-]|\w{20})[\w.~+/-]{8,}=*)"),
        (("authorization",), r"""(?i:authorization[\\"']*: *[\\"']*(?:basic|token|bearer)) +""" + _BARE),
        (("cookie:",), r"""(?i:cookie): *(?P<secret>[\w.-]{1,80}=[^"'\\\n]+)"""),
        (("://",), rf"""://[^\s:/@"']{{0,200}}:(?P<secret>(?!{_HIDDEN}|\d{{1,5}}/)[^\s"'\\]{{1,500}})@"""),
        (("curl ",), rf"""curl [^\n|;]{{0,500}}?(?<= )(?:-u|--user) ?(?:{_QUOTE})?[^\s:"']{{1,200}}:{_BARE}"""),
        (("--pass", "--token", "--api-key"), rf"--(?:password|token|api-key) (?:{_QUOTE})?(?![-<]){_BARE}"),
        (_VARIABLE_HINTS, rf"{_VARIABLE}(?:{_QUOTE})? ?[:=] ?{_QUOTE}{_QUOTED}"),
        (_VARIABLE_HINTS, rf"{_VARIABLE}(?: ?= ?|: {_RANDOM}){_BARE}"),
        (_FIELD_HINTS, rf"{_FIELD}(?:{_QUOTE})? ?[:=] ?{_QUOTE}{_QUOTED}"),
        (_FIELD_HINTS, rf"{_FIELD}(?:=|: (?=[^\s\"'\\]{{0,80}}\d)| = {_RANDOM}){_BARE}"),
        (("token",), rf"(?i:token)(?:{_QUOTE})? ?[:=] ?(?:{_QUOTE})?(?=[\w.~+/-]{{16}}){_RANDOM}{_BARE}"),
    )
]
_HINTS = tuple({hint for hints, _ in _SHAPES for hint in hints})
# These are everyday words, so they count only where a value seems to follow.
_ASSIGNED = {hint: re.compile(hint + r"""\w{0,40}[\\"' ]{0,8}[=:]""").search for hint in _VARIABLE_HINTS}


def mask(text: str) -> str:
    lowered = text.lower()
    present = {hint for hint in _HINTS if hint in lowered and (hint not in _ASSIGNED or _ASSIGNED[hint](lowered))}
    if present:
        for hints, pattern in _SHAPES:
            if not present.isdisjoint(hints):
                text = pattern.sub(_hide, text)
    return text


def _hide(match: re.Match[str]) -> str:
    return match.string[match.start() : match.start("secret")] + MASK + match.string[match.end("secret") : match.end()]
