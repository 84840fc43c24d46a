#pragma once

#include <cstdlib>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "support/support.h"

namespace kogia::test {

using Seeds = std::vector<std::string>;

// NAME_fuzzer.cc makes one, as a constant. The program runs that which KOGIA_FUZZ_TARGET names.
struct FuzzTarget {
  using Run = void (*)(std::string_view input);

  FuzzTarget(std::string_view name, Run run, Seeds (*seeds)()) noexcept;

  std::string_view name;
  Run run;
  Seeds (*seeds)();
  const FuzzTarget* previous;
};

// libFuzzer prints the stack, and keeps the input.
inline void demand(bool holds) {
  if (!holds) std::abort();
}

// Whether `read` ends without an Error. Any other exception is a fault.
template <class Read>
bool accepts(const Read& read) {
  return error_of(read) == "no error";
}

// Mutations would be wasted on weights. So a seed ends where they start, and this adds some.
inline std::string with_weights(std::string_view header) {
  return std::string(header).append(500'000, '\x3F');  // positive in every float format
}

// Calls read(file) on the input as it is, and then with weights.
template <class Read>
void with_and_without_weights(std::string_view input, const Read& read) {
  read(std::as_bytes(std::span(input)));
  const std::string file = with_weights(input);
  read(std::as_bytes(std::span(file)));
}

template <class Tensors>
std::string without_weights(const std::string& file, const Tensors& tensors) {
  return {file.data(), reinterpret_cast<const char*>(tensors.at(0).bytes.data())};
}

template <class Tensors>
void demand_inside_and_apart(const Tensors& tensors, std::span<const std::byte> file) {
  const std::byte* end = file.data();
  for (const auto& tensor : tensors) {
    if (tensor.bytes.empty()) continue;
    demand(tensor.bytes.data() >= end);
    end = tensor.bytes.data() + tensor.bytes.size();
  }
  demand(end <= file.data() + file.size());
}

// Replaces the last one of that name, in a folder that goes when the program ends.
std::filesystem::path as_file(std::string_view name, std::string_view bytes);
inline std::filesystem::path as_gguf_file(std::string_view bytes) {
  return as_file("model.gguf", bytes);
}

// The contents of the files with this name under tests/data.
Seeds data_files_named(std::string_view name);

}  // namespace kogia::test
