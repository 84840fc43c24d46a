#include "train/data/rows.h"

#include <algorithm>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/fs/files.h"
#include "base/ordered_json.h"
#include "text/tokenizer/pattern.h"
#include "train/data/row_tokens.h"

namespace kogia {
namespace {

constexpr Size longest_row = 256'000'000;  // it is parsed whole
constexpr Size deepest_row = 128;
constexpr std::string_view blanks = " \t\n";

bool is_blank(const RowJson& value) {
  return value.is_string() ? value.get_ref<const std::string&>().empty() : value.empty();
}

// Some exporters wrap all rows in one object.
RowJson* wrapped_rows(RowJson& value, const std::string& place) {
  for (const char* key : {"data", "rows", "examples"}) {
    const auto list = value.find(key);
    if (list != value.end() && list->is_array() && !list->empty() && list->front().is_object() &&
        !list->front().contains("role")) {
      const Row row(value, place);
      const bool is_row =
          prompt_field(row) || row.any_of({"text", "messages", "conversations", "chosen"});
      return is_row ? nullptr : &*list;
    }
  }
  return nullptr;
}

}  // namespace

Row Row::any_of(std::initializer_list<std::string_view> keys) const {
  for (const std::string_view key : keys) {
    if (Row member = (*this)[key]) return member;
  }
  return (*this)[*keys.begin()];
}

std::string Row::written() const {
  return value().is_number() || value().is_boolean() ? value().dump() : text();
}

void Row::refuse(std::string_view complaint) const {
  if (path().empty()) fail("{} {}", place(), complaint);
  fail("{}: \"{}\" {}", place(), path(), complaint);
}

void check_columns(const Columns& columns) {
  for (const auto& [field, column] : columns) {
    if (is_among(field, {"text", "messages", "tools", "system", "prompt", "completion", "chosen",
                         "rejected", "answer", "choices", "label"})) {
      continue;
    }
    fail(
        "kogia reads no field \"{:.100}\": give a column for text, messages, tools, system, "
        "prompt, completion, chosen, rejected, answer, choices or label",
        field);
  }
}

RowReader::RowReader(const DataFile& file, const Columns& columns)
    : kind_(file.kind), columns_(columns), lines_(file.path, kind_ == DataFile::Kind::parquet) {}

// Appends the next line, or a stretch of a long one.
bool RowReader::add_line() {
  const std::optional<LineReader::Fragment> line = lines_.next();
  if (!line) return false;
  text_ += line->text;
  if (line->ends_line) text_ += '\n';
  if (std::ssize(text_) <= longest_row) return true;
  fail("the row at {} is longer than {}; save so long a document as a text file", lines_.place(),
       readable_bytes(longest_row));
}

bool RowReader::read_line() {
  do {
    text_.clear();
    while (!text_.ends_with('\n')) {
      if (!add_line()) return false;
    }
  } while (trimmed(text_, blanks).empty());
  place_ = lines_.place();
  row_ = parse_ordered_json(text_, place_, deepest_row);
  return true;
}

// Finds where the next value ends, in a list of any length or among others, and parses that.
bool RowReader::read_value() {
  for (;; ++at_) {
    if (at_ == text_.size()) {
      text_.clear();
      at_ = 0;
      if (!add_line()) {
        if (in_list_) fail("{} ends in the middle of a list", lines_.place());
        return false;
      }
    }
    const char c = text_[at_];
    if (c == (in_list_ ? ']' : '[')) {
      in_list_ = !in_list_;
    } else if (blanks.find(c) == std::string_view::npos && !(in_list_ && c == ',')) {
      break;
    }
  }
  place_ = lines_.place();
  const std::size_t start = at_;
  bool in_text = false;
  bool is_escaped = false;
  for (Size depth = 0; at_ < text_.size() || add_line(); ++at_) {
    const char c = text_[at_];
    if (in_text) {
      in_text = std::exchange(is_escaped, !is_escaped && c == '\\') || c != '"';
    } else if (depth == 0 && at_ > start && (c == ',' || c == ']' || c == '\n' || c == '{')) {
      break;
    } else {
      in_text = c == '"';
      depth += c == '{' || c == '[' ? 1 : c == '}' || c == ']' ? -1 : 0;
    }
  }
  row_ =
      parse_ordered_json(std::string_view(text_).substr(start, at_ - start), place_, deepest_row);
  if (at_ > text_.size() / 2) text_.erase(0, std::exchange(at_, 0));
  return true;
}

// As RFC 4180 has them. The header's most frequent delimiter is the file's.
std::optional<std::vector<std::string>> RowReader::read_cells() {
  do {
    text_.clear();
    if (!add_line()) return std::nullopt;
  } while (text_ == "\n");
  place_ = lines_.place();
  if (header_.empty()) {
    delimiter_ = std::ranges::max(std::string_view(",\t;|"), {},
                                  [&](char mark) { return std::ranges::count(text_, mark); });
  }
  std::vector<std::string> cells(1);
  bool is_quoted = false;
  char before = delimiter_;
  for (std::size_t at = 0; at < text_.size() || add_line(); before = text_[at++]) {
    const char c = text_[at];
    if (c == '"' && (is_quoted || before == delimiter_ || before == '\0')) {
      if (before == '\0') cells.back() += c;
      is_quoted = !is_quoted;
      if (!is_quoted)
        text_[at] = '\0';  // which no line has: a quote right after it stands for itself
    } else if (!is_quoted && c == '\n') {
      return cells;
    } else if (!is_quoted && c == delimiter_) {
      cells.emplace_back();
    } else if (before == '\0') {
      fail(
          "{} has a cell that goes on after its closing quotation mark: quote the whole cell, and "
          "double the marks in it",
          place_);
    } else {
      cells.back() += c;
    }
  }
  fail("{} has a quotation mark that is never closed", place_);
}

bool RowReader::read_record() {
  if (header_.empty()) {
    header_ = read_cells().value_or(header_);
    for (std::string& name : header_) name = std::string(trimmed(name, blanks));
  }
  std::optional<std::vector<std::string>> cells = read_cells();
  if (!cells) return false;
  row_ = RowJson::object();
  if (cells->size() == 1 && trimmed(cells->front(), blanks).empty()) return true;
  if (cells->size() != header_.size()) {
    fail("{} has {} cells, and the header {}: put a cell that holds `{}` in quotation marks",
         place_, cells->size(), header_.size(), delimiter_);
  }
  for (std::size_t i = 0; i < header_.size(); ++i) {
    if (row_.contains(header_[i]) && !header_[i].empty())
      fail("{} has two columns named \"{:.100}\"", place_, header_[i]);
    row_[header_[i]] = (*cells)[i].empty() ? RowJson() : RowJson(std::move((*cells)[i]));
  }
  return true;
}

void RowReader::choose_columns() {
  if (!row_.is_object() || row_.empty()) return;
  RowJson chosen;
  for (const auto& [field, column] : columns_) {
    if (!row_.contains(column)) fail("{} has no column \"{:.100}\"", place_, column);
    chosen[field] = row_[column];
  }
  if (chosen.contains("prompt")) {  // or they would be read in its place
    row_.erase("messages");
    row_.erase("conversations");
  }
  if (!chosen.empty()) row_.update(chosen);
  // A table holds its lists as JSON.
  static const Pattern messages =
      Pattern::of_pcre2(R"(\A\s*\[\s*\{\s*["'](?:role|content|from|value)["'])");
  for (const char* key : {"messages", "conversations", "tools", "choices", "endings", "options",
                          "prompt", "completion", "chosen", "rejected"}) {
    const auto list = row_.find(key);
    if (list == row_.end() || !list->is_string()) continue;
    const std::string text = *list;
    const bool is_table = kind_ == DataFile::Kind::table;
    if (is_among(key, {"endings", "options"}) && !(is_table && text.starts_with('['))) continue;
    if (is_among(key, {"prompt", "completion", "chosen", "rejected"}) &&
        !(is_table && Matcher().find(messages, text, 0))) {
      continue;
    }
    *list = text.empty()
                ? RowJson()
                : parse_ordered_json(text, fmt::format("{}: \"{}\"", place_, key), deepest_row);
  }
}

