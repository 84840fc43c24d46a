#include "base/fs/file_kind.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <sstream>

#include "base/ascii.h"
#include "base/fail.h"

namespace kogia {
namespace {

struct Signature {
  std::string_view start;
  std::string_view complaint;
};

constexpr auto signatures = std::to_array<Signature>({
    {"\xFF\xFE", "UTF-16 or UTF-32, not UTF-8: save it as UTF-8"},
    {"\xFE\xFF", "UTF-16, not UTF-8: save it as UTF-8"},
    {"\x1F\x8B", "compressed with gzip: unpack it first"},
    {"\x28\xB5\x2F\xFD", "compressed with zstd: unpack it first"},
    {"\xFD\x37zXZ", "compressed with xz: unpack it first"},
    {"BZh91AY&SY", "compressed with bzip2: unpack it first"},
    {"PK\x03\x04", "a zip archive or an office document: unpack it, or export its text"},
    {"PAR1\x15", "Parquet: export its text"},
    {{"ARROW1\0", 7}, "an Arrow table: export its text"},
    {"\xFF\xFF\xFF\xFF", "an Arrow table: export its text"},
    {"%PDF-", "a PDF: export its text"},
    {"{\\rtf1", "an RTF document: save it as plain text"},
    {"version https://git-lfs", "a Git LFS pointer, not the data: run `git lfs pull`"},
});

// Whether `text` is nothing but JSON values, of which the last may have been `cut`.
bool reads_as_json(std::string_view text, bool cut) {
  std::istringstream stream{std::string(text)};
  try {
    for (nlohmann::json value; !(stream >> std::ws).eof();) stream >> value;
    return true;
  } catch (const nlohmann::json::parse_error&) {
    return cut && stream.eof();
  } catch (const nlohmann::json::out_of_range&) {
    return true;  // a number beyond a double's range
  }
}

}  // namespace

void refuse_encoded(std::string_view head, std::string_view origin) {
  for (const auto& [start, complaint] : signatures) {
    if (head.starts_with(start)) fail("{} is {}", origin, complaint);
  }
}

TextKind text_kind(const std::filesystem::path& file, std::string_view text) {
  const std::string extension = lower_ascii(file.extension().string());
  if (extension == ".csv" || extension == ".tsv" || extension == ".psv") return TextKind::table;

  const bool cut = text.size() >= file_head_bytes;
  text = trimmed_start(without_byte_order_mark(text.substr(0, file_head_bytes)), " \t\r\n");
  if (text.starts_with('[') && reads_as_json(text, cut)) return TextKind::json_array;
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  const bool rows = extension == ".jsonl" || extension == ".ndjson" ||
                    (line.starts_with('{') && reads_as_json(line, cut && line == text));
  if (rows) return TextKind::json_lines;
  if (text.starts_with('{') && reads_as_json(text, cut)) return TextKind::indented_json;
  return extension == ".xml" || text.starts_with("<?xml ") ? TextKind::xml : TextKind::plain;
}

std::string_view describe(TextKind kind) {
  constexpr std::array names = {"plain text",    "JSON Lines",         "a JSON array",
                                "indented JSON", "a CSV or TSV table", "XML"};
  return names.at(static_cast<std::size_t>(kind));
}

}  // namespace kogia
