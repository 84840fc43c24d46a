#include "runtime/batch.h"

#include "ops/expert_parallel_group.h"
#include "ops/gpu_ops.h"
#include "ops/observer.h"

namespace kogia {

Size wanted_tokens(std::span<const Segment> segments) {
  Size count = 0;
  for (const Segment& segment : segments) count += segment.wanted;
  return count;
}

void run_layers(Device& device, const Transformer& model, const TokenBatch& batch, Tensor streams,
                Tensor out, const ProgressFn& on_progress, const ExpertParallelGroup* ep_group) {
  const auto turn_to = [&](Size layer) {
    if (device.profile != nullptr) device.profile->turn_to_layer(layer);
  };
  Pass pass(device, batch.segments, batch.ids, nullptr, ep_group);
  pass.set_observer(batch.observer);
  turn_to(Profile::no_layer);
  streams = streams.empty() ? model.embed(pass) : pass.from_host(streams);
  gpu::Gpu* const gpu = pass.gpu();
  const Tensor result = out;
  if (gpu != nullptr) out = pass.tensor(out.rows, out.cols);
  // In small steps, since one chunk of a large model can take minutes.
  const Size halves = 2 * (batch.layers.end - batch.layers.begin);
  for (Size half = 0; half < halves - 1; ++half) {
    on_progress(static_cast<double>(half) / static_cast<double>(halves));
    const Size layer = batch.layers.begin + half / 2;
    turn_to(layer);
    if (batch.observer != nullptr && half % 2 == 0) batch.observer->turn_to_layer(pass, layer);
    streams = half % 2 == 0 ? model.attention(pass, streams, layer)
                            : model.feed_forward(pass, streams, layer);
    if (gpu != nullptr) gpu->keep_busy();
  }

  const auto wanted_ids = pass.arena().array<TokenId>(out.rows);
  for (Size end = 0, filled = 0; const Segment& segment : batch.segments) {
    end += segment.length;
    const Size count = segment.wanted;
    std::ranges::copy(batch.ids.first(end).last(count), wanted_ids.begin() + filled);
    copy_rows(pass, streams.row_range(end - count, count), out.row_range(filled, count));
    filled += count;
  }
  if (halves > 0 && wanted_tokens(ep_group != nullptr ? ep_group->whole : batch.segments) > 0) {
    const Segment wanted{nullptr, out.rows};
    Pass last(device, {&wanted, 1}, wanted_ids, nullptr, ep_group);
    last.set_observer(batch.observer);
    model.feed_forward(last, out, batch.layers.end - 1);
  }
  turn_to(Profile::no_layer);
  if (gpu != nullptr) on_gpu::download(pass, out, result);
  device.check_files();
}

}  // namespace kogia
