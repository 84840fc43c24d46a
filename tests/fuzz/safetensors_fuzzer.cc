// A safetensors file is refused, or its tensors lie apart inside it and fit their shapes.

#include "fuzz/targets.h"
#include "io/safetensors/safetensors.h"

namespace kogia::test {
namespace {

void fuzz_safetensors(std::string_view input) {
  with_and_without_weights(input, [](std::span<const std::byte> file) {
    std::vector<StoredTensor> tensors;
    if (!accepts([&] { tensors = parse_safetensors(file, "input"); })) return;
    demand_inside_and_apart(tensors, file);
    for (const StoredTensor& tensor : tensors) {
      demand(std::ssize(tensor.bytes) == tensor_bytes(tensor, "input"));
    }
  });
}

Seeds safetensors_seeds() {
  Seeds files = data_files_named("model.safetensors");
  for (std::string& file : files) {
    file = without_weights(file, parse_safetensors(std::as_bytes(std::span(file)), "seed"));
  }
  return files;
}

const FuzzTarget safetensors_target("safetensors", fuzz_safetensors, safetensors_seeds);

}  // namespace
}  // namespace kogia::test
