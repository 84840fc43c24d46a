#include "runtime/distributed/runner.h"

namespace kogia {

DistributedRunner::~DistributedRunner() {
  for (int to = 1; to < ranks_.count() && leads(); ++to) {
    ranks_.send(to, Channel::commands, RankMessage().put(Command::end));
  }
}

void DistributedRunner::send_to_workers(const RankMessage& command) {
  for (int to = 1; to < placement_.working_ranks(); ++to)
    ranks_.send(to, Channel::commands, command);
}

Size DistributedRunner::open(Size source) {
  tell(Command::open, ++sequences_, source, {});
  return sequences_;
}

void DistributedRunner::tell(Command command, Size sequence, Size number,
                             std::span<const TokenId> ids) {
  if (command == Command::rewind || command == Command::resume || command == Command::extend ||
      command == Command::aim || command == Command::begin_fetch) {
    past_has_changed();
  }
  send_to_workers(RankMessage().put(command).put(sequence).put(number).put_list(ids));
}

RankMessage DistributedRunner::pass_command(Size layers, std::span<const Segment> segments) {
  RankMessage command;
  command.put(Command::pass).put(layers).put(std::ssize(segments));
  for (const Segment& segment : segments) {
    command.put(segment.sequence).put(segment.start()).put(segment.wanted).put(segment.drafts);
    command.put(segment.before).put_list(segment.ids);
  }
  return command;
}

RankMessage DistributedRunner::message_of(Backend& backend, Carry carry) {
  RankMessage message;
  for (const Tensor* tensor : carry.tensors()) {
    const Tensor values = backend.to_host(*tensor);
    message.put_all(std::span(values.data, values.offset_bytes(values.rows * values.cols)));
  }
  backend.host().check_files();
  return message;
}

Carry DistributedRunner::carry_in(RankMessage& message, Size tokens) const {
  Carry carry = model_.carry_shapes(tokens);
  for (Tensor* tensor : carry.tensors())
    tensor->data = message.take<std::byte>(tensor->offset_bytes(tokens * tensor->cols)).data();
  return carry;
}

std::vector<DistributedRunner::Report> DistributedRunner::reports(const Report& own) {
  for (int to = 1; to < ranks_.count(); ++to) {
    ranks_.send(to, Channel::commands, RankMessage().put(Command::report));
  }
  std::vector<Report> all = {own};
  for (int from = 1; from < ranks_.count(); ++from) {
    all.push_back(ranks_.receive(from, Channel::commands).take<Report>());
  }
  return all;
}

std::string DistributedRunner::cache_problem() {
  for (int from = 1; from < ranks_.count(); ++from) {
    while (std::optional<RankMessage> notice = ranks_.receive_if_there(from, Channel::notices)) {
      const std::string_view problem = notice->take_text();
      cache_problem_ = problem.empty() ? "" : ranks_.name_of(from) + ": " + std::string(problem);
    }
  }
  return cache_problem_;
}

Interval DistributedRunner::range_of(Size number) {
  if (!leads()) {
    ranks_.send(0, Channel::commands, RankMessage().put(number));
    return ranks_.receive(0, Channel::commands).take<Interval>();
  }
  Interval range{number, number};
  for (int from = 1; from < placement_.working_ranks(); ++from) {
    const Size other = ranks_.receive(from, Channel::commands).take<Size>();
    range = {std::min(range.begin, other), std::max(range.end, other)};
  }
  send_to_workers(RankMessage().put(range));
  return range;
}

}  // namespace kogia
