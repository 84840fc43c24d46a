#include "train/data/split.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <deque>
#include <memory>

#include "base/fail.h"
#include "base/fs/files.h"
#include "train/data/held_out_lines.h"

namespace kogia {
namespace {

namespace fs = std::filesystem;

constexpr Size held_out_share = 50;  // one part in so many
constexpr Size most_held_out = 1'000'000;

// The first few, and how many more there are.
std::string some_of(std::span<const fs::path> paths) {
  constexpr std::size_t shown = 3;
  const std::vector<std::string> names(paths.begin(),
                                       paths.begin() + std::min<Size>(std::ssize(paths), shown));
  const std::string rest =
      paths.size() > shown ? fmt::format(" and {} more", paths.size() - shown) : "";
  return fmt::format("{}{}", fmt::join(names, ", "), rest);
}

DataFiles list_and_report(std::span<const fs::path> paths, const SplitRequest& request,
                          bool is_data) {
  DataListing listing = request.listing;
  listing.sets_splits_apart = is_data;
  DataFiles data = list_data_files(paths, listing);
  if (!data.skipped.empty()) {
    // Only the first few are named, and hidden ones surprise nobody.
    std::stable_partition(data.skipped.begin(), data.skipped.end(), [](const fs::path& path) {
      return !path.filename().string().starts_with('.');
    });
    request.notice("leaving out what is hidden or is no data: " + some_of(data.skipped));
  }
  std::vector<fs::path> splits = data.validation_splits;
  splits.insert(splits.end(), data.test_splits.begin(), data.test_splits.end());
  if (!splits.empty()) request.notice("not training on the held-out splits: " + some_of(splits));
  return data;
}

struct KeptPart {
  explicit KeptPart(const DocumentPart& part)
      : text(part.text), first(part.first), last(part.last), file(part.file) {}

  [[nodiscard]] DocumentPart view() const { return {text, first, last, file}; }

