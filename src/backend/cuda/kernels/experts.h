// An expert's products with the CPU's bits. A warp takes one tile over all its columns, so its sums
// come in the CPU's order: chunks one by one within a span, and then the spans.

namespace kogia::cuda::kernels {

// Int8 activations. Codes are small integers in F16, so the tensor cores' dot products are exact.
// A lane has four sums for each eight tokens, as the tensor cores leave them.
template <class Type, int tiles>
struct Int8Sums {
  static constexpr int record_cols = record_codes;
  static constexpr int count = 4 * tiles;
  static constexpr int parts = chunk_cols / Type::scale_cols;
  static constexpr Word ones = 0x3C003C00;

  KOGIA_DEVICE static int row(int i) { return lane_index() / 4 + i / 2 % 2 * 8; }
  KOGIA_DEVICE static int token(int i) { return i / 4 * 8 + lane_index() % 4 * 2 + i % 2; }

  KOGIA_DEVICE static void add(const Word* words, int chunk, const std::byte* records, int col,
                               int tokens, int lane, float* sums) {
    const int t = lane % 4;
    Word a[8];
    float scales[2][parts];
    float mins[2][parts];
    KOGIA_UNROLL_ALL
    for (int lower = 0; lower < 2; ++lower) {
      const Octet octet = Type::octet(
          RowInRegisters<Type>{words, codebook_for<Type>(shared_as<TaskPlace>()->matrix), lower, t},
          chunk);
      KOGIA_UNROLL_ALL
      for (int i = 0; i < 4; ++i) {
        a[2 * i + lower] = Type::middle != 0
                               ? fma_f16(octet.codes[i], ones, pack_f16(Type::middle, Type::middle))
                               : octet.codes[i];
      }
      KOGIA_UNROLL_ALL
      for (int part = 0; part < parts; ++part) {
        scales[lower][part] = of_part(octet.scale * Type::unit, part, lane);
        mins[lower][part] = Type::middle != 0 ? of_part(octet.min, part, lane) : 0;
      }
    }
    KOGIA_UNROLL_ALL
    for (int tile = 0; tile < tiles; ++tile) {
      if (tile > 0 && 8 * tile >= tokens) break;
      Word codes[4];
      load_four(records + (8 * tile + lane / 4) * record_bytes + 2 * col + 16 * t, codes);
      KOGIA_UNROLL_ALL
      for (int part = 0; part < parts; ++part) {
        Word b[4];
        KOGIA_UNROLL_ALL
        for (int i = 0; i < 4; ++i) b[i] = parts == 1 || t / 2 == part ? codes[i] : 0;
        float dots[4] = {};
        float totals[4] = {};  // of the tokens' codes
        mma(dots, a, b);
        mma(dots, a + 4, b + 2);
        if constexpr (Type::middle != 0) {
          const Word all[4] = {ones, ones, ones, ones};
          mma(totals, all, b);
          mma(totals, all, b + 2);
        }
        KOGIA_UNROLL_ALL
        for (int i = 0; i < 4; ++i) {
          const float scale =
              element<float>(records + (8 * tile + 2 * t + i % 2) * record_bytes + 2 * record_codes,
                             col / chunk_cols);
          float& sum = sums[4 * tile + i];
          sum = fmaf(dots[i], scales[i / 2][part] * scale, sum);
          if constexpr (Type::middle != 0) sum = fmaf(mins[i / 2][part], -totals[i] * scale, sum);
        }
      }
    }
  }

  // The first two lanes of a row have its first half's value.
  KOGIA_DEVICE static float of_part(float own, int part, int lane) {
    return parts == 1 ? own : float_of(shuffle(bits_of(own), (lane & ~2) + 2 * part));
  }
};

// Float32 activations, in runs of 16 columns. A lane has one row's run of each chunk, and keeps the
// sums of every second token.
struct RunSums {
  static constexpr int record_cols = record_floats;
  static constexpr int count = 4;

  KOGIA_DEVICE static int row(int /*i*/) { return lane_index() / 4 + lane_index() % 2 * 8; }
  KOGIA_DEVICE static int run() { return lane_index() / 2 % 2; }
  KOGIA_DEVICE static int token(int i) { return 2 * i + run(); }

