// The first byte chooses a data file's name and its columns, and the rest is the file. It is
// refused with an Error, or gives whole documents in UTF-8, and rows that can be stored as JSON.

#include <array>

#include "base/json_writer.h"
#include "fuzz/targets.h"
#include "text/utf8.h"
#include "train/data/documents.h"
#include "train/data/row_tokens.h"

namespace kogia::test {
namespace {

constexpr std::array<std::string_view, 5> data_names = {"a.jsonl", "a.json", "a.csv", "a.tsv",
                                                        "a.txt"};

void demand_whole_documents(const DataFiles& data, const Columns& columns) {
  bool is_open = false;
  const auto check = [&](const DocumentPart& part) {
    demand(part.first != is_open && !part.text.empty() && is_utf8(part.text));
    is_open = !part.last;
  };
  const bool is_read =
      accepts([&] { documents_in(data, columns).read(check, {}, ignore_progress); });
  demand(!is_read || !is_open);
}

// As each method of fine-tuning reads it.
bool check_row(const Row& row) {
  static const RowTokenizer tokenizer = [] {
    const Tokenizer own(data_path("chat"));
    return RowTokenizer(own, find_chat_format(data_path("chat"), own, {}), true);
  }();
  demand(RowJson::accept(to_json(row.value())));
  std::vector<Transcript> replies;
  std::vector<Transcript> chosen;
  accepts([&] { replies = tokenizer.replies(row); });
  accepts([&] { chosen = tokenizer.compared(row, "chosen"); });
  for (const std::vector<Transcript>* all : {&replies, &chosen}) {
    for (const Transcript& one : *all)
      demand(!one.ids.empty() && one.ids.size() == one.is_reply.size());
  }
  accepts([&] { static_cast<void>(tokenizer.prompt(row)); });
  return true;
}

void fuzz_rows(std::string_view input) {
  // A header of xz, which starts with this byte, can ask for gigabytes.
  if (input.size() < 2 || input[1] == '\xFD') return;
  const auto choice = static_cast<std::uint8_t>(input[0]);
  const std::filesystem::path file =
      as_file(data_names[choice % data_names.size()], input.substr(1));
  const Columns columns = choice < 128 ? Columns{} : Columns{{"prompt", "text"}};
  DataFiles data;
  if (!accepts([&] { data = list_data_files({&file, 1}); })) return;
  if (data.files.at(0).kind == DataFile::Kind::parquet) return;  // which is Python's to read
  demand_whole_documents(data, columns);
  accepts([&] { for_rows_in(data, columns, {}, ignore_progress, check_row); });
}

Seeds rows_seeds() {
  const std::string first =
      R"({"text": "é\n", "completion": 1, "chosen": "a b", "rejected": "a c"})";
  const std::string second =
      R"({"text": "a", "tools": [{"name": "f", "parameters": {}}], "messages": [)"
      R"({"role": "user", "content": [{"type": "text", "text": "Hi"}]}, {"from": "gpt", )"
      R"("tool_calls": [{"function": {"name": "f", "arguments": {"a": 1}}}]}]})";
  const std::string table =
      "text,prompt,completion\r\n"
      R"("a, ""b""","[{""role"": ""user"", ""content"": ""Hi""}]",c)";
  const std::vector<std::pair<char, std::string>> files = {
      {0, first + '\n' + second},          {1, "[\n" + first + ",\n" + second + "\n]"},
      {1, R"({"data": [)" + first + "]}"}, {2, table},
      {3, "text\tanswer\n\"a\nb\"\t1\n"},  {4, "a\n<|endoftext|>\n\né \n"}};
  Seeds seeds;
  for (const auto& [name, text] : files) {
    seeds.push_back(name + text);
    seeds.push_back(static_cast<char>(name + 130) + text);  // the same name, with a column
  }
  return seeds;
}

const FuzzTarget rows_target("rows", fuzz_rows, rows_seeds);

}  // namespace
}  // namespace kogia::test
