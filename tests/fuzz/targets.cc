#include "fuzz/targets.h"

#include <fmt/format.h>

#include <cstdint>
#include <fstream>
#include <utility>

#include "base/fs/files.h"

namespace kogia::test {
namespace {

const FuzzTarget* last_target = nullptr;
const FuzzTarget* chosen_target = nullptr;

void choose_target() {
  const char* const name = std::getenv("KOGIA_FUZZ_TARGET");
  std::string names;
  for (chosen_target = last_target; chosen_target != nullptr;
       chosen_target = chosen_target->previous) {
    if (name != nullptr && chosen_target->name == name) return;
    names += fmt::format(" {}", chosen_target->name);
  }
  fmt::print(stderr, "set KOGIA_FUZZ_TARGET to one of:{}\n", names);
  std::exit(2);
}

void write_seeds(const std::filesystem::path& folder) {
  for (int number = 0; const std::string& seed : chosen_target->seeds()) {
    std::ofstream(folder / fmt::format("seed-{}", ++number), std::ios::binary) << seed;
  }
}

}  // namespace

FuzzTarget::FuzzTarget(std::string_view name, Run run, Seeds (*seeds)()) noexcept
    : name(name), run(run), seeds(seeds), previous(std::exchange(last_target, this)) {}

std::filesystem::path as_file(std::string_view name, std::string_view bytes) {
  static TemporaryFolder folder;
  // Some file systems flush a file that is overwritten.
  std::filesystem::remove(folder.path() / name);
  return folder.write(name, bytes);
}

Seeds data_files_named(std::string_view name) {
  Seeds files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(data_path(""))) {
    if (entry.path().filename() == name) files.push_back(read_file(entry.path(), 10'000'000));
  }
  return files;
}

}  // namespace kogia::test

extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** /*arguments*/) {
  kogia::test::choose_target();
  if (const char* const folder = std::getenv("KOGIA_FUZZ_SEEDS")) kogia::test::write_seeds(folder);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  kogia::test::chosen_target->run({reinterpret_cast<const char*>(data), size});
  return 0;
}
