#include "text/chat/reply/call_reader.h"

#include <algorithm>
#include <array>

#include "text/chat/json_text.h"

namespace kogia::chat {
namespace {

constexpr std::size_t undecided = std::string_view::npos;
constexpr std::size_t longest_tag = 1024;
constexpr std::size_t longest_gap = 64;  // of white space, between a tag and the call it opens
constexpr std::string_view before_words = " \"'(*[";

// The size of the first of `tags` that starts `text`, or 0, or `undecided` if one still may.
template <std::size_t Count>
std::size_t size_of_first(std::string_view text, const std::array<std::string_view, Count>& tags) {
  for (const std::string_view tag : tags) {
    if (text.starts_with(tag)) return tag.size();
    if (tag.starts_with(text)) return undecided;
  }
  return 0;
}

bool closes(std::string_view tag) {
  return tag.starts_with("</") || tag == call_end || tag == calls_end;
}

bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

}  // namespace

std::vector<CallReader::Piece> CallReader::push(std::string_view text) {
  all_ += text;
  while (at_ < all_.size() && (parser_ ? read_call() : in_markup_ ? read_markup() : read_text())) {
  }
  return std::exchange(pieces_, {});
}

std::vector<CallReader::Piece> CallReader::finish(bool cut_short) {
  finished_ = true;
  cut_short_ = cut_short;
  pieces_ = push({});
  if (parser_) end_call();
  return std::exchange(pieces_, {});
}

std::optional<CallReader::Open> CallReader::open() const {
  return parser_ && !parser_->certain ? std::nullopt : open_;
}

// Small models that should tag their calls often do not, though an answer in JSON is never a call.
bool CallReader::takes_bare_calls() const {
  return is(CallStyle::Kind::bare) || (is(CallStyle::Kind::tagged) && !syntax_.calls_alone);
}

// Of what shows that `text` starts with a tag: 0 if it does not, or `undecided`.
std::size_t CallReader::tag_start(std::string_view text) const {
  if (style_ == nullptr || is(CallStyle::Kind::bare)) return 0;
  const std::size_t size =
      is(CallStyle::Kind::dsml) ? size_of_first(text, std::array{dsml_open, dsml_close})
      : is(CallStyle::Kind::tagged)
          ? size_of_first(text, std::array{tagged_open, tagged_close})
          : size_of_first(text,
                          std::array{calls_begin, call_begin, call_separator, call_end, calls_end});
  if (size != undecided || !finished_) return size;
  if (open_ && !parser_) return text.size();
  // Up to three bytes, such as "</" or "<to", are ordinary text too. More is an unfinished tag.
  return text.size() > 3 && (cut_short_ || in_markup_ || !is(CallStyle::Kind::tagged)) ? text.size()
                                                                                       : 0;
}

// The same for all of the tag. DSML's have attributes, and end with their line at the latest.
std::size_t CallReader::tag_size(std::string_view text) const {
  std::size_t size = tag_start(text);
  if (size == undecided || size == 0 || !is(CallStyle::Kind::dsml)) return size;
  for (bool quoted = false; size < std::min(text.size(), longest_tag); ++size) {
    if (text[size] == '\n') return size;
    if (text[size] == '>' && !quoted) return size + 1;
    quoted = quoted != (text[size] == '"');
  }
  return finished_ || size == longest_tag ? size : undecided;
}

// Whether the tag that comes next is markup, and not a word of a sentence. Nothing if what follows
// must tell.
std::optional<bool> CallReader::opens(std::string_view tag) const {
  if (has_mention_ && (closes(tag) || tag == call_separator)) return false;
  const std::string_view after = text_from(at_ + tag.size()).substr(0, longest_tag);
  if (after.empty() && !finished_) return std::nullopt;
  const bool follows_word = at_ > 0 && before_words.find(all_[at_ - 1]) != std::string_view::npos;
  if (!follows_word && (after.empty() || after[0] == '\n' || is_letter(after[0]))) return true;

  // Within a sentence, it takes the start of a call.
  const std::string_view next = trimmed_start(after, white_space);
  if (closes(tag) || after.size() - next.size() > longest_gap) return false;
  const std::size_t size = tag_start(next);
  if (size == undecided) return std::nullopt;
  if (next.empty() || (cut_short_ && next[0] == '<')) return cut_short_;
  if (tag != tagged_open) return size > 0 && !closes(next.substr(0, size));
  if (next[0] != '{' || !follows_word || after[0] == '\n') return next[0] == '{';
  const std::optional<bool> named = names_a_tool(next);
  if (!named && after.size() == longest_tag) return false;
  return finished_ ? named.value_or(true) : named;
}

// Whether the start of `object` is that of a call, and not of a placeholder for one. Nothing if it
// is too short to tell.
std::optional<bool> CallReader::names_a_tool(std::string_view object) const {
  std::string start(object);
  std::erase_if(start, [](char c) { return white_space.find(c) != std::string_view::npos; });
  constexpr std::array<std::string_view, 2> starts = {R"({"name":")", R"({"arguments":{)"};
  const std::size_t size = size_of_first(start, starts);
  if (size == undecided) return std::nullopt;
  if (size != starts[0].size()) return size > 0;
  const std::size_t end = start.find('"', size);
  if (end == std::string::npos) return std::nullopt;
  return syntax_.tools.contains(start.substr(size, end - size));
}

// Whether the tag that comes next is in Markdown's code. As there, code must be closed to count.
std::optional<bool> CallReader::is_quoted() {
  if (ahead_ <= at_ + 1) {
    code_ahead_ = code_;
    code_ahead_.push('<');
    ahead_ = at_ + 1;
    if (!code_ahead_.inside()) return false;
  }
  while (code_ahead_.inside() && ahead_ < all_.size()) code_ahead_.push(all_[ahead_++]);
  if (code_ahead_.inside() && !finished_) return std::nullopt;
  MarkdownCode at_end = code_ahead_;
  at_end.push(' ');
  const std::size_t last = code_ahead_.inside() ? ahead_ - 1 : ahead_ - 2;
  return MarkdownCode::is_mark(all_[last]) && !(code_ahead_.inside() && at_end.inside());
}

bool CallReader::read_text() {
  const std::string_view rest = text_from(at_);
  if (style_ == nullptr || (syntax_.calls_alone && has_text_)) {
    take_text(rest.size());
    return true;
  }
  if (!has_text_ && takes_bare_calls()) {
    const std::string_view start = trimmed_start(rest.substr(0, longest_gap), white_space);
    if (start.empty() && rest.size() < longest_gap && !finished_) return false;
    if (start.starts_with('{')) return in_markup_ = true;
    if (is(CallStyle::Kind::bare)) return has_text_ = true;
  }
  const std::size_t size = tag_size(rest);
  if (size == undecided) return false;
  if (size > 0) {
    const std::optional<bool> is_markup = opens(rest.substr(0, size));
    const std::optional<bool> quoted = is_markup == true ? is_quoted() : false;
    if (!is_markup || !quoted) return false;
    has_mention_ = !*is_markup || *quoted;
    if (!has_mention_) return in_markup_ = true;
  }
  take_text(std::min(rest.find('<', 1), rest.size()));
  return true;
}

void CallReader::take_text(std::size_t bytes) {
  const std::string_view text = text_from(at_).substr(0, bytes);
  for (const char c : text) code_.push(c);
  has_text_ = has_text_ || !trimmed_start(text, white_space).empty();
  pieces_.push_back({std::string(text)});
  at_ += bytes;
}

// Before, between and after calls.
bool CallReader::read_markup() {
  const std::string_view rest = text_from(at_);
  if (white_space.find(rest[0]) != std::string_view::npos ||
      (takes_bare_calls() && rest[0] == ';')) {
    ++at_;
    return true;
  }
  if (rest[0] == '{' && (open_ ? is(CallStyle::Kind::tagged) : takes_bare_calls())) {
    start_call(json_call_parser(syntax_, !open_));
    return true;
  }
  const std::size_t size = tag_size(rest);
  const std::size_t think_size =
      syntax_.thinks ? size_of_first(rest, std::array{think_open, think_close}) : 0;
  if (size == undecided || (think_size == undecided && !finished_)) return false;
  if (size == 0) {
    in_markup_ = think_size != 0 && think_size != undecided;
    at_ += in_markup_ ? think_size : 0;
    code_ = {};
    ahead_ = 0;
    open_.reset();
    return true;
  }
  const std::string_view tag = rest.substr(0, size);
  pieces_.push_back({.is_markup = true});
  if (closes(tag)) {
    if (tag != call_end) open_.reset();
  } else if (tag == call_begin) {
    start_call(json_call_parser(syntax_, false));
  } else if (tag.starts_with(dsml_open) && dsml_element(tag) == "invoke") {
    start_call(dsml_parser(syntax_, tag));
  } else if (!open_ || tag == tagged_open) {
    open_ = {at_, at_};
  }
  at_ += size;
  return true;
}

void CallReader::start_call(std::unique_ptr<CallParser> parser) {
  parser_ = std::move(parser);
  if (!open_) open_ = {at_, at_};
  if (!is(CallStyle::Kind::tagged)) open_->call = at_;
}

bool CallReader::read_call() {
  const std::string_view rest = text_from(at_);
  const std::size_t size = tag_size(rest);
  if (size == undecided) return false;
  const std::string_view tag = rest.substr(0, size);
  if (size == 0) {
    at_ += parser_->text(rest.substr(0, rest.find('<', 1)));
  } else if (size == rest.size() && finished_ && !tag.ends_with('>')) {
    at_ += size;  // the reply ends inside it
  } else {
    at_ += parser_->tag(tag);
  }
  if (parser_->ended) end_call();
  return true;
}

void CallReader::end_call() {
  const std::unique_ptr<CallParser> parser = std::move(parser_);
  Piece piece{parser->words(), true, parser->call()};
  if (parser->bare) {
    open_.reset();
    in_markup_ = piece.is_markup = piece.call.has_value();
    has_text_ = true;
  }
  pieces_.push_back(std::move(piece));
}

}  // namespace kogia::chat