std::optional<Row> RowReader::next() {
  if (next_inner_ == inner_.size()) {
    const bool has_row = kind_ == DataFile::Kind::table  ? read_record()
                         : kind_ == DataFile::Kind::json ? read_value()
                                                         : read_line();
    if (!has_row) return std::nullopt;
    const auto is_chosen = [&](const auto& column) { return row_.contains(column.second); };
    if (RowJson* const rows =
            std::ranges::any_of(columns_, is_chosen) ? nullptr : wrapped_rows(row_, place_)) {
      inner_ = std::move(*rows);
      next_inner_ = 0;
      outer_place_ = place_;
    }
  }
  if (next_inner_ < inner_.size()) {
    row_ = std::move(inner_[next_inner_++]);
    place_ = fmt::format("{}, row {}", outer_place_, next_inner_);
  }
  choose_columns();
  return Row(row_, place_);
}

void for_rows_in(const DataFiles& data, const Columns& columns, std::string_view task,
                 const ProgressCallback& progress, const std::function<bool(const Row&)>& visit) {
  for (Size done = 0; const DataFile& file : data.files) {
    if (file.kind == DataFile::Kind::text) {
      fail("{} is plain text, and this needs rows: give JSONL, JSON, CSV or Parquet",
           file.path.string());
    }
    RowReader reader(file, columns);
    while (const std::optional<Row> row = reader.next()) {
      progress({task, Progress::Unit::bytes, std::min(done + reader.bytes_read(), data.bytes - 1),
                data.bytes});
      const RowJson& value = row->value();
      if (!std::all_of(value.begin(), value.end(), is_blank) && !visit(*row)) return;
    }
    done += reader.bytes_read();
  }
  progress({task, Progress::Unit::bytes, data.bytes, data.bytes});
}

}  // namespace kogia
