#include "train/data/examples.h"

#include <algorithm>

#include "base/fail.h"
#include "base/json_writer.h"
#include "train/data/shuffle.h"

namespace kogia {
namespace {

constexpr Size rows_for_one_held_out = 20;
constexpr Size most_validation_rows = 200;
constexpr Size most_validation_tokens = 32 << 10;  // but for one row

}  // namespace

Examples::Examples(const SplitRequest& data, const ExampleRequest& request,
                   const RowTokenizer& tokenizer, const std::filesystem::path& scratch_folder)
    : id_file_(scratch_folder), reply_file_(scratch_folder), row_file_(scratch_folder) {
  const SplitFiles files = list_splits(data);
  if (files.validation) validation_ = read(*files.validation, data, request, tokenizer);
  training_ = read(files.training, data, request, tokenizer);
  ids_ = id_file_.map<TokenId>();
  is_reply_ = reply_file_.map<std::uint8_t>();
  if (row_bytes_ > 0) rows_ = row_file_.map<char>();
  hold_out(files.validation.has_value(), data);
}

std::vector<Examples::Entry> Examples::read(const DataFiles& files, const SplitRequest& data,
                                            const ExampleRequest& request,
                                            const RowTokenizer& tokenizer) {
  using Kind = ExampleRequest::Kind;
  std::vector<Entry> entries;
  Size too_long = 0;
  std::string first_too_long;
  for_rows_in(files, data.columns, "tokenizing", data.progress, [&](const Row& row) {
    request.check(row);
    std::vector<Transcript> all;
    Size rejected = 0;
    if (request.kind == Kind::replies) {
      all = tokenizer.replies(row);
    } else if (request.kind == Kind::pairs) {
      all = tokenizer.compared(row, "chosen");
      const std::vector<Transcript> others = tokenizer.compared(row, "rejected");
      all.insert(all.end(), others.begin(), others.end());
      rejected = std::ssize(others);
    } else {
      const ChatPrompt prompt = tokenizer.prompt(row, request.thinks);
      all.push_back({prompt.ids, std::vector<std::uint8_t>(prompt.ids.size())});
      end_ids_.insert(prompt.end_ids.begin(), prompt.end_ids.end());
    }
    const auto fits = [&](const Transcript& one) { return std::ssize(one.ids) <= request.longest; };
    if (std::ranges::all_of(all, fits)) {
      entries.push_back(add(all, request.kind == Kind::prompts ? to_json(row.value()) : ""));
      entries.back().rejected = rejected;
    } else if (too_long++ == 0) {
      first_too_long = row.place();
    }
    return true;
  });
  const std::string left_out = fmt::format(
      "{} rows, the first at {}, have over the {} tokens that training.sequence_length allows",
      too_long, first_too_long, request.longest);
  if (entries.empty() && too_long > 0) fail("all {}", left_out);
  if (entries.empty()) fail("there are no rows in {}", files.files[0].path.string());
  if (too_long > 0) data.notice(left_out + ", and are left out");
  return entries;
}

Examples::Entry Examples::add(std::span<const Transcript> transcripts, std::string_view row) {
  Entry entry{.samples = {std::ssize(ends_), std::ssize(ends_) + std::ssize(transcripts)},
              .row = {row_bytes_, row_bytes_ + std::ssize(row)}};
  for (const auto& [ids, is_reply] : transcripts) {
    id_file_.append<TokenId>(ids);
    reply_file_.append<std::uint8_t>(is_reply);
    ends_.push_back(ends_.back() + std::ssize(ids));
    for (std::size_t i = 0; i < ids.size(); ++i)
      entry.key = hash_step(entry.key, 2 * static_cast<std::uint64_t>(ids[i]) + is_reply[i]);
  }
  row_file_.append<char>(row);
  row_bytes_ = entry.row.end;
  entry.hash = entry.key;
  for (const char c : row) entry.hash = hash_step(entry.hash, static_cast<unsigned char>(c));
  return entry;
}

// By their keys, which sample evenly from data that is sorted.
void Examples::hold_out(bool has_own, const SplitRequest& data) {
  if (!has_own) {
    validation_ = training_;
    std::ranges::stable_sort(validation_, {}, &Entry::key);
    const auto same = [](const Entry& a, const Entry& b) { return a.key == b.key; };
    validation_.erase(std::unique(validation_.begin(), validation_.end(), same), validation_.end());
    const Size count =
        (std::ssize(validation_) + rows_for_one_held_out / 2) / rows_for_one_held_out;
    validation_.resize(std::min(count, most_validation_rows));
    if (count == 0) data.notice("the data has too few different rows to validate on: give --valid");
  }
  std::set<std::uint64_t> held;
  for (const Entry& entry : validation_) held.insert(entry.key);
  const auto copies =
      std::erase_if(training_, [&](const Entry& entry) { return held.contains(entry.key); });
  if (training_.empty())
    fail(
        "every row of the data is a validation row, which is never trained on: give --valid "
        "others");
  if (has_own && copies > 0)
    data.notice(fmt::format("not training on {} rows that are validation rows too", copies));

  std::ranges::stable_sort(validation_, {}, &Entry::key);
  Size count = 0;
  for (Size tokens = 0; count < std::min<Size>(std::ssize(validation_), most_validation_rows) &&
                        tokens < most_validation_tokens;
       ++count) {
    const Interval samples = validation_[count].samples;
    tokens += ends_[samples.end - 1] - ends_[samples.begin - 1];
  }
  validation_.resize(count);
}

Example Examples::example(const Entry& entry) const {
  Example own;
  for (Size i = entry.samples.begin; i < entry.samples.end; ++i) {
    const Size length = ends_[i] - ends_[i - 1];
    (i < entry.samples.end - entry.rejected ? own.samples : own.rejected)
        .push_back({ids_.subspan(ends_[i - 1], length), is_reply_.subspan(ends_[i - 1], length)});
  }
  own.row = {rows_.data() + entry.row.begin, rows_.data() + entry.row.end};
  return own;
}

Size Examples::longest_sample() const {
  Size longest = 0;
  for (std::size_t i = 1; i < ends_.size(); ++i)
    longest = std::max(longest, ends_[i] - ends_[i - 1]);
  return longest;
}

Size Examples::longest_row() const {
  Size longest = 0;
  for (const Entry& entry : training_)
    longest = std::max(longest, ends_[entry.samples.end - 1] - ends_[entry.samples.begin - 1]);
  return longest;
}

std::vector<Example> Examples::batch(std::uint64_t seed, Size step, Size rows) const {
  std::vector<Example> all;
  for (Size drawn = step * rows; drawn < (step + 1) * rows; ++drawn) {
    const std::uint64_t epoch_key = hash_step(hash_step(0, seed), drawn / size());
    all.push_back(example(training_[shuffled(drawn % size(), size(), epoch_key)]));
  }
  return all;
}

std::vector<Example> Examples::validation() const {
  std::vector<Example> all;
  all.reserve(validation_.size());
  for (const Entry& entry : validation_) all.push_back(example(entry));
  return all;
}

std::uint64_t Examples::fingerprint(std::span<const Entry> entries) {
  std::uint64_t hash = 0;
  for (const Entry& entry : entries) hash = hash_step(hash, entry.hash);
  return hash;
}

}  // namespace kogia
