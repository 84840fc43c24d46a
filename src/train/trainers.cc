#include "train/trainers.h"

#include <exception>

#include "comm/ranks.h"

namespace kogia {
namespace {

enum class TrainingOrder : std::uint8_t {
  step,
  evaluate,
  find_unsound,
  fetch,
  store,
  confirm,
  end
};

constexpr Size bytes_a_parcel = 1 << 20;

void order_all(Ranks* ranks, const Parcel& order) {
  for (int to = 1; ranks != nullptr && to < ranks->count(); ++to) {
    ranks->send(to, Channel::orders, order);
  }
}

Parcel order_with(TrainingOrder kind, std::span<const Excerpt> batch, const Objective& objective) {
  Parcel order;
  order.put(kind).put(std::ssize(batch));
  for (const Excerpt& excerpt : batch) order.put_list(excerpt.tokens).put(excerpt.inputs);
  order.put(objective);
  return order;
}

std::vector<Excerpt> take_batch(Parcel& order) {
  std::vector<Excerpt> batch(order.take<Size>());
  for (Excerpt& excerpt : batch) excerpt = {order.take_list<TokenId>(), order.take<Size>()};
  return batch;
}

void send_block(Ranks& ranks, int to, std::span<const std::byte> bytes) {
  for (Size at = 0; at < std::ssize(bytes); at += bytes_a_parcel) {
    Parcel part;
    part.put_all(bytes.subspan(at, std::min(bytes_a_parcel, std::ssize(bytes) - at)));
    ranks.send(to, Channel::orders, std::move(part));
  }
}

void receive_block(Ranks& ranks, int from, std::byte* out, Size bytes) {
  for (Size at = 0; at < bytes; at += bytes_a_parcel) {
    const Size count = std::min(bytes_a_parcel, bytes - at);
    std::ranges::copy(ranks.receive(from, Channel::orders).take<std::byte>(count), out + at);
  }
}

// So that the others make their replicas while rank 0 makes its own.
Ranks* briefed(Ranks* ranks, const RunRecord& record, const OptimizerRecipe& settings) {
  order_all(ranks, Parcel().put_list(record.config).put(record.seed).put(settings));
  return ranks;
}

}  // namespace

Trainers::Trainers(Ranks* ranks, const RunRecord& record, const OptimizerRecipe& settings,
                   Checkpoint* start, int threads)
    : ranks_(briefed(ranks, record, settings)), own_(ranks, record, settings, start, threads) {
  if (ranks != nullptr && start != nullptr) deal_first_weights();
  if (start != nullptr) start->check_files();
}

// After an exception the others may be in the middle of an order, and only the job's end stops
// them.
Trainers::~Trainers() {
  if (std::uncaught_exceptions() == 0) order_all(ranks_, Parcel().put(TrainingOrder::end));
}

int Trainers::size() const { return ranks_ != nullptr ? ranks_->count() : 1; }

void Trainers::deal_first_weights() {
  const Parameters& parameters = own_.parameters();
  for (Size block = 0; const Parameter& parameter : parameters.list()) {
    std::vector<float> values(parameter.count());
    parameters.write_first_values(parameter, values.data());
    store(block++, std::as_bytes(std::span(values)));
  }
  Size block = std::ssize(own_.blocks()) - std::ssize(parameters.tables());
  for (const Parameters::Table& table : parameters.tables()) store(block++, table.bytes());
}

StepOutcome Trainers::step(std::span<const Excerpt> batch, const Objective& objective,
                           const OptimizerUpdate& update) {
  order_all(ranks_, order_with(TrainingOrder::step, batch, objective).put(update));
  return own_.step(batch, objective, update);
}

Measurements Trainers::evaluate(std::span<const Excerpt> batch, const Objective& objective) {
  order_all(ranks_, order_with(TrainingOrder::evaluate, batch, objective));
  return own_.evaluate(batch, objective);
}

const Parameter* Trainers::first_unsound(bool gradients) {
  order_all(ranks_, Parcel().put(TrainingOrder::find_unsound).put(gradients));
  return own_.first_unsound(gradients);
}

std::span<const std::byte> Trainers::fetch(Size block) {
  const auto [data, bytes, holder] = own_.blocks()[block];
  if (data != nullptr) return {data, data + bytes};
  ranks_->send(holder, Channel::orders, Parcel().put(TrainingOrder::fetch).put(block));
  fetched_.resize(bytes);
  receive_block(*ranks_, holder, fetched_.data(), bytes);
  return fetched_;
}

// Waiting for receipts keeps the blocks from piling up here behind a slow network.
void Trainers::store(Size block, std::span<const std::byte> bytes) {
  const HeldBlock& held = own_.blocks()[block];
  if (held.data != nullptr && held.data != bytes.data()) std::ranges::copy(bytes, held.data);
  for (int to = 1; to < size(); ++to) {
    if (held.holder != to && held.holder != HeldBlock::every_rank) continue;
    ranks_->send(to, Channel::orders, Parcel().put(TrainingOrder::store).put(block));
    send_block(*ranks_, to, bytes);
  }
  if ((unconfirmed_ += held.bytes) < bytes_a_parcel) return;
  unconfirmed_ = 0;
  order_all(ranks_, Parcel().put(TrainingOrder::confirm));
  for (int from = 1; from < size(); ++from) ranks_->receive(from, Channel::orders);
}

StateBlocks Trainers::first_blocks(Size count) {
  StateBlocks blocks;
  for (Size block = 0; block < count; ++block) {
    blocks.push_back({own_.blocks()[block].bytes, [this, block] { return fetch(block); },
                      [this, block](std::span<const std::byte> bytes) { store(block, bytes); }});
  }
  return blocks;
}

StateBlocks Trainers::weights() { return first_blocks(std::ssize(own_.parameters().list())); }

StateBlocks Trainers::state() {
  return first_blocks(std::ssize(own_.blocks()) - std::ssize(own_.parameters().tables()));
}

void Trainers::write_model(const std::filesystem::path& folder, Format format) {
  own_.parameters().write_model(folder, format, [&](Size parameter) {
    return reinterpret_cast<const float*>(fetch(parameter).data());
  });
}

void follow_trainers(Ranks& ranks, int threads) {
  Parcel brief = ranks.receive(0, Channel::orders);
  RunRecord record;
  record.config = brief.take_text();
  record.seed = brief.take<std::uint64_t>();
  Replica replica(&ranks, record, brief.take<OptimizerRecipe>(), nullptr, threads);
  for (;;) {
    Parcel order = ranks.receive(0, Channel::orders);
    switch (order.take<TrainingOrder>()) {
      case TrainingOrder::step: {
        const std::vector<Excerpt> batch = take_batch(order);
        const auto objective = order.take<Objective>();
        replica.step(batch, objective, order.take<OptimizerUpdate>());
        break;
      }
      case TrainingOrder::evaluate: {
        const std::vector<Excerpt> batch = take_batch(order);
        replica.evaluate(batch, order.take<Objective>());
        break;
      }
      case TrainingOrder::find_unsound:
        replica.first_unsound(order.take<bool>());
        break;
      case TrainingOrder::fetch: {
        const HeldBlock& held = replica.blocks()[order.take<Size>()];
        send_block(ranks, 0, {held.data, held.data + held.bytes});
        break;
      }
      case TrainingOrder::store: {
        const HeldBlock& held = replica.blocks()[order.take<Size>()];
        receive_block(ranks, 0, held.data, held.bytes);
        break;
      }
      case TrainingOrder::confirm:
        ranks.send(0, Channel::orders, std::move(order));
        break;
      case TrainingOrder::end:
        return;
    }
  }
}

}  // namespace kogia
