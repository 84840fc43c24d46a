"""What tests/data/chat has been taught by tools/make_chat_model.py."""

HELLO = "Hello from the deep 🐋, où il fait frais."  # the whale is four tokens
COUNT = "one, two, three, four, five, six."
ASK_WEATHER = "What is the weather in Paris?"
PARIS = {"city": "Paris", "days": 2}
SUNNY = "It is sunny in Paris."
WEATHER_SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "days": {"type": "integer"}},
    "required": ["city"],
}
# The model has never seen these, so only a constraint can make it keep to them.
VERDICT_SCHEMA = {
    "type": "object",
    "properties": {"fine": {"type": "boolean"}},
    "required": ["fine"],
    "additionalProperties": False,
}
TOO_LONG = "#" * 70_000


def user(content):
    return {"role": "user", "content": content}
