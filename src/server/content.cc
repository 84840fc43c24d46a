#include "server/content.h"

#include <fmt/format.h>

namespace kogia::server {
namespace {

bool is_text_part(const std::string& type) {
  return type == "text" || type.ends_with("_text");  // input, output, reasoning or summary
}

// Anthropic's documents hold text, parts, or a file.
std::string read_document(const Field& part) {
  const Field source = part["source"];
  const std::string type = source["type"].text_or("");
  std::string text = part["title"].text_or("");
  append_text(text, part["context"].text_or(""));
  append_text(text, type == "text"      ? source["data"].text()
                    : type == "content" ? read_content(source["content"])
                                        : "[file left out: this model reads only text]");
  return text;
}

}  // namespace

std::string read_content_part(const Field& part) {
  if (part.is_text()) return part.text();
  const std::string type = part["type"].text();
  if (is_text_part(type)) return part["text"].text();
  if (type == "refusal") return part["refusal"].text();
  if (type == "document") return read_document(part);
  if (type == "search_result") {
    return fmt::format("{} ({})\n\n{}", part["title"].text_or(""), part["source"].text_or(""),
                       read_content(part["content"]));
  }
  std::string_view kind = type;
  for (const std::string_view medium : {"image", "audio", "video", "file"}) {
    if (type.find(medium) != std::string::npos) kind = medium;
  }
  return fmt::format("[{} left out: this model reads only text]", kind);
}

std::string read_content(const Field& content, std::string_view separator) {
  if (content.is_text()) return content.text();
  std::string text;
  for (const Field& part : content.items()) append_text(text, read_content_part(part), separator);
  return text;
}

void append_text(std::string& joined, std::string_view text, std::string_view separator) {
  if (!joined.empty() && !text.empty()) joined += separator;
  joined += text;
}

}  // namespace kogia::server
