#include "train/data/documents.h"

#include <algorithm>
#include <optional>
#include <string>

#include "base/fail.h"
#include "train/data/rows.h"

namespace kogia {
namespace {

constexpr std::string_view separator = "<|endoftext|>";
constexpr std::string_view white_space = " \t\n";

std::string_view without_final_space(std::string_view text) {
  return text.substr(0, text.find_last_not_of(white_space) + 1);
}

// No usual pre-tokenizer joins a visible character with the space after it.
std::size_t first_part_length(std::string_view text) {
  if (text.size() <= DocumentPart::most_bytes) return text.size();
  for (std::size_t cut = DocumentPart::most_bytes; cut > 0; --cut) {
    if (text[cut] == ' ' && text[cut - 1] > ' ' && text[cut - 1] <= '~') return cut;
  }
  std::size_t cut = DocumentPart::most_bytes;
  while ((text[cut] & 0xC0) == 0x80) --cut;
  return cut;
}

// Exporters write a missing text as null, or leave its key out.
bool is_empty_row(const RowJson& record) {
  const auto is_empty = [](const RowJson& value) {
    return value.is_string() ? value.get_ref<const std::string&>().empty()
                             : value.is_primitive() || value.empty();
  };
  if (!record.is_object()) return record.is_null();
  if (!record.contains("text")) return std::all_of(record.begin(), record.end(), is_empty);
  return record["text"].is_null();
}

// Null for an empty row that has no string "text".
const std::string* text_of(const Row& row) {
  const RowJson& record = row.value();
  if (record.contains("text") && record["text"].is_string()) return &row["text"].text();
  for (const char* key : {"messages", "conversations"}) {
    if (record.contains(key) && !record[key].empty())
      row.refuse(fmt::format(R"(is a conversation in "{}": learn it with `kogia finetune`)", key));
  }
  if (is_empty_row(record)) return nullptr;
  row.refuse(R"(has no string named "text"; --column names another column)");
}

// Turns the fragments of lines into the parts of documents.
class DocumentBuilder {
 public:
  explicit DocumentBuilder(const VisitPart& visit) : visit_(visit) {}

  [[nodiscard]] Size documents() const { return documents_; }

  void start_file(const std::filesystem::path& file) {
    file_ = &file;
    rows_ = rows_without_text_ = 0;
  }

  void end_file() {
    end_text();
    if (rows_ > 1 && rows_without_text_ == rows_) {
      fail(R"(none of the {} rows of {} has a string named "text")", rows_, file_->string());
    }
  }

  void add_text(const LineReader::Fragment& line) {
    if (line.starts_line && line.ends_line) {
      const std::string_view content = without_final_space(line.text);
      if (content == separator) return end_text();
      if (content.empty() && pending_.empty()) return;
    }
    pending_ += line.text;
    if (line.ends_line) pending_ += '\n';
    // A whole part is held back, so that the white space at the end can still be left out.
    while (pending_.size() > 2 * DocumentPart::most_bytes) {
      const std::size_t length = first_part_length(pending_);
      emit(std::string_view(pending_).substr(0, length), false);
      pending_.erase(0, length);
    }
  }

  void add_row(const Row& row) {
    const std::string* const text = text_of(row);
    ++rows_;
    if (text == nullptr) ++rows_without_text_;
    if (text != nullptr) end_document(*text);
  }

 private:
  void end_text() {
    const std::string_view rest = without_final_space(pending_);
    end_document(rest.empty() && open_ ? "\n" : rest);
  }

  void end_document(std::string_view rest) {
    while (!rest.empty()) {
      const std::size_t length = first_part_length(rest);
      emit(rest.substr(0, length), length == rest.size());
      rest.remove_prefix(length);
    }
    pending_.clear();
  }

  void emit(std::string_view text, bool last) {
    visit_({text, !open_, last, file_});
    open_ = !last;
    if (last) ++documents_;
  }

  const VisitPart& visit_;
  const std::filesystem::path* file_ = nullptr;
  std::string pending_;
  bool open_ = false;  // a part of this document has been visited
  Size documents_ = 0;
  Size rows_ = 0;  // of this file
  Size rows_without_text_ = 0;
};

void read_documents(const DataFiles& data, const Columns& columns, const VisitPart& visit,
                    std::string_view task, const ProgressCallback& progress) {
  DocumentBuilder builder(visit);
  Size done = 0;
  for (const DataFile& file : data.files) {
    builder.start_file(file.path);
    Size counted = 0;
    const auto read_all = [&](auto reader, auto add) {
      while (const auto piece = reader.next()) {
        if (reader.bytes_read() > counted) {
          progress({task, Progress::Unit::bytes, std::min(done + counted, data.bytes), data.bytes});
          counted = reader.bytes_read();
        }
        (builder.*add)(*piece);
      }
    };
    if (file.kind != DataFile::Kind::text) {
      read_all(RowReader(file, columns), &DocumentBuilder::add_row);
    } else if (columns.empty()) {
      read_all(LineReader(file.path), &DocumentBuilder::add_text);
    } else {
      fail("{} is plain text, which has no columns: leave out --column", file.path.string());
    }
    builder.end_file();
    done += counted;
  }
  if (builder.documents() == 0) {
    fail("there is no text in {}", data.files.size() == 1
                                       ? data.files[0].path.string()
                                       : fmt::format("the {} data files", data.files.size()));
  }
  progress({task, Progress::Unit::bytes, data.bytes, data.bytes});
}

}  // namespace

Documents documents_in(const DataFiles& data, const Columns& columns) {
  return {std::bind_front(read_documents, data, columns), data.bytes};
}

}  // namespace kogia
