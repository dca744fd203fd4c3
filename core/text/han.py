"""The range of Han (Chinese) characters, and the pattern of a Weibo mention."""

import re

FIRST_HAN = "\u3400"
LAST_HAN = "\u9fff"
# The range of the first byte of these characters in UTF-8.
FIRST_HAN_LEAD_BYTE = FIRST_HAN.encode()[0]
LAST_HAN_LEAD_BYTE = LAST_HAN.encode()[0]
# For use inside a character class of a regular expression.
HAN_RANGE = f"{FIRST_HAN}-{LAST_HAN}"
# A mention, a reply, or a name in a chain of reposts (//@name:). It does not match the chain's comments.
WEIBO_MENTION_PATTERN = r"(?://|回[复覆復]|via[.:： ]?)?@[\w·-]{1,30}"


def has_han(text: str) -> bool:
    return re.search(f"[{HAN_RANGE}]", text) is not None
