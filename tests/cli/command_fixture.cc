#include "command_fixture.h"

#include <algorithm>

namespace kogia::test {
namespace {

// Byte-level BPE writes the bytes that do not print as the characters from U+0100 on.
Json byte_vocabulary() {
  Json vocabulary = {{"<s>", 0}, {"</s>", 1}};
  int unprintable = 2;
  for (int byte = 2; byte < 256; ++byte) {
    const bool prints = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    const int code = prints ? byte : 0x100 + unprintable++;
    const std::string two_bytes = {static_cast<char>(0xC0 | code >> 6),
                                   static_cast<char>(0x80 | (code & 0x3F))};
    vocabulary[code < 0x80 ? std::string(1, static_cast<char>(code)) : two_bytes] = byte;
  }
  // The model's 101 ids should also write characters of several bytes, and broken ones.
  for (const auto& [control, high] : {std::pair{"Ă", "Â"}, {"ă", "Ľ"}, {"Ą", "ä"}, {"ą", "¸"}}) {
    std::swap(vocabulary.at(control), vocabulary.at(high));
  }
  return vocabulary;
}

Json special_token(int id, const char* content) {
  return {{"id", id},        {"content", content}, {"special", true},    {"single_word", false},
          {"lstrip", false}, {"rstrip", false},    {"normalized", false}};
}

}  // namespace

Command::Command() {
  setenv("XDG_CACHE_HOME", folder.path().c_str(), 1);  // or runs would share their prompts
  std::filesystem::copy(bare_model, model);
  const Json byte_level = {{"type", "ByteLevel"}, {"add_prefix_space", false}, {"use_regex", true}};
  change("tokenizer.json",
         {{"model", {{"type", "BPE"}, {"vocab", byte_vocabulary()}, {"merges", Json::array()}}},
          {"added_tokens", {special_token(0, "<s>"), special_token(1, "</s>")}},
          {"pre_tokenizer", byte_level},
          {"decoder", byte_level}});
}

void Command::change(const std::string& name, const Json& keys) {
  Json object = std::filesystem::exists(model / name) ? read_json(model / name) : Json::object();
  object.update(keys);
  folder.write("model/" + name, object.dump());
}

std::string Command::file(std::string_view bytes) {
  return folder.write("input-" + std::to_string(++files_), bytes);
}

Arguments Command::line(const std::string& command, Arguments flags) const {
  flags.insert(flags.begin(), {command, model});
  return flags;
}

Json Command::json(const std::string& command, Arguments flags, std::string_view input) const {
  flags.emplace_back("--json");
  const Outcome outcome = run(line(command, flags), input);
  EXPECT_EQ(outcome.status, 0) << outcome.errors;
  return Json::parse(outcome.output);
}

testing::AssertionResult fails(const Outcome& outcome, int status, std::string_view message) {
  if (outcome.status == status && outcome.output.empty() && outcome.errors.starts_with("kogia: ") &&
      std::ranges::count(outcome.errors, '\n') == 1 &&
      outcome.errors.find(message) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "status " << outcome.status << ", output \""
                                     << outcome.output << "\", errors \"" << outcome.errors << '"';
}

}  // namespace kogia::test
