#include "train/data/corpus.h"

#include <algorithm>

#include "base/fail.h"
#include "train/data/scratch_file.h"
#include "train/data/shuffle.h"

namespace kogia {

struct Corpus::Stream {
  Stream(const Documents& data, const Tokenizer& tokenizer, const std::filesystem::path& folder,
         const ProgressCallback& progress)
      : token_file(folder), end_file(folder) {
    for (TokenId id = 0; id < tokenizer.size(); ++id) {
      token_bytes.push_back(tokenizer.is_special(id) ? 0 : std::ssize(tokenizer.bytes(id)));
    }
    Size count = 0;
    const auto append = [&](std::span<const TokenId> ids) {
      token_file.append(ids);
      count += std::ssize(ids);
      for (const TokenId id : ids) hash = hash_step(hash, id);
    };
    const std::optional<TokenId> end_of_text = tokenizer.end_of_text();
    const auto add_part = [&](const DocumentPart& part) {
      if (part.first) append(tokenizer.prompt_prefix());
      append(tokenizer.encode_plain(part.text));
      if (!part.last) return;
      if (end_of_text) append({&*end_of_text, 1});
      end_file.append<Size>({&count, 1});
      hash = hash_step(hash, ~count);
    };
    data.read(add_part, "tokenizing", progress);
    if (count == 0) fail("the tokenizer makes no tokens of the data");
    tokens = token_file.map<TokenId>();
    ends = end_file.map<Size>();
  }

  // The index of the document that holds `position`.
  [[nodiscard]] Size document_at(Size position) const {
    return std::upper_bound(ends.begin(), ends.end(), position) - ends.begin();
  }

  ScratchFile token_file;
  ScratchFile end_file;
  std::span<const TokenId> tokens;
  std::span<const Size> ends;     // one past each document's last token
  std::vector<Size> token_bytes;  // by id
  std::uint64_t hash = 0;
};

Corpus::Corpus(const Documents& data, const Tokenizer& tokenizer,
               const std::filesystem::path& scratch_folder, const ProgressCallback& progress)
    : stream_(std::make_shared<Stream>(data, tokenizer, scratch_folder, progress)),
      end_(std::ssize(stream_->tokens)) {}

std::span<const TokenId> Corpus::tokens() const {
  return stream_->tokens.subspan(begin_, end_ - begin_);
}

std::uint64_t Corpus::fingerprint() const {
  return hash_step(hash_step(stream_->hash, begin_), end_);
}

Corpus::Split Corpus::hold_out(double fraction, Size most_tokens) const {
  if (!(fraction > 0 && fraction < 1)) {
    fail("the share of the data to hold out must lie between 0 and 1, not {}", fraction);
  }
  const Size size = end_ - begin_;
  const auto share = static_cast<Size>(fraction * static_cast<double>(size));
  const Size wanted = std::max<Size>(std::min(share, most_tokens), 2);  // an input and its target
  if (wanted >= size) fail("the data has {} tokens, too few to hold out {}", size, wanted);

  Size cut = end_ - wanted;
  const Size document = stream_->document_at(cut);
  const Size before = document > 0 ? stream_->ends[document - 1] : 0;
  const Size after = stream_->ends[document];
  const Size nearest = cut - before <= after - cut ? before : after;
  if (nearest > begin_ && std::abs(nearest - cut) <= wanted / 2 && end_ - nearest >= 2) {
    cut = nearest;
  }

  Split split{*this, *this};
  split.training.end_ = split.validation.begin_ = cut;
  return split;
}

std::vector<Excerpt> Corpus::batch(std::uint64_t seed, Size step, const BatchShape& shape) const {
  const auto [length, sequences, lookahead] = shape;
  if (length < 1 || sequences < 1) fail("a batch cannot be {} sequences of {}", sequences, length);
  const Size size = end_ - begin_;
  const Size windows = size / length;  // in an epoch
  if (windows < sequences) {
    fail(
        "the training data has {} tokens, and one batch takes {} ({} sequences of {}); add text, "
        "or use fewer or shorter sequences",
        size, sequences * length, sequences, length);
  }
  std::vector<Excerpt> excerpts;
  for (Size drawn = step * sequences; drawn < (step + 1) * sequences; ++drawn) {
    const std::uint64_t epoch_key = hash_step(hash_step(0, seed), drawn / windows);
    const auto phase = static_cast<Size>(hash_step(epoch_key, 0) % size);
    const Size start = phase + shuffled(drawn % windows, windows, hash_step(epoch_key, 1)) * length;
    for (Size read = 0; read < length; read += excerpts.back().inputs) {
      excerpts.push_back(excerpt(begin_ + (start + read) % size, length - read, lookahead));
    }
  }
  return excerpts;
}

ValidationSet Corpus::validation(Size sequence_length, Size lookahead, Size most_targets) const {
  if (sequence_length < 1 || lookahead < 1) {
    fail("validation needs a sequence length and a lookahead of 1 or more");
  }
  ValidationSet set;
  for (Size position = begin_; position < end_ && set.targets < most_targets;) {
    const Size targets_left = document_end(position) - position - 1;
    const Size inputs = std::min({targets_left, sequence_length, most_targets - set.targets});
    if (inputs > 0) {
      set.excerpts.push_back(excerpt(position, inputs, lookahead));
      set.targets += inputs;
      set.text_bytes += bytes_of(set.excerpts.back().tokens.subspan(1, inputs));
    }
    position += std::max<Size>(inputs, 1);
  }
  if (set.targets == 0) fail("the validation data has no token to predict; add text");
  return set;
}

Size Corpus::document_end(Size position) const {
  return std::min(stream_->ends[stream_->document_at(position)], end_);
}

Excerpt Corpus::excerpt(Size position, Size most_inputs, Size lookahead) const {
  const Size available = document_end(position) - position;
  const Size inputs = std::min(most_inputs, available);
  return {stream_->tokens.subspan(position, std::min(inputs + lookahead, available)), inputs};
}

Size Corpus::bytes_of(std::span<const TokenId> ids) const {
  Size bytes = 0;
  for (const TokenId id : ids) bytes += stream_->token_bytes[id];
  return bytes;
}

}  // namespace kogia
