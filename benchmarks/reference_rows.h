#pragma once

// V4-Flash's ops on a GPU, at the sizes at which simple kernels for one shape each were timed on an
// H100. Those took 14 µs for a matrix of 34 MB, and 111 µs for a layer of decode. Both fit a cost
// of 3.4 µs a kernel beside the time of its bytes, which stands for each of decode's kernels here.

#include "kernel_timer.h"
#include "ops/attention/attention.h"
#include "ops/matmul/matmul.h"
#include "ops/mhc.h"
#include "ops/moe/moe.h"
#include "ops/moe/route.h"
#include "ops/rope.h"

namespace kogia::reference {

constexpr Size width = 4096;
constexpr Size heads = 64;
constexpr Size hidden = 2048;

// Of prefill, from its time on a card with 820 TFLOP/s in BF16.
constexpr KernelTimer::Reference on_h100(double seconds) {
  return {.operations = seconds * 820e12};
}

// make(count) makes that many sets of weights of `bytes` each, and gives the op on one of them.
using DecodeOp = std::function<void(Pass&, Tensor x, Size set)>;
inline void time_decode(KernelTimer& timer, std::string_view op, Size kernels, Size bytes,
                        Size cols, const std::function<DecodeOp(Size count)>& make) {
  const std::string name = fmt::format("reference decode {}", op);
  if (!timer.wants(name)) return;
  const Size count = std::clamp<Size>(KernelTimer::beyond_caches / bytes, 2, 128);
  const DecodeOp run = make(count);
  Size next = 0;
  for (const Size tokens : {1, 16}) {
    KernelTimer::Row row{name, tokens, effort_of(bytes), round_up(64, count)};
    if (tokens == 1) row.reference = {3.4e-6 * static_cast<double>(kernels), row.effort.bytes};
    timer.time(row, [&](Pass& pass) {
      return [&, x = timer.input(pass, tokens, cols), set = next++ % count] { run(pass, x, set); };
    });
  }
  timer.forget_weights();
}

inline void time_products(KernelTimer& timer) {
  struct Case {
    const char* name;
    Format format;
    Size rows, cols, groups;
  };
  for (const Case& c :
       {Case{"q_a, kv", Format::fp8, 5120, width, 1}, Case{"q_b", Format::fp8, 36'864, 1024, 1},
        Case{"wo_a", Format::fp8, 8192, width, 8}, Case{"wo_b", Format::fp8, width, 8192, 1},
        Case{"head / 4", Format::bf16, 129'280 / 4, width, 1}}) {
    time_decode(
        timer, c.name, 1, bytes_of(c.format, c.rows * c.cols), c.groups * c.cols, [&](Size count) {
          return [&c, all = timer.matrices(c.format, c.rows, c.cols, count)](Pass& pass, Tensor x,
                                                                             Size set) {
            if (c.groups == 1) {
              matmul(pass, x, Linear{all[set]});
            } else {
              matmul_heads(pass, x.with_cols(c.cols), {all[set], c.groups, 0, c.rows / c.groups});
            }
          };
        });
  }
}

inline void time_decode_layer(KernelTimer& timer) {
  time_decode(timer, "mHC", 1, bytes_of(Format::f32, 24 * (4 * width)), 4 * width, [&](Size count) {
    std::vector<Mixer> mixers;
    for (const Weight& matrix : timer.matrices(Format::f32, 24, 4 * width, count)) {
      mixers.push_back({{matrix}, timer.vector(1, 24), timer.vector(1, 3), {4, 20, 1e-6F}, 1e-6F});
    }
    return [mixers, norm = Norm{timer.vector(1, width), 1e-6F}](Pass& pass, Tensor x, Size set) {
      read_and_norm(pass, x, mixers[set], norm);
    };
  });
  time_products(timer);
  constexpr Size experts = 16;
  const Size bytes = 3 * (hidden * width + 6 * bytes_of(Format::mxfp4, hidden * width));
  time_decode(timer, "MoE", 3, bytes, width, [&](Size count) {
    const std::vector<Weight> routers = timer.matrices(Format::bf16, experts, width, count);
    const std::vector<Weight> ups = timer.matrices(Format::fp8, hidden, width, 2 * count);
    const std::vector<Weight> downs = timer.matrices(Format::fp8, width, hidden, count);
    std::vector<Moe> layers(count);
    for (Size i = 0; i < count; ++i) {
      layers[i].router = {{RouterScore::sqrt_softplus, experts, 6}, {routers[i]}};
      layers[i].experts = timer.fp4_experts(width, hidden, experts);
      layers[i].shared = Mlp{{ups[2 * i]}, {ups[2 * i + 1]}, {downs[i]}};
      layers[i].limit = 10;
    }
    return [layers](Pass& pass, Tensor x, Size set) { moe(pass, x, layers[set]); };
  });
}

// The reference has gate and up alone, in 2.5 ms, and down is half as much again.
inline void time_prefill_experts(KernelTimer& timer) {
  constexpr Size tokens = 4096;
  const char* const name = "reference prefill experts";
  if (!timer.wants(name)) return;
  const std::vector<Expert> experts = timer.fp4_experts(width, hidden, 256);
  const Router router{{RouterScore::sqrt_softplus, 256, 6}};
  const Effort effort =
      effort_of(experts[0].gate.bytes() * 3 * 256, tokens * 6 * 3 * hidden * width);
  timer.time({.name = name,
              .tokens = tokens,
              .effort = effort,
              .calls = 1,
              .reference = on_h100(1.5 * 2.5e-3)},
             [&](Pass& pass) {
               return [&, routes = route(pass, timer.input(pass, tokens, 256), router, 0),
                       x = timer.input(pass, tokens, width)] {
                 run_experts(pass, x, routes, experts, 10);
               };
             });
  timer.forget_weights();
}

// The references read BF16 entries. That for decode is only an allowance.
inline void time_attention(KernelTimer& timer) {
  struct Case {
    const char* name;
    Size tokens, depth, stride;
    KernelTimer::Reference reference;
  };
  const Rope rope{std::vector(32, 0.1), 1, true};
  for (const Case& c : {Case{"reference decode CSA", 1, 16'384, 4, {5e-6}},
                        Case{"reference decode HCA", 1, 1'040'000, 128, {5e-6}},
                        Case{"reference prefill CSA", 4096, 16'384, 4, on_h100(1.8e-3)},
                        Case{"reference prefill HCA", 1024, 1'040'000, 128, on_h100(4.9e-3)}}) {
    if (!timer.wants(c.name)) continue;
    const bool is_sparse = c.stride == 4;
    std::vector<CacheStream> streams = {
        {.width = 512, .block = 1, .keep = 128, .format = Format::f16, .int8_width = 448, .id = 0},
        {.width = 512, .stride = c.stride, .format = Format::f16, .int8_width = 448, .id = 1}};
    if (is_sparse) streams.push_back({.width = 128, .stride = 4, .format = Format::mxfp4, .id = 2});
    const Size seen = 128 + (is_sparse ? 512 : c.depth / c.stride);
    const Effort effort = effort_of(seen * streams[1].row_bytes(), c.tokens * heads * seen * 1024);
    timer.time(
        {c.name, c.tokens, effort, c.tokens == 1 ? 32 : 1, c.depth, streams, false, c.reference},
        [&](Pass& pass) {
          const Entries recent{timer.stored(pass, streams[0]), 128};
          Entries blocks{timer.stored(pass, streams[1])};
          if (is_sparse) blocks.selection = timer.selection(pass, streams[2], heads)();
          return [&pass, recent, blocks, table = rope_table(pass, rope).backwards(),
                  queries = timer.input(pass, c.tokens * heads, 512)] {
            attend_and_rotate(pass, queries, {recent, blocks}, {1, 512, 0.044F}, table);
          };
        });
  }
}

// The reference has the scores alone, without the choice among them.
inline void time_indexer(KernelTimer& timer) {
  constexpr Size tokens = 1024;
  constexpr Size keys = 260'000;
  const char* const name = "reference prefill indexer";
  if (!timer.wants(name)) return;
  const CacheStream stream{.width = 128, .stride = 4, .format = Format::mxfp4, .id = 0};
  const Effort effort = effort_of(keys * stream.row_bytes(), tokens * heads * keys * 128);
  timer.time({name, tokens, effort, 1, 4 * keys, {stream}, false, on_h100(7.5e-3)},
             [&](Pass& pass) { return timer.selection(pass, stream, heads); });
}

inline void time_all(KernelTimer& timer) {
  if (!timer.on_gpu()) return;
  for (const auto part : {time_decode_layer, time_attention, time_prefill_experts, time_indexer})
    part(timer);
}

}  // namespace kogia::reference
