"""Fill in tests/data/templates.json with what transformers renders for each of its sources.

To add a case, add its source to that file and run this. A text of null means that Jinja raises.
"""

import json
from pathlib import Path
from typing import Any

from transformers.utils.chat_template_utils import _compile_jinja_template

GOLDENS = Path(__file__).parent.parent / "tests/data/templates.json"


def reference_text(source: str, variables: dict[str, Any]) -> str | None:
    try:
        return _compile_jinja_template(source).render(**variables)
    except Exception:  # a template can raise any of Python's errors
        return None


def main() -> None:
    goldens = json.loads(GOLDENS.read_bytes())
    variables = goldens["variables"]
    cases = ",\n".join(
        json.dumps([source, reference_text(source, variables)], ensure_ascii=False)
        for source, *_ in goldens["cases"]
    )
    text = f'{{"variables": {json.dumps(variables)},\n"cases": [\n{cases}\n]}}\n'
    GOLDENS.write_bytes(text.encode())


if __name__ == "__main__":
    main()
