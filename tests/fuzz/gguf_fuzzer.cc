// A GGUF file is refused, or its tensors lie apart inside it and fit their shapes. Its metadata
// then gives a model and sampling defaults, or an Error.

#include <nlohmann/json.hpp>
#include <numeric>

#include "fuzz/targets.h"
#include "io/gguf/gguf_file.h"
#include "io/gguf/gguf_generation.h"
#include "io/open_model.h"
#include "support/gguf_draft.h"

namespace kogia::test {
namespace {

void fuzz_gguf(std::string_view input) {
  bool is_whole = false;
  with_and_without_weights(input, [&](std::span<const std::byte> file) {
    GgufContents contents;
    is_whole = accepts([&] { contents = parse_gguf(file, "input"); });
    demand_inside_and_apart(contents.tensors, file);
    for (const GgufTensor& tensor : contents.tensors) {
      const Size values =
          std::accumulate(tensor.shape.begin(), tensor.shape.end(), Size{1}, std::multiplies());
      demand(std::ssize(tensor.bytes) == bytes_of(tensor.format, values));
    }
  });
  if (!is_whole) return;
  const std::filesystem::path path = as_gguf_file(with_weights(input));
  accepts([&] { open_model(path); });
  std::vector<std::string> notices;
  accepts([&] { read_gguf_generation_config(path, notices); });
}

Seeds gguf_seeds() {
  Seeds headers;
  for (const auto& entry : std::filesystem::directory_iterator(data_path("gguf"))) {
    const std::string file =
        GgufDraft::golden(entry.path().filename())
            .with({{"general.sampling.temp", 0.5}, {"general.sampling.top_k", 4}})
            .bytes();
    headers.push_back(
        without_weights(file, parse_gguf(std::as_bytes(std::span(file)), "seed").tensors));
    open_model(as_gguf_file(with_weights(headers.back())));  // or it would reach little
  }
  return headers;
}

const FuzzTarget gguf_target("gguf", fuzz_gguf, gguf_seeds);

}  // namespace
}  // namespace kogia::test
