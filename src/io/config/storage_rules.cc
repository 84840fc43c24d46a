#include "io/config/storage_rules.h"

#include <algorithm>

#include "base/fail.h"

namespace kogia {

StorageRules::StorageRules(const ModelConfig& config)
    : rules_(config.storage.rules),
      layout_(rules_.empty() ? Layout::standard : released_layout(config)),
      layers_(std::ssize(config.layers)) {
  constexpr Size most_expressions = 4096;
  for (Size i = 0; i < std::ssize(rules_); ++i) {
    const std::string_view modules = rules_[i].modules;
    if (!modules.starts_with("re:")) {
      names_.try_emplace(bare_name(modules), i);
    } else if (std::ssize(expressions_) < most_expressions) {
      expressions_.try_emplace(i, modules.substr(3), "quantization_config");
    } else {
      fail("quantization_config names modules by more than {} patterns", most_expressions);
    }
  }
}

const StorageRule* StorageRules::find(WeightId id) {
  if (rules_.empty()) return nullptr;
  const auto [place, is_new] = found_.try_emplace({id.layer, id.role});
  if (is_new) {
    id.expert = 0;
    place->second = first_match(module_of(tensor_name(layout_, id, layers_)));
  }
  return place->second < std::ssize(rules_) ? &rules_[place->second] : nullptr;
}

Size StorageRules::first_match(const std::string& module) const {
  Size first = std::ssize(rules_);
  // A name stands for all the modules inside its own, too.
  const std::string bare = bare_name(module) + '.';
  for (std::size_t end = bare.find('.'); end != std::string::npos; end = bare.find('.', end + 1)) {
    if (const auto named = names_.find(bare.substr(0, end)); named != names_.end()) {
      first = std::min(first, named->second);
    }
  }
  const std::string unwrapped = module.substr(std::string_view(layout_.wrapper).size());
  for (const auto& [index, expression] : expressions_) {
    if (index > first) break;
    if (expression.matches(module) || expression.matches(unwrapped)) return index;
  }
  return first;
}

}  // namespace kogia
