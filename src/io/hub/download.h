#pragma once

#include <functional>
#include <span>

#include "base/integers.h"
#include "io/hub/remote.h"
#include "io/hub/store.h"

namespace kogia::hub {

// Bytes that are here, with those of earlier runs, and bytes in all the blobs that were missing.
using Report = std::function<void(Size done, Size total)>;

bool is_complete(const Store& store, const RemoteFile& file);

// Puts each file's verified blob in the store, after checking that all of them fit. Whatever stops
// it, the next call goes on from there.
void download_blobs(Remote& remote, const Store& store, std::span<const RemoteFile> files,
                    const Report& report);

}  // namespace kogia::hub