  KOGIA_DEVICE static void add_run(const float* weights, const std::byte* records, int col,
                                   int tokens, float* sums) {
    const auto dot = [&](int of_token) {
      float sum = 0;
      KOGIA_UNROLL_ALL
      for (int i = 0; i < 16; i += 4) {
        Word x[4];
        load_four(records + of_token * record_bytes + 4 * (col + 16 * run() + i), x);
        KOGIA_UNROLL_ALL
        for (int j = 0; j < 4; ++j) sum = fmaf(weights[i + j], float_of(x[j]), sum);
      }
      return sum;
    };
    KOGIA_UNROLL_ALL
    for (int i = 0; i < count; ++i) {
      if (i > 0 && 2 * i >= tokens) break;
      const float even = dot(2 * i);
      const float odd = 2 * i + 1 < tokens ? dot(2 * i + 1) : 0;
      const float other = from_partner(run() == 1 ? even : odd, 2);
      sums[i] = sums[i] + (run() == 1 ? other : even) + (run() == 1 ? odd : other);
    }
  }
};

// For the formats that the CPU multiplies as floats.
template <class Type>
struct FloatRunSums : RunSums {
  KOGIA_DEVICE static void add(const Word* words, int chunk, const std::byte* records, int col,
                               int tokens, int lane, float* sums) {
    // Neighbouring lanes trade, so that each has two octets of one row.
    constexpr int each = Type::own_words * chunk_cols / Type::step_cols;
    const bool is_odd = lane % 2 == 1;
    Word traded[TileReader<Type>::step_words] = {};
    KOGIA_UNROLL_ALL
    for (int i = chunk * each; i < (chunk + 1) * each; ++i) {
      const int upper = i / 2 * 4 + i % 2;
      const Word other = shuffle(is_odd ? words[upper] : words[upper + 2], lane_index() ^ 1);
      traded[upper] = is_odd ? other : words[upper];
      traded[upper + 2] = is_odd ? words[upper + 2] : other;
    }
    float weights[16];
    KOGIA_UNROLL_ALL
    for (int i = 0; i < 16; ++i) {
      const RowInRegisters<Type> half{traded, nullptr, i / 8, lane_index() % 4};
      if constexpr (is_float<Type>) {
        weights[i] = Type::value(half, i % 8);
      } else {
        weights[i] = from_f16(Type::pair(half.own(2 * chunk + i / 4 % 2), i / 2 % 2) >> i % 2 * 16);
      }
    }
    if constexpr (!is_float<Type>) {
      const RowInRegisters<Type> own{words, nullptr, is_odd ? 1 : 0, lane_index() % 4};
      const float scale = float_of(own.shared(chunk)) * Type::unit;
      KOGIA_UNROLL_ALL
      for (float& weight : weights) weight *= scale;
    }
    add_run(weights, records, col, tokens, sums);
  }
};

// A block's sums. Its tokens' records come through shared memory, two ahead.
template <class Sums, int task_tokens>
class ExpertBlock {
 public:
  KOGIA_DEVICE explicit ExpertBlock(const Products& products) : products_(products) {
    const Task task(products);
    if (thread_index() < task.tokens)
      input(thread_index()) = row_of(task.product.input.x, task.input_row(thread_index()));
    sync_block();
    for (int stage = 0; stage < expert_stages - 1; ++stage) fetch(stage * Sums::record_cols);
  }

  // Past the last tile, a warp takes the first again.
  KOGIA_DEVICE static int first_row(const Task& task) {
    const int row = task.first_col(expert_rows) + warp_index() * tile_rows;
    return row < task.product.out.cols ? row : 0;
  }

  // Before the chunk at `col`. The CPU's spans are two records.
  KOGIA_DEVICE void start_record(int col) {
    wait_for_copies<expert_stages - 2>();
    sync_block();
    fetch(col + (expert_stages - 1) * Sums::record_cols);
    if (col % (2 * Sums::record_cols) == 0) end_span();
  }
  [[nodiscard]] KOGIA_DEVICE static std::byte* records(int col) {
    const auto stage = static_cast<int>(static_cast<Word>(col) / Sums::record_cols % expert_stages);
    return shared_memory() + expert_header_bytes + stage * task_tokens * record_bytes;
  }

  KOGIA_DEVICE void write() {
    end_span();
    const Task task(products_);
    KOGIA_UNROLL_ALL
    for (int i = 0; i < Sums::count; ++i) {
      const int col = task.first_col(expert_rows) + warp_index() * tile_rows + Sums::row(i);
      if (Sums::token(i) >= task.tokens || !task.has_col(col)) continue;
      reinterpret_cast<float*>(row_of(task.product.out, task.out_row(Sums::token(i))))[col] =
          totals_[i];
    }
  }

