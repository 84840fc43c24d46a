#pragma once

// Which of a repository's files make up a checkpoint.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "io/config/storage_config.h"
#include "io/hub/listing.h"
#include "io/hub/names.h"
#include "io/hub/store.h"
#include "io/safetensors/safetensors.h"
#include "kogia/hub.h"

namespace kogia::hub {

// The files other than weights that `needed` covers, where a repository has them. Named templates
// and a chat encoder's files are found among the `listed` ones; V4's encoder is always named, so
// that a snapshot that another program made without it is not taken for whole. So is
// tiktoken.model, unless tokenizer.json is listed.
std::vector<std::string> small_files(Files needed, const FileNames& listed);

// Fails, saying what the repository holds instead, if it lacks a file that `needed` cannot do
// without.
void require_files(const Listing& listing, Files needed, const ModelName& model);

// Those of a GGUF model's parts that `needed` covers. The first holds the tokenizer, but what the
// model is depends on the tensors in all of them.
std::vector<std::string> needed_parts(std::vector<std::string> parts, Files needed);

// From worst to best.
enum class Cached : std::uint8_t {
  no,
  essentials,  // an optional file is neither here nor known to be absent, or the hub may have
               // a better match for QUANT
  wholly,
};
struct CachedModel {
  Cached state = Cached::no;
  std::filesystem::path path;  // what `locate` gives
};
CachedModel cached(const Store& store, const ModelName& model, Files needed);

}  // namespace kogia::hub
