// The forward pass finds each softmax's log-sum first. Every later pass then makes a tile's weights
// from its scores alone. Scores and log-sums are in powers of two here.

namespace kogia::cuda::kernels {

// Of a softmax's scores so far.
struct LogSum {
  float peak = no_score;
  float sum = 0;

  KOGIA_DEVICE void add(LogSum other) {
    const float higher = fmaxf(peak, other.peak);
    sum = sum * power_of_two(peak - higher) + other.sum * power_of_two(other.peak - higher);
    peak = higher;
  }
};

template <class Element>
KOGIA_DEVICE void find_log_sums(const QueriesJob& job, const QueryBlock<Element>& block) {
  LogSum own[2];
  KOGIA_UNROLL_NONE
  for (int index = 0; index < job.source_count; ++index) {
    block.for_tiles(index, false, [&](const EntryTile& tile) {
      typename QueryBlock<Element>::Dots dots;
      block.find_dots(tile, block.queries(), block.keys(), job.queries.cols, dots);
      LogSum more[2];
      block.for_fragments(tile, dots, [&](float* scores, int entry) {
        KOGIA_UNROLL_ALL
        for (int i = 0; i < 8; ++i) {
          scores[i] = block.sees(tile, entry, i) ? scores[i] * (job.scale * log2_e) : -infinity();
          more[fragment_half(i)].peak = fmaxf(more[fragment_half(i)].peak, scores[i]);
        }
      });
      block.for_fragments(tile, dots, [&](const float* scores, int /*entry*/) {
        KOGIA_UNROLL_ALL
        for (int i = 0; i < 8; ++i)
          more[fragment_half(i)].sum += power_of_two(scores[i] - more[fragment_half(i)].peak);
      });
      own[0].add(more[0]);
      own[1].add(more[1]);
    });
  }
  KOGIA_UNROLL_ALL
  for (int half = 0; half < 2; ++half) {
    const float peak = max_lanes(own[half].peak, 4);
    const float sum = sum_lanes(own[half].sum * power_of_two(own[half].peak - peak), 4);
    if (lane_index() % 4 == 0)
      *reinterpret_cast<FloatPair*>(block.own_partials(half)) = {peak, sum};
  }
  sync_block();
  if (const int query = thread_index(); query < block.count()) {
    LogSum all;
    if (job.sinks != nullptr) all = {job.sinks[block.head_of(query)] * log2_e, 1};
    for (int slice = 0; slice < block.slices(); ++slice)
      all.add({block.partials(slice, query)[0], block.partials(slice, query)[1]});
    job.log_sums[block.row_of_query(query)] =
        (block.scratch().factors[query] = all.peak + log2f(all.sum)) / log2_e;
  }
  sync_block();
}

// The tile's weights, to `to`.
template <class Element, class To>
KOGIA_DEVICE void find_weights(const QueriesJob& job, const QueryBlock<Element>& block,
                               const EntryTile& tile, const To* to) {
  float log_sums[2];
  block.load_own(block.scratch().factors, log_sums);
  typename QueryBlock<Element>::Dots dots;
  block.find_dots(tile, block.queries(), block.keys(), job.queries.cols, dots);
  block.for_fragments(tile, dots, [&](float* scores, int entry) {
    KOGIA_UNROLL_ALL
    for (int i = 0; i < 8; ++i) {
      scores[i] = block.sees(tile, entry, i)
                      ? power_of_two(scores[i] * (job.scale * log2_e) - log_sums[fragment_half(i)])
                      : 0;
    }
    store_fragment(scores, block.fragment_in(to, entry), block.weight_pitch());
  });
}

// Fills the scratch's lists, which are there with the first tile.
template <class Element>
KOGIA_DEVICE void load_query_factors(const QueriesJob& job, const QueryBlock<Element>& block) {
  const int query = thread_index();
  if (query >= block.count()) return;
  block.scratch().factors[query] =
      job.head_weights.data != nullptr
          ? value_at(job.head_weights, block.token_of(query), block.head_of(query)) * job.scale
          : job.log_sums[block.row_of_query(query)] * log2_e;
  if (job.means != nullptr) block.scratch().means[query] = job.means[block.row_of_query(query)];
}

template <class Element>
KOGIA_DEVICE void attend_fresh(const QueriesJob& job) {
  const QueryBlock<Element> block(job, block_index() / job.head_blocks,
                                  block_index() % job.head_blocks);
  block.fetch_queries(job.queries, block.queries());
  find_log_sums(job, block);
  float results[1][usual_steps][8] = {};
  KOGIA_UNROLL_NONE
  for (int index = 0; index < job.source_count; ++index) {
    block.for_tiles(index, true, [&](const EntryTile& tile) {
      find_weights(job, block, tile, block.weights().data);
      sync_block();
      block.add_results(tile, block.weights(), block.values(job.sources[index]), job.out.cols,
                        results);
    });
  }
  block.write_results(results, job.out, false);
}

// A lane reads back only the weights that it has written.
template <class Element>
KOGIA_DEVICE void softmax_backward(const QueriesJob& job, const QueryBlock<Element>& block,
                                   const EntrySource& source, const EntryTile& tile) {
  float means[2];
  block.load_own(block.scratch().means, means);
  typename QueryBlock<Element>::Dots dots;
  block.find_dots(tile, block.douts(), block.values(source), job.out.cols, dots);
  block.for_fragments(tile, dots, [&](float* dweights, int entry) {
    KOGIA_UNROLL_ALL
    for (int i = 0; i < 8; i += 2) {
      const FloatPair weights = load_pair(
          pair_in(block.fragment_in(block.weights().data, entry), block.weight_pitch(), i));
      dweights[i] = weights.first * (dweights[i] - means[fragment_half(i)]) * job.scale;
      dweights[i + 1] = weights.second * (dweights[i + 1] - means[fragment_half(i)]) * job.scale;
    }
    store_fragment(dweights, block.fragment_in(block.dscores().data, entry), block.weight_pitch());
  });
}

// Of an indexer's score, Σ weight · relu(dot) over its heads. The weights' gradients are summed
// in the partials.
template <class Element>
KOGIA_DEVICE void relu_sum_backward(const QueriesJob& job, const QueryBlock<Element>& block,
                                    const EntryTile& tile) {
  float weights[2];
  float dweights[2] = {};
  block.load_own(block.scratch().factors, weights);
  typename QueryBlock<Element>::Dots dots;
  block.find_dots(tile, block.queries(), block.keys(), job.queries.cols, dots);
  const float* const dscores[2] = {
      row_of(job.table, block.token_of(block.own_query(0)) - job.first_token),
      row_of(job.table, block.token_of(block.own_query(1)) - job.first_token)};
  block.for_fragments(tile, dots, [&](float* own, int entry) {
    KOGIA_UNROLL_ALL
    for (int i = 0; i < 8; ++i) {
      const int half = fragment_half(i);
      const float passed = block.sees(tile, entry, i) && own[i] > 0
                               ? dscores[half][block.place_of(tile, entry, i)]
                               : 0;
      dweights[half] = fmaf(passed, own[i], dweights[half]);
      own[i] = passed * weights[half];
    }
    store_fragment(own, block.fragment_in(block.dscores().data, entry), block.weight_pitch());
  });
  KOGIA_UNROLL_ALL
  for (int half = 0; half < 2; ++half) {
    const float sum = sum_lanes(dweights[half], 4);
    if (lane_index() % 4 == 0) *block.own_partials(half) += sum;
  }
}

template <class Element>
KOGIA_DEVICE void add_to_head_weights(const QueriesJob& job, const QueryBlock<Element>& block) {
  sync_block();
  if (const int query = thread_index(); query < block.count()) {
    float sum = 0;
    for (int slice = 0; slice < block.slices(); ++slice) sum += *block.partials(slice, query);
    add_value(sum * job.scale, job.dhead_weights, block.token_of(query), block.head_of(query));
  }
}

// Of attention, or of an indexer's scores.
template <class Element, int steps>
KOGIA_DEVICE void attend_backward(const QueriesJob& job) {
  const QueryBlock<Element> block(job, block_index() / job.head_blocks,
                                  block_index() % job.head_blocks);
  const bool is_indexer = job.head_weights.data != nullptr;
  block.fetch_queries(job.queries, block.queries());
  if (!is_indexer) block.fetch_queries(job.out, block.douts());
  load_query_factors(job, block);
  if (thread_index() < 16 * block_warps) *block.scratch().partials[thread_index()] = 0;
  float dqueries[1][steps][8] = {};
  KOGIA_UNROLL_NONE
  for (int index = 0; index < job.source_count; ++index) {
    block.for_tiles(index, true, [&](const EntryTile& tile) {
      if (is_indexer) {
        relu_sum_backward(job, block, tile);
      } else {
        find_weights(job, block, tile, block.weights().data);
        softmax_backward(job, block, job.sources[index], tile);
      }
      sync_block();
      block.add_results(tile, block.dscores(), block.keys(), job.queries.cols, dqueries);
      block.add_to_entries(job.sources[index], tile);
    });
  }
  if (is_indexer) add_to_head_weights(job, block);
  block.write_results(dqueries, job.dqueries, true);
}

// From a tile of each head's terms.
template <class Element>
KOGIA_DEVICE void add_heads(const QueriesJob& job, const QueryBlock<Element>& block,
                            const EntryTile& tile, const float* terms, int head_block) {
  KOGIA_UNROLL_NONE
  for (int i = thread_index(); i < (tile.tokens.end - tile.tokens.begin) * tile.count();
       i += full_block) {
    const int token = tile.tokens.begin + i / tile.count();
    const int place = tile.places.begin + i % tile.count();
    const int keys = visible(job.sources[0], block.piece().position + token).end;
    if (place >= keys) continue;
    const int row = block.piece().first_token + token - job.first_token;
    float sum = head_block > 0 ? row_of(job.table, row)[place] : 0;
    KOGIA_UNROLL_4
    for (int head = 0; head < block.heads(); ++head)
      sum += terms[(token * block.heads() + head) * block.weight_pitch() + i % tile.count()];
    if (job.scores.all.data == nullptr || head_block + 1 < job.head_blocks) {
      row_of(job.table, row)[place] = sum;
      continue;
    }
    row_of(job.scores.all, row)[place] = ordered(sum);
    if (job.scores.maxima.data != nullptr)
      raise_atomically(row_of(job.scores.maxima, row) + (place >> run_shift(job.scores, keys)),
                       ordered(sum));
  }
}

// Attention's weights on the first source, or an indexer's scores. A block takes all of a piece.
template <class Element>
KOGIA_DEVICE void sum_heads(const QueriesJob& job) {
  const QueryPiece& piece = job.pieces[block_index()];
  for (int i = thread_index(); i < piece.tokens * cols_of(job.scores.maxima); i += full_block)
    row_of(job.scores.maxima, piece.first_token - job.first_token)[i] = 0;
  const float* const terms = shared_as<float>(job.layout.weights);
  KOGIA_UNROLL_NONE
  for (int head_block = 0; head_block < job.head_blocks; ++head_block) {
    const QueryBlock<Element> block(job, block_index(), head_block);
    wait_for_tiles();
    block.fetch_queries(job.queries, block.queries());
    load_query_factors(job, block);
    block.for_tiles(0, false, [&](const EntryTile& tile) {
      if (job.head_weights.data == nullptr) {
        find_weights(job, block, tile, terms);
      } else {
        float factors[2];
        block.load_own(block.scratch().factors, factors);
        typename QueryBlock<Element>::Dots dots;
        block.find_dots(tile, block.queries(), block.keys(), job.queries.cols, dots);
        block.for_fragments(tile, dots, [&](float* own, int entry) {
          KOGIA_UNROLL_ALL
          for (int i = 0; i < 8; ++i)
            own[i] = (own[i] < 0 ? 0 : own[i]) * factors[fragment_half(i)];
          store_fragment(own, block.fragment_in(terms, entry), block.weight_pitch());
        });
      }
      sync_block();
      add_heads(job, block, tile, terms, head_block);
    });
  }
  wait_for_tiles();
}

}  // namespace kogia::cuda::kernels
