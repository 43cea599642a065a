"""The keys and personal numbers that runwire knows by their shape.

These run on Python's own engine for every delta. So each is bounded, and begins with a character, by which the engine
passes it over at once; what may not stand before it is checked after that character.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

LOOK_BEHIND = 24  # characters: the most that a format or its check reads before its start
_AFTER_ESCAPE = r"(?<=\\[nrt].)|(?<=%[0-9A-F]{2}.)|(?<=\\u[0-9a-fA-F]{4}.)"


class Format(NamedTuple):
    pattern: str  # if it has a group, only that is masked
    check: Callable[[re.Match[str]], object] = bool


def _key(pattern: str, check: Callable[[re.Match[str]], object] | None = None) -> Format:
    """One that does not begin in the middle of a word. An escape or a colour code is no part of a word."""
    alone = rf"(?:(?<![A-Za-z0-9].)(?<![A-Za-z0-9][_-].)|{_AFTER_ESCAPE}|(?<=[\d\[]m.))"
    return Format(pattern[0] + alone + pattern[1:], check or _is_no_example)


def _number(first: str, rest: str, check: Callable[[re.Match[str]], object] = bool) -> Format:
    return Format(rf"{first}(?:(?<!\d.)(?<!\d\..)|{_AFTER_ESCAPE}){rest}(?!\d)", check)


def _is_no_example(found: re.Match[str]) -> bool:
    """As `sk-your-api-key-goes-here` and `ghp_xxxx` are."""
    return not re.fullmatch(r"(?:[a-z]{0,15}[_-])+(?:[a-z]{0,15}|[xX]+|(?:[A-Z]{1,15}[_-])+[A-Z]{1,15})", found[0])


def _is_random(found: re.Match[str]) -> bool:
    """`sk-` also begins names of words and numbers, such as a branch's, a pod's or an article's."""
    runs = re.findall(r"[A-Za-z0-9]{16,}", found[0])
    return (
        any(not re.fullmatch(r"[xX]+|[a-z]{16,19}", run) for run in runs)
        or len(re.findall(r"[a-z][A-Z]", found[0])) > 4
    )


def _has_key(found: re.Match[str]) -> bool:
    return bool(re.search(r"[A-Za-z0-9+/]{16}", found[0]))


def _is_no_signed_url(found: re.Match[str]) -> bool:
    """Such a link is made to be handed out, and is dead without this part."""
    before = found.string[max(0, found.start() - LOOK_BEHIND) : found.start()]
    return not re.search(r"[?&;](?:X-Amz-Credential|AWSAccessKeyId|token|jwt)=\Z", before)