  float sums[Sums::count] = {};  // of this span

 private:
  KOGIA_DEVICE static const std::byte*& input(int token) {
    return shared_as<const std::byte*>(task_bytes)[token];
  }

  KOGIA_DEVICE static void fetch(int col) {
    constexpr int pieces = record_bytes / 16;
    const TaskPlace& task = *shared_as<TaskPlace>();
    KOGIA_UNROLL_NONE
    for (int i = anew(thread_index()); i < task.tokens * pieces && col < task.matrix.cols;
         i += full_block) {
      copy_async(records(col) + 16 * i,
                 input(i / pieces) + col / Sums::record_cols * record_bytes + i % pieces * 16);
    }
    commit_copies();
  }

  KOGIA_DEVICE void end_span() {
    KOGIA_UNROLL_ALL
    for (int i = 0; i < Sums::count; ++i) {
      totals_[i] += sums[i];
      sums[i] = 0;
    }
  }

  const Products& products_;
  float totals_[Sums::count] = {};
};

// Few warps run at once, so each keeps up to four steps of weights on their way.
template <class Type, class Sums, int task_tokens>
KOGIA_DEVICE void multiply_expert(const Products& products) {
  using Block = ExpertBlock<Sums, task_tokens>;
  constexpr int step_words = TileReader<Type>::step_words;
  constexpr int depth = Type::step_cols == span_cols || step_words > 16 ? 1
                        : step_words > 10                               ? 2
                                                                        : 4;
  constexpr int step_chunks = Type::step_cols / chunk_cols;
  const TaskPlace& task = *shared_as<TaskPlace>();  // which stays out of the registers
  TileReader<Type> reader(task.matrix, Block::first_row(Task(products)), 0);
  Word ahead[depth][step_words] = {};
  KOGIA_UNROLL_ALL
  for (int slot = 0; slot < depth; ++slot) {
    if (slot < task.matrix.steps) reader.load_next(ahead[slot]);
  }
  Block block(products);
  KOGIA_UNROLL_NONE
  for (int first = 0; first < task.matrix.steps; first += depth) {
    KOGIA_UNROLL_ALL
    for (int slot = 0; slot < depth && first + slot < task.matrix.steps; ++slot) {
      const int col = (first + slot) * Type::step_cols;
      if (slot * Type::step_cols % Sums::record_cols == 0 && col % Sums::record_cols == 0)
        block.start_record(col);
      // Where the registers allow, a whole record's words make room for the next at once.
      constexpr bool sets_aside = Type::step_cols == span_cols && step_words <= 24;
      const bool loads = first + slot + depth < task.matrix.steps;
      const int lane = anew(lane_index());
      Word words[step_words];
      KOGIA_UNROLL_ALL
      for (int i = 0; i < step_words; ++i) words[i] = ahead[slot][i];
      if (sets_aside && loads) reader.load_next(ahead[slot]);
      KOGIA_UNROLL_ALL
      for (int chunk = 0; chunk < step_chunks; ++chunk) {
        // A branch keeps the compiler from unpacking so far ahead that it spills.
        if (step_chunks > 4 && chunk % 2 == 0 && col + chunk * chunk_cols >= task.matrix.cols)
          break;
        Sums::add(words, chunk, Block::records(col),
                  (col & (Sums::record_cols - 1)) + chunk * chunk_cols, task.tokens, lane,
                  block.sums);
      }
      if (!sets_aside && loads) reader.load_next(ahead[slot]);
    }
  }
  block.write();
}

// At precision `fast`.
template <bool heavy, int task_tokens>
struct FastExperts {
  static constexpr int tokens = task_tokens;

  KOGIA_DEVICE static void run(const Products& products) {
    with_format<heavy>(Task(products).matrix.format, [&]<class Type>(Type /*unpacker*/) {
      if constexpr (Type::format > Format::fp8) {
        multiply_expert<Type, Int8Sums<Type, task_tokens / 8>, task_tokens>(products);
      } else if constexpr (task_tokens == gemv_tokens) {
        multiply_expert<Type, FloatRunSums<Type>, task_tokens>(products);
      }
    });
  }
};

struct ExactExperts {
  static constexpr int tokens = gemv_tokens;

