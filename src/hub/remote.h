#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/integers.h"
#include "hub/http.h"
#include "hub/listing.h"
#include "hub/names.h"
#include "hub/settings.h"

namespace kogia::hub {

struct RemoteFile {
  std::string name;
  std::string url;
  std::string hash;  // SHA-256 of a large file, or git's SHA-1 of a small one
  Size size = 0;
};

// One model on the hub. Failures are Unavailable, with what the user can do about them.
class Remote {
 public:
  Remote(const Settings& settings, ModelName model, const Pulse& pulse);

  // Tries once, so that a caller with no network hears of it quickly.
  Listing list(const std::string& revision);
  RemoteFile describe(const std::string& commit, const std::string& name);
  // Hands over the file's bytes from `offset` to its end, in order, across dropped connections.
  void read(const RemoteFile& file, Size offset, const std::function<void(std::string_view)>& take);

 private:
  // `missing` says what a plain 404 means for this request.
  void check(const Response& response, const std::string& missing) const;
  // Waits longer with each failure in a row; false when there have been too many.
  [[nodiscard]] bool wait_to_retry(int failures) const;

  Settings settings_;
  ModelName model_;
  Pulse pulse_;
  Http http_;
};

}  // namespace kogia::hub
