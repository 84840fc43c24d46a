#include "train/training_ranks.h"

#include <exception>

#include "comm/ranks.h"

namespace kogia {
namespace {

enum class TrainingCommand : std::uint8_t {
  fit,
  step,
  evaluate,
  find_non_finite,
  fetch,
  store,
  confirm,
  end
};

constexpr Size bytes_a_message = 1 << 20;

void send_to_all(Ranks* ranks, const RankMessage& command) {
  for (int to = 1; ranks != nullptr && to < ranks->count(); ++to) {
    ranks->send(to, Channel::commands, command);
  }
}

RankMessage command_with(TrainingCommand kind, std::span<const Excerpt> batch,
                         const Objective& objective) {
  RankMessage command;
  command.put(kind).put(std::ssize(batch));
  for (const auto& [tokens, inputs, weights, routes] : batch)
    command.put_list(tokens).put(inputs).put_list(weights).put_list(routes);
  command.put(objective);
  return command;
}

std::vector<Excerpt> take_batch(RankMessage& command) {
  std::vector<Excerpt> batch(command.take<Size>());
  for (Excerpt& excerpt : batch) {
    excerpt = {command.take_list<TokenId>(), command.take<Size>(), command.take_list<float>(),
               command.take_list<std::int32_t>()};
  }
  return batch;
}

void send_block(Ranks& ranks, int to, std::span<const std::byte> bytes) {
  for (Size at = 0; at < std::ssize(bytes); at += bytes_a_message) {
    RankMessage part;
    part.put_all(bytes.subspan(at, std::min(bytes_a_message, std::ssize(bytes) - at)));
    ranks.send(to, Channel::commands, std::move(part));
  }
}

void receive_block(Ranks& ranks, int from, std::byte* out, Size bytes) {
  for (Size at = 0; at < bytes; at += bytes_a_message) {
    const Size count = std::min(bytes_a_message, bytes - at);
    std::ranges::copy(ranks.receive(from, Channel::commands).take<std::byte>(count), out + at);
  }
}

// So that the others make their replicas while rank 0 makes its own.
Ranks* with_config_sent(Ranks* ranks, const RunRecord& record, const OptimizerRecipe& settings) {
  send_to_all(ranks, RankMessage()
                         .put_list(record.recipe)
                         .put_list(record.init.native())
                         .put_list(record.adapter.native())
                         .put_list(record.teacher.native())
                         .put_list(record.config)
                         .put_list(record.token_map)
                         .put(record.seed)
                         .put(record.uses_gpu)
                         .put(record.is_exact)
                         .put(record.gpu_memory)
                         .put(settings));
  return ranks;
}

}  // namespace

TrainingRanks::TrainingRanks(Ranks* ranks, const RunRecord& record, const OptimizerRecipe& settings,
                             Checkpoint* start, int threads, const ProgressCallback& progress)
    : ranks_(with_config_sent(ranks, record, settings)),
      own_(ranks, record, settings, start, threads, progress) {
  if (ranks != nullptr) ranks->agree({{"the frozen models", own_.frozen().fingerprint()}});
  if (ranks != nullptr && start != nullptr) scatter_first_weights();
  if (start != nullptr) start->check_files();
}

// After an exception the others may be in the middle of a command, and only the job's end stops
// them.
TrainingRanks::~TrainingRanks() {
  if (std::uncaught_exceptions() == 0) send_to_all(ranks_, RankMessage().put(TrainingCommand::end));
}

int TrainingRanks::size() const { return ranks_ != nullptr ? ranks_->count() : 1; }

void TrainingRanks::scatter_first_weights() {
  const Parameters& parameters = own_.parameters();
  for (Size block = 0; const Parameter& parameter : parameters.list()) {
    std::vector<float> values(parameter.count());
    parameters.write_first_values(parameter, values.data());
    store(block++, std::as_bytes(std::span(values)));
  }
  Size block = std::ssize(own_.blocks()) - std::ssize(parameters.tables());
  for (const Parameters::Table& table : parameters.tables()) store(block++, table.bytes());
}

GpuFit TrainingRanks::fit(const Objective& objective, StepSize size, Size wanted_tokens) {
  send_to_all(ranks_,
              RankMessage().put(TrainingCommand::fit).put(objective).put(size).put(wanted_tokens));
  return own_.fit(objective, size, wanted_tokens);
}

StepOutcome TrainingRanks::step(std::span<const Excerpt> batch, const Objective& objective,
                                const OptimizerUpdate& update) {
  send_to_all(ranks_, command_with(TrainingCommand::step, batch, objective).put(update));
  return own_.step(batch, objective, update);
}

Measurements TrainingRanks::evaluate(std::span<const Excerpt> batch, const Objective& objective,
                                     bool of_reference) {
  send_to_all(ranks_, command_with(TrainingCommand::evaluate, batch, objective).put(of_reference));
  return own_.evaluate(batch, objective, of_reference);
}

const Parameter* TrainingRanks::first_non_finite(bool gradients) {
  send_to_all(ranks_, RankMessage().put(TrainingCommand::find_non_finite).put(gradients));
  return own_.first_non_finite(gradients);
}

std::span<const std::byte> TrainingRanks::fetch(Size block) {
  own_.fetch_blocks(true);
  const auto [data, bytes, holder] = own_.blocks()[block];
  if (data != nullptr) return {data, data + bytes};
  ranks_->send(holder, Channel::commands, RankMessage().put(TrainingCommand::fetch).put(block));
  fetched_.resize(bytes);
  receive_block(*ranks_, holder, fetched_.data(), bytes);
  return fetched_;
}

// Waiting for receipts keeps the blocks from piling up here behind a slow network.
void TrainingRanks::store(Size block, std::span<const std::byte> bytes) {
  const HeldBlock& held = own_.blocks()[block];
  if (held.data != nullptr && held.data != bytes.data()) std::ranges::copy(bytes, held.data);
  own_.note_change();
  for (int to = 1; to < size(); ++to) {
    if (held.holder != to && held.holder != HeldBlock::every_rank) continue;
    ranks_->send(to, Channel::commands, RankMessage().put(TrainingCommand::store).put(block));
    send_block(*ranks_, to, bytes);
  }
  if ((unconfirmed_ += held.bytes) < bytes_a_message) return;
  unconfirmed_ = 0;
  send_to_all(ranks_, RankMessage().put(TrainingCommand::confirm));
  for (int from = 1; from < size(); ++from) ranks_->receive(from, Channel::commands);
}

StateBlocks TrainingRanks::first_blocks(Size count) {
  StateBlocks blocks;
  for (Size block = 0; block < count; ++block) {
    blocks.push_back({own_.blocks()[block].bytes, [this, block] { return fetch(block); },
                      [this, block](std::span<const std::byte> bytes) { store(block, bytes); }});
  }
  return blocks;
}

StateBlocks TrainingRanks::weights() { return first_blocks(std::ssize(own_.parameters().list())); }

StateBlocks TrainingRanks::state() {
  return first_blocks(std::ssize(own_.blocks()) - std::ssize(own_.parameters().tables()));
}

void TrainingRanks::write_model(const std::filesystem::path& folder, Format format) {
  own_.fetch_blocks(false);
  own_.parameters().write_model(folder, format, [&](Size parameter) {
    return reinterpret_cast<const float*>(fetch(parameter).data());
  });
}

void run_training_worker(Ranks& ranks, int threads) {
  RankMessage brief = ranks.receive(0, Channel::commands);
  RunRecord record;
  record.recipe = brief.take_text();
  for (auto* path : {&record.init, &record.adapter, &record.teacher}) *path = brief.take_text();
  record.config = brief.take_text();
  const std::span<const TokenId> token_map = brief.take_list<TokenId>();
  record.token_map.assign(token_map.begin(), token_map.end());
  record.seed = brief.take<std::uint64_t>();
  record.uses_gpu = brief.take<bool>();
  record.is_exact = brief.take<bool>();
  record.gpu_memory = brief.take<Size>();
  Replica replica(&ranks, record, brief.take<OptimizerRecipe>(), nullptr, threads);
  ranks.agree({{"the frozen models", replica.frozen().fingerprint()}});
  for (;;) {
    RankMessage command = ranks.receive(0, Channel::commands);
    switch (command.take<TrainingCommand>()) {
      case TrainingCommand::fit: {
        const auto objective = command.take<Objective>();
        const auto size = command.take<StepSize>();
        replica.fit(objective, size, command.take<Size>());
        break;
      }
      case TrainingCommand::step: {
        const std::vector<Excerpt> batch = take_batch(command);
        const auto objective = command.take<Objective>();
        replica.step(batch, objective, command.take<OptimizerUpdate>());
        break;
      }
      case TrainingCommand::evaluate: {
        const std::vector<Excerpt> batch = take_batch(command);
        const auto objective = command.take<Objective>();
        replica.evaluate(batch, objective, command.take<bool>());
        break;
      }
      case TrainingCommand::find_non_finite:
        replica.first_non_finite(command.take<bool>());
        break;
      case TrainingCommand::fetch: {
        const HeldBlock& held = replica.blocks()[command.take<Size>()];
        replica.fetch_blocks(true);
        send_block(ranks, 0, {held.data, held.data + held.bytes});
        break;
      }
      case TrainingCommand::store: {
        const HeldBlock& held = replica.blocks()[command.take<Size>()];
        receive_block(ranks, 0, held.data, held.bytes);
        replica.note_change();
        break;
      }
      case TrainingCommand::confirm:
        ranks.send(0, Channel::commands, std::move(command));
        break;
      case TrainingCommand::end:
        return;
    }
  }
}

}  // namespace kogia
