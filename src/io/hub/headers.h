#pragma once

#include <filesystem>
#include <string>

#include "io/hub/remote.h"
#include "io/hub/store.h"

namespace kogia::hub {

// Makes `place` the header file (io/header_file.h) of a GGUF or safetensors file, unless it is that
// already, and returns the bytes that it holds. It fetches at most twice the header, or 64 kB.
std::string fetch_header(Remote& remote, const Store& store, const RemoteFile& file,
                         const std::filesystem::path& place);

}  // namespace kogia::hub
