#pragma once

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "process.h"
#include "support/support.h"

namespace kogia::test {

// A copy of a tiny model, with a tokenizer in which <s> is 0, </s> is 1 and most ids are the byte
// that they stand for. The model knows them up to 'd'.
class Command : public testing::Test {
 protected:
  Command();

  // Sets keys of one of the model's JSON files, or makes the file.
  void change(const std::string& name, const Json& keys);
  std::string file(std::string_view bytes);

  // `kogia COMMAND MODEL flags...`
  [[nodiscard]] Arguments line(const std::string& command, Arguments flags) const;
  // What it prints with --json, having succeeded.
  Json json(const std::string& command, Arguments flags, std::string_view input = {}) const;

  TemporaryFolder folder;
  std::filesystem::path model = folder.path() / "model";
  // The same weights with no tokenizer.
  std::string bare_model = data_path("models/gqa");

 private:
  int files_ = 0;
};

// That status, no output, and one line on standard error that holds `message`.
testing::AssertionResult fails(const Outcome& outcome, int status, std::string_view message);

}  // namespace kogia::test
