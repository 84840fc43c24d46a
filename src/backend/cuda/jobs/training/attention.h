#pragma once

// Attention and the indexer on sequences with no past. A block keeps some tokens' queries in shared
// memory, and takes them through the entries that they see, a tile at a time.
//
// Many blocks add to one entry's gradient. They do so in 64-bit integers, whose sum is the same in
// any order, with a unit that a bound on the sum sets beforehand.

#include "backend/cuda/jobs/attention.h"
#include "backend/cuda/jobs/indexer.h"

namespace kogia::cuda {

constexpr int score_steps = 4;  // fragments of 16 entries that a warp scores
// Fragments of 16 columns of its results. More leave registers for only one block on a processor.
constexpr int usual_steps = 4;
constexpr int most_steps = 5;

using FixedSum = std::uint64_t;

// As Entries.
struct EntrySource {
  Activations keys{};
  Activations values{};  // or empty
  // Laid out like those, without gaps. Null for no gradient.
  FixedSum* key_sums = nullptr;
  FixedSum* value_sums = nullptr;
  IndexView chosen{};
  CandidateLists within{};
  int stride = 1;
  int window = 0;
  int block = 0;
  int lead = 0;
};

// Neighbouring tokens of one sequence.
struct QueryPiece {
  int first_token;
  int tokens;
  int position;
  int first_row[most_sources];  // the sequence's
};

// A block's warps are `bands` of 16 queries times slices of the entries, or of the columns.
struct QueryLayout {
  int bands;
  int tile_entries;
  int key_pitch;  // elements
  int value_pitch;
  // Offsets in shared memory, which starts with a QueryScratch. The results come last, in the place
  // of all from `queries` on.
  int queries;
  int douts;
  int keys;
  int values;
  int weights;  // and their gradients after them, or in the place of both, a tile of floats
  int bytes;
};

struct QueryScratch {
  int rows[16 * score_steps];           // of the tile's entries
  float partials[block_warps * 16][2];  // of each slice's queries
  // Of each query: its log-sum, or an indexer's scaled weight for its head.
  float factors[block_warps * 16];
  float means[block_warps * 16];
};

struct QueriesJob {
  EntrySource sources[most_sources] = {};
  const QueryPiece* pieces = nullptr;
  Activations queries{};
  Activations dqueries{};
  Activations out{};  // or in the backward pass its gradient
  // Only for an indexer.
  Activations head_weights{};
  Activations dhead_weights{};
  const float* sinks = nullptr;
  float* log_sums = nullptr;
  const float* means = nullptr;  // dout · out
  const float* unit = nullptr;   // of the fixed-point sums, as its inverse
  // [tokens from `first_token`, entries that each sees]: sums over heads, or their gradients.
  FloatView table{};
  IndexScores scores{};  // if set, these get the sums too, with `table` in the same place
  QueryLayout layout{};
  int first_token = 0;
  int source_count = 0;
  int heads = 0;
  int group = 0;        // of heads on one key/value head
  int block_heads = 0;  // of each token
  int head_blocks = 0;  // of each piece
  float scale = 0;
  char spare[4] = {};
};

// Before the backward pass: clears the sums, and finds their unit and the queries' means.
struct SumBoundJob {
  Activations queries{};
  Activations out{};
  Activations dout{};
  Activations head_weights{};  // an indexer's, in place of the last two
  Activations values[most_sources] = {};
  float* means = nullptr;
  FixedSum* sums = nullptr;
  Size sum_count = 0;
  int* counters = nullptr;  // four
  float* unit = nullptr;
  float reach = 0;  // the most queries that see one entry; for an indexer, times a token's share
  float scale = 0;
};

// After it: adds the sums, which lie end to end, to the gradients, and finds the sinks'.
struct AddSumsJob {
  Activations gradients[2 * most_sources] = {};
  const FixedSum* sums = nullptr;
  const float* unit = nullptr;
  FloatView sinks{};
  const float* log_sums = nullptr;
  const float* means = nullptr;
  Size tokens = 0;
};

// What each token's row of an IndexerLossJob's results holds.
enum IndexerResult : std::uint8_t {
  kl_result,
  all_recall,
  best_recall,
  indexer_recall,
  recent_recall,
  indexer_results
};

struct IndexerLossJob {
  EntrySource source;
  const RowPlace* tokens;
  FloatView mass;
  FloatView scores;   // become their gradients
  FloatView results;  // with one column, only the loss
  float share;
  char spare[4] = {};
};

#define KOGIA_TRAIN_ATTENTION_KERNELS(X)                                                       \
  X(attend_bf16, QueriesJob, full_block, 2, (attend_fresh<Half>))                              \
  X(attend_f32, QueriesJob, full_block, 1, (attend_fresh<float>))                              \
  X(attend_backward_bf16, QueriesJob, full_block, 2, (attend_backward<Half, usual_steps>))     \
  X(attend_backward_wide_bf16, QueriesJob, full_block, 1, (attend_backward<Half, most_steps>)) \
  X(attend_backward_f32, QueriesJob, full_block, 1, (attend_backward<float, most_steps>))      \
  X(sum_heads_bf16, QueriesJob, full_block, 2, sum_heads<Half>)                                \
  X(sum_heads_f32, QueriesJob, full_block, 1, sum_heads<float>)                                \
  X(bound_sums, SumBoundJob, full_block, 4, bound_sums)                                        \
  X(add_sums, AddSumsJob, full_block, 4, add_sums)                                             \
  X(indexer_loss, IndexerLossJob, full_block, 4, indexer_loss)

}  // namespace kogia::cuda