  std::string text;
  bool first;
  bool last;
  const fs::path* file;  // valid while the Documents that it came from last
};

// Where to cut `text`, at most `leeway` before `at`: at a line's start, a space or a character.
std::size_t cut_near(std::string_view text, std::size_t at, std::size_t leeway) {
  const std::size_t line = text.substr(0, at).rfind('\n') + 1;
  if (at - line <= leeway) return line;
  if (const std::size_t space = text.rfind(' ', at); space <= at && at - space <= leeway) {
    return space;
  }
  while ((text[at] & 0xC0) == 0x80) --at;
  return at;
}

struct DataEnd {
  Size start = 0;  // in the bytes of the documents
  std::deque<KeptPart> parts;
  std::string cut_line;  // the whole line that `start` lies in
};

// It starts with a document if that changes its size by no more than half.
std::optional<DataEnd> end_of(const Documents& data, const SplitRequest& request) {
  DataEnd end;
  std::deque<KeptPart>& parts = end.parts;
  const auto drop_first = [&] {
    end.start += std::ssize(parts.front().text);
    parts.pop_front();
  };
  Size total = 0;
  const auto keep = [&](const DocumentPart& part) {
    parts.emplace_back(part);
    total += std::ssize(part.text);
    while (total - end.start > 2 * most_held_out) drop_first();
  };
  data.read(keep, "reading", request.progress);
  const Size wanted = std::min(total / held_out_share, most_held_out);
  if (total < request.least_bytes || wanted == 0) return std::nullopt;

  const Size aim = total - wanted;
  Size nearest = 0;
  for (Size at = end.start; const KeptPart& part : parts) {
    if (part.first && std::abs(at - aim) < std::abs(nearest - aim)) nearest = at;
    at += std::ssize(part.text);
  }
  const Size cut = std::abs(nearest - aim) <= wanted / 2 ? nearest : aim;
  while (end.start + std::ssize(parts.front().text) <= cut) drop_first();
  std::string& text = parts.front().text;
  const std::size_t length = cut_near(text, cut - end.start, wanted / 2);
  const std::size_t line = text.substr(0, length).rfind('\n') + 1;
  end.cut_line = text.substr(line, text.find('\n', line) - line);
  end.start += static_cast<Size>(length);
  text.erase(0, length);
  parts.front().first = true;
  return end;
}

Documents documents_kept(std::deque<KeptPart> parts) {
  return {[parts = std::move(parts)](const VisitPart& visit, std::string_view /*task*/,
                                     const ProgressCallback& /*progress*/) {
    for (const KeptPart& part : parts) visit({part.text, part.first, part.last});
  }};
}

Documents start_of(Documents data, Size bytes) {
  return {[data = std::move(data), bytes](const VisitPart& visit, std::string_view task,
                                          const ProgressCallback& progress) {
    Size left = bytes;
    const auto shorten = [&](DocumentPart part) {
      if (left == 0) return;
      part.text = part.text.substr(0, left);
      left -= std::ssize(part.text);
      part.last = part.last || left == 0;
      visit(part);
    };
    data.read(shorten, task, progress);
  }};
}

// The same text, with each part but the last cut at the end of a line if it has one.
Documents in_whole_lines(Documents data) {
  return {[data = std::move(data)](const VisitPart& visit, std::string_view task,
                                   const ProgressCallback& progress) {
    std::string text;
    const auto recut = [&](DocumentPart part) {
      text += part.text;
      const std::size_t end = part.last ? std::string::npos : text.rfind('\n');
      part.text = std::string_view(text).substr(0, std::min(end, text.size() - 1) + 1);
      visit(part);
      text.erase(0, part.text.size());
    };
    data.read(recut, task, progress);
  }};
}

Documents without_lines(Documents data, std::shared_ptr<const HeldOutLines> lines) {
  return {[data = std::move(data), lines = std::move(lines)](
              const VisitPart& visit, std::string_view task, const ProgressCallback& progress) {
    // A part waits for the next one, which may be left out and so make it the last.
    std::string waiting;
    bool open = false;
    const auto pass_on = [&](bool last) {
      if (waiting.empty()) return;
      visit({waiting, !open, last});
      open = !last;
      waiting.clear();
    };
    const auto filter = [&](const DocumentPart& part) {
      if (std::string rest = lines->removed_from(part); !rest.empty()) {
        pass_on(false);
        waiting = std::move(rest);
      }
      if (part.last) pass_on(true);
    };
    data.read(filter, task, progress);
  }};
}

struct Overlap {
  Size kept = 0;  // bytes
  Size removed = 0;
  std::vector<fs::path> files;
};

// Counts `lines` in the data. What they remove depends on the final counts, so the parts that may
// lose text wait in memory for those, and the data is read again only if they are too many.
Overlap count_overlap(const Documents& data, HeldOutLines& lines,
                      const ProgressCallback& progress) {
  constexpr Size most_waiting = 32'000'000;  // bytes
  Overlap overlap;
  std::vector<KeptPart> waiting;
  Size waiting_bytes = 0;
  const auto count = [&](const DocumentPart& part) {
    lines.count_in(part);
    if (waiting_bytes > most_waiting) return;
    if (lines.removed_from(part).size() == part.text.size()) {
      overlap.kept += std::ssize(part.text);
      return;
    }
    waiting.emplace_back(part);
    waiting_bytes += std::ssize(part.text) + Size{sizeof(KeptPart)};
  };
  const auto measure = [&](const DocumentPart& part) {
    const Size kept = std::ssize(lines.removed_from(part));
    overlap.kept += kept;
    if (kept == std::ssize(part.text)) return;
    overlap.removed += std::ssize(part.text) - kept;
    if (overlap.files.empty() || overlap.files.back() != *part.file) {
      overlap.files.push_back(*part.file);
    }
  };
  data.read(count, "looking for validation text", progress);
  if (lines.forget_if_all_common() || waiting_bytes > most_waiting) {
    overlap = {};
    data.read(measure, "measuring validation text", progress);
  } else {
    for (const KeptPart& part : waiting) measure(part.view());
  }
  return overlap;
}

}  // namespace

SplitFiles list_splits(const SplitRequest& request) {
  SplitFiles files{list_and_report(request.data, request, true), {}};
  const std::span<const fs::path> valid =
      request.valid.empty() ? files.training.validation_splits : request.valid;
  if (!valid.empty()) files.validation = list_and_report(valid, request, false);
  return files;
}

DataSplit split_data(const SplitRequest& request) {
  const SplitFiles files = list_splits(request);
  const Documents all = documents_in(files.training, request.columns);
  DataSplit split{all, {}};
  std::string cut_line;
  if (files.validation) {
    split.validation = documents_in(*files.validation, request.columns);
  } else if (std::optional<DataEnd> end = end_of(all, request)) {
    split = {start_of(all, end->start), documents_kept(std::move(end->parts))};
    cut_line = end->cut_line;
  } else {
    return {all, {}};
  }

  const auto lines = std::make_shared<HeldOutLines>(in_whole_lines(*split.validation), cut_line);
  const Documents data = in_whole_lines(split.training);
  const Overlap overlap = count_overlap(data, *lines, request.progress);
  if (!files.validation && overlap.removed > overlap.kept) {
    request.notice("most of the data repeats its end, so there is no validation: give --valid");
    return {all, {}};
  }
  if (overlap.kept == 0) {
    fail(
        "all the text of {} is validation text, which is never trained on: give --valid other text",
        some_of(overlap.files));
  }
  if (overlap.removed > 0) {
    request.notice(fmt::format("not training on {} of validation text in {}",
                               readable_bytes(overlap.removed), some_of(overlap.files)));
    split.training = without_lines(data, lines);
  }
  split.training.bytes = overlap.kept;
  return split;
}

}  // namespace kogia