  KOGIA_DEVICE static void run(const Products& products) {
    using Block = ExpertBlock<RunSums, tokens>;
    const Task task(products);
    Block block(products);
    KOGIA_UNROLL_NONE
    for (int col = 0; col < task.matrix.cols; col += chunk_cols) {
      if (col % record_floats == 0) block.start_record(col);
      float weights[16] = {};
      KOGIA_UNROLL_ALL
      for (int i = 0; i < 16; i += 8) {
        decode_octet(task.matrix, Block::first_row(task) + RunSums::row(0),
                     col + 16 * RunSums::run() + i, weights + i);
      }
      RunSums::add_run(weights, Block::records(col), col % record_floats, task.tokens, block.sums);
    }
    block.write();
  }
};

// SwiGLU over a block's rows of the gate and up products, which are the launch's last two. The last
// block goes on to the end of the records.
KOGIA_DEVICE void write_hidden(const GemvJob& job, const Task& task) {
  const ProductJob* const pair = job.products.all + job.products.count - 2;
  const int cols = task.product.out.cols;
  const int first = task.first_col(expert_rows);
  const int end = first + expert_rows < cols ? first + expert_rows
                                             : pieces_of(cols, record_codes) * record_codes;
  const int octets = (end - first) / 8;
  KOGIA_UNROLL_NONE
  for (int done = 0; done < task.tokens * octets; done += full_block) {
    const int i = done + thread_index();
    const int row = task.out_row(least(i / octets, task.tokens - 1));
    const int col = first + i % octets * 8;
    float values[8];
    float ups[8];
    load_floats<8>(reinterpret_cast<float*>(row_of(pair[0].out, row)), col, cols, values);
    load_floats<8>(reinterpret_cast<float*>(row_of(pair[1].out, row)), col, cols, ups);
    KOGIA_UNROLL_ALL
    for (int j = 0; j < 8; ++j) {
      values[j] = swiglu_of(values[j], ups[j], job.hidden.limit,
                            [](float gate) { return gate / (1 + exp_as_host(-gate)); });
    }
    write_octet(job.hidden.to, i / octets < task.tokens ? row : -1, cols, col, values);
  }
}

// Over the block's columns of the result, once all experts have theirs.
KOGIA_DEVICE void combine_experts(const GemvJob& job, const Task& task) {
  if (!is_last_block(job.counters + 1 + task.row_block, task.product.task_count)) return;
  const int first = task.first_col(expert_rows);
  const int tokens = job.combine.out.rows;
  for (int i = 8 * thread_index(); i < tokens * expert_rows; i += 8 * block_threads()) {
    const int col = first + i % expert_rows;
    if (task.has_col(col)) combine_octet(job.combine, i / expert_rows, col);
  }
  if (job.write.residual.data == nullptr) return;
  sync_block();
  write_own_columns(job, task, 0, tokens);
}

// `Beside` is for a dense product in the same launch, or void.
template <class Experts, class Beside>
KOGIA_DEVICE void experts(const GemvJob& job) {
  share_task(job.products, Experts::tokens);
  if constexpr (!std::is_void_v<Beside>) {
    if (Task(job.products).product.tasks == nullptr) {
      Beside{job}.run();
      sync_block();
      write_sums(job, Task(job.products));
      return;
    }
  }
  if (Task(job.products).tokens > 0) Experts::run(job.products);
  const Task task(job.products);
  if (job.combine.out.data != nullptr) combine_experts(job, task);
  if (job.hidden.arrivals == nullptr || task.tokens == 0) return;
  const int blocks = task.product.task_count * task.product.row_blocks;
  if (is_last_block(job.hidden.arrivals + (task.product.end_block - 1 - block_index()) % blocks, 2))
    write_hidden(job, task);
}

using LightExperts = FastExperts<false, gemv_tokens>;
using HeavyExperts = FastExperts<true, gemv_tokens>;
using BusyExperts = FastExperts<true, most_expert_tokens>;

KOGIA_DEVICE void experts_light(const GemvJob& job) { experts<LightExperts, HalfSums<false>>(job); }
KOGIA_DEVICE void experts_heavy(const GemvJob& job) { experts<HeavyExperts, HalfSums<true>>(job); }
KOGIA_DEVICE void experts_busy(const GemvJob& job) { experts<BusyExperts, void>(job); }
KOGIA_DEVICE void experts_exact(const GemvJob& job) { experts<ExactExperts, void>(job); }

}  // namespace kogia::cuda::kernels
