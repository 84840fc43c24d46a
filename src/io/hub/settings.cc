#include "io/hub/settings.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <fstream>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/fs/private_files.h"
#include "base/integers.h"

namespace kogia::hub {
namespace {

namespace fs = std::filesystem;

// The first of these variables that is set and not empty.
std::string variable(std::initializer_list<const char*> names, const std::string& otherwise = {}) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return otherwise;
}

bool is_on(const std::string& value) {
  return is_among(lower_ascii(value), {"1", "on", "yes", "true"});
}

std::string required_home() {
  const fs::path home = home_folder();
  if (home.empty()) fail("there is no home folder for the model cache: set HF_HOME");
  return home;
}

// Expands a leading ~, $NAME and ${NAME}, which reach us as they are from Dockerfiles and .env
// files. An unset name stays.
fs::path expand(std::string path) {
  if (path == "~" || path.starts_with("~/")) path.replace(0, 1, required_home());
  for (std::size_t at = path.find('$'); at != std::string::npos; at = path.find('$', at)) {
    const bool braced = path[at + 1] == '{';
    const std::size_t begin = at + (braced ? 2 : 1);
    std::size_t end = begin;
    while (is_ascii_word_character(path[end])) ++end;
    const char* value = std::getenv(path.substr(begin, end - begin).c_str());
    if (value == nullptr || (braced && path[end] != '}')) {
      at = end;
    } else {
      path.replace(at, end + (braced ? 1 : 0) - at, value);
      at += std::string_view(value).size();
    }
  }
  return path;
}

std::string find_token(const fs::path& home) {
  if (is_on(variable({"HF_HUB_DISABLE_IMPLICIT_TOKEN"}))) return {};
  std::string token = variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  if (token.empty()) std::ifstream(expand(variable({"HF_TOKEN_PATH"}, home / "token"))) >> token;
  std::erase_if(token, [](unsigned char c) { return c <= ' ' || c > '~'; });  // a BOM too
  return token;
}

std::chrono::seconds timeout(const char* name) {
  const std::string text = variable({name}, "0");
  Size seconds = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), seconds);
  if (error != std::errc() || *end != '\0' || seconds < 0) {
    fail("{} must be a whole number of seconds, not '{}'", name, text);
  }
  constexpr Size day = 86'400;  // libcurl refuses what overflows an int of milliseconds
  return std::chrono::seconds(seconds == 0 ? 10 : std::min(seconds, day));
}

}  // namespace

Settings settings_from_environment() {
  const fs::path home =
      expand(variable({"HF_HOME"}, variable({"XDG_CACHE_HOME"}, "~/.cache") + "/huggingface"));
  std::string endpoint = variable({"HF_ENDPOINT"}, "https://huggingface.co");
  while (endpoint.ends_with('/')) endpoint.pop_back();
  if (!endpoint.starts_with("https://") && !endpoint.starts_with("http://")) {
    fail("HF_ENDPOINT must start with https:// or http://, unlike '{}'", endpoint);
  }
  return {.cache = expand(variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home / "hub")),
          .endpoint = endpoint,
          .token = find_token(home),
          .certificates = variable({"SSL_CERT_FILE"}),
          .offline = is_on(variable({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"})),
          .metadata_timeout = timeout("HF_HUB_ETAG_TIMEOUT"),
          .download_timeout = timeout("HF_HUB_DOWNLOAD_TIMEOUT")};
}

}  // namespace kogia::hub
