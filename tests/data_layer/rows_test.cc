#include "train/data/rows.h"

#include <archive.h>
#include <archive_entry.h>

#include "base/json.h"
#include "support/support.h"

namespace kogia::test {
namespace {

using testing::HasSubstr;

class DataRows : public testing::Test {
 protected:
  static Json read(const std::filesystem::path& file, const Columns& columns = {}) {
    Json rows = Json::array();
    for_rows_in(list_data_files(std::array{file}), columns, {}, ignore_progress,
                [&](const Row& row) {
                  rows.push_back({row["prompt"].written(), row["answer"].written()});
                  return true;
                });
    return rows;
  }

  std::filesystem::path packed(const std::string& name, std::string_view text, int filter) {
    std::filesystem::path path = folder.path() / name;
    const std::unique_ptr<archive, decltype(&archive_write_free)> out(archive_write_new(),
                                                                      archive_write_free);
    const std::unique_ptr<archive_entry, decltype(&archive_entry_free)> entry(archive_entry_new(),
                                                                              archive_entry_free);
    archive_write_add_filter(out.get(), filter);
    archive_write_set_format_raw(out.get());
    archive_write_open_filename(out.get(), path.c_str());
    archive_entry_set_filetype(entry.get(), AE_IFREG);
    archive_write_header(out.get(), entry.get());
    archive_write_data(out.get(), text.data(), text.size());
    return path;
  }

  TemporaryFolder folder;
  Json wanted = Json::parse(R"([["Say \"a, b]\"\nnow", "1"], ["é", "2"]])");
  std::string first = R"({"prompt": "Say \"a, b]\"\nnow", "answer": 1})";
  std::string second = R"({"answer": "2", "prompt": "é"})";
  std::string table = "prompt,answer\n\"Say \"\"a, b]\"\"\nnow\",1\né,2\n";
};

TEST_F(DataRows, AreTheSameHoweverTheyAreSaved) {
  for (const auto& [name, text] : std::vector<std::pair<std::string, std::string>>{
           {"a.jsonl", first + "\n" + second},
           {"b.jsonl", "\xEF\xBB\xBF" + first + "\r\n\r\n" + second + "\r\n"},
           {"a.json", "[" + first + "," + second + "]"},
           {"b.json", Json::parse("[" + first + "," + second + "]").dump(2)},
           {"c.json", first + "\n" + second + "\n"},
           {"d.json", R"({"version": 1, "data": [)" + first + "," + second + "]}"},
           {"a.csv", table},
           {"b.csv",
            "\xEF\xBB\xBF"
            "answer;prompt\r\n1;\"Say \"\"a, b]\"\"\r\nnow\"\r\n\r\n2;é\r\n;\r\n"},
           {"a.tsv", "prompt\tanswer\n\"Say \"\"a, b]\"\"\nnow\"\t1\né\t2"}}) {
    EXPECT_EQ(read(folder.write(name, text)), wanted) << name;
  }
  EXPECT_EQ(read(packed("a.csv.gz", table, ARCHIVE_FILTER_GZIP)), wanted);
  EXPECT_EQ(read(packed("a.csv.xz", table, ARCHIVE_FILTER_XZ)), wanted);
  EXPECT_EQ(read(packed("a.jsonl.zst", first + "\n" + second, ARCHIVE_FILTER_ZSTD)), wanted);
}

TEST_F(DataRows, TakeTheColumnsThatAreNamed) {
  const auto file = folder.write("a.csv", "q,prompt,answer\nx,y,z\n");
  EXPECT_EQ(read(file, {{"prompt", "q"}}), Json::parse(R"([["x", "z"]])"));
  EXPECT_THAT(error_of([&] { read(file, {{"prompt", "r"}}); }), HasSubstr("no column \"r\""));
}

TEST_F(DataRows, ThatAreBrokenAreNamedByLine) {
  for (const auto& [name, text, cause] : std::vector<std::array<std::string, 3>>{
           {"a.csv", table + "a,b,c\n", "line 5.*3 cells"},
           {"b.csv", table + "\"a,b\n", "line 5.*never closed"},
           {"a.tsv", "prompt\tanswer\n\"Hi\" he said\t1\n", "line 2.*closing quotation"},
           {"c.csv", "prompt,prompt\na,b\n", "two columns"},
           {"a.json", "[" + first + ",\n" + second, "middle of a list"},
           {"b.json", "[" + first + ",\n{1}]", "line 2"}}) {
    const auto file = folder.write(name, text);
    EXPECT_THAT(error_of([&] { read(file); }), testing::ContainsRegex(cause)) << name;
  }
  const auto cut = packed("a.jsonl.gz", first + "\n" + second, ARCHIVE_FILTER_GZIP);
  std::filesystem::resize_file(cut, 40);
  EXPECT_THAT(error_of([&] { read(cut); }), HasSubstr("a.jsonl.gz"));
}

}  // namespace
}  // namespace kogia::test
