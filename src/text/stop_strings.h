#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kogia {

// Cuts streamed text before the first stop string to be completed, wherever the pieces are split.
// Pieces of whole UTF-8 characters give results of whole characters.
class StopStrings {
 public:
  // An empty string, or one that is not UTF-8, is an Error.
  explicit StopStrings(std::vector<std::string> stops);

  // The text that is now certain to come before any stop string. What could begin one is held back.
  std::string push(std::string_view piece);
  // What is still held back, for when the text ends with no stop string.
  std::string finish();

  [[nodiscard]] bool stopped() const { return matched_.has_value(); }
  [[nodiscard]] const std::optional<std::string>& matched() const { return matched_; }

 private:
  [[nodiscard]] bool begins_a_stop(std::string_view text) const;

  std::vector<std::string> stops_;
  std::string held_;
  std::optional<std::string> matched_;
};

}  // namespace kogia
