// Reads DSML. An element that is left open ends where the next one begins.

#include "chat/call_reader.h"
#include "chat/json_text.h"

namespace kogia::chat {
namespace {

std::string_view attribute_of(std::string_view tag, const std::string& name) {
  const std::size_t start = tag.find(' ' + name + "=\"");
  if (start == std::string_view::npos) return {};
  tag.remove_prefix(start + name.size() + 3);
  return tag.substr(0, tag.find('"'));
}

class DsmlReader : public CallReader {
 public:
  DsmlReader(const ReplySyntax& syntax, ReplyEvents& events) : syntax_(syntax), events_(events) {}

  [[nodiscard]] std::vector<std::string_view> markers() const override {
    return {dsml_open, dsml_close, dsml_token};
  }

  void marker(std::string_view marker) override {
    if (marker == dsml_token) return text(marker);  // with no bracket, it opens no tag
    if (tag_) end_tag();
    events_.markup();
    tag_.emplace(marker == dsml_close ? 1 : 0, '/');
    quoted_ = false;
  }

  void text(std::string_view text) override {
    for (; tag_ && !text.empty(); text.remove_prefix(1)) {
      if (text[0] == '\n' || (text[0] == '>' && !quoted_)) {
        end_tag();
      } else {
        quoted_ = quoted_ != (text[0] == '"');
        *tag_ += text[0];
      }
    }
    if (value_ && value_->streams) {
      stream(hold_newlines(value_->held, text, 1));
    } else if (value_) {
      value_->held += text;
    } else if (!invoking_) {
      events_.content(text);
    }
  }

  void finish(bool cut_short) override {
    if (cut_short) return events_.abandon_call();
    if (tag_) end_tag();
    end_invoke();
  }

  [[nodiscard]] bool in_call() const override { return invoking_ || value_ || tag_; }

 private:
  struct Value {
    bool streams = false;         // it is a string for certain
    bool must_be_string = false;  // by the schema
    std::string held{};
  };

  void end_tag() {
    const std::string tag = std::move(*tag_);
    tag_.reset();
    const std::string_view element = std::string_view(tag).substr(0, tag.find(' '));
    if (element == "/parameter") {
      end_value(true);
    } else if (element == "parameter") {
      end_value(false);
      start_value(tag);
    } else if (element.ends_with("invoke") || element.ends_with("_calls")) {
      end_invoke();
      if (element == "invoke") start_invoke(attribute_of(tag, "name"));
    }
  }

  void start_invoke(std::string_view name) {
    const auto tool = syntax_.tools.find(std::string(name));
    parameters_ = tool != syntax_.tools.end() ? &tool->second : nullptr;
    invoking_ = true;
    separator_ = "";
    events_.start_call(name);
    events_.arguments("{");
  }

  void end_invoke() {
    end_value(false);
    invoking_ = false;
    events_.arguments("}");
    events_.end_call();
  }

  // The schema has the last word on whether a value is a string.
  void start_value(std::string_view tag) {
    const std::string name(attribute_of(tag, "name"));
    const bool known = parameters_ != nullptr && parameters_->contains(name);
    const bool is_string = known && parameters_->at(name);
    value_ = {attribute_of(tag, "string") == "true" && (is_string || !known), is_string};
    events_.arguments(std::exchange(separator_, ", "));
    events_.arguments(json_string(name) + (value_->streams ? ": \"" : ": "));
  }

  void stream(std::string_view text) {
    const std::string quoted = json_string(text);
    events_.arguments(std::string_view(quoted).substr(1, quoted.size() - 2));
  }

  void end_value(bool closed) {
    if (!value_) return;
    std::string& held = value_->held;
    if (!closed && held.ends_with('\n')) held.pop_back();  // it ends the element's line
    if (value_->streams) {
      stream(held);
      events_.arguments("\"");
    } else {
      const std::optional<std::string> json = spaced_json(held);
      const bool fits =
          json && (!value_->must_be_string || json->starts_with('"') || json == "null");
      events_.arguments(fits ? *json : json_string(held));
    }
    value_.reset();
  }

  const ReplySyntax& syntax_;
  ReplyEvents& events_;
  std::optional<std::string> tag_;  // what has come of one, without the marker but for its slash
  bool quoted_ = false;
  bool invoking_ = false;
  const ReplySyntax::Parameters* parameters_ = nullptr;
  std::string_view separator_;
  std::optional<Value> value_;
};

}  // namespace

std::unique_ptr<CallReader> dsml_reader(const ReplySyntax& syntax, ReplyEvents& events) {
  return std::make_unique<DsmlReader>(syntax, events);
}

}  // namespace kogia::chat
