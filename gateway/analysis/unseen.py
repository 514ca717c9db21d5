"""Characters that a reader cannot see, but that can change what a page or a terminal shows."""

import re

#: Controls other than tab and newline; invisible and direction-changing characters, which could make one number read
#: as another; lone surrogates; and the private-use characters that stand in for links while a report is rendered.
UNSEEN = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u061c\u200b-\u200f\u2028-\u202e\u2060-\u206f\ud800-\uf8ff\ufeff]"
)
