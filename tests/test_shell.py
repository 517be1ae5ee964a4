import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jevbench.shell import CLASSES, class_of_call, classify

COMMANDS = {
    "leitura": [
        "tail -f x.log 2>&1 | grep -v 'a > b'",
        "case $x in a) ls;; *) pwd;; esac",
        "until test -f ready; do sleep 1; done",
        "FOO=bar",
        "export A=1 && printenv A",
        "git -c color.ui=never log -3",
        "git branch --contains HEAD",
        "git config --get user.name",
        "git tag -l 'v1.*'",
        "sudo -u app cat /etc/hosts",
        "nice -n 5 timeout -s KILL 3 du -sh .",
        "xargs -I{} cat {} < names",
        "find . -type f -exec grep -l x {} +",
        "bash -lc 'rg needle | head'",
        "awk '{ if ($1 > 2) print $2 }' f",
        "awk '{ print ($1 > 2) }' f",
        "sed -n '/warn/p' f",
        "cat <<'END'\n$(rm x) `rm y`\nEND",
        "ls >/dev/null",
        "ls | tee /dev/null",
        "echo $((3 > 2))",
        "[[ a > b ]]",
    ],
    "gravacao": [
        ": > empty",
        "ls >| out",
        "ls >&all.txt",
        "{ date; pwd; } >> log",
        "sed --in-place s/a/b/ f",
        "sed -ni p f",
        "sed -n 'w copy' f",
        "uniq in out",
        "find . -fprint list",
        "dd if=a of=b",
        'awk \'{ printf "%s", $1 >> "out" }\' f',
        "sh -c 'cp a b'",
        "X=$(touch f)",
    ],
    "execucao": [
        "make",
        "./cat file",
        "$EDITOR f",
        "git stash",
        "git config user.name x",
        "git branch -m new",
        "cat <<END\n`rm y`\nEND",
        "awk '{ print | \"sort\" }' f",
        "ls | xargs 2>/dev/null rm",
        "tee >(python3 x.py)",
        "echo 'unclosed",
        "eval ls",
    ],
}
CASES = [(command, kind) for kind, commands in COMMANDS.items() for command in commands]
SIMPLE = st.sampled_from([("ls -l", 0), ("git diff", 0), ("touch f", 1), ("echo a > f", 1), ("rm f", 2), ("npm ci", 2)])


@pytest.mark.parametrize(("command", "kind"), CASES)
def test_commands(command, kind):
    assert classify(command) == kind


@given(
    st.lists(SIMPLE, min_size=1, max_size=5),
    st.sampled_from([" && ", " || ", "; ", " | ", "\n", " & "]),
    st.sampled_from(["%s", "(%s)", "echo $(%s)", "for x in a; do %s; done"]),
)
def test_a_compound_counts_by_its_strongest_part(parts, joint, shape):
    assert classify(shape % joint.join(text for text, _ in parts)) == CLASSES[max(level for _, level in parts)]


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0")))
def test_quoted_text_never_counts(text):
    assert classify(f"echo {shlex.quote(text)}") == "leitura"


def test_calls_without_a_command_and_with_a_word_list():
    assert class_of_call('{"command": 7}', "command") == class_of_call("not json", "command") == "execucao"
    assert class_of_call('{"command": ["bash", "-lc", "cat a"]}', "command") == "leitura"
