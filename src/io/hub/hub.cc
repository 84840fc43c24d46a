#include "kogia/hub.h"

#include <optional>

#include "base/fail.h"
#include "io/gguf/gguf_paths.h"
#include "io/hub/checkpoint_files.h"
#include "io/hub/errors.h"
#include "io/hub/names.h"
#include "io/hub/settings.h"
#include "io/hub/snapshot.h"
#include "io/hub/store.h"

namespace kogia {
namespace {

namespace fs = std::filesystem;
using hub::Cached;

bool names_a_file(std::string_view model) {
  return model.ends_with(".json") || model.ends_with(".safetensors") ||
         (model.ends_with(".gguf") && model.find(':') == std::string_view::npos);
}

[[noreturn]] void fail_to_write(const fs::filesystem_error& error) {
  fail("cannot write to the model cache at {}: {}; HF_HOME moves the cache", error.path1().string(),
       error.code().message());
}

fs::path locate_by_name(const hub::ModelName& model, Files needed, const ProgressCallback& progress,
                        const ModelCheck& check) {
  const hub::Settings settings = hub::settings_from_environment();
  const hub::Store store(settings.cache, model.repository);
  auto [found, path] = hub::cached(store, model, needed);
  if (found == Cached::wholly || (found == Cached::essentials && settings.offline)) {
    return std::move(path);
  }
  if (settings.offline) {
    throw hub::Unavailable(fmt::format(
        "the cache at {} lacks files of {}, and HF_HUB_OFFLINE forbids downloading them",
        settings.cache.string(), model.text()));
  }
  // Asking about optional files must not stop a model that another program has cached.
  try {
    const hub::Purpose purpose =
        found == Cached::no ? hub::Purpose::complete : hub::Purpose::confirm;
    return hub::complete_snapshot(settings, {model, needed, purpose, progress, check});
  } catch (const hub::Unavailable&) {
    if (found == Cached::no) throw;
  } catch (const fs::filesystem_error& error) {
    if (found == Cached::no) fail_to_write(error);
  }
  return std::move(path);
}

}  // namespace

fs::path locate(std::string_view model, Files needed, const ProgressCallback& progress,
                const ModelCheck& check) {
  fs::path path(model);
  std::error_code error;
  if (fs::exists(path, error)) {
    return needed == Files::tokenizer ? path : find_gguf(path).value_or(path);
  }
  if (error) fail("cannot open '{}': {}", model, error.message());
  const std::optional<hub::ModelName> name = hub::parse_name(model);
  if (!name || names_a_file(model)) {
    fail(
        "there is no file or folder '{}', and it is not a hub name (owner/name[:QUANT][@revision])",
        model);
  }
  try {
    return locate_by_name(*name, needed, progress, check);
  } catch (const hub::Unavailable& reason) {
    if (!fs::is_directory(*path.begin(), error)) throw;
    fail("there is no file or folder '{}', and {}", model, reason.what());
  }
}

fs::path pull(std::string_view name, const ProgressCallback& progress, const ModelCheck& check) {
  const std::optional<hub::ModelName> model = hub::parse_name(name);
  if (!model) fail("'{}' is not a hub name (owner/name[:QUANT][@revision])", name);
  const hub::Settings settings = hub::settings_from_environment();
  if (settings.offline) fail("cannot pull {} while HF_HUB_OFFLINE is set", name);
  try {
    return hub::complete_snapshot(settings,
                                  {*model, Files::all, hub::Purpose::update, progress, check});
  } catch (const fs::filesystem_error& error) {
    fail_to_write(error);
  }
}

}  // namespace kogia