def _passes_luhn(found: re.Match[str]) -> bool:
    def is_valid(digits: list[int]) -> bool:
        return not (sum(digits[-1::-2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[-2::-2])) % 10

    digits = [int(digit) for digit in found[0] if digit.isdigit()]
    return is_valid(digits) or (not found[0].isdigit() and is_valid(digits[:16]))  # its security code may follow


def _is_resident_id(found: re.Match[str]) -> bool:
    """ISO 7064, MOD 11-2."""
    digits = [10 if digit in "Xx" else int(digit) for digit in found[0] if digit not in " -"]
    return sum(digit << (17 - n) for n, digit in enumerate(digits)) % 11 == 1


def _is_no_picture(found: re.Match[str]) -> bool:
    return not re.search(r"@\dx\.\w+\Z", found[0])


_ALNUM, _BASE64 = "[A-Za-z0-9]", "[A-Za-z0-9+/=]"
# No text can be read as these in more than one way, or the engine would try them all.
_GAP, _BREAK = r"""(?:[ \t\r\n"',>]|\\{1,4}[nr])""", r"(?:\r?\n|\\n)"
_PEM_NOTES = rf"(?:{_BREAK}[ \t]{{0,32}}(?:Proc-Type|DEK-Info|Version|Comment): [^\r\n\\]{{1,80}}(?=[\r\n\\])){{0,4}}"
_PEM_WHOLE = r"""[A-Za-z0-9+/= \t\r\n\\"',>]{16,16384}-----END [A-Z ]{1,40}-----"""
_PEM_CUT = rf"{_GAP}{{0,40}}{_BASE64}{{32,8192}}(?:{_GAP}{{1,40}}{_BASE64}{{16,80}}){{0,200}}"
_LETTER = r"A-Za-z0-9\u00c0-\u024f\u0370-\u052f"
_LOCAL, _LABEL = f"[{_LETTER}._%+-]", f"[{_LETTER}-]{{1,63}}"

SECRETS = [
    _key(r"sk-[\w-]{20,512}", _is_random),  # OpenAI, Anthropic, DeepSeek, DashScope, OpenRouter and others
    Format(r"-(?<=sk-)(?:proj|ant|svcacct|or-v1)-[\w-]{20,512}", _is_random),  # even within a word
    _key(rf"sk_(?:(?:live|test)_)?{_ALNUM}{{20,256}}"),  # Stripe, ElevenLabs
    _key(rf"rk_(?:live|test)_{_ALNUM}{{20,256}}"),
    _key(rf"whsec_{_BASE64}{{24,256}}"),
    _key(r"A[KS]IA[A-Z0-9]{16}(?![A-Z0-9])", _is_no_signed_url),  # AWS
    Format(rf"""_(?<=(?i:secret_access_))(?i:key)["' :=]{{1,6}}({_BASE64}{{40}})"""),
    _key(r"AIza[\w-]{35}(?![\w-])"),  # Google
    _key(r"GOCSPX-[\w-]{28}"),
    _key(r"ya29\.[\w.-]{30,2048}"),
    _key(rf"LTAI{_ALNUM}{{12,20}}(?!{_BASE64})"),  # Alibaba Cloud
    _key(rf"AKID{_ALNUM}{{32}}(?!{_ALNUM})"),  # Tencent Cloud
    _key(rf"gh[pousr]_{_ALNUM}{{30,256}}"),  # GitHub
    _key(r"github_pat_\w{22,256}"),
    _key(r"glpat-[\w.-]{19,256}\w"),  # GitLab
    _key(rf"gsk_{_ALNUM}{{40,256}}"),  # Groq
    _key(r"x(?:ox[abeoprs]|app)-\d[A-Za-z0-9-]{10,256}"),  # Slack
    _key(rf"xai-{_ALNUM}{{40,256}}"),
    _key(rf"hf_{_ALNUM}{{30,256}}"),  # Hugging Face
    _key(rf"npm_{_ALNUM}{{36}}"),
    _key(r"pypi-AgE[\w-]{50,1024}"),
    _key(r"lsv2_(?:pt|sk)_\w{32,64}"),  # LangSmith
    _key(r"SG\.[\w-]{22}\.[\w-]{43}"),  # SendGrid
    _key(r"e(?<!-.)yJ[\w-]{8,2048}\.eyJ[\w-]{4,16384}\.[\w-]{8,2048}", _is_no_signed_url),  # a JWT
    Format(rf"-----BEGIN [A-Z ]{{0,24}}PRIVATE KEY(?: BLOCK)?-----{_PEM_NOTES}(?:{_PEM_WHOLE}|{_PEM_CUT})", _has_key),
]

PERSONAL = {
    "email": [
        Format(
            rf"{_LOCAL}(?<!{_LOCAL}.){_LOCAL}{{0,127}}(?:@|%40){_LABEL}(?:\.{_LABEL}){{0,8}}\.[A-Za-z]{{2,24}}",
            _is_no_picture,
        )
    ],
    "phone": [
        _number(r"\+", r"[1-9]\d{0,2}[ .-]?(?:\(\d{1,4}\)[ .-]?\d{1,4}|\d{2})(?:[ .-]?\d){5,10}"),
        _number("1", r"[3-9]\d[ -]?\d{4}[ -]?\d{4}"),  # a mobile in China
        _number("8", r"61[3-9]\d{9}"),
        _number("0", r"\d{1,4}[ -]\d{3,4}[ -]?\d{3,4}"),  # after a trunk prefix, as in China and much of Europe
        _number("0", r"\d(?:[ .]\d\d){4}"),
        _number(r"\(", r"\d{3,4}\) ?\d{3,4}[ .-]?\d{4}"),
        _number("[2-9]", r"\d\d[ .-]\d{3}[ .-]\d{4}"),  # North America
    ],
    "card": [
        _number("[2-6]", r"(?:\d{12,18}|\d{3}(?:[ -]\d{4}){3}(?:[ -]\d{3})?|\d{3}[ -]\d{6}[ -]\d{4,5})", _passes_luhn)
    ],
    "national_id": [
        _number("[1-9]", r"\d{5}[ -]?(?:18|19|20)\d\d[01]\d[0-3]\d[ -]?\d{3}[\dXx]", _is_resident_id),  # China
        _number("[0-8]", r"\d\d-\d\d-\d{4}"),  # a US social security number
        Format(r"[A-Z](?<!\w.)[A-Z]?\d{6}\([\dA]\)"),  # Hong Kong
        Format(r"[A-CEGHJ-TW-Z](?<!\w.)[A-CEGHJ-TW-Z] ?\d\d ?\d\d ?\d\d ?[A-D](?!\w)"),  # a UK insurance number
    ],
}
