#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "train/data/documents.h"

namespace kogia {

// The lines of the validation text, whatever white space is around them, in 16 bytes each.
class HeldOutLines {
 public:
  HeldOutLines(const Documents& validation, std::string_view further_line);

  // A line that the data repeats often, such as a system prompt, makes no passage by itself. So
  // each part that is counted can only lessen what is removed from any.
  void count_in(const DocumentPart& part);
  // Text that has no other lines is itself what the data repeats. If so, this forgets the counts,
  // and returns true.
  bool forget_if_all_common();

  // Nothing of a part that has no other lines, or of a short document with a passage of these.
  // Otherwise the part without such passages.
  [[nodiscard]] std::string removed_from(const DocumentPart& part) const;

 private:
  // Its place in the lists, or -1.
  [[nodiscard]] Size find(std::string_view words) const;

  std::vector<std::size_t> hashes_;  // sorted
  std::vector<Size> counts_;
};

}  // namespace kogia
