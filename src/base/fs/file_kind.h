#pragma once

// Tells text from the other kinds of file in which data comes, so that none is read as text.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string_view>

namespace kogia {

// So much of a file's start tells its kind.
constexpr std::size_t file_head_bytes = 1 << 16;

// Fails for an archive, a binary table, a PDF, UTF-16 or a Git LFS pointer.
void refuse_encoded(std::string_view head, std::string_view origin);

enum class TextKind : std::uint8_t { plain, json_lines, json_array, indented_json, table, xml };

// By the extension, or else by the first `file_head_bytes` of `text`.
TextKind text_kind(const std::filesystem::path& file, std::string_view text);

// "JSON Lines", "a JSON array", ...
std::string_view describe(TextKind kind);

}  // namespace kogia
