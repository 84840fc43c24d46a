#include "io/gguf/gguf_parts.h"

#include <algorithm>

#include "base/ascii.h"
#include "base/fail.h"
#include "io/gguf/gguf_paths.h"

namespace kogia {
namespace {

Size split_number(const GgufMetadata& metadata, std::string_view key, Size absent) {
  const auto found = metadata.find(key);
  if (found == metadata.end()) return absent;
  return std::clamp<Size>(found->second.integer().value_or(absent), 0, 1 << 30);
}

void check_split_place(const GgufMetadata& metadata, const std::string& path, Size part,
                       Size parts) {
  const Size number = split_number(metadata, "split.no", 0);
  const Size count = std::max<Size>(split_number(metadata, "split.count", 1), 1);  // 0 once merged
  if (number == part && count == parts) return;
  if (parts == 1) {
    fail(
        "{} is part {} of {} of a split model; give all its parts their names back, which end "
        "like -00001-of-{:05}.gguf",
        path, number + 1, count, count);
  }
  fail("{} is named as part {} of {}, but holds part {} of {}; download it again", path, part + 1,
       parts, number + 1, count);
}

}  // namespace

std::unique_ptr<MappedFile> map_gguf_part(const std::filesystem::path& path) {
  std::error_code unreadable;
  if (!std::filesystem::exists(path, unreadable) && !unreadable) {
    const std::size_t parts = gguf_part_names(path.string()).size();
    if (parts == 1) fail("{} does not exist", path.string());
    fail(
        "{} is missing, and the model needs all its {} parts in one folder; download it again, "
        "for example with `kogia pull`",
        path.string(), parts);
  }
  return std::make_unique<MappedFile>(path);
}

GgufParts::GgufParts(const std::filesystem::path& first, Need need)
    : paths(gguf_part_names(first.string())) {
  for (Size part = 0; part < std::ssize(paths); ++part) {
    files.push_back(map_gguf_part(paths[part]));
    GgufContents contents = parse_gguf(files.back()->bytes(), paths[part], need);
    check_split_place(contents.metadata, paths[part], part, std::ssize(paths));
    if (part == 0) metadata = std::move(contents.metadata);
    for (GgufTensor& tensor : contents.tensors) {
      const auto [place, fresh] = tensors.try_emplace(tensor.name);
      if (!fresh) {
        refuse(place->second, fmt::format("occurs twice, the second time in {}; download the "
                                          "model again",
                                          paths[part]));
      }
      place->second = {std::move(tensor), part};
    }
  }
  const Size expected = split_number(metadata, "split.tensors.count", std::ssize(tensors));
  if (paths.size() > 1 && expected != std::ssize(tensors)) {
    fail(
        "{}: split.tensors.count is {}, but the parts hold {} tensors; they may come from "
        "different uploads, so download them all again",
        paths[0], expected, tensors.size());
  }
}

const GgufParts::Entry* GgufParts::find(std::string_view name) const {
  const auto found = tensors.find(name);
  return found == tensors.end() ? nullptr : &found->second;
}

void GgufParts::refuse(const Entry& entry, std::string_view problem) const {
  fail("{}: tensor {} {}", paths[entry.part], printable_ascii(entry.name), problem);
}

}  // namespace kogia
