import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jevbench.masking import MASK, mask
from jevbench.state.builder import cut

SECRET = "q7Zt4Lm9Xc2Vb8Nn5Rw1Yp6Hs3Dk0FgA"
SHAPES = [
    "sk-or-v1-%s",
    "key is sk-ant-api03-%s.",
    "ghp_%s",
    "github_pat_%s",
    "xoxb-%s",
    "AIza%s",
    "hf_%s",
    "eyJhbGciOiJIUzI1NiJ9.%s.sig",
    "curl -H 'Authorization: Bearer %s' x",
    "Authorization: Basic %s",
    "postgres://app:%s@db/x",
    "redis://:p@ss%s@db",
    "-----BEGIN RSA PRIVATE KEY-----\n%s\n-----END RSA PRIVATE KEY-----",
    "-----BEGIN OPENSSH PRIVATE KEY-----\n%s",
    "A=1\nDB_PASSWORD=%s\nB=2",
    'export STRIPE_SECRET_KEY="two words %s"',
    '{"api_key": "%s"}',
    "password: %s",
    "password: 12-%s",
    "password: a(%s",
    "https://x/?access_token=%s",
    "https://x/?token=%s",
    "aws_secret_access_key = %s",
    '{"env": {"SLACK_TOKEN": "%s"}}',
    '{"token": "%s"}',
    "GITLAB_TOKEN: %s",
    "curl -s -u admin:%s https://x",
    "mysql --password %s",
    "Cookie: theme=dark; session=%s",
    "PASS=%s",
    "DB_PASSWORD='$e%s'",
    "DB_PASSWORD=ab\\c%s",
    "postgres://app:a/%s@db",
]


@pytest.mark.parametrize("shape", SHAPES)
def test_credentials_are_masked_plain_and_inside_json(shape):
    for text in (shape % SECRET, json.dumps({"command": "x\n" + shape % SECRET})):
        masked = mask(text)
        assert SECRET[:8] not in masked and SECRET[-8:] not in masked and MASK in masked
        assert mask(masked) == masked
    assert json.loads(masked)


@pytest.mark.parametrize(
    "text",
    [
        "max_tokens=100",
        "sorted(key=len)",
        "the bearer of news",
        "task-management-system-v2",
        "KEY=$OTHER",
        "if KEY == 1",
        "http://host:80/a@b",
        "https://host/@scope/name",
        'API_KEY="${OTHER}"',
        "password = sha256(text)",
        "token = tokens[0]",
        "secret = other_secret",
        "BYPASS=1",
        "PASS: 12 tests",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert mask(text) == text


def test_a_short_numeric_password_is_masked():
    assert mask("password: 1234") == f"password: {MASK}"


def test_a_value_of_many_backslashes_is_masked_whole():
    assert mask("PASS=" + "\\" * 200_000) == f"PASS={MASK}"


@given(st.sampled_from(SHAPES), st.integers(0, 120))
def test_no_cut_leaves_part_of_a_credential(shape, limit):
    assert SECRET[:4] not in cut("see " + shape % SECRET + " word" * 300, limit)


@given(st.text("ab é😀"), st.integers(0, 10))
def test_cutting(text, limit):
    assert cut(text, limit) == (text if len(text) <= limit else f"{text[:limit]}…[+{len(text) - limit}]")
