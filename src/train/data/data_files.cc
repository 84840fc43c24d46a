#include "train/data/data_files.h"

#include <algorithm>
#include <array>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/fs/file_kind.h"
#include "train/data/data_stream.h"

namespace kogia {
namespace {

namespace fs = std::filesystem;

using Names = std::initializer_list<std::string_view>;

bool has_extension(const fs::path& file, Names extensions) {
  return is_among(lower_ascii(file.extension().string()), extensions);
}

bool has_text_extension(const fs::path& file) {
  return has_extension(file, {".txt", ".text", ".md", ".rst", ".jsonl", ".ndjson"});
}

// What lies beside data and is none: its description, settings, scripts, pictures and models.
bool accompanies_data(const fs::path& file) {
  const std::string stem = lower_ascii(file.stem().string());
  const std::string name = file.filename().string();
  const Names notes = {"readme", "license", "licence", "copying", "notice", "citation", "makefile"};
  const Names settings = {
      "config",    "generation_config", "settings",          "state",        "manifest",
      "metadata",  "dataset-metadata",  "dataset_dict",      "dataset_info", "dataset_infos",
      "tokenizer", "tokenizer_config",  "special_tokens_map"};
  if (has_extension(file, {".json"})) return is_among(stem, settings);
  if (has_extension(file, {".jsonl", ".ndjson", ".csv", ".tsv", ".parquet", ".arrow"}))
    return false;
  return is_among(stem, notes) || name.starts_with("README") || name.starts_with("LICENSE") ||
         name == "Thumbs.db" ||
         has_extension(file,
                       {".toml", ".yaml", ".yml", ".ini",  ".cfg", ".lock", ".log",        ".md5",
                        ".py",   ".pyc",  ".sh",  ".bat",  ".css", ".js",   ".png",        ".jpg",
                        ".jpeg", ".gif",  ".svg", ".webp", ".ico", ".gguf", ".safetensors"});
}

// A training run or a comparison, whose metrics and tables are no text to learn.
bool holds_results(const fs::path& folder) {
  return folder.filename() == "training-state" || fs::exists(folder / "training-state") ||
         (fs::exists(folder / "runs") && fs::exists(folder / "recipes") &&
          fs::exists(folder / "tokenizer"));
}

// What comes before the first of `words` that stands by itself in the path.
std::optional<std::string> text_before(const fs::path& path, Names words) {
  constexpr std::string_view letters = "abcdefghijklmnopqrstuvwxyz";
  const std::string name = lower_ascii(path.string());
  for (std::size_t at = name.find_first_of(letters); at != std::string::npos;) {
    const std::size_t end = name.find_first_not_of(letters, at);
    if (is_among(name.substr(at, end - at), words)) return name.substr(0, at);
    at = name.find_first_of(letters, end);
  }
  return std::nullopt;
}

class DataLister {
 public:
  explicit DataLister(const DataListing& listing) : listing_(listing) {}

  void add(const fs::path& path) {
    if (!fs::is_directory(path)) return add_file(path);
    std::vector<fs::path> files;
    folders_ = {fs::canonical(path)};
    walk(path, files);
    if (files.empty()) {
      fail(
          "{} holds no .txt, .text, .md, .rst, JSON, CSV or Parquet data; name other files "
          "directly",
          path.string());
    }
    if (listing_.sets_splits_apart) set_splits_apart(path, files);
    for (const fs::path& file : files) {
      add_file(file);
      if (has_text_extension(unpacked_name(file)) ||
          data_.files.back().kind != DataFile::Kind::text)
        continue;
      fail(
          "{} is not a .txt, .text, .md, .rst, JSON, CSV or Parquet file: name it directly if it "
          "is text to learn, or else move it out of {}",
          file.string(), path.string());
    }
  }

  DataFiles take() { return std::move(data_); }

 private:
  void walk(const fs::path& folder, std::vector<fs::path>& files) {
    for (const fs::path& path : std::set<fs::path>(fs::directory_iterator(folder), {})) {
      if (listing_.ignores(path)) continue;
      if (!counts(path)) {
        data_.skipped.push_back(path);
      } else if (fs::is_directory(path)) {
        walk(path, files);
      } else {
        files.push_back(path);
      }
    }
  }

  bool counts(const fs::path& entry) {
    if (entry.filename().string().starts_with('.')) return false;
    if (!fs::is_directory(entry)) {
      return listing_.by_extension ? has_text_extension(entry)
                                   : !accompanies_data(unpacked_name(entry));
    }
    if (holds_results(entry) || (listing_.by_extension && fs::is_symlink(entry))) return false;
    return folders_.insert(fs::canonical(entry)).second;
  }

  // data/test-0.jsonl is a split of its own only beside the like of data/train-0.jsonl.
  void set_splits_apart(const fs::path& folder, std::vector<fs::path>& files) {
    std::set<std::string> beginnings;
    for (const fs::path& file : files) {
      const auto before = text_before(file.lexically_relative(folder), {"train", "training"});
      if (before) beginnings.insert(*before);
    }
    const auto move_to = [&](std::vector<fs::path>& split, Names words) {
      std::erase_if(files, [&](const fs::path& file) {
        const auto before = text_before(file.lexically_relative(folder), words);
        if (!before || !beginnings.contains(*before)) return false;
        split.push_back(file);
        return true;
      });
    };
    move_to(data_.validation_splits, {"validation", "valid", "val", "dev"});
    move_to(data_.test_splits, {"test", "testing", "eval", "evaluation"});
  }

  void add_file(const fs::path& file) {
    if (fs::is_other(file)) {
      fail("{} is not a regular file; data is read more than once, so save it first",
           file.string());
    }
    data_.bytes += static_cast<Size>(fs::file_size(file));
    data_.files.push_back({file, kind_of(file)});
  }

  [[nodiscard]] DataFile::Kind kind_of(const fs::path& file) const {
    using enum DataFile::Kind;
    const fs::path name = unpacked_name(file);
    const DataFile::Kind by_name =
        has_extension(name, {".jsonl", ".ndjson", ".json"}) ? json_lines : text;
    if (listing_.by_extension) return by_name;
    std::string head(file_head_bytes, '\0');
    head.resize(DataStream(file).read(head));
    if (head.starts_with("PAR1\x15") || has_extension(name, {".parquet"})) {
      if (!head.starts_with("PAR1")) refuse_encoded(head, file.string());
      return parquet;
    }
    refuse_encoded(head, file.string());
    const TextKind kind = text_kind(name, head);
    if (kind == TextKind::xml) {
      fail(R"({} is XML: export it as JSONL, where each line is like {{"text": "a document"}})",
           file.string());
    }
    if (kind == TextKind::table) return table;
    if (kind == TextKind::json_lines) return json_lines;
    // One with a fault near its start is not known by its text.
    return kind != TextKind::plain || by_name == json_lines ? json : text;
  }

  const DataListing& listing_;
  DataFiles data_;
  std::set<fs::path> folders_;  // those entered, as links may lead in a circle
};

}  // namespace

DataFiles list_data_files(std::span<const fs::path> paths, const DataListing& listing) try {
  if (paths.empty()) fail("there is no data: name a text file, a JSONL file or a folder");
  DataLister lister(listing);
  for (const fs::path& path : paths) lister.add(path);
  return lister.take();
} catch (const fs::filesystem_error& error) {
  fail("cannot read {}: {}", error.path1().string(), error.code().message());
}

}  // namespace kogia
