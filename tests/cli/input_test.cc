#include "command_fixture.h"

namespace kogia::test {
namespace {

using namespace std::string_literals;

TEST_F(Command, AFileReadsTheSameWhicheverSystemSavedIt) {
  const Json clean = json("tokenize", {"-p", "a\n\nb\n"});
  for (const char* saved : {"a\n\nb\n", "a\r\n\r\nb\r\n", "a\r\rb\r", "\ufeffa\n\nb\n"}) {
    EXPECT_EQ(json("tokenize", {"-f", file(saved)}), clean);
  }
  EXPECT_EQ(json("tokenize", {"--tokens", file("\ufeff[\r\n97, 10.0, 1e1,\r\n98, 10]\r\n")}),
            clean);
}

TEST_F(Command, MixedLineEndsAreKeptAndSaid) {
  const Outcome mixed = run(line("tokenize", {"--json", "-f", file("a\r\nb\n")}));
  EXPECT_EQ(Json::parse(mixed.output), json("tokenize", {"-p", "a\r\nb\n"}));
  EXPECT_THAT(mixed.errors, testing::HasSubstr("several kinds of line ends"));
}

TEST_F(Command, APromptAndStandardInputAreTakenByteForByte) {
  for (const std::string text :
       {"\ufeffa\r\n", "[a,b]", "[[aa]]", "-n", "--", "{}", "%%", " \"a\" "}) {
    const Json bytes = std::vector<unsigned char>(text.begin(), text.end());
    EXPECT_EQ(json("tokenize", {"-p", text})["ids"], bytes);
    EXPECT_EQ(json("tokenize", {}, text)["ids"], bytes);
  }
}

TEST_F(Command, RefusesTextThatIsNotUtf8) {
  EXPECT_TRUE(fails(run(line("generate", {"-p", "caf\xe9"})), 1, "not valid UTF-8"));
  EXPECT_TRUE(fails(run(line("score", {}), "a\nb\xe4\xb8"), 1, "line 2, byte 3 is \\xe4"));
  for (const std::string& utf16 : {"\xff\xfe[\0]\0"s, "\xfe\xff\0[\0]"s, "[\0]\0"s}) {
    EXPECT_TRUE(fails(run(line("tokenize", {"-f", file(utf16)})), 1, "UTF-16"));
    EXPECT_TRUE(fails(run(line("tokenize", {"--tokens", file(utf16)})), 1, "UTF-16"));
  }
}

TEST_F(Command, ReadsNoDataSetOrDocumentFormatAsText) {
  const std::string rows = "{\"text\": \"a\"}\n";
  for (const char* command : {"generate", "score", "embed", "tokenize"}) {
    for (const auto& [path, kind] : {std::pair{file(rows), "JSON Lines"},
                                     {file("[" + rows + "]"), "a JSON array"},
                                     {folder.write("a.csv", "a,b\n"), "CSV"},
                                     {file("%PDF-1.4\n"), "a PDF"},
                                     {file("version https://git-lfs.github.com/"), "Git LFS"}}) {
      EXPECT_TRUE(fails(run(line(command, {"-f", path})), 1, kind));
    }
  }
  EXPECT_TRUE(fails(run(line("score", {}), "%PDF-1.4\n"), 1, "a PDF"));
  EXPECT_EQ(json("tokenize", {}, rows)["ids"].size(), rows.size());
  EXPECT_EQ(json("tokenize", {"-f", file("{\"a\": ")})["ids"].size(), 6);
}

TEST_F(Command, RefusesAnEmptyInput) {
  change("tokenizer_config.json", {{"bos_token", "<s>"}, {"add_bos_token", true}});
  for (const char* command : {"generate", "score", "embed"}) {
    for (const Arguments& input :
         {Arguments{"-p", ""}, {}, {"-f", file("\ufeff")}, {"--tokens", file("[]")}}) {
      EXPECT_TRUE(fails(run(line(command, input)), 1, "is empty"));
    }
  }
  EXPECT_TRUE(fails(run(line("score", {"--tokens", file("[5]")})), 1, "at least two"));
}

TEST_F(Command, NamesABadId) {
  const auto score = [&](const std::string& ids) {
    return run(line("score", {"--tokens", file(ids)}));
  };
  for (const std::string id :
       {"-1", "2.5", "\"7\"", "null", "true", "[3]", "99999", "4294967297", "1e+300"}) {
    EXPECT_TRUE(fails(score("[5, " + id + "]"), 1, id + " at position 1"));
  }
  EXPECT_TRUE(fails(score("{\"ids\": [5]}"), 1, "JSON array"));
  EXPECT_TRUE(fails(score("5 6 7"), 1, "not valid JSON"));
  EXPECT_TRUE(fails(score(std::string(100'000, '[')), 1, "nested"));
  EXPECT_TRUE(fails(run(line("tokenize", {"--tokens", file("[256]")})), 1, "out of range"));
}

TEST_F(Command, RefusesAnInputThatIsTooLong) {
  EXPECT_TRUE(fails(run(line("score", {"-f", "/dev/zero"})), 1, "limit of 100.0 MB"));
  EXPECT_TRUE(fails(Process(line("score", {}), Channel::file("/dev/zero")).finish(), 1, "limit"));
  change("config.json", {{"max_position_embeddings", 3000}});
  EXPECT_TRUE(fails(run(line("generate", {}), std::string(3001, 'a')), 1, "context of 3000"));
  EXPECT_TRUE(fails(run(line("embed", {}), std::string(2049, 'a')), 1, "at most 2048"));
}

TEST_F(Command, NamesWhatIsMissing) {
  EXPECT_TRUE(fails(run(line("score", {"-f", "/absent\n.txt"})), 1, "/absent\\n.txt"));
  EXPECT_TRUE(fails(run(line("score", {"-f", model})), 1, "directory"));
  EXPECT_TRUE(fails(run({"score", "/absent", "-p", "HI"}), 1, "/absent"));
  EXPECT_TRUE(fails(run({"score", folder.path(), "-p", "HI"}), 1, "config.json"));
  EXPECT_TRUE(fails(run({"score", model / "config.json", "-p", "HI"}), 1, "give the folder"));
  EXPECT_TRUE(fails(run({"serve", model / "config.json", "--port", "0"}), 1, "give the folder"));
  EXPECT_TRUE(fails(run({"score", bare_model, "-p", "HI"}), 1, "--tokens"));
  EXPECT_TRUE(fails(run({"generate", bare_model, "--tokens", file("[5]"), "--stop", "."}), 1,
                    "need a tokenizer"));
  change("generation_config.json", {{"num_beams", 4}});
  const Outcome hinted = run(line("generate", {"-p", "HI", "-n", "1"}));
  EXPECT_EQ(hinted.status, 0);
  EXPECT_THAT(hinted.errors, testing::HasSubstr("num_beams is 4"));
}

TEST_F(Command, NamesAFlagWithABadValue) {
  for (const auto& [flag, values] : std::initializer_list<std::pair<std::string, Arguments>>{
           {"-n", {"-1", "1.5", "0x10", "", "99999999999999999999"}},
           {"--temperature", {"nan", "inf", "-0.1", "0,7", "hot", ""}},
           {"--top-k", {"-1"}},
           {"--top-p", {"nan", "1.1"}},
           {"--min-p", {"-1", "2"}},
           {"--repetition-penalty", {"0"}},
           {"--seed", {"-1", "18446744073709551616"}},
           {"--stop", {"", "\xff"}},
           {"--threads", {"-1", "100000"}},
           {"--chunk", {"1048577"}},
           {"--precision", {"half"}},
           {"--device", {"abacus"}}}) {
    for (const std::string& value : values) {
      EXPECT_TRUE(fails(run(line("generate", {"-p", "HI", flag, value})), 2, flag + " takes"));
    }
  }
  EXPECT_TRUE(fails(run(line("embed", {"-p", "HI", "--layer", "-1"})), 2, "--layer takes"));
  EXPECT_TRUE(fails(run(line("bench", {"--repeats", "0"})), 2, "--repeats takes"));
}

TEST_F(Command, APageNeverReplacesItsInput) {
  const std::string text = file("abc");
  EXPECT_TRUE(fails(run(line("inspect", {"-f", text, "--html", text})), 1, "would replace"));
  EXPECT_TRUE(
      fails(run({"plan", "--html", model / "model.safetensors", "absent"}), 1, "not an HTML"));
  EXPECT_THAT(run(line("inspect", {"-f", text, "--html", "/dev/stdout"})).output,
              testing::AllOf(testing::StartsWith("<!DOCTYPE"), testing::EndsWith("</html>\n")));
  EXPECT_EQ(std::filesystem::file_size(text), 3);
}

TEST_F(Command, RefusesACommandLineThatItCannotUnderstand) {
  EXPECT_TRUE(fails(run({}), 2, "no command"));
  EXPECT_TRUE(fails(run({"genrate", model, "-p", "HI"}), 2, "\"genrate\" was not"));
  EXPECT_TRUE(fails(run({"generate"}), 2, "MODEL is required; see `kogia generate --help`"));
  EXPECT_TRUE(fails(run(line("generate", {"HELLO"})), 2, "after -p"));
  EXPECT_TRUE(fails(run(line("plan", {"--parallel", "experts"})), 2, "requires --ranks"));
  EXPECT_EQ(run({"help"}).output, run({"--help"}).output);
  EXPECT_TRUE(fails(run(line("generate", {"-p"})), 2, "--prompt"));
  EXPECT_TRUE(fails(run(line("generate", {"-p", "a", "-p", "b"})), 2, "--prompt"));
  EXPECT_TRUE(fails(run(line("score", {"-p", "a", "-f", "b"})), 2, "excludes"));
  EXPECT_TRUE(fails(run(line("score", {"--temperature", "1"})), 2, "--temperature"));
}

}  // namespace
}  // namespace kogia::test
