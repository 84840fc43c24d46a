#include "train/data/data_stream.h"

#include <archive.h>
#include <fcntl.h>

#include <cerrno>
#include <system_error>

#include "base/ascii.h"
#include "base/fail.h"

namespace kogia {
namespace {

constexpr std::size_t stream_block = 1 << 16;

// Most distributions have no Arrow library, and whoever has Hugging Face's `datasets` has pyarrow.
// The current folder may be a stranger's data set, so nothing is imported from it.
constexpr const char* parquet_program = R"(
import sys
sys.path = [folder for folder in sys.path if folder]
import json
try:
    import pyarrow.parquet
except ImportError:
    sys.exit(3)
try:
    for rows in pyarrow.parquet.ParquetFile(sys.stdin.buffer).iter_batches(256):
        for row in rows.to_pylist():
            # NaN is how tables leave a cell empty.
            print(json.dumps({k: v for k, v in row.items() if v == v}, default=lambda other: None))
except Exception as error:
    sys.exit(f"pyarrow: {error}")
)";
constexpr int lacks_pyarrow = 3;

[[noreturn]] void ask_for_pyarrow(const std::filesystem::path& file) {
  fail(
      "{} is Parquet, which kogia reads with Python's pyarrow: run `python3 -m pip install "
      "pyarrow`",
      file.string());
}

}  // namespace

DataStream::DataStream(std::filesystem::path path)
    : path_(std::move(path)), archive_(archive_read_new(), archive_read_free) {
  const int descriptor = open(path_.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0)
    fail("cannot read {}: {}", path_.string(), std::generic_category().message(errno));
  file_.emplace(descriptor, path_);
  for (const auto support : {archive_read_support_filter_gzip, archive_read_support_filter_zstd,
                             archive_read_support_filter_xz, archive_read_support_filter_bzip2,
                             archive_read_support_format_raw, archive_read_support_format_empty}) {
    support(archive_.get());
  }
  if (archive_read_open_fd(archive_.get(), descriptor, stream_block) != ARCHIVE_OK) refuse();
  archive_entry* entry = nullptr;
  const int status = archive_read_next_header(archive_.get(), &entry);
  is_empty_ = status == ARCHIVE_EOF;
  if (status != ARCHIVE_OK && !is_empty_) refuse();
}

void DataStream::decode_parquet() {
  const auto start = [&](const OpenFile& input) {
    try {
      decoder_.emplace(std::vector<std::string>{"python3", "-c", parquet_program}, input);
    } catch (const Error&) {
      ask_for_pyarrow(path_);
    }
  };
  if (archive_filter_code(archive_.get(), 0) == ARCHIVE_FILTER_NONE) return start(*file_);
  const OpenFile unpacked = OpenFile::nameless(std::filesystem::temp_directory_path());
  std::string block(stream_block, '\0');
  while (const std::size_t count = read(block)) unpacked.append({block.data(), count});
  start(unpacked);
}

std::size_t DataStream::read_some(std::span<char> buffer) {
  if (is_empty_) return 0;
  if (!decoder_) {
    const la_ssize_t count = archive_read_data(archive_.get(), buffer.data(), buffer.size());
    if (count < 0) refuse();
    return count;
  }
  if (const std::size_t count = decoder_->read(buffer)) return count;
  is_empty_ = true;
  const int status = decoder_->wait();
  if (status == lacks_pyarrow) ask_for_pyarrow(path_);
  if (status != 0)
    fail("cannot read {} as Parquet: it may be damaged or cut short", path_.string());
  return 0;
}

std::size_t DataStream::read(std::span<char> buffer) {
  std::size_t filled = 0;
  for (std::size_t count = 1; count > 0 && filled < buffer.size(); filled += count)
    count = read_some(buffer.subspan(filled));
  return filled;
}

Size DataStream::bytes_read() const { return archive_filter_bytes(archive_.get(), -1); }

void DataStream::refuse() const {
  const char* const reason = archive_error_string(archive_.get());
  fail("cannot read {}: {}", path_.string(),
       reason != nullptr ? reason : "it is damaged or cut short");
}

std::filesystem::path unpacked_name(const std::filesystem::path& file) {
  const std::string ending = lower_ascii(file.extension().string());
  return is_among(ending, {".gz", ".zst", ".zstd", ".xz", ".bz2"})
             ? file.parent_path() / file.stem()
             : file;
}

}  // namespace kogia
