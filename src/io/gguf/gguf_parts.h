#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/fs/mapping.h"
#include "io/gguf/gguf_file.h"

namespace kogia {

// The mapped files of one GGUF model, as one table of tensors.
struct GgufParts {
  struct Entry : GgufTensor {
    Size part = 0;
    bool used = false;
  };

  // Checks every part's header, and that the parts belong together.
  explicit GgufParts(const std::filesystem::path& first, Need need = Need::values);

  // Null if there is none.
  [[nodiscard]] const Entry* find(std::string_view name) const;
  // "<its file>: tensor <name> <problem>".
  [[noreturn]] void refuse(const Entry& entry, std::string_view problem) const;

  std::vector<std::string> paths;
  std::vector<std::unique_ptr<MappedFile>> files;
  GgufMetadata metadata;  // the first part's
  std::map<std::string_view, Entry> tensors;
};

// Maps one part, with an error that says what to do if it is missing.
std::unique_ptr<MappedFile> map_gguf_part(const std::filesystem::path& path);

}  // namespace kogia
