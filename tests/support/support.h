#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <string>
#include <string_view>

#include "kogia/error.h"

namespace kogia::test {

// A file under tests/data.
std::filesystem::path data_path(std::string_view name);
// A file under ../shared, which holds outside data and is absent on most machines.
std::filesystem::path shared_path(std::string_view name);

#define KOGIA_NEEDS_SHARED()                                    \
  if (!std::filesystem::exists(kogia::test::shared_path(""))) { \
    GTEST_SKIP() << "needs the outside data in ../shared";      \
  }

class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  // Makes the folders on the way.
  std::filesystem::path write(std::string_view name, std::string_view bytes);

 private:
  std::filesystem::path path_;
};

// The message of the Error that `action` throws, or "no error".
template <class Action>
std::string error_of(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace kogia::test
