"""Finds credentials by the formats that their issuers publish. A password in a plain sentence has no format."""

import functools
from typing import Any

WITHHELD = "[credential withheld]"

# A token that its prefix gives away.
_TOKENS = (
    r"sk-(?:proj|svcacct|admin|ant|or|lf)-[\w-]{20,}|sk-[A-Za-z0-9]{32,}",  # OpenAI, Anthropic and their imitators
    r"(?:gsk_|xai-|pplx-|hf_|r8_|npm_|dapi|shp(?:at|ca|pa|ss)_|do[opr]_v1_|lin_api_|ntn_|sbp_|whsec_)[A-Za-z0-9]{30,}",
    r"(?:nvapi-|tvly-|pcsk_|lsv2_(?:pt|sk)_|sb_secret_|glsa_|sntry[su]_|dckr_pat_|PMAK-|GOCSPX-|hv[sb]\.)[\w-]{24,}",
    r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{40,}|gl(?:pat|dt|rt|ptt)-[\w-]{20,}(?:\.\w+)*|pypi-AgE[\w-]{40,}",
    r"(?:AKIA|ASIA)[A-Z0-9]{16}\b|ABSK[A-Za-z0-9+/]{80,}=*",  # AWS
    r"AIza[\w-]{35}|ya29\.[\w.-]{30,}[\w-]",  # Google
    r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}|sq0(?:atp|csp)-[\w-]{22,}",  # Stripe, Square
    r"(?:xox[abeprs]|xapp)-\d[\w-]{10,}",  # Slack
    r"SG\.[\w-]{20,}\.[\w-]{30,}|SK[0-9a-f]{32}\b|ATATT3[\w=-]{100,}",  # SendGrid, Twilio, Atlassian
    r"(?:bot)?\d{8,10}:AA[\w-]{33}|AGE-SECRET-KEY-1[A-Z0-9]{58}",  # Telegram, age
    r"eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}",  # A JSON Web Token
)
_KEY_LINE = "-----{} [A-Z ]*PRIVATE KEY(?: BLOCK)?-----"
_BASE64 = r"(?:[A-Za-z0-9+/=]|\\/|\\u00[23][BbDd])"  # JSON writers escape some of its characters.
_IS = r"""\\?["']?[ \t]*[:=][ \t]*\\?["']?"""
# In each pattern, the only group is the secret.
_PATTERNS = (
    # In JSON, a token at the start of a line follows the letter of an escape.
    rf"(?:\b|_|\\[nrt]|\\u[0-9a-fA-F]{{4}}|%3D)({'|'.join(_TOKENS)})",
    rf'({_KEY_LINE.format("BEGIN")}(?:[^"-]|-[^"-]){{1,}}?-?{_KEY_LINE.format("END")})',
    rf"({_KEY_LINE.format('BEGIN')}(?:(?s:.){{0,16}}?{_BASE64}{{40,}})+)",  # A key whose end was cut off.
    r"""://[^\s:/@"'\\]*:([^\s/@"'\\$<{\[][^\s/@"'\\]{2,})@""",  # A password in a URL.
    rf"(?i:authorization){_IS}(?i:bearer|basic|token) ([\w.~+/=-]{{16,}})",
    rf"(?i:secret[_ ]?access[_ ]?key|aws_secret_key|session_?token|AccountKey|SharedAccessKey){_IS}({_BASE64}{{40,}})",
    r"(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/([\w/-]{30,})",
)


def mask_credentials(text: str) -> str:
    """The text with a mark in place of each credential. JSON stays valid, and masking again changes nothing."""
    data, kept, at = text.encode("utf-8", "surrogatepass"), [], 0
    for found in _pattern().finditer(data):
        start, end = found.span(found.lastindex)
        kept += [data[at:start], WITHHELD.encode()]
        at = end
    return b"".join([*kept, data[at:]]).decode("utf-8", "surrogatepass") if kept else text


@functools.cache
def _pattern() -> Any:
    import re2  # It tries all the patterns in one pass, in linear time.

    return re2.compile("|".join(_PATTERNS).encode())
