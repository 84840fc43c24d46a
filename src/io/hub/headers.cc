#include "io/hub/headers.h"

#include <algorithm>

#include "base/fs/files.h"
#include "io/gguf/gguf_file.h"
#include "io/header_file.h"
#include "io/safetensors/safetensors.h"

namespace kogia::hub {
namespace {

// The least that the header takes, if that is more than `start` holds, and otherwise 0.
Size bytes_needed(const RemoteFile& file, const std::string& start) {
  const std::string stored = header_file(start, file.size);
  const auto bytes = std::as_bytes(std::span(stored));
  const bool safetensors = file.name.ends_with(".safetensors");
  try {
    if (safetensors) {
      parse_safetensors(bytes, file.name, Need::shapes);
    } else {
      parse_gguf(bytes, file.name, Need::shapes);
    }
    return 0;
  } catch (const ShortHeader& header) {
    return header.needed();
  } catch (const Error&) {
    if (safetensors) throw;
    // The tokenizer serves even where the tensors do not. Their reader will meet this error again.
    parse_gguf_metadata(bytes, file.name);
    return 0;
  }
}

}  // namespace

std::string fetch_header(Remote& remote, const Store& store, const RemoteFile& file,
                         const std::filesystem::path& place) {
  std::string start;
  if (!is_symlink(place) && size_on_disk(place) >= 0) {
    const std::string stored = read_file(place, Size{1} << 30);
    const FileStart kept(std::as_bytes(std::span(stored)), place.string(), Need::shapes);
    if (!kept.has_values) return std::string(kept.text);
  }
  // A GGUF file does not say where its header ends.
  for (Size needed = 64 << 10; needed > 0; needed = bytes_needed(file, start)) {
    const Size end = std::min(std::max<Size>(needed, 2 * std::ssize(start)), file.size);
    remote.read(file, std::ssize(start), end, [&](std::string_view bytes) { start += bytes; });
  }
  store.write(place, header_file(start, file.size));
  return start;
}

}  // namespace kogia::hub
