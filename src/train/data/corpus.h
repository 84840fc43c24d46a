#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <vector>

#include "base/excerpt.h"
#include "kogia/tokenizer.h"
#include "train/data/documents.h"

namespace kogia {

struct BatchShape {
  Size sequence_length = 0;
  Size sequences_per_batch = 0;
  Size lookahead = 1;  // tokens beyond an excerpt's inputs: 1 + the drafter's depth
};

struct ValidationSet {
  std::vector<Excerpt> excerpts;
  Size targets = 0;     // the sum of their inputs, since each has a next token
  Size text_bytes = 0;  // that the targets stand for; special tokens have none
};

// Documents as one stream of tokens, each [prompt prefix] text [end of text]. The stream is a
// mapped file with no name, so it may be larger than memory. Copies and parts share it, and
// excerpts stay valid while any of them lives.
class Corpus {
 public:
  struct Split;

  Corpus() = default;  // only to be assigned to
  // `scratch_folder` exists, and has room for 4 bytes a token and 8 a document.
  Corpus(const Documents& data, const Tokenizer& tokenizer,
         const std::filesystem::path& scratch_folder,
         const ProgressCallback& progress = ignore_progress);

  [[nodiscard]] std::span<const TokenId> tokens() const;
  // Of the tokens, the documents' ends, and which part of them this is. The same on any machine.
  [[nodiscard]] std::uint64_t fingerprint() const;

  // Sets the end of the stream apart: `fraction` of it, but at most `most_tokens`. The cut moves
  // to the start of a document if that changes the held-out size by no more than half.
  [[nodiscard]] Split hold_out(double fraction, Size most_tokens) const;

  // Batch `step`, from 0: `sequences_per_batch` windows of `sequence_length` inputs, cut where
  // documents end. An epoch reads the stream as a ring from a seeded place, and takes its whole
  // windows in a seeded order. Fewer tokens than one batch is an Error.
  [[nodiscard]] std::vector<Excerpt> batch(std::uint64_t seed, Size step,
                                           const BatchShape& shape) const;

  // Excerpts in order, in which every token but a document's first is the next token once, up to
  // `most_targets`. No target at all is an Error.
  [[nodiscard]] ValidationSet validation(Size sequence_length, Size lookahead,
                                         Size most_targets) const;

 private:
  struct Stream;

  // Where the document that holds `position` ends, or this part if that is sooner.
  [[nodiscard]] Size document_end(Size position) const;
  // At most `most_inputs` from `position`, within its document.
  [[nodiscard]] Excerpt excerpt(Size position, Size most_inputs, Size lookahead) const;
  [[nodiscard]] Size bytes_of(std::span<const TokenId> ids) const;

  std::shared_ptr<const Stream> stream_;
  Size begin_ = 0;  // this part of the stream
  Size end_ = 0;
};

struct Corpus::Split {
  Corpus training;
  Corpus validation;
};

}  // namespace kogia
