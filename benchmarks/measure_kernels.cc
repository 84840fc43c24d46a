// Each kernel at V4-Flash's sizes, in decode and in prefill: measure_kernels cpu|cuda [NAME]
// A small op's rows stay in the processor's caches, so it can pass the memory's limit.

#include "base/fail.h"
#include "kernel_timer.h"
#include "ops/attention/attention.h"
#include "ops/attention/compress.h"
#include "ops/elementwise.h"
#include "ops/embed.h"
#include "ops/matmul/matmul.h"
#include "ops/mhc.h"
#include "ops/moe/moe.h"
#include "ops/moe/route.h"
#include "ops/norm.h"
#include "ops/rope.h"
#include "ops/sample.h"
#include "ops/store.h"
#include "reference_rows.h"

namespace kogia {
namespace {

constexpr Size width = 4096;
constexpr Size heads = 64;
constexpr Size long_context = 131'072;
constexpr std::array<Size, 2> token_counts = {1, 256};

void time_matmuls(KernelTimer& timer) {
  for (std::size_t i = 0; i < format_facts.size(); ++i) {
    const auto format = static_cast<Format>(i);
    const std::string name = fmt::format("matmul {}", format_name(format));
    if (!is_for_matrices(format) || !timer.wants(name)) continue;
    const Size count = divide_up(KernelTimer::beyond_caches, bytes_of(format, width * width));
    const std::vector<Weight> weights = timer.matrices(format, width, width, count);
    Size next = 0;
    for (const Size tokens : token_counts) {
      const Effort effort =
          effort_of(weights[0].bytes(), tokens * width * width, timer.arithmetic_for(format));
      timer.time({name, tokens, effort, tokens == 1 ? count : 2}, [&](Pass& pass) {
        return [&pass, x = timer.input(pass, tokens, width),
                layer = Linear{weights[next++ % count]}] { matmul(pass, x, layer); };
      });
    }
    timer.forget_weights();
  }
}

void time_trainable_matmul(KernelTimer& timer) {
  constexpr Size side = 1024;
  if (timer.on_gpu() || !timer.wants("matmul trainable")) return;
  const FloatView values = timer.vector(side, side).host();
  const Linear layer{
      {Format::f32, side, side, reinterpret_cast<std::byte*>(values.data), {}, values.grad}};
  timer.time({.name = "matmul trainable",
              .tokens = side,
              .effort = effort_of(12 * side * side, side * side * side),
              .has_backward = true},
             [&](Pass& pass) {
               return [&, x = timer.input(pass, side, side)] { matmul(pass, x, layer); };
             });
}

// 32 experts instead of 256, with 6 routes a token. Each call has a layer of its own.
void time_experts(KernelTimer& timer) {
  constexpr Size hidden = 2048;
  constexpr Size count = 32;
  constexpr Size layers = 4;
  if (!timer.wants("experts FP4")) return;
  std::vector<std::vector<Expert>> experts(layers);
  for (std::vector<Expert>& layer : experts) layer = timer.fp4_experts(width, hidden, count);
  const Router router{{RouterScore::sqrt_softplus, count, 6}};
  Size next = 0;
  for (const Size tokens : token_counts) {
    const Effort effort =
        effort_of(3 * experts[0][0].gate.bytes() * std::min(6 * tokens, count),
                  tokens * 6 * 3 * hidden * width, timer.arithmetic_for(Format::fp4));
    timer.time({"experts FP4", tokens, effort, layers}, [&](Pass& pass) {
      const Routes routes = route(pass, timer.input(pass, tokens, count), router, 0);
      const auto own = std::span(experts[next++ % layers]);
      return [=, &pass, x = timer.input(pass, tokens, width)] {
        run_experts(pass, x, routes, own, 10);
      };
    });
  }
  timer.forget_weights();
}

// V3's shapes, as V4 absorbs nothing.
void time_absorption(KernelTimer& timer) {
  constexpr Size count = 32;
  if (!timer.wants("absorb FP8")) return;
  const std::vector<Weight> weights = timer.matrices(Format::fp8, Size{128} * 256, 512, count);
  Size next = 0;
  for (const Size tokens : token_counts) {
    const Effort effort = effort_of(weights[0].bytes() / 2, tokens * 128 * 128 * 512);
    timer.time({"absorb FP8", tokens, effort, tokens == 1 ? count : 2}, [&](Pass& pass) {
      return [&pass, queries = timer.input(pass, tokens * 128, 192),
              blocks = HeadBlocks{weights[next++ % count], 128, 0, 128}] {
        absorb(pass, queries, blocks);
      };
    });
  }
  timer.forget_weights();
}

void time_attention(KernelTimer& timer) {
  struct Case {
    const char* name;
    CacheStream stream;
    Size heads, kv_heads, value_width, depth;
  };
  const CacheStream hca{
      .width = 512, .stride = 128, .format = Format::f16, .int8_width = 448, .id = 0};
  const CacheStream mla{.width = 576, .format = Format::f16, .int8_width = 512, .id = 0};
  const CacheStream gqa{.width = 1024, .format = Format::f16, .id = 0};
  for (const Case& c :
       {Case{"attend HCA", hca, heads, 1, 512, long_context},
        Case{"attend MLA", mla, 128, 1, 512, 4096}, Case{"attend GQA", gqa, 32, 8, 128, 8192},
        Case{"attend GQA, no past", gqa, 32, 8, 128, 0}}) {
    const Size key_width = c.stream.width / c.kv_heads;
    for (const Size tokens : token_counts) {
      if (!timer.wants(c.name) || (tokens == 1 && c.depth == 0)) continue;
      const Size seen = (c.depth + tokens / 2) / c.stream.stride;
      const Effort effort = effort_of(seen * c.stream.row_bytes(),
                                      tokens * c.heads * seen * (key_width + c.value_width),
                                      timer.attention_arithmetic());
      timer.time({c.name, tokens, effort, 1, c.depth, {c.stream}, c.depth == 0}, [&](Pass& pass) {
        const Entries entries{timer.stored(pass, c.stream)};
        return [&, entries, queries = timer.input(pass, tokens * c.heads, key_width)] {
          attend(pass, queries, {entries}, {c.kv_heads, c.value_width, 0.05F});
        };
      });
    }
  }
}

void time_indexer(KernelTimer& timer) {
  for (const Format format : {Format::mxfp4, Format::q8_0}) {
    const std::string name = fmt::format("select {}", format_name(format));
    const CacheStream stream{.width = 128, .stride = 4, .format = format, .id = 0};
    constexpr Size keys = long_context / 4;
    for (const Size tokens : token_counts) {
      if (!timer.wants(name)) continue;
      const Effort effort = effort_of(keys * stream.row_bytes(), tokens * heads * keys * 128,
                                      timer.arithmetic_for(format));
      timer.time({name, tokens, effort, 1, long_context, {stream}},
                 [&](Pass& pass) { return timer.selection(pass, stream, heads); });
    }
  }
}

// V4.1's indexers: one that reads all keys, the same if it finds candidates, and one within those.
void time_candidates(KernelTimer& timer) {
  constexpr Size index_heads = 32;
  constexpr Size blocks = 2048;
  constexpr Size block = 8;
  const CacheStream stream{.width = 128, .format = Format::mxfp4, .skips_hadamard = true, .id = 0};
  for (const auto& kind : {std::pair{Candidates::none, "all"},
                           {Candidates::finds, "finds"},
                           {Candidates::within, "within"}}) {
    const Candidates use = kind.first;
    for (const Size depth : {32'768, 1'048'576}) {
      const std::string name = fmt::format("select V4.1 {} {}", kind.second, depth);
      const Size keys = use == Candidates::within ? blocks * block : depth;
      for (const Size tokens : {1, 64}) {
        if (!timer.wants(name)) continue;
        const Effort effort =
            effort_of(keys * stream.row_bytes(), tokens * index_heads * keys * 128,
                      timer.arithmetic_for(stream.format));
        std::deque<Carry> carries;
        timer.time({name, tokens, effort, tokens == 1 ? 8 : 1, depth, {stream}}, [&](Pass& pass) {
          Carry& carry = carries.emplace_back();
          carry.candidates = pass.tensor(tokens, blocks, Format::i32);
          if (use == Candidates::within)
            timer.selection(pass, stream, index_heads, {&carry, Candidates::finds, block})();
          return timer.selection(pass, stream, index_heads, {&carry, use, block});
        });
      }
    }
  }
}

// A window and 512 chosen entries, which are int8 in V4 and NVFP4 in V4.1.
void time_chosen_attention(KernelTimer& timer) {
  const CacheStream window{
      .width = 512, .block = 1, .keep = 128, .format = Format::f16, .int8_width = 448, .id = 0};
  const CacheStream keys{.width = 128, .format = Format::mxfp4, .id = 1};
  for (const bool int8 : {true, false}) {
    const std::string name = int8 ? "attend CSA int8" : "attend CSA NVFP4";
    const CacheStream entries{.width = 512,
                              .format = int8 ? Format::f16 : Format::nvfp4,
                              .int8_width = int8 ? 448 : 0,
                              .id = 2};
    for (const Size tokens : token_counts) {
      if (!timer.wants(name)) continue;
      const Effort effort =
          effort_of(128 * window.row_bytes() + 512 * entries.row_bytes(),
                    tokens * heads * (128 + 512) * 2 * 512, timer.attention_arithmetic());
      timer.time(
          {name, tokens, effort, tokens == 1 ? 32 : 1, long_context, {window, keys, entries}},
          [&](Pass& pass) {
            const Entries recent{timer.stored(pass, window), 128};
            const Entries chosen{timer.stored(pass, entries), 0, timer.selection(pass, keys, 4)()};
            return [&pass, recent, chosen, queries = timer.input(pass, tokens * heads, 512)] {
              attend(pass, queries, {recent, chosen}, {1, 512, 0.05F});
            };
          });
    }
  }
}

// Ops on rows, whose limit is the bytes of x and of what they write.
void time_row_ops(KernelTimer& timer) {
  struct Case {
    const char* name;
    Size cols;    // of x
    Size floats;  // read and written for a token
    bool has_backward;
    std::function<void(Pass&, Tensor x)> op;
  };
  const Norm weights{timer.vector(1, width), 1e-6F};
  const Norm entry_norm{timer.vector(1, 512), 1e-6F};
  const Tensor position_bias = timer.vector(4, 1024);
  const Mixer mixer{{timer.matrices(Format::f32, 24, 4 * width, 1)[0]},
                    timer.vector(1, 24),
                    timer.vector(1, 3),
                    {4, 20, 1e-6F},
                    1e-6F};
  const Weight table = timer.matrices(Format::bf16, 64, width, 1)[0];
  const Rope rope{std::vector(32, 0.1), 1, true};
  const Router router{{RouterScore::sqrt_softplus, 256, 6}};
  const std::vector<CacheStream> streams = {
      {.width = 512, .block = 1, .keep = 128, .format = Format::f16, .int8_width = 448, .id = 0},
      {.width = 1024, .block = 4, .keep = 4, .id = 1}};
  const std::vector<Case> cases = {
      {"embed", 1, 4 * width, false,
       [&](Pass& pass, Tensor) { embed(pass, table, pass.plan().ids(), 4); }},
      {"norm", width, 2 * width, true, [&](Pass& pass, Tensor x) { norm(pass, x, weights); }},
      {"add", 2 * width, 3 * width, true,
       [](Pass& pass, Tensor x) { add(pass, x.first_cols(width), x.last_cols(width)); }},
      {"swiglu", 2 * width, 3 * width, true,
       [](Pass& pass, Tensor x) { swiglu(pass, x.first_cols(width), x.last_cols(width), 10); }},
      {"rope", heads * 64, 2 * heads * 64, true,
       [&](Pass& pass, Tensor x) { rotate_last(pass, x.with_cols(64), rope_table(pass, rope)); }},
      {"norm_rope_store", 512, 512 + 144, false,
       [&](Pass& pass, Tensor x) {
         norm_rope_store(pass, streams[0], x, entry_norm, rope_table(pass, rope));
       }},
      {"store and compress", 1024, Size{4} * 1024, true,
       [&](Pass& pass, Tensor x) {
         const CacheRows rows = store(pass, streams[1], x);
         compress(pass, rows, rows, position_bias, true);
       }},
      {"read_and_norm", 4 * width, 5 * width, true,
       [&](Pass& pass, Tensor x) { read_and_norm(pass, x, mixer, weights); }},
      {"write_residual", 5 * width + 24, 9 * width, true,
       [](Pass& pass, Tensor x) {
         write_residual(pass, x.first_cols(4 * width), x.col_range(4 * width, width),
                        Mixing::split(x.last_cols(24), 4));
       }},
      {"route", 256, 256, true, [&](Pass& pass, Tensor x) { route(pass, x, router, 0); }},
      {"argmax", 129'280, 129'280, false,
       [](Pass& pass, Tensor x) { return sample(pass, x, pass.arena().array<Draw>(x.rows)); }}};
  for (const Case& c : cases) {
    for (const Size tokens : token_counts) {
      if (!timer.wants(c.name)) continue;
      const Effort effort = effort_of(4 * tokens * c.floats);
      timer.time({c.name, tokens, effort, tokens == 1 ? 64 : 4, 3, streams, c.has_backward},
                 [&](Pass& pass) {
                   return [&, x = timer.input(pass, tokens, c.cols)] { c.op(pass, x); };
                 });
    }
  }
}

}  // namespace
}  // namespace kogia

int main(int count, char** arguments) try {
  const std::string_view device = count > 1 ? arguments[1] : "";
  if (count > 3 || (device != "cpu" && device != "cuda")) {
    kogia::fail("usage: measure_kernels cpu|cuda [NAME]");
  }
  kogia::KernelTimer timer(device == "cuda", count > 2 ? arguments[2] : "");
  for (const auto part : {kogia::reference::time_all, kogia::time_matmuls,
                          kogia::time_trainable_matmul, kogia::time_experts, kogia::time_absorption,
                          kogia::time_attention, kogia::time_chosen_attention, kogia::time_indexer,
                          kogia::time_candidates, kogia::time_row_ops}) {
    part(timer);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
