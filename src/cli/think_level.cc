#include "cli/think_level.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "cli/text.h"

namespace kogia::cli {
namespace {

// The last four are in the order of ReasoningEffort.
constexpr std::array<std::string_view, 6> think_settings = {"off",    "on",   "low",
                                                            "medium", "high", "max"};

}  // namespace

std::string think_problem(std::string_view setting, std::string_view origin) {
  if (std::ranges::count(think_settings, setting) > 0) return {};
  return fmt::format("{} takes off, on, low, medium, high or max, not {:.60}", origin,
                     quote(setting));
}

void apply_think(std::string_view setting, Conversation& conversation) {
  if (setting.empty()) return;
  const Size level = std::ranges::find(think_settings, setting) - think_settings.begin();
  conversation.thinking = level > 0;
  if (level > 1) conversation.effort = static_cast<ReasoningEffort>(level - 2);
}

}  // namespace kogia::cli
