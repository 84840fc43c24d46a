#pragma once

#include <functional>
#include <string_view>

#include "kogia/data.h"
#include "kogia/progress.h"
#include "train/data/data_files.h"

namespace kogia {

// A document, or a stretch of a long one. Cuts fall between a word and a space where they can, so
// that the parts give the same tokens as the whole.
struct DocumentPart {
  static constexpr std::size_t most_bytes = 1 << 18;

  std::string_view text;  // valid UTF-8, not empty
  bool first = false;
  bool last = false;
  const std::filesystem::path* file = nullptr;  // where it is read straight from one
};

using VisitPart = std::function<void(const DocumentPart&)>;

// Text that can be read many times, in bounded memory.
struct Documents {
  // Visits them in order. Progress is in the files' bytes, under the name `task`.
  std::function<void(const VisitPart&, std::string_view task, const ProgressCallback&)> read;
  Size bytes = 0;  // about
};

// A file of rows has one in each row's `text`. In a text file a line <|endoftext|> ends one, and
// the blank lines and final white space around it are left out. Reading bad input is an Error that
// names the file and line, and so is data with no text.
Documents documents_in(const DataFiles& data, const Columns& columns = {});

}  // namespace kogia
