#include "base/fail.h"
#include "text/jinja/interpreter.h"
#include "text/jinja/loop.h"
#include "text/jinja/printing.h"

namespace kogia::jinja {

Text Interpreter::capture(const Node& scope) {
  Text out;
  run(scope, out);
  return out;
}

Interpreter::Flow Interpreter::run(const Node& node, Text& out) {
  descend();
  line_ = node.line;
  const std::vector<Node*>& children = node.children;
  switch (node.form) {
    case Form::print:
      out += printed(operand(node, 0));
      return Flow::next;
    case Form::assign:
      assign(*children[0], operand(node, 1));
      return Flow::next;
    case Form::branch:
      for (std::size_t at = 0; at < children.size(); at += 2) {
        if (at + 1 == children.size()) return run_all(*children[at], out);
        if (truthy(operand(node, at))) return run_all(*children[at + 1], out);
      }
      return Flow::next;
    case Form::loop:
      return run_loop(node, out);
    case Form::macro: {
      Value value;
      value.kind = Kind::macro;
      value.macro = {&node, variables_.top(), variables_.serial(variables_.top())};
      variables_.set(node.id, value);
      return Flow::next;
    }
    case Form::scope: {
      const Variables::Frame frame(variables_, variables_.top());
      return run_all(node, out);
    }
    default:
      return node.form == Form::stop ? Flow::stop : Flow::skip;
  }
}

Interpreter::Flow Interpreter::run_all(const Node& block, Text& out) {
  for (const std::size_t id : block.hidden) variables_.set(id, undefined());
  for (const Node* statement : block.children) {
    if (const Flow flow = run(*statement, out); flow != Flow::next) return flow;
  }
  return Flow::next;
}

Interpreter::Flow Interpreter::run_loop(const Node& node, Text& out) {
  const Node& target = *node.children[0];
  const std::size_t outer = variables_.top();
  const Loop::Condition condition = [&](const Value& item) {
    const Variables::Frame frame(variables_, outer);
    assign(target, item);
    return truthy(operand(node, 2));
  };
  Value state;
  state.kind = Kind::loop;
  Loop& loop =
      *(state.loop = keep(Loop(operand(node, 1), node.children[2] ? &condition : nullptr)));
  // Jinja runs the `else` unless some pass has reached the end of the body.
  bool completed = false;
  for (std::size_t index = 0; loop.has(index); ++index) {
    const Variables::Frame frame(variables_, outer);
    loop.index = index;
    line_ = node.line;
    variables_.set(loop_id, state);
    assign(target, loop.at(index));
    const Flow flow = run_all(*node.children[3], out);
    if (flow == Flow::stop) break;
    completed = completed || flow == Flow::next;
  }
  loop.finish();
  return !completed && node.children[4] ? run(*node.children[4], out) : Flow::next;
}

void Interpreter::assign(const Node& target, const Value& value) {
  descend();
  if (target.form == Form::variable) return variables_.set(target.id, value);
  if (target.form == Form::attribute) {
    const Value space = operand(target, 0);
    if (space.kind != Kind::space) cannot("set an attribute of", space);
    return set_in_namespace(*space.dict, Text(target.text, true), value);
  }
  const List items = items_of(value);
  if (items.size() != target.children.size()) {
    fail("cannot unpack {} values into {} names", items.size(), target.children.size());
  }
  for (std::size_t at = 0; at < items.size(); ++at) assign(*target.children[at], items[at]);
}

Value Interpreter::call_macro(const Macro& macro, const Arguments& arguments) {
  if (variables_.serial(macro.frame) != macro.serial) {
    unsupported("calling a macro after the block that defines it has ended");
  }
  const Node& definition = *macro.definition;
  const auto parameters = std::span(definition.children).subspan(1);
  const Variables::Frame frame(variables_, macro.frame);
  std::vector<const Node*> omitted;
  for (std::size_t at = 0; at < parameters.size(); ++at) {
    const Node& parameter = *parameters[at];
    const Value* given = at < arguments.positional.size() ? &arguments.positional[at]
                                                          : arguments.find(parameter.text);
    variables_.set(parameter.id, given ? *given : undefined({parameter.text, true}));
    if (!given) omitted.push_back(&parameter);
  }
  if (parameters.size() - omitted.size() < arguments.positional.size() + arguments.named.size()) {
    fail("the macro '{:.100}' got an argument that it does not take", definition.text);
  }
  for (const Node* parameter : omitted) {
    if (parameter->children[0]) variables_.set(parameter->id, operand(*parameter, 0));
  }
  Text out;
  run_all(*definition.children[0], out);
  return out;
}

}  // namespace kogia::jinja
